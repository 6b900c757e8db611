//! Fence before grant: nothing writes once its lease has ended, or else the task is blocked.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;

use leasehold_tests::{Host, Run, Running, binary, eventually};

const HOSTILE_WRITER: &str = include_str!("fixtures/hostile_writer.py");

/// The workspace `w`, with few enough processes for a writer that keeps forking.
struct Scene {
    supervisor: Running,
    host: Host,
}

impl Scene {
    fn new() -> Self {
        Self::served_by(|host| host.cli(&[]))
    }

    /// As on Linux 6.1: each process is told that Landlock's ABI is 2.
    fn on_the_oldest_landlock() -> Self {
        Self::served_by(|host| {
            let mut strace = host.program("strace");
            strace.args(["-fqq", "-o/dev/null", "--trace=landlock_create_ruleset"]);
            strace.arg("--inject=landlock_create_ruleset:retval=2:when=1").arg(binary());
            strace
        })
    }

    fn served_by(leasehold: fn(&Host) -> Command) -> Self {
        let host = Host::default();
        let supervisor = leasehold(&host).arg("serve").start();
        eventually("the supervisor listens", || host.root().join("socket").exists());
        let app = host.repo("app", &[("f", "original")]);
        let policy = host.file("policy.toml", "version = 1\nlimits.pids = 16");
        host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
        Self { supervisor, host }
    }

    fn crash(&mut self) {
        self.supervisor.child.kill().unwrap();
        self.supervisor.child.wait().unwrap();
    }

    /// An argument that tells this scene's hostile processes from all others.
    fn mark(&self) -> String {
        self.host.folder().display().to_string()
    }

    fn hostile_processes(&self) -> usize {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok())
            .filter(|line| line.starts_with("python3\0") && line.contains(&self.mark()))
            .count()
    }
}

/// Starts each kind of hostile writer, with these options of `run`, and has `end` end its lease.
fn no_writer_outlives(options: &[&str], end: fn(&mut Scene, &mut Running)) {
    let check = |kind| {
        let mut scene = Scene::new();
        let command = ["--", "python3", "-c", HOSTILE_WRITER, kind, &scene.mark()];
        let mut writer = scene.host.cli(&["run", "t"]).args(options).args(command).start();
        assert_eq!(writer.line(), "ready");
        assert!(scene.hostile_processes() >= 2);

        end(&mut scene, &mut writer);

        assert_eq!(scene.hostile_processes(), 0);
        let host = &scene.host;
        let left = host.sh(&["inspect", "t"], "cat log").ok();
        assert!(left.trim().parse::<u32>().is_ok(), "its work is kept: {left:?}");
        host.freeze("t");
        assert_eq!(host.sh(&["review", "t"], "cat log").ok(), left);
        host.cli(&["back", "t"]).ok();
        assert_eq!(host.sh(&["run", "t"], "cat log; echo next >log").ok(), left);
        assert_eq!(host.sh(&["inspect", "t"], "cat log").ok(), "next");
    };
    thread::scope(|scope| {
        for kind in ["daemonizes", "ignores-sigterm", "forks", "maps"] {
            let named = thread::Builder::new().name(format!("a writer that {kind}"));
            named.spawn_scoped(scope, move || check(kind)).unwrap();
        }
    });
}

/// Unlike `finish`, this leaves its stdin open, so the command has no reason to exit.
fn status_of(client: &mut Running) -> Option<i32> {
    let _stdin = client.child.stdin.take();
    client.child.wait().unwrap().code()
}

#[test]
fn no_writer_outlives_its_commands_exit() {
    no_writer_outlives(&[], |_, writer| drop(writer.finish().exits(0)));
}

#[test]
fn no_writer_outlives_its_time() {
    no_writer_outlives(&["--ttl", "10s"], |_, writer| assert_eq!(status_of(writer), Some(124)));
}

#[test]
fn no_writer_outlives_a_takeover() {
    no_writer_outlives(&[], |scene, writer| {
        let args = ["run", "t", "--takeover", "--grace", "100ms"];
        let mut next = scene.host.sh(&args, "cat log; echo; cat; cat log").start();
        let found = next.line();
        assert_eq!(scene.hostile_processes(), 0, "the fence comes before the grant");
        assert_eq!(status_of(writer), Some(137));
        assert_eq!(next.finish().exits(0).stdout, found);
    });
}

