//! The supervisor's own life: starting, stopping, crashing, and who may call it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use leasehold_tests::{Host, Run, Running, binary, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// A supervisor in the foreground, with the workspace `w`.
fn serve(host: &Host) -> Running {
    let supervisor = host.cli(&["serve"]).start();
    eventually("the supervisor listens", || host.root().join("socket").exists());
    host.cli(&["workspace", "add", "w", "--repo", host.repo("app", &[]).source()]).ok();
    supervisor
}

/// A writer of `t` that has done some work, and its command's process id.
fn writer(host: &Host) -> (Running, u32) {
    let mut writer = host.sh(&["run", "t"], "echo work >f; echo ready; sleep 600").start();
    writer.line();
    (writer, host.status("t")["lease"]["pid"].as_u64().unwrap().try_into().unwrap())
}

fn field_of(pid: u32, name: &str) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

/// What `doctor` says of the supervisor, which includes its process id.
fn identity(report: &Value) -> &str {
    let checks = report["checks"].as_array().unwrap();
    checks.iter().find(|check| check["name"] == "supervisor").unwrap()["detail"].as_str().unwrap()
}

/// The name of the cgroup that holds every sandbox of the supervisor that started `pid`.
fn cgroup_of(pid: u32) -> String {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    groups.rsplit('/').find(|name| name.starts_with("leasehold-")).unwrap().to_owned()
}

/// Whether there are processes, mounts and cgroups that belong to this state root.
fn traces(host: &Host, cgroup: &str) -> [bool; 3] {
    let any_process = |file: &str, text: &str| {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            // A zombie has no program, and waits only for the host's init to reap it.
            .filter(|process| process.path().join("exe").read_link().is_ok())
            .filter_map(|process| fs::read_to_string(process.path().join(file)).ok())
            .any(|content| content.contains(text))
    };
    let folder = host.folder().file_name().unwrap().to_str().unwrap();
    let named = ["/sys/fs/cgroup", "-name", cgroup, "-o", "-name", &format!("{cgroup}.*")];
    [
        any_process("cmdline", folder) || any_process("cgroup", cgroup),
        any_process("mountinfo", folder),
        !host.program("find").args(named).run().stdout.is_empty(),
    ]
}

#[test]
fn any_command_starts_the_supervisor_and_the_next_one_finds_it() {
    let host = Host::default();
    assert_eq!(host.json(&["status"]), serde_json::json!([]));
    host.refused(&["serve"], "busy");
    assert_eq!(identity(&host.json(&["doctor"])), identity(&host.json(&["doctor"])));
}

#[test]
fn racing_starts_end_in_one_supervisor() {
    let host = Host::default();
    let mut racers: Vec<_> = (0..20).map(|_| host.cli(&["--json", "doctor"]).start()).collect();
    let reports: Vec<Value> = racers
        .iter_mut()
        .map(|racer| serde_json::from_str(&racer.finish().exits(0).stdout).unwrap())
        .collect();
    assert!(reports.iter().all(|report| identity(report) == identity(&reports[0])), "{reports:?}");
}

#[test]
fn a_second_serve_is_refused_and_disturbs_nothing() {
    let host = Host::default();
    let _supervisor = serve(&host);
    let (_writer, pid) = writer(&host);
    host.refused(&["serve"], "busy");
    let alias = host.folder().join("alias");
    std::os::unix::fs::symlink(host.root(), &alias).unwrap();
    host.cli(&["--json", "serve"]).env("LEASEHOLD_ROOT", alias).run().refused("busy");
    assert_eq!(host.status("t")["lease"]["pid"], pid);
}

#[test]
fn a_stranger_can_neither_start_nor_call_a_supervisor() {
    let host = Host::default();
    // The build folder may be closed to other users.
    host.program("install").arg(binary()).arg("leasehold").ok();
    let refused = |args: &[&str]| {
        let mut command = host.program(host.folder().join("leasehold"));
        command.uid(54_321).gid(54_321).arg("--json").args(args).run().refused("denied");
    };
    refused(&["serve"]);
    assert!(!host.root().exists());

    let _supervisor = serve(&host);
    let (_writer, pid) = writer(&host);
    refused(&["-w", "w", "status", "t"]);
    refused(&["-w", "w", "freeze", "t"]);
    refused(&["-w", "w", "run", "t", "--takeover", "--", "true"]);
    refused(&["exec", "--", "true"]);
    refused(&["shutdown"]);
    assert_eq!(host.status("t")["lease"]["pid"], pid);
}

