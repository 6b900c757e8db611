//! What a sandbox can see and do: nothing of the host but what its policy grants.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use leasehold_tests::{Host, Run, binary};

const MISSING: &str = "No such file or directory";
const READ_ONLY: &str = "Read-only file system";
const DENIED: &str = "Permission denied";
/// A user who needs no account.
const STRANGER: u32 = 54_321;

#[track_caller]
fn fails(mut command: Command, reason: &str) {
    let ran = command.run();
    assert!(matches!(ran.status, Some(1 | 2)) && ran.stderr.contains(reason), "{ran:?}");
}

/// Runs `script` on the host, in the test's folder.
fn prepare(host: &Host, script: &str) -> String {
    host.program("sh").args(["-ec", script]).ok()
}

/// A policy file with these `[filesystem]` rules, in which `@` is the test's folder.
fn policy(host: &Host, rules: &str) -> String {
    let rules = rules.replace('@', host.folder().to_str().unwrap());
    host.file("policy.toml", &format!("version = 1\n[filesystem]\n{rules}"))
}

/// `script` in a sandbox under those rules, starting in the test's folder.
fn under(host: &Host, rules: &str, script: &str) -> Command {
    let script = format!("cd {}; {script}", host.folder().display());
    host.sh(&["--json", "exec", "--policy", &policy(host, rules)], &script)
}

#[test]
fn no_mode_sees_the_state_root_the_source_or_a_home() {
    let (host, app) = Host::with_app(&[], &[]);
    let check = |args: &[&str]| {
        for path in [host.root().to_str().unwrap(), app.source(), "/root", "/etc/shadow", "/sys"] {
            fails(host.sh(args, &format!("ls -d {path}")), MISSING);
        }
        assert_eq!(host.sh(args, "ls /home; ls -A ~").ok(), "agent", "{args:?}");
    };
    check(&["exec"]);
    check(&["run", "t"]);
    check(&["inspect", "t"]);
    host.freeze("t");
    check(&["review", "t"]);
    check(&["verify", "t"]);
}

#[test]
fn a_policy_that_exposes_its_parent_does_not_expose_the_state_root() {
    let host = Host::default();
    host.file("beside", "visible");
    for rules in ["read = ['@']", "write = ['@']"] {
        assert_eq!(under(&host, rules, "cat beside").ok(), "visible");
        fails(under(&host, rules, "ls root"), DENIED);
        for name in ["socket", "state"] {
            assert!(host.root().join(name).exists());
            fails(under(&host, rules, &format!("ls -d root/{name}")), MISSING);
        }
    }
    fails(under(&host, "write = ['@']", "mv root moved"), "busy");
}

#[test]
fn a_policy_cannot_name_the_state_root_even_by_a_symlink() {
    let host = Host::default();
    symlink(host.root(), host.folder().join("link")).unwrap();
    for rules in ["read = ['@/root']", "write = ['@/root/state']", "read = ['@/link/state']"] {
        under(&host, rules, "true").run().refused("denied");
    }
}

#[test]
fn a_task_sees_no_file_or_process_of_another() {
    let (host, _app) = Host::with_app(&[], &[]);
    let leave = "touch private ~/private /tmp/private /dev/shm/private; echo ready; exec cat";
    let look = "find / -path /proc -prune -o -path /usr -prune -o -path /etc -prune \
                -o -name private -print 2>/dev/null | wc -l";
    let mut other = host.sh(&["run", "other"], leave).start();
    other.line();
    assert_eq!(host.sh(&["run", "t"], look).ok(), "0");
    assert_eq!(host.sh(&["run", "t"], "cd /proc; echo [0-9]*").ok(), "2");
    // Only the tree outlasts a sandbox.
    other.finish().exits(0);
    assert_eq!(host.sh(&["run", "other"], look).ok(), "1");
}

