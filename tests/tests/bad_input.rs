//! Bad input gets a clear error with a hint, and changes nothing.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::Command;

use leasehold_tests::{Host, Run, binary};
use serde_json::{Value, json};

/// Runs `attempts` on a host with the task `t`, and checks that they changed nothing.
fn changes_nothing(attempts: impl FnOnce(&Host)) {
    let (host, _app) = Host::with_app(&[], &[]);
    host.sh(&["run", "t"], "true").ok();
    let state = || {
        let files = host.program("find").arg(host.root().join("git")).ok();
        (host.json(&["workspace", "list"]), host.json(&["status"]), files)
    };
    let before = state();
    attempts(&host);
    assert_eq!(state(), before);
}

#[track_caller]
fn assert_says(error: &Value, words: &str) {
    assert!(error["message"].as_str().unwrap().contains(words), "no {words:?} in {error}");
}

#[test]
fn an_unknown_task_or_workspace_is_not_found() {
    changes_nothing(|host| {
        for args in [
            &["status", "nope"][..],
            &["freeze", "nope"],
            &["diff", "nope"],
            &["back", "nope"],
            &["recover", "nope"],
            &["approve", "nope", "--checkpoint", "0123456789ab"],
            &["commit", "nope", "-m", "message"],
            &["inspect", "nope", "--", "true"],
            &["review", "nope", "--", "true"],
            &["verify", "nope", "--", "true"],
            &["-w", "nope", "status"],
            &["-w", "nope", "run", "t", "--", "true"],
            &["workspace", "add", "v", "--repo", "nope"],
        ] {
            assert_says(&host.refused(args, "not_found"), "nope");
        }
    });
}

#[test]
fn a_bad_name_is_refused_wherever_a_name_goes() {
    changes_nothing(|host| {
        let long = "x".repeat(65);
        for name in
            ["..", "../x", "a/b", "a b", "a\nb", ".a", "_a", "a..b", "a.", "a.lock", "é", &long]
        {
            host.refused(&["task", "new", name], "bad_request");
            host.refused(&["run", name, "--", "true"], "bad_request");
            host.refused(&["-w", name, "status"], "bad_request");
            host.refused(&["workspace", "add", name, "--repo", "app"], "bad_request");
            if !name.contains('/') {
                let repo = format!("{name}=app");
                host.refused(&["workspace", "add", "v", "--repo", &repo], "bad_request");
            }
        }
        host.refused(&["task", "new", ""], "bad_request");
    });
}

#[test]
fn the_longest_and_oddest_valid_names_work() {
    let (host, _app) = Host::with_app(&[], &[]);
    for name in [&*"x".repeat(64), "0", "A.b_c-d", "HEAD"] {
        host.sh(&["run", name], "git status").ok();
    }
}

#[test]
fn a_bad_option_creates_no_task() {
    changes_nothing(|host| {
        for ttl in ["soon", "30", "30M", "9999years"] {
            let ran = host.sh(&["--json", "run", "new", "--ttl", ttl], "true").run().exits(2);
            let printed: Value = serde_json::from_str(&ran.stderr).unwrap();
            assert_says(&printed["error"], "--ttl");
        }
        host.refused(&["run", "new", "--ttl", "0s", "--", "true"], "bad_request");
        host.refused(&["approve", "t", "--checkpoint", "abc"], "bad_request");
    });
}

#[test]
fn a_malformed_policy_is_refused_by_file_name() {
    changes_nothing(|host| {
        for text in [
            "",
            "version = 2",
            "version = 1\n[filesystem",
            "version = 1\nfilesystem.raed = []",
            "version = 1\nfilesystem.read = ['relative']",
            "version = 1\nfilesystem.read = ['/no/such/folder']",
            "version = 1\nfilesystem.write = ['/workspace']",
            "version = 1\nlimits.memory = 'lots'",
            "version = 1\nlimits.pids = -1",
            "version = 1\nmode.nope.limits.pids = 8",
            "version = 1\nextends = ['./bad.toml']",
        ] {
            let policy = host.file("bad.toml", text);
            let add = ["workspace", "add", "v", "--repo", "app", "--policy", &policy];
            for args in [&add[..], &["exec", "--policy", &policy, "--", "echo", "ran"]] {
                assert_says(&host.refused(args, "bad_request"), "bad.toml");
            }
        }
        for unreadable in ["missing.toml", "app", "/dev/zero"] {
            let error =
                host.refused(&["exec", "--policy", unreadable, "--", "true"], "bad_request");
            assert_says(&error, unreadable);
        }
    });
}