#[test]
fn a_root_with_a_long_and_awkward_path_works() {
    let host = Host::default();
    let root = host.folder().join("a, b:c=d\\e").join("x".repeat(200)).join("y".repeat(200));
    // So that the host's own `shutdown` reaches it.
    std::os::unix::fs::symlink(&root, host.root()).unwrap();
    let cli = |args: &[&str]| host.cli(args).env("LEASEHOLD_ROOT", &root).ok();
    cli(&["workspace", "add", "w", "--repo", host.repo("app", &[("f", "text")]).source()]);
    cli(&["run", "t", "--", "git", "mv", "f", "g"]);
    cli(&["freeze", "t"]);
    assert_eq!(cli(&["verify", "t", "--", "cat", "g"]), "text");
}

#[test]
fn shutdown_and_sigterm_fence_the_writer_and_leave_no_trace() {
    let stops: [fn(&Host, &Running); 2] = [
        |host, _| drop(host.cli(&["shutdown"]).ok()),
        |_, supervisor| kill_process(Pid::from_child(&supervisor.child), Signal::TERM).unwrap(),
    ];
    for stop in stops {
        let host = Host::default();
        let mut supervisor = serve(&host);
        let (mut writer, pid) = writer(&host);
        let cgroup = cgroup_of(pid);
        assert_eq!(traces(&host, &cgroup), [true; 3]);

        stop(&host, &supervisor);

        supervisor.finish().exits(0);
        writer.finish().exits(137);
        assert_eq!(traces(&host, &cgroup), [false; 3]);
        assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "work");
    }
}

#[test]
fn shutdown_with_no_supervisor_starts_none() {
    let host = Host::default();
    host.cli(&["shutdown"]).ok();
    assert!(!host.root().exists());
}

#[test]
fn what_a_killed_supervisor_left_is_cleared_and_no_work_is_lost() {
    for restart in [false, true] {
        let host = Host::default();
        let mut supervisor = serve(&host);
        let (mut writer, pid) = writer(&host);
        let cgroup = cgroup_of(pid);

        supervisor.child.kill().unwrap();
        supervisor.child.wait().unwrap();

        let ran = writer.finish().exits(125);
        assert!(ran.stderr.contains("hint:"), "{ran:?}");
        if restart {
            let status = host.status("t");
            assert!(status["stage"] == "implementing" && status["lease"].is_null(), "{status}");
            assert!(!traces(&host, &cgroup)[2], "the old cgroups are gone");
        }
        host.cli(&["shutdown"]).ok();
        assert_eq!(traces(&host, &cgroup), [false; 3]);
        assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "work");
    }
}

#[test]
fn a_killed_launcher_takes_its_sandboxes_along_and_is_replaced() {
    let host = Host::default();
    let supervisor = serve(&host);
    let (mut writer, pid) = writer(&host);
    let launcher = field_of(field_of(pid, "PPid:"), "PPid:");
    assert_eq!(field_of(launcher, "PPid:"), supervisor.child.id());

    kill_process(Pid::from_raw(launcher.cast_signed()).unwrap(), Signal::KILL).unwrap();

    writer.finish().exits(137);
    assert!(!Path::new(&format!("/proc/{pid}")).exists());
    // More than were prepared ahead.
    for _ in 0..5 {
        assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "work");
    }
}

#[test]
fn stopping_one_roots_supervisor_leaves_anothers_alone() {
    let ((one, _), (other, _)) = (Host::with_app(&[], &[]), Host::with_app(&[], &[]));
    let mut writer = other.sh(&["run", "t"], "echo ready; cat").start();
    writer.line();
    one.sh(&["run", "t"], "true").ok();
    one.cli(&["shutdown"]).ok();
    writer.finish().exits(0);
}

#[test]
fn runs_leave_no_descriptors_in_the_supervisor() {
    let host = Host::default();
    let supervisor = serve(&host);
    let open = || fs::read_dir(format!("/proc/{}/fd", supervisor.child.id())).unwrap().count();
    host.sh(&["run", "t"], "true").ok();
    let before = open();
    for _ in 0..40 {
        host.sh(&["run", "t"], "true").ok();
        host.sh(&["exec"], "true").ok();
    }
    eventually("they are closed", || open() < before + 20);
}

#[test]
fn doctor_passes_every_check_on_a_sound_host() {
    let host = Host::default();
    let report = host.json(&["doctor"]);
    assert_eq!(report["ok"], true);
    let checks = report["checks"].as_array().unwrap();
    let text = host.cli(&["doctor"]).ok();
    for name in ["kernel", "landlock", "cgroups", "supervisor", "state root", "sandbox"] {
        assert!(
            checks.iter().any(|check| check["name"] == name && check["ok"] == true),
            "{report}"
        );
        assert!(text.lines().any(|line| line.starts_with("ok") && line.contains(name)), "{text}");
    }
}
