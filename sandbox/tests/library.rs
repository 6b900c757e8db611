//! The library on its own, on the real kernel. These tests need root.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, PipeReader};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::Duration;

use leasehold_sandbox::{
    Access, Cgroups, Entry, Exit, Hierarchies, Launcher, Limit, Limits, Mount, Overlay, Sandbox,
    Shelf, Spec, Stream, Unconfirmed, Upper, prove_unused,
};
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;

const UID: u32 = 1_900_000_001;

/// On cgroup v2 a launcher moves its whole process to another group, so there is one at a time.
static TURN: Mutex<()> = Mutex::new(());

/// A launcher, and a folder that its sandboxes may write, which they see as `/data`.
struct Rig {
    launcher: Launcher,
    cgroup: Hierarchies,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    fn new() -> Self {
        assert!(rustix::process::geteuid().is_root(), "these tests need root");
        let _turn = TURN.lock();
        let cgroup = Hierarchies::own().unwrap().child(&format!("sandbox-test-{}", process::id()));
        let cgroups = Cgroups::create(cgroup.clone()).unwrap();
        let program = Command::new(env!("CARGO_BIN_EXE_leasehold-launcher"));
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        chown(&folder, Some(UID), Some(UID)).unwrap();
        Self { launcher: Launcher::new(program, cgroups).unwrap(), cgroup, folder, _turn }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn spec(&self, script: &str) -> Spec {
        let bind = |path: &Path, access| Entry::Mount(Mount::bind(path, access).unwrap());
        let mut root = vec![
            ("/usr".into(), bind("/usr".as_ref(), Access::Read)),
            ("/data".into(), bind(self.folder.path(), Access::Write)),
        ];
        for name in ["bin", "lib", "lib64"] {
            root.push((format!("/{name}").into(), Entry::Symlink(format!("usr/{name}").into())));
        }
        Spec {
            argv: ["sh", "-ec", script].map(Into::into).into(),
            env: [("PATH".into(), "/usr/bin".into())].into(),
            cwd: "/data".into(),
            uid: UID,
            root,
            stdio: [Stream::Null, Stream::Null, Stream::Null],
            limits: Limits { pids: Some(16), ..Limits::default() },
            read_any_mode: false,
        }
    }

    /// Also returns its stdout and stderr, joined.
    fn start(&self, mut spec: Spec) -> (Sandbox, BufReader<PipeReader>) {
        let (reader, writer) = io::pipe().unwrap();
        spec.stdio[1] = Stream::Descriptor(writer.try_clone().unwrap().into());
        spec.stdio[2] = Stream::Descriptor(writer.into());
        (self.launcher.launch(spec).unwrap(), BufReader::new(reader))
    }

    /// A sandbox that has run `script`, and stays. Its output ends once every process has.
    fn idle_after(&self, script: &str) -> (Sandbox, BufReader<PipeReader>) {
        let (sandbox, mut output) =
            self.start(self.spec(&format!("{script}\necho ready; sleep 600")));
        assert_eq!((&mut output).lines().next().unwrap().unwrap(), "ready");
        (sandbox, output)
    }

    fn run(&self, spec: Spec) -> (Exit, String) {
        let (sandbox, output) = self.start(spec);
        let exit = sandbox.wait(None).unwrap().unwrap();
        let _proof = sandbox.fence(Duration::ZERO).unwrap();
        (exit, io::read_to_string(output).unwrap())
    }

    fn upper(&self, name: &str, volatile: bool) -> Upper {
        let [changes, work] = ["changes", "work"].map(|part| self.path(name).join(part));
        [&changes, &work].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        Upper { changes, work, volatile }
    }
}

/// `name` in `/data`, by way of the sandbox's own mount.
fn through(sandbox: &Sandbox, name: &str) -> String {
    format!("/proc/{}/root/data/{name}", sandbox.pid().unwrap())
}

#[test]
fn a_command_runs_as_its_uid_in_a_root_of_only_what_was_listed() {
    let rig = Rig::new();
    let (exit, output) = rig.run(rig.spec("id -u; echo /*; echo text >f; exit 3"));
    assert_eq!(output, format!("{UID}\n/bin /data /dev /lib /lib64 /proc /tmp /usr\n"));
    assert_eq!(exit, Exit::Code(3));
    assert_eq!(fs::read_to_string(rig.path("f")).unwrap(), "text\n");
}

#[test]
fn a_fence_ends_every_process_and_can_be_repeated() {
    let rig = Rig::new();
    let (sandbox, output) = rig.idle_after("trap '' TERM; setsid sleep 600 &");
    let _proof = sandbox.fence(Duration::from_millis(50)).unwrap();
    assert_eq!(io::read_to_string(output).unwrap(), "");
    assert_eq!(sandbox.wait(None).unwrap(), Some(Exit::Signal(libc::SIGKILL)));
    let _proof = sandbox.fence(Duration::ZERO).unwrap();
}

#[test]
fn a_fence_is_unconfirmed_while_a_descriptor_outside_can_write() {
    let rig = Rig::new();
    let (sandbox, _output) = rig.idle_after("touch f");
    let held = File::options().write(true).open(through(&sandbox, "f")).unwrap();
    assert!(matches!(sandbox.fence(Duration::ZERO), Err(Unconfirmed::OpenForWriting)));
    drop(held);
    let _proof = sandbox.fence(Duration::ZERO).unwrap();
}

#[test]
fn a_descriptor_kept_for_reading_cannot_be_reopened_to_write_after_the_fence() {
    let rig = Rig::new();
    let (sandbox, _output) = rig.idle_after("touch f");
    let held = File::open(through(&sandbox, "f")).unwrap();
    let write = || fs::write(leasehold_sandbox::descriptor_path(&held), "text");
    write().unwrap();
    let _proof = sandbox.fence(Duration::ZERO).unwrap();
    assert_eq!(write().unwrap_err().kind(), io::ErrorKind::ReadOnlyFilesystem);
}

#[test]
fn an_upper_is_proved_unused_only_once_its_last_mount_is_gone() {
    let rig = Rig::new();
    let (upper, lower) = (rig.upper("top", false), rig.upper("bottom", false).changes);
    let prove = |name, patient| prove_unused(&upper.changes, &rig.upper(name, true), patient);
    prove("before", false).unwrap();

    let shelf = Shelf::new().unwrap();
    let overlay = shelf.hold(Overlay::new(Some(&upper), &[&lower]).unwrap()).unwrap();
    let mounts = shelf.mounts(&[(&overlay, Path::new(""), Access::Write)]).unwrap();
    drop((overlay, shelf));
    // This mount is in no namespace's table.
    assert!(matches!(prove("during", false), Err(Unconfirmed::StillMounted)));

    assert!(matches!(prove("still", true), Err(Unconfirmed::StillMounted)));

    // One that is on its way out is waited for.
    let leaving = std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(100));
        drop(mounts);
    });
    prove("after", true).unwrap();
    leaving.join().unwrap();
}