/// Sends `bytes` to the supervisor's socket, and returns the result in its reply.
fn send(host: &Host, bytes: &[u8]) -> Value {
    let mut socket = UnixStream::connect(host.root().join("socket")).unwrap();
    // It may reply and hang up before it has been sent everything.
    let _ = socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write));
    let line = BufReader::new(socket).lines().next().unwrap().unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["done"].take()
}

fn call(request: Value) -> Vec<u8> {
    format!("{}\n", json!({"version": 2, "request": request})).into_bytes()
}

#[test]
fn a_malformed_or_oversized_request_is_refused() {
    changes_nothing(|host| {
        let answered = send(host, &call(json!("workspace_list")));
        assert!(answered["Ok"].is_object(), "{answered}");
        let inspect = |argv: Value, stream: Value| {
            let command = json!({"argv": argv, "env": {}, "stdio": [stream, "Null", "Null"]});
            call(json!({"inspect": {"task": "t", "command": command}}))
        };
        let answered = send(host, &inspect(json!(["no-such-program"]), json!("Null")));
        assert!(answered["Ok"].is_object(), "{answered}");

        let oversized = [vec![b' '; 17 << 20], call(json!("workspace_list"))].concat();
        assert_eq!(send(host, &oversized)["Err"]["code"], "limit");

        for bytes in [
            b"\n".to_vec(),
            b"not json\n".to_vec(),
            b"\xff\0\n".to_vec(),
            b"{}\n".to_vec(),
            b"{\"version\": 1, \"requ".to_vec(),
            [vec![b'['; 100_000], b"\n".to_vec()].concat(),
            call(json!("no_such_action")),
            call(json!({"task_new": {"task": "../x", "fetch": false}})),
            call(json!({"task_new": {"task": "x", "fetch": false, "uid": 0}})),
            inspect(json!([]), json!("Null")),
            inspect(json!(["true"]), json!({"Descriptor": null})),
        ] {
            let error = &send(host, &bytes)["Err"];
            let sent = String::from_utf8_lossy(&bytes[..bytes.len().min(100)]);
            assert!(error["code"] == "bad_request" && error["hint"].is_string(), "{sent}: {error}");
        }
    });
}

#[test]
fn clients_that_stall_hold_up_no_other() {
    changes_nothing(|host| {
        let connect = |_| UnixStream::connect(host.root().join("socket")).unwrap();
        let stalled: Vec<_> = (0..20).map(connect).collect();
        stalled.iter().for_each(|mut socket| socket.write_all(b"{").unwrap());
        host.sh(&["exec"], "true").ok();
    });
}

/// `leasehold`, in a private mount namespace that `script` has changed. `after` runs there last.
fn with_mounts(host: &Host, script: &str, after: &str) -> Command {
    let script = format!("{script}; status=0; \"$@\" || status=$?; {after}; exit $status");
    let mut command = host.program("unshare");
    command.args(["--mount", "--propagation=private", "sh", "-ec", &script, "sh"]).arg(binary());
    command
}

/// `leasehold`, on what seems to be a kernel without the system call of this number.
fn without_call(host: &Host, number: u32) -> Command {
    let script = format!(
        "import ctypes, os, struct, sys
load_number, if_equal, answer, enosys, allow = 0x20, 0x15, 6, 0x50026, 0x7fff0000
code = ctypes.create_string_buffer(struct.pack('HBBI' * 4,
    load_number, 0, 0, 0, if_equal, 0, 1, {number}, answer, 0, 0, enosys, answer, 0, 0, allow))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])"
    );
    let mut command = host.program("python3");
    command.args(["-c", &script]).arg(binary());
    command
}

/// On the host that `leasehold` gives, nothing runs, and the error and `doctor` both say `words`.
#[track_caller]
fn is_unsupported(words: &str, leasehold: impl Fn(&Host) -> Command) {
    let host = Host::default();
    let ran = leasehold(&host).args(["--json", "exec", "--", "echo", "ran"]).run();
    assert_says(&ran.exits(125).refused("unsupported"), words);
    let report = leasehold(&host).arg("doctor").run().exits(1).stdout;
    let failed = report.lines().any(|line| line.starts_with("FAIL") && line.contains(words));
    assert!(failed && report.contains("fix:"), "{report}");
    assert!(!host.root().exists());
}

#[test]
fn a_kernel_without_landlock_runs_nothing() {
    const LANDLOCK_CREATE_RULESET: u32 = 444;
    is_unsupported("Landlock", |host| without_call(host, LANDLOCK_CREATE_RULESET));
}

