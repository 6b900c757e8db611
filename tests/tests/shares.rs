//! The limits on callers. Past each comes a refusal, and nobody else notices.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use leasehold_tests::{Host, Run, User, eventually};
use serde_json::{Value, json};

const PRELUDE: &str = r#"
import json, os, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
def send(data, descriptors=[]):
    client = socket.socket(socket.AF_UNIX)
    client.connect(os.environ["LEASEHOLD_ROOT"] + "/socket")
    try:
        socket.send_fds(client, [data[:1]], descriptors)
        client.sendall(data[1:])
    except OSError:
        pass
    return client
def call(request, **more):
    return json.dumps({"version": 2, "request": request, **more}).encode() + b"\n"
def show(client):
    print(json.dumps(json.loads(client.makefile().readline())["done"]), flush=True)
WAIT = {"wait": {"task": "t", "stages": ["review"], "timeout": None}}
"#;

/// With the task `t`, and two writers.
fn host() -> Host {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["task", "new", "t"]).ok();
    for uid in ["61001", "61002"] {
        host.cli(&["workspace", "grant", "w", "--user", uid, "--role", "writer"]).ok();
    }
    host
}

/// One user runs `script`, which must show a refusal with `words`, and then keeps all that it holds.
/// Another user is served meanwhile, and so is the first one afterwards.
#[track_caller]
fn is_refused(script: &str, words: &str) {
    let host = host();
    let (greedy, other) = (User::new(&host, 61_001), User::new(&host, 61_002));
    let script = format!("{PRELUDE}{script}\nsys.stdin.read()");
    let mut python = greedy.program("/usr/bin/python3").args(["-c", &script]).start();
    let error = serde_json::from_str::<Value>(&python.line()).unwrap()["Err"].take();
    assert!(
        error["code"] == "limit" && error["message"].as_str().unwrap().contains(words),
        "{error}"
    );
    other.within("run", "t", "true");
    python.finish().exits(0);
    eventually("they are served again", || greedy.cli(&["status"]).run().status == Some(0));

    let pid = leasehold_tests::record::supervisor(&host).as_raw_nonzero();
    let peak = host.shell(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{pid}/status"));
    assert!(peak.parse::<u64>().unwrap() < 512 << 10, "the supervisor took {peak} KiB");
}

#[test]
fn a_user_has_only_so_many_calls_at_once() {
    is_refused(
        "held = [send(call(WAIT)) for _ in range(1024)]\nshow(send(call(WAIT)))",
        "1024 calls",
    );
}

#[test]
fn a_users_requests_take_only_so_much_memory_together() {
    let script = "large = call(WAIT, folders=['x' * (15 << 20)])\n\
                  held = [send(large) for _ in range(5)]\nshow(held[-1])";
    is_refused(script, "64 MiB");
}

#[test]
fn a_request_brings_only_a_few_descriptors() {
    is_refused("show(send(call(WAIT), [0] * 9))", "8 descriptors");
}

#[test]
fn a_user_who_is_denied_again_and_again_cannot_flood_the_record() {
    let script = "for _ in range(20000):
    said = json.loads(send(call('shutdown')).makefile().readline())['done']
    if said['Err']['code'] != 'denied': break
print(json.dumps(said), flush=True)";
    is_refused(script, "a second");
}

#[test]
fn a_request_that_only_trickles_in_is_given_up() {
    let script = "import select\nclient = send(b' ')\n\
                  while not select.select([client], [], [], 1)[0]: client.send(b' ')\nshow(client)";
    is_refused(script, "10 seconds");
}

#[test]
fn a_client_that_stalls_in_a_message_does_not_stretch_its_lease() {
    let host = host();
    let lease = json!({"detach": false, "takeover": false, "ttl": {"secs": 1, "nanos": 0},
                       "grace": {"secs": 0, "nanos": 0}});
    let command = json!({"argv": ["sleep", "600"], "stdio": ["Null", "Null", "Null"]});
    let run = json!({"run": {"task": "t", "lease": lease, "command": command}});
    let mut socket = UnixStream::connect(host.root().join("socket")).unwrap();
    writeln!(socket, "{}", json!({"version": 2, "request": run})).unwrap();
    let said = BufReader::new(&socket).lines().next().unwrap().unwrap();
    assert_eq!(said, r#""started""#);
    eventually("the lease ends", || {
        let _ = socket.write_all(b" ");
        thread::sleep(Duration::from_millis(100));
        host.status("t")["lease"].is_null()
    });
}

#[test]
fn a_client_that_never_reads_holds_up_neither_its_task_nor_a_shutdown() {
    let host = host();
    let unread = |args: &[&str]| host.cli(args).start();
    let _writer = unread(&["run", "t", "--", "sh", "-c", "head -c 1M /dev/urandom | od >big; yes"]);
    eventually("it prints", || !host.cli(&["logs", "t"]).ok().is_empty());
    let _readers = [unread(&["logs", "-f", "t"]), unread(&["events", "--follow"])];
    host.freeze("t");
    let _more = [unread(&["diff", "t"]), unread(&["review", "t", "--", "yes"])];
    host.cli(&["back", "t"]).ok();
    host.write("t", "test -s big");
    host.cli(&["shutdown"]).ok();
    assert!(!host.root().join("state/running").exists(), "it did not stop in good order");
}

#[test]
#[ignore = "it makes half a million files, so only `tests/campaign faults` runs it"]
fn a_change_of_too_many_files_is_refused_and_nothing_is_deleted() {
    let host = host();
    let script = "import os
for n in range(500_001):
    if n % 1000 == 0: os.makedirs(f'many/{n}'); open(first := f'many/{n}/f', 'w').close()
    else: os.link(first, f'{first}{n}')";
    host.cli(&["run", "t", "--", "python3", "-c", script]).ok();
    assert!(host.refused(&["freeze", "t"], "limit").to_string().contains("500,000 files"));
    host.write("t", "test -e many/500000/f; echo many >.gitignore");
    host.freeze("t");
}