#[test]
fn landlock_denies_what_a_stray_descriptor_would_reach_past_the_mounts() {
    let rig = Rig::new();
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::write(outside.path().join("f"), "text").unwrap();
    for path in [outside.path(), &outside.path().join("f")] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let folder = || File::open(&outside).unwrap();
    for script in ["cat /dev/stdin/f", "echo >>/dev/stdin/f", "touch /dev/stdin/new"] {
        let stdio = [Stream::Descriptor(folder().into()), Stream::Null, Stream::Null];
        let (_, output) = rig.run(Spec { stdio, ..rig.spec(script) });
        assert!(output.contains("Permission denied"), "{script}: {output}");

        let mut unconfined = Command::new("sh");
        unconfined.args(["-ec", script]).uid(UID).gid(UID).stdin(folder());
        assert!(unconfined.output().unwrap().status.success(), "{script}");
    }
}

#[test]
fn read_any_mode_reads_a_closed_file_and_writes_no_more() {
    let rig = Rig::new();
    fs::write(rig.path("f"), "text").unwrap();
    fs::set_permissions(rig.path("f"), Permissions::from_mode(0o000)).unwrap();
    let run = |read_any_mode, script| rig.run(Spec { read_any_mode, ..rig.spec(script) }).1;
    assert!(run(false, "cat f").contains("Permission denied"));
    assert_eq!(run(true, "cat f"), "text");
    assert!(run(true, "echo >f").contains("Permission denied"));
}

