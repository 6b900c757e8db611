//! One writer: who gets the lease, who is refused, and when it is free again.

use std::io::Write;

use leasehold_tests::{Host, Run, Running, eventually};

const HOLD: &str = "echo held; cat";

/// Holds the lease of `task` until its stdin is closed.
fn holder(host: &Host, task: &str) -> Running {
    let mut holder = host.sh(&["--json", "run", task], HOLD).start();
    assert_eq!(holder.line(), "held");
    holder
}

#[test]
fn of_fifty_racing_runs_one_holds_the_lease_and_the_rest_are_told_who() {
    let (host, _app) = Host::with_app(&[], &[]);
    let mut racers: Vec<_> =
        (0..50).map(|_| host.sh(&["--json", "run", "t"], HOLD).start()).collect();
    eventually("49 are refused", || {
        racers.iter_mut().filter_map(|racer| racer.child.try_wait().unwrap()).count() == 49
    });
    assert_eq!(host.status("t")["lease"]["generation"], 1);

    let (won, lost): (Vec<_>, Vec<_>) =
        racers.iter_mut().map(Running::finish).partition(|ran| ran.status == Some(0));
    assert_eq!(won.iter().map(|ran| &*ran.stdout).collect::<Vec<_>>(), ["held\n"]);
    for ran in lost {
        let error = ran.exits(125).refused("lease_held");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains("`sh`") && message.contains("lease 1"), "{message}");
    }
}

#[test]
fn racing_runs_that_retry_never_overlap() {
    let (host, _app) = Host::with_app(&[("count", "0")], &[]);
    // A second writer would find the folder there, or lose an increment.
    let script = "mkdir mine; n=$(cat count); echo $((n + 1)) >count; rmdir mine";
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                for _ in 0..5 {
                    eventually("a turn", || {
                        let ran = host.sh(&["--json", "run", "t"], script).run();
                        ran.status == Some(0) || !ran.refused("lease_held").is_object()
                    });
                }
            });
        }
    });
    assert_eq!(host.sh(&["inspect", "t"], "cat count").ok(), "50");
}

#[test]
fn racing_takeovers_never_overlap_and_one_is_left() {
    let (host, _app) = Host::with_app(&[("lock", "")], &[]);
    // The lock is free only once every process of the last holder is gone.
    let args = ["run", "t", "--takeover", "--", "flock", "--nonblock", "lock", "cat"];
    let mut racers: Vec<_> = (0..20).map(|_| host.cli(&args).start()).collect();
    eventually("19 are fenced", || {
        racers.iter_mut().filter_map(|racer| racer.child.try_wait().unwrap()).count() >= 19
    });
    assert_eq!(host.status("t")["lease"]["generation"], 20);

    let mut statuses: Vec<_> = racers.iter_mut().map(|racer| racer.finish().status).collect();
    statuses.sort();
    assert_eq!(statuses, [vec![Some(0)], vec![Some(137); 19]].concat());
}

#[test]
fn a_refused_run_runs_nothing_and_leaves_the_holder_alone() {
    let (host, _app) = Host::with_app(&[], &[]);
    let mut first = holder(&host, "t");
    let lease = host.status("t")["lease"].clone();

    let error = host.refused(&["run", "t", "--", "touch", "second"], "lease_held");
    assert!(error["hint"].as_str().unwrap().contains("--takeover"), "{error}");
    host.cli(&["recover", "t"]).ok();

    assert_eq!(host.status("t")["lease"], lease);
    first.finish().exits(0);
    host.sh(&["run", "t"], "test ! -e second").ok();
}

#[test]
fn status_gives_the_host_pid_of_the_command() {
    let (host, _app) = Host::with_app(&[], &[]);
    let mut writer = holder(&host, "t");
    let pid = host.status("t")["lease"]["pid"].clone();
    let arguments = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    assert_eq!(arguments, format!("sh\0-ec\0{HOLD}\0"));
    writer.finish().exits(0);
    assert!(host.status("t")["lease"].is_null());
}

#[test]
fn the_generation_only_rises_also_across_a_restart() {
    let (host, _app) = Host::with_app(&[], &[]);
    for generation in 1..=4 {
        let mut writer = holder(&host, "t");
        assert_eq!(host.status("t")["lease"]["generation"], generation);
        writer.finish().exits(0);
        if generation == 2 {
            host.cli(&["shutdown"]).ok();
        }
    }
}

#[test]
fn a_lease_holds_up_neither_another_task_nor_an_observer() {
    let (host, _app) = Host::with_app(&[], &[]);
    let mut writer = host.sh(&["run", "t"], "echo draft >f; echo held; cat").start();
    writer.line();
    holder(&host, "other").finish().exits(0);
    assert_eq!(host.sh(&["inspect", "t"], "cat f").ok(), "draft");
    let ran = host.sh(&["inspect", "t"], "touch f").run().exits(1);
    assert!(ran.stderr.contains("Read-only file system"), "{ran:?}");

    writeln!(writer.child.stdin.as_ref().unwrap(), "still here").unwrap();
    assert_eq!(writer.finish().exits(0).stdout, "still here\n");
}

#[test]
fn a_command_that_fails_or_never_starts_frees_the_lease() {
    let (host, _app) = Host::with_app(&[], &[]);
    for (program, status) in [("false", 1), ("no-such-program", 127), ("true", 0)] {
        host.cli(&["run", "t", "--", program]).run().exits(status);
        assert!(host.status("t")["lease"].is_null(), "{program}");
    }
}

#[test]
fn a_frozen_task_grants_no_lease_until_it_is_sent_back() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.sh(&["run", "t"], "true").ok();
    host.freeze("t");
    host.refused(&["run", "t", "--", "true"], "frozen");
    host.refused(&["run", "t", "--takeover", "--", "true"], "frozen");
    host.cli(&["back", "t"]).ok();
    host.sh(&["run", "t"], "touch f").ok();
}

#[test]
fn a_grace_lets_the_holder_save_its_work() {
    let (host, _app) = Host::with_app(&[], &[]);
    let script = "trap 'echo saved >f; exit' TERM; echo held; read line || true";
    let mut first = host.sh(&["run", "t"], script).start();
    first.line();
    assert_eq!(host.sh(&["run", "t", "--takeover", "--grace", "1m"], "cat f").ok(), "saved");
    let ran = first.finish().exits(137);
    assert!(ran.stderr.contains("fenced"), "{ran:?}");
}