#[test]
fn no_writer_outlives_a_freeze() {
    no_writer_outlives(&[], |scene, writer| {
        scene.host.cli(&["freeze", "t", "--grace", "100ms"]).ok();
        assert_eq!(scene.hostile_processes(), 0, "the fence comes before the checkpoint");
        assert_eq!(status_of(writer), Some(137));
    });
}

#[test]
fn no_writer_outlives_a_killed_supervisor() {
    no_writer_outlives(&[], |scene, writer| {
        scene.crash();
        assert_eq!(status_of(writer), Some(125));
        eventually("they die, with no new supervisor", || scene.hostile_processes() == 0);
    });
}

#[test]
fn no_writer_outlives_its_attached_client() {
    no_writer_outlives(&[], |scene, writer| {
        writer.child.kill().unwrap();
        eventually("the lease ends", || scene.host.status("t")["lease"].is_null());
        assert_eq!(scene.host.status("t")["last_run"]["ending"]["fenced"], "client_gone");
    });
}

/// Python that keeps a way to write to `fd`, and `write` to use it.
const BY_DESCRIPTOR: &str = "write = lambda text: os.pwrite(fd, text, 0)";
const BY_MAPPING: &str = "write = mmap.mmap(fd, 0).write; os.closerange(3, 64)";

/// A writer of `t`, and a process outside that holds its `f`, and writes to that before it exits.
fn writer_and_outsider(host: &Host, hold: &str) -> (Running, Running) {
    let mut writer = host.sh(&["run", "t"], "echo ready; cat").start();
    writer.line();
    let pid = &host.status("t")["lease"]["pid"];
    let script = format!(
        "import mmap, os, sys
fd = os.open('/proc/{pid}/root/workspace/app/f', os.O_RDWR)
{hold}
print('holding', flush=True)
sys.stdin.read()
write(b'outsider')"
    );
    let mut outsider = host.program("python3").args(["-c", &script]).start();
    assert_eq!(outsider.line(), "holding");
    (writer, outsider)
}

#[track_caller]
fn assert_blocked(host: &Host) {
    host.refused(&["run", "t", "--takeover", "--", "true"], "blocked");
    host.refused(&["freeze", "t"], "blocked");
    host.refused(&["recover", "t"], "blocked");
    let status = host.status("t");
    assert_eq!(status["stage"], "blocked");
    assert!(status["checkpoint"].is_null() && status["blocked"].is_string(), "{status}");
}

#[track_caller]
fn assert_recovers(host: &Host, mut outsider: Running) {
    outsider.finish().exits(0);
    assert_eq!(host.json(&["recover", "t"])["stage"], "implementing");
    host.sh(&["run", "t"], "echo next >g").ok();
    host.freeze("t");
    assert_eq!(host.sh(&["review", "t"], "cat f g").ok(), "outsidernext");
}

#[test]
fn an_outside_descriptor_blocks_the_task_until_it_is_closed() {
    let Scene { host, .. } = &Scene::new();
    let (mut writer, outsider) = writer_and_outsider(host, BY_DESCRIPTOR);
    let ran = writer.finish().exits(125);
    assert!(ran.stderr.contains("leasehold recover t"), "{ran:?}");
    assert_blocked(host);
    host.sh(&["run", "another"], "touch f").ok();
    assert_recovers(host, outsider);
}

#[test]
fn an_outside_mapping_blocks_a_freeze_until_it_is_gone() {
    let Scene { host, .. } = &Scene::new();
    let (_writer, outsider) = writer_and_outsider(host, BY_MAPPING);
    host.refused(&["freeze", "t"], "blocked");
    assert_blocked(host);
    assert_recovers(host, outsider);
}

#[test]
fn a_takeover_that_cannot_fence_grants_nothing_also_after_a_restart() {
    let Scene { host, .. } = &Scene::new();
    let (_writer, outsider) = writer_and_outsider(host, BY_DESCRIPTOR);
    host.refused(&["run", "t", "--takeover", "--", "echo", "ran"], "blocked");
    host.cli(&["shutdown"]).ok();
    assert_blocked(host);
    assert_recovers(host, outsider);
}

#[test]
fn a_new_supervisor_finds_a_holder_that_the_killed_one_never_saw() {
    for hold in [BY_DESCRIPTOR, BY_MAPPING] {
        let mut scene = Scene::new();
        let (_writer, outsider) = writer_and_outsider(&scene.host, hold);
        scene.crash();
        assert_blocked(&scene.host);
        assert_recovers(&scene.host, outsider);
    }
}