#[test]
fn the_time_limit_is_enforced_by_wait_and_named() {
    let rig = Rig::new();
    let limits = Limits { time: Some(Duration::from_millis(50)), ..Limits::default() };
    let (sandbox, _output) = rig.start(Spec { limits, ..rig.spec("sleep 600") });
    assert_eq!(sandbox.wait(None).unwrap(), Some(Exit::TimedOut));
    assert_eq!(sandbox.limits_hit(Exit::TimedOut), [Limit::Time]);
}

#[test]
fn an_interrupt_that_is_always_readable_does_not_put_off_the_time_limit() {
    let rig = Rig::new();
    let limits = Limits { time: Some(Duration::from_millis(50)), ..Limits::default() };
    let (sandbox, _output) = rig.start(Spec { limits, ..rig.spec("sleep 10") });
    let readable = File::open("/dev/null").unwrap();
    let wait = || sandbox.wait(Some(std::os::fd::AsFd::as_fd(&readable))).unwrap();
    assert_eq!(std::iter::repeat_with(wait).flatten().next(), Some(Exit::TimedOut));
}

#[test]
fn a_spec_that_cannot_be_met_runs_nothing_and_names_the_step() {
    let rig = Rig::new();
    let spec = || rig.spec("touch /data/ran");
    let mut through_a_symlink = spec();
    symlink("/tmp", rig.path("link")).unwrap();
    through_a_symlink.root.push(("/data/link/home".into(), Entry::Scratch));
    for (spec, step, is_exec) in [
        (Spec { uid: 0, ..spec() }, "as root", false),
        (Spec { uid: u32::MAX, ..spec() }, "as root", false),
        (Spec { cwd: "/missing".into(), ..spec() }, "enter /missing", false),
        (through_a_symlink, "place /data/link/home", false),
        (Spec { argv: vec!["missing".into()], ..spec() }, "run missing", true),
    ] {
        let error = rig.launcher.launch(spec).unwrap_err();
        assert!(error.to_string().contains(step) && error.is_exec() == is_exec, "{error}");
    }
    assert!(Mount::bind(&rig.path("link"), Access::Read).is_err());
    assert!(!rig.path("ran").exists());
}

#[test]
fn dropping_the_launcher_kills_its_sandboxes_and_removes_their_cgroups() {
    let rig = Rig::new();
    let (_sandbox, output) = rig.idle_after("");
    assert!(rig.cgroup.v2().exists());
    drop(rig.launcher);
    assert_eq!(io::read_to_string(output).unwrap(), "");
    assert!(!rig.cgroup.v2().exists());
}

#[test]
fn the_confine_example_runs() {
    let _turn = TURN.lock();
    let example =
        Path::new(env!("CARGO_BIN_EXE_leasehold-launcher")).with_file_name("examples/confine");
    assert!(example.exists(), "build it first: `cargo test` does, unless it is given `--test`");
    let output = Command::new(example).args(["sh", "-c", "ls /; exit 3"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap().replace('\n', " ");
    assert!(printed.starts_with("bin dev lib lib64 proc tmp usr "), "{printed}");
    assert!(printed.contains("Code(3)") && printed.contains("fenced"), "{printed}");
}