#[test]
fn a_sandbox_shares_no_namespace_and_sees_only_its_own_processes() {
    let host = Host::default();
    let mut other = host.sh(&["exec"], "echo ready; cat").start();
    other.line();
    for kind in ["mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let link = format!("/proc/self/ns/{kind}");
        let theirs = host.cli(&["exec", "--", "readlink", &link]).ok();
        assert_ne!(theirs, fs::read_link(link).unwrap().to_str().unwrap());
    }
    assert_eq!(host.sh(&["exec"], "cd /proc; echo [0-9]*").ok(), "2");
    fails(host.sh(&["exec"], &format!("kill -0 {}", other.child.id())), "No such process");
}

#[test]
fn a_sandbox_reaches_no_socket_or_port_of_the_host() {
    let host = Host::default();
    let path = host.folder().join("listener");
    let name = path.to_str().unwrap();
    let _by_path = UnixListener::bind(&path).unwrap();
    prepare(&host, "chmod 777 listener");
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap().port();
    let script = format!(
        "import errno, socket as s
targets = (s.AF_UNIX, '{name}'), (s.AF_UNIX, '\\0{name}'), (s.AF_INET, ('127.0.0.1', {port}))
print(*(errno.errorcode.get(s.socket(kind).connect_ex(to), 'ok') for kind, to in targets))"
    );
    assert_eq!(host.program("python3").args(["-c", &script]).ok(), "ok ok ok");
    let inside = host.cli(&["exec", "--", "python3", "-c", &script]).ok();
    assert_eq!(inside, "ENOENT ECONNREFUSED ECONNREFUSED");
}

#[test]
fn there_is_no_route_out_and_no_socket_but_unix_ip_and_route_netlink() {
    let script = "import errno, socket as s
print(*open('/proc/net/route').readlines()[1:], 'no routes')
s.socket(s.AF_NETLINK, s.SOCK_RAW, s.NETLINK_ROUTE)
for kind in (s.AF_NETLINK, s.SOCK_RAW, 15), (s.AF_PACKET, s.SOCK_RAW), (s.AF_VSOCK,), (s.AF_ALG, 5):
    try: s.socket(*kind)
    except OSError as error: print(errno.errorcode[error.errno])";
    let printed = Host::default().cli(&["exec", "--", "python3", "-c", script]).ok();
    assert_eq!(printed, format!("no routes{}", "\nEAFNOSUPPORT".repeat(4)));
}

#[test]
fn a_command_has_no_privilege_and_can_gain_none() {
    let (host, _app) = Host::with_app(&[], &[]);
    let status = host.cli(&["run", "t", "--", "cat", "/proc/self/status"]).ok();
    let field = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim()
    };
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_eq!(field(set), "0000000000000000", "{set}");
    }
    assert_eq!([field("NoNewPrivs"), field("Seccomp"), field("Groups")], ["1", "2", ""]);
    assert!(["Uid", "Gid"].iter().flat_map(|ids| field(ids).split('\t')).all(|id| id != "0"));
}

#[test]
fn each_workspace_has_a_uid_of_its_own() {
    let (host, app) = Host::with_app(&[], &[]);
    host.cli(&["workspace", "add", "v", "--repo", app.source()]).ok();
    let [w, v, none] = [&["-w", "w", "run", "t"][..], &["-w", "v", "run", "t"], &["exec"]]
        .map(|args| host.sh(args, "id -u").ok());
    assert!(w != v && v != none && none != w, "{w} {v} {none}");
}

#[test]
fn seccomp_denies_namespaces_io_uring_keyrings_and_bpf() {
    let host = Host::default();
    let script = include_str!("fixtures/system_calls.py");
    let outside = host.program("python3").args(["-c", script]).ok();
    assert!(outside.contains("unshare(NEWUSER) EINVAL"), "{outside}");
    let inside = host.cli(&["exec", "--", "python3", "-c", script]).ok();
    assert_eq!(inside.lines().count(), outside.lines().count());
    for (call, answer) in inside.lines().map(|line| line.split_once(' ').unwrap()) {
        // On ENOSYS a C library falls back to `clone`.
        assert_eq!(answer, if call == "clone3" { "ENOSYS" } else { "EPERM" }, "{call}");
    }
}