#[test]
fn a_kernel_that_cannot_mount_an_overlay_runs_nothing() {
    const FSOPEN: u32 = 430;
    is_unsupported("overlayfs", |host| without_call(host, FSOPEN));
}

#[test]
fn a_host_without_cgroup_v2_runs_nothing() {
    is_unsupported("cgroup v2", |host| with_mounts(host, "umount --all --lazy -t cgroup2", ":"));
}

#[test]
fn a_state_root_that_overlayfs_cannot_use_is_refused_and_left_empty() {
    for mount in ["-t ramfs none", "-t overlay -o lowerdir=l,upperdir=u,workdir=w none"] {
        let host = Host::default();
        let script = format!("mkdir root l u w; mount {mount} root");
        // Whatever is left there is printed, and a refusal prints nothing on stdout.
        let mut leasehold = with_mounts(&host, &script, "ls -A root; \"$1\" shutdown >/dev/null");
        let error = leasehold.args(["--json", "status"]).run().refused("unsupported");
        assert_says(&error, "overlayfs");
        assert!(error["hint"].as_str().unwrap().contains("LEASEHOLD_ROOT"), "{error}");
    }
}

#[test]
fn a_state_root_that_is_a_file_or_open_to_others_is_refused_and_left_alone() {
    for script in ["echo text >root", "mkdir -m 777 root; touch root/theirs"] {
        let host = Host::default();
        let shell = |script| host.program("sh").args(["-ec", script]).ok();
        shell(script);
        let before = shell("ls -ld root; ls -lA root");
        assert_says(&host.refused(&["status"], "bad_request"), "state root");
        assert_eq!(shell("ls -ld root; ls -lA root"), before);
        shell("rm -r root");
    }
}

#[test]
fn errors_read_well() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["task", "new", "t"]).ok();
    host.file("typo.toml", "version = 1\n\n[limits]\nmemroy = \"1GiB\"\n");
    for (name, line) in [
        ("unknown_task", "status nope"),
        ("bad_name", "task new a/b"),
        ("not_frozen", "review t -- true"),
        ("policy_typo", "exec --policy typo.toml -- true"),
        ("missing_program", "exec -- nope"),
        ("second_serve", "serve"),
    ] {
        let ran = host.cli(&[]).args(line.split(' ')).run();
        let stderr = ran.stderr.replace(host.folder().to_str().unwrap(), "[FOLDER]");
        let shown = format!("$ leasehold {line}\n{}{stderr}[{}]", ran.stdout, ran.status.unwrap());
        insta::assert_snapshot!(name, shown);
    }
}

#[test]
fn a_state_root_that_another_user_could_replace_is_refused() {
    let host = Host::default();
    for make in ["mkdir -m 777 above", "mkdir above; chown 4242 above"] {
        host.program("sh").args(["-ec", &format!("rm -rf above; {make}")]).ok();
        let root = host.folder().join("above/root");
        let error = host.cli(&["--json", "status"]).env("LEASEHOLD_ROOT", &root).run();
        let error = error.refused("bad_request");
        assert!(error["message"].as_str().unwrap().contains("can replace it"), "{error}");
        assert!(!root.exists());
    }
}

#[test]
fn a_folder_with_someone_elses_files_under_our_names_is_not_taken_for_a_state_root() {
    let host = Host::default();
    host.program("sh").args(["-ec", "mkdir -p root/exchange; echo mine >root/exchange/f"]).ok();
    let error = host.refused(&["status"], "bad_request");
    assert!(error["message"].as_str().unwrap().contains("is not Leasehold's"), "{error}");
    assert_eq!(host.program("find").args(["root", "-type", "f"]).ok(), "root/exchange/f");
}

#[test]
fn a_stream_that_is_not_a_pipe_is_refused() {
    let host = Host::default();
    let script = r#"
import json, os, socket
for stream in [os.pipe()[1], socket.socketpair()[0].detach(), os.open("file", os.O_CREAT | os.O_RDWR)]:
    client = socket.socket(socket.AF_UNIX)
    client.connect("root/socket")
    command = {"argv": ["true"], "stdio": ["Null", {"Descriptor": None}, "Null"]}
    call = {"version": 2, "request": {"inspect": {"task": "t", "command": command}}}
    socket.send_fds(client, [json.dumps(call).encode() + b"\n"], [stream])
    print(json.loads(client.makefile().readline())["done"]["Err"]["code"])
"#;
    host.cli(&["workspace", "add", "w", "--repo", host.repo("app", &[]).source()]).ok();
    let codes = host.program("python3").args(["-c", script]).ok();
    assert_eq!(codes, "not_found\nbad_request\nbad_request");
}