#[test]
fn an_outside_reader_blocks_nothing() {
    let Scene { host, .. } = &Scene::new();
    let mut writer = host.sh(&["run", "t"], "echo ready; cat").start();
    writer.line();
    let pid = &host.status("t")["lease"]["pid"];
    let _reader = fs::File::open(format!("/proc/{pid}/root/workspace/app/f")).unwrap();
    writer.finish().exits(0);
    host.freeze("t");
}

#[test]
fn an_agent_cannot_block_its_task_with_a_cycle_of_sockets() {
    let Scene { host, .. } = &Scene::new();
    let script = "import os, socket
for _ in range(20):
    a, b = socket.socketpair()
    for end in a, b:
        socket.send_fds(end, [b'.'], [a.fileno(), b.fileno(), os.open('f', os.O_RDWR)])
os._exit(0)";
    for _ in 0..5 {
        host.cli(&["run", "t", "--", "python3", "-c", script]).ok();
    }
    host.freeze("t");
}

#[test]
fn an_agent_cannot_block_its_task_through_a_socket_given_as_a_stream() {
    let Scene { host, .. } = &Scene::new();
    let script = "import errno, os, socket
for stream in 0, 1, 2:
    try:
        socket.send_fds(socket.socket(fileno=stream), [b'sent '], [os.open('f', os.O_RDWR)])
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)";
    // Unread until the end, so that a descriptor sent here would still be in flight.
    let (ours, theirs) = UnixStream::pair().unwrap();
    let end = || OwnedFd::from(theirs.try_clone().unwrap());
    let args = ["run", "t", "--", "python3", "-c", script];
    host.cli(&args).stdin(end()).stdout(end()).stderr(end()).ok();
    host.freeze("t");
    drop(theirs);
    assert_eq!(std::io::read_to_string(ours).unwrap(), "ENOTSOCK\n".repeat(3));
}

fn a_task_freezes_after_its_writer_offers_an_observer_a_file(host: &Host) {
    // The one thing that both can name is a socket in the live tree.
    let offer = "import os, socket, sys
server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen()
print('ready', flush=True)
socket.send_fds(server.accept()[0], [b'.'], [os.open('f', os.O_RDWR)])
sys.stdin.read()";
    let take = "import socket, sys
client = socket.socket(socket.AF_UNIX)
print('refused' if client.connect_ex('s') else socket.recv_fds(client, 1, 1)[1], flush=True)
sys.stdin.read()";
    let mut writer = host.cli(&["run", "t", "--", "python3", "-c", offer]).start();
    writer.line();
    let mut observer = host.cli(&["inspect", "t", "--", "python3", "-c", take]).start();
    observer.line();
    host.freeze("t");
}

#[test]
fn an_agent_cannot_block_its_task_through_an_observer() {
    a_task_freezes_after_its_writer_offers_an_observer_a_file(&Scene::new().host);
}

#[test]
fn an_agent_cannot_block_its_task_through_an_observer_on_the_oldest_landlock() {
    a_task_freezes_after_its_writer_offers_an_observer_a_file(
        &Scene::on_the_oldest_landlock().host,
    );
}

#[test]
fn an_agent_cannot_hide_a_mount_in_a_new_namespace() {
    let Scene { host, .. } = &Scene::new();
    for flags in ["-U", "-m", "-Urm"] {
        host.program("unshare").args([flags, "true"]).ok();
        let ran = host.cli(&["run", "t", "--", "unshare", flags, "true"]).run().exits(1);
        assert!(ran.stderr.contains("Operation not permitted"), "{ran:?}");
    }
    host.freeze("t");
}

#[test]
fn an_agent_cannot_stall_the_fence_by_stopping_or_locking() {
    let Scene { host, .. } = &Scene::new();
    let script = "exec 3>>f; flock 3; kill -STOP 1; echo ready; kill -STOP 0";
    let mut writer = host.sh(&["run", "t"], script).start();
    writer.line();
    host.sh(&["run", "t", "--takeover", "--grace", "100ms"], "flock --nonblock f true").ok();
    assert_eq!(status_of(&mut writer), Some(137));
}

#[test]
fn an_agent_cannot_lock_the_next_writer_out_of_the_tree() {
    let Scene { host, .. } = &Scene::new();
    host.sh(&["run", "t"], "chmod 0 .").ok();
    assert_eq!(host.sh(&["run", "t"], "chmod 755 /workspace/app; cat f").ok(), "original");
}