#[test]
fn the_environment_holds_only_what_the_policy_passes_or_sets() {
    let host = Host::default();
    let rules = "version = 1\n[environment]\npass = ['CI_*']\ndeny = ['CI_TOKEN']\nset.SET = 'yes'";
    let policy = host.file("policy.toml", rules);
    // This also starts the supervisor, which so has these variables too.
    let printed = host
        .cli(&["exec", "--policy", &policy, "--", "env"])
        .envs([("CI_JOB", "7"), ("CI_TOKEN", "secret"), ("API_KEY", "secret"), ("HOME", "/secret")])
        .ok();
    assert!(!printed.contains("secret") && !printed.contains("GIT_CONFIG_GLOBAL"), "{printed}");
    for wanted in ["CI_JOB=7", "SET=yes", "HOME=/home/agent"] {
        assert!(printed.lines().any(|line| line == wanted), "{printed}");
    }
    fails(host.sh(&["exec"], "cat /proc/1/environ"), MISSING);
}

#[test]
fn a_command_inherits_no_descriptor_but_its_streams() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["shutdown"]).ok();
    let list = "sh -c 'ls /proc/$$/fd; true' 7>leak 8<.";
    assert!(prepare(&host, list).lines().any(|descriptor| descriptor == "7"));
    let leasehold = binary();
    assert_eq!(prepare(&host, &format!("{} run t -- {list}", leasehold.display())), "0\n1\n2");
}

#[test]
fn the_root_cannot_be_changed_and_has_only_harmless_devices() {
    let host = Host::default();
    fails(host.sh(&["exec"], "mkdir /new"), DENIED);
    fails(host.sh(&["exec"], "echo >>/etc/passwd"), DENIED);
    let devices = host.sh(&["exec"], "find /dev/* -type b -o -type c | sort").ok();
    let expected = "full null pts/ptmx random tty urandom zero";
    assert_eq!(devices.replace("/dev/", "").replace('\n', " "), expected);
}

#[test]
fn a_read_grant_allows_no_change_and_shows_nothing_beside_it() {
    let host = Host::default();
    prepare(&host, "mkdir data; echo text >data/f; touch beside; chmod -R 777 data");
    let rules = "read = ['@/data']";
    assert_eq!(under(&host, rules, "ls; cat data/f").ok(), "data\ntext");
    for change in ["echo >data/f", "touch data/f", "chmod 0 data/f", "rm data/f", "mkdir data/d"] {
        fails(under(&host, rules, change), READ_ONLY);
    }
}

#[test]
fn a_read_grant_does_not_open_what_root_keeps_secret() {
    let host = Host::default();
    prepare(&host, "mkdir data; echo text | tee data/public data/secret; chmod 600 data/secret");
    assert_eq!(under(&host, "read = ['@/data']", "cat data/public").ok(), "text");
    fails(under(&host, "read = ['@/data']", "cat data/secret"), DENIED);
}

#[test]
fn a_users_private_folder_is_usable_and_what_is_written_there_is_theirs() {
    let host = Host::default();
    prepare(&host, &format!("umask 77; mkdir data; echo text >data/f; chown -R {STRANGER} data"));
    assert_eq!(under(&host, "read = ['@/data']", "cat data/f").ok(), "text");
    fails(under(&host, "read = ['@/data']", "touch data/new"), READ_ONLY);
    under(&host, "write = ['@/data']", "cp data/f data/new").ok();
    assert_eq!(host.folder().join("data/new").metadata().unwrap().uid(), STRANGER);
}

#[test]
fn a_write_grant_takes_no_setuid_file() {
    let host = Host::default();
    prepare(&host, "mkdir data");
    let rules = "write = ['@/data']";
    under(&host, rules, "touch data/f; chmod 755 data/f").ok();
    for attempt in [
        "os.chmod('data/f', 0o4755)",
        "os.chmod('data/f', 0o2755)",
        "os.fchmod(os.open('data/f', os.O_RDONLY), 0o4755)",
        "os.open('data/opened', os.O_CREAT, 0o4755)",
        "os.open('data', os.O_TMPFILE | os.O_RDWR, 0o4755)",
        "os.mknod('data/made', 0o104755)",
    ] {
        fails(
            under(&host, rules, &format!("python3 -c \"import os; {attempt}\"")),
            "not permitted",
        );
    }
    assert_eq!(prepare(&host, "find data -perm /6000"), "");
}

#[test]
fn deny_beats_a_grant_above_at_or_under_it() {
    let host = Host::default();
    prepare(&host, "mkdir -p data/keys/old; echo text | tee data/f data/token data/keys/old/key");
    for grant in ["read", "write"] {
        let rules = &format!(
            "{grant} = ['@/data', '@/data/token', '@/data/keys/old']
             deny = ['@/data/token', '@/data/keys']"
        );
        assert_eq!(under(&host, rules, "cat data/f").ok(), "text");
        fails(under(&host, rules, "cat data/token"), DENIED);
        fails(under(&host, rules, "cat data/keys/old/key"), MISSING);
        fails(under(&host, rules, "chmod 644 data/token"), READ_ONLY);
        fails(under(&host, rules, "ln data/token data/copy"), "ln:");
        fails(under(&host, rules, "rm -f data/token"), "rm:");
    }
    assert_eq!(prepare(&host, "ls data"), "f\nkeys\ntoken");
}

#[test]
fn renaming_its_parent_does_not_free_a_denied_path() {
    let host = Host::default();
    prepare(&host, "mkdir -p data/a/b data/free; echo secret >data/a/b/key");
    let rules = "write = ['@/data']\ndeny = ['@/data/a/b/key']";
    under(&host, rules, "mv data/free data/freed; touch data/a/b/new").ok();
    for (from, to) in [("a", "moved"), ("a/b", "a/moved")] {
        let rename = format!("python3 -c \"import os; os.rename('data/{from}', 'data/{to}')\"");
        fails(under(&host, rules, &rename), "busy");
    }
    assert_eq!(under(&host, rules, "grep -rs secret data || true").ok(), "");
    assert_eq!(prepare(&host, "cat data/a/b/key"), "secret");
}

#[test]
fn a_symlink_that_an_agent_planted_widens_no_later_grant() {
    let host = Host::default();
    prepare(&host, "mkdir data private; echo secret >private/key");
    under(&host, "write = ['@/data']", "ln -s \"$PWD/private\" data/tools").ok();
    assert_eq!(prepare(&host, "cat data/tools/key"), "secret");
    fails(under(&host, "write = ['@/data']", "cat data/tools/key"), MISSING);
    under(&host, "write = ['@/data']\nread = ['@/data/tools']", "true").run().refused("denied");
}

#[test]
fn a_grant_follows_roots_symlink_and_not_a_strangers() {
    let host = Host::default();
    prepare(&host, "mkdir data; echo text >data/f; ln -s data link");
    assert_eq!(under(&host, "read = ['@/link']", "cat link/f").ok(), "text");
    lchown(host.folder().join("link"), Some(STRANGER), None).unwrap();
    under(&host, "read = ['@/link']", "true").run().refused("denied");
}

#[test]
fn a_grant_to_one_mode_is_not_given_to_another() {
    let host = Host::default();
    prepare(&host, "mkdir cache");
    let policy = policy(&host, "[mode.write.filesystem]\nwrite = ['@/cache']");
    let app = host.repo("app", &[]);
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    let touch = format!("touch {}/cache/f", host.folder().display());
    host.sh(&["run", "t"], &touch).ok();
    host.freeze("t");
    fails(host.sh(&["verify", "t"], &touch), MISSING);
}
