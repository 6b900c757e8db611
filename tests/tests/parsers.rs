//! Leasehold's own parsers, given valid inputs with random changes. `LEASEHOLD_CASES` says how many
//! each gets, and `LEASEHOLD_SEED` which.

#[path = "fixtures/internet.rs"]
mod internet;

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;
use internet::{Internet, PUBLIC, allow};
use leasehold_policies::{BUILT_IN, Host as HostName, Mode, RepositoryFile, Sources};
use leasehold_tests::{Host, Run};
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};

const PIECES: [&[u8]; 20] = [
    b"\0",
    b"\n",
    b"\r\n",
    b"\xff",
    b"\x1b[2J",
    "\u{202e}é".as_bytes(),
    b" ",
    b"\"",
    b"\\",
    b"[",
    b"]",
    b"*",
    b"/",
    b"..",
    b":",
    b"@",
    b"%",
    b"-1",
    b"0",
    b"18446744073709551616",
];

/// The number of each case, with its own random numbers.
fn cases(times: u64) -> impl Iterator<Item = (u64, Rng)> {
    let setting = |name, usual| env::var(name).map_or(usual, |it| it.parse().expect("a number"));
    let mut rng = Rng::with_seed(setting("LEASEHOLD_SEED", 1));
    (0..setting("LEASEHOLD_CASES", 40) * times).map(move |case| (case, rng.fork()))
}

fn change_bytes(rng: &mut Rng, valid: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..rng.u8(1..=3) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..12)).min(bytes.len());
        let (range, new) = match rng.u8(..12) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, bytes[start..end].repeat(300)),
            2 | 3 => (start..end, Vec::new()),
            4..=6 => (start..(start + 1).min(end), vec![rng.u8(..)]),
            _ => (start..start, PIECES[rng.usize(..PIECES.len())].to_vec()),
        };
        bytes.splice(range, new);
    }
    bytes
}

/// Changes one value in it, mostly to another of its type.
fn change_json(rng: &mut Rng, value: &mut Value) {
    let inside: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(inner) = rng.choice(inside).filter(|_| rng.u8(..12) > 0) {
        return change_json(rng, inner);
    }
    *value = match &*value {
        Value::Number(_) => {
            json!(rng.choice([0, 1, 999_999_999, u32::MAX.into(), i64::MAX as u64, u64::MAX]))
        }
        Value::String(text) => json!(String::from_utf8_lossy(&change_bytes(rng, text.as_bytes()))),
        Value::Bool(flag) => json!(!flag),
        _ => json!(rng.choice([
            json!(null),
            json!([]),
            json!({}),
            json!(""),
            json!([[""]]),
            json!(-1)
        ])),
    };
}

#[test]
fn any_request_gets_a_reply_or_an_error_with_a_hint() {
    let (host, _app) = Host::with_app(&[("f", "f\n")], &["--verify", "true"]);
    host.cli(&["shutdown"]).ok();
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    host.shell("ip link set lo up; mkdir other");
    // What the command line sends, as it is heard by a socket of the test's own.
    let listener = UnixListener::bind(host.folder().join("other/socket")).unwrap();
    let record = |line: &str| {
        let mut client = host.cli(&[]);
        let _client = client.args(line.split(' ')).env("LEASEHOLD_ROOT", "other").start();
        let sent = BufReader::new(listener.accept().unwrap().0).lines().next().unwrap().unwrap();
        let sent = sent.replace(r#"{"Descriptor":null}"#, r#""Null""#);
        serde_json::from_str::<Value>(&sent).unwrap()
    };
    let calls = "run w --ttl 1m --takeover --grace 1ms -- true|run w -d --ttl 50ms -- sleep 1|renew w|stop w|\
                 task new n --title t --requirements r --issue 1|task edit w --title u|promote w app/f|\
                 inspect w -- true|logs w|sync w|diff w|status w|events w --after 1|audit log --task w|why w|\
                 wait w --stage review --timeout 1ms|freeze r|review r -- true|verify r|diff r --since 0123456789ab|\
                 comment r f:1 -m text|uncomment r 1|approve r --checkpoint 0123456789ab|log r|pass r -m why|\
                 restore r --checkpoint 0123456789ab|commit r -m text|index status r|cleanup --dry-run";
    let calls: Vec<_> = calls.split('|').map(record).collect();
    host.write("w", "true");
    host.write("r", "echo new >f");
    host.freeze("r");

    for (case, mut rng) in cases(5) {
        let mut call = calls[rng.usize(..calls.len())].clone();
        let line = if rng.u8(..5) == 0 {
            change_bytes(&mut rng, call.to_string().as_bytes())
        } else {
            change_json(&mut rng, &mut call["request"]);
            call.to_string().into_bytes()
        };
        let mut socket = UnixStream::connect(host.root().join("socket")).unwrap();
        let _ = socket.write_all(&[&line[..], b"\n"].concat());
        socket.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        let (mut reader, mut said) = (BufReader::new(&socket), String::new());
        let sent = format!("case {case}: {}", line.escape_ascii());
        while !said.starts_with(r#"{"done""#) {
            said.clear();
            match reader.read_line(&mut said) {
                Ok(count) => assert!(count > 0, "no reply to {sent}"),
                // It may now wait for good, as it was asked to.
                Err(_) => {
                    socket.shutdown(Shutdown::Write).unwrap();
                    socket.set_read_timeout(None).unwrap();
                }
            }
        }
        let error = &serde_json::from_str::<Value>(&said).unwrap()["done"]["Err"];
        assert!(error.is_null() || error["hint"] != "", "{error}, for {sent}");
    }
    assert_eq!(host.shell("grep -A1 panicked root/log || :"), "");
    assert_eq!(host.json(&["fsck"])["repaired"], json!([]));
}

#[test]
fn any_policy_resolves_or_gives_a_printable_error() {
    let supplied = "setup = 'make'\nfilesystem.deny = ['/a/b']\nnetwork.deny = ['*.a.test:1']\nlimits.time = '1m'";
    let is_printable = |error: leasehold_policies::Error| {
        !(error.message + &error.hint).contains(char::is_control)
    };
    let lossy = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    RepositoryFile::parse("f", supplied).unwrap();
    for (case, mut rng) in cases(10) {
        let (_, valid) = BUILT_IN[rng.usize(..BUILT_IN.len())];
        let valid: String =
            valid.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
        let text = lossy(change_bytes(&mut rng, valid.as_bytes()));
        match Sources::gather("p.toml".as_ref(), |_| Ok(text.clone())).and_then(|it| it.resolve()) {
            Ok(policy) => assert!(
                Mode::ALL
                    .iter()
                    .all(|&mode| policy.narrowed(&[]).rules(mode) == policy.rules(mode))
            ),
            Err(error) => assert!(is_printable(error), "case {case}: {text:?}"),
        }
        let text = lossy(change_bytes(&mut rng, supplied.as_bytes()));
        assert!(
            RepositoryFile::parse("f", &text).err().is_none_or(is_printable),
            "case {case}: {text:?}"
        );

        // A host that is taken means the same when it is written out and read again.
        let valid = ["a.test", "10.1.2.3", "[::ffff:10.1.2.3]"][rng.usize(..3)];
        let text = lossy(change_bytes(&mut rng, valid.as_bytes()));
        if let Ok(host) = HostName::parse(&text) {
            assert_eq!(
                HostName::parse(&host.to_string()).ok(),
                Some(host),
                "case {case}: {text:?}"
            );
        }
    }
}

#[test]
fn no_bytes_end_the_proxy_or_get_past_it() {
    let script = r#"
import os, socket, sys
proxy = ("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1].strip("/")))
for line in sys.stdin:
    with socket.create_connection(proxy, 0.3 if line[0] == "?" else 60) as client:
        try:
            client.sendall(bytes.fromhex(line[1:]))
            print(client.recv(15).hex())
        except OSError:
            print()"#;
    let get = "GET /hello HTTP/1.1\r\nHost: allowed.test\r\n\r\n";
    let plain = get.replace("/hello", "http://allowed.test/hello");
    let valid = [
        plain.clone(),
        format!("CONNECT allowed.test:80 HTTP/1.1\r\nHost: allowed.test:80\r\n\r\n{get}"),
        format!("\x05\x01\0\x05\x01\0\x03\x0callowed.test\0\x50{get}"),
        "POST http://allowed.test/ HTTP/1.1\r\nHost: second.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n".into(),
        "CONNECT allowed.test:80 HTTP/1.1\r\n\r\n\x16\x03\x01\0\x08\x01\0\0\x04\x03\x03\0\0".into(),
        plain.replace("allowed", "second"),
        plain.replace("allowed", "private"),
    ];
    let net = Internet::new();
    let mut sandbox = net.python(&allow(&["allowed.test:80"]), script).start();
    let mut send = |mark: char, bytes: &[u8]| {
        writeln!(sandbox.child.stdin.as_ref().unwrap(), "{mark}{}", hex::encode(bytes)).unwrap();
        sandbox.line()
    };
    assert_eq!(send('!', plain.as_bytes()), hex::encode("HTTP/1.1 200 OK"));
    let proxies = net.proxies();
    for (_, mut rng) in cases(1) {
        let valid = &valid[rng.usize(..valid.len())];
        send('?', &change_bytes(&mut rng, valid.as_bytes()));
    }
    assert_eq!(send('!', plain.as_bytes()), hex::encode("HTTP/1.1 200 OK"));
    assert_eq!(net.proxies(), proxies);
    for request in net.requests() {
        assert!(request["at"].to_string().contains(PUBLIC), "{request}");
    }
    assert!(!net.denied_targets().concat().contains(char::is_control));
}

#[test]
fn no_damage_to_an_agents_git_directory_costs_its_work() {
    let (host, _app) = Host::with_app(&[("f", "f\n")], &[]);
    let script = "echo mine >work; git add work; git commit -qm one; git repack -q; git pack-refs --all
                  git commit -qm two --allow-empty; echo staged >f; git add f; git update-index --split-index";
    host.write("t", script);
    let tree = host.frozen_tree("t");
    let files = "cd $(git rev-parse --git-dir); find HEAD *index* packed-refs refs objects/pack objects/?? -type f";
    let files: Vec<_> = host.look("t", files).lines().map(str::to_owned).collect();
    let git_dir = host.root().join("state/tasks/w/t/app/upper/git");
    for (case, mut rng) in cases(1).step_by(4) {
        let file = &files[rng.usize(..files.len())];
        let valid = fs::read(git_dir.join(file)).unwrap_or_default();
        let put = |bytes: &[u8]| {
            let script = format!("f=/run/leasehold/git/app/{file}; rm -f $f; cat >$f");
            let mut writer = host.sh(&["run", "t"], &script).start();
            writer.child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
            writer.finish().exits(0);
        };
        host.cli(&["back", "t"]).run();
        put(&change_bytes(&mut rng, &valid));
        assert_eq!(host.frozen_tree("t"), tree, "case {case}, of {file}");
        assert_eq!(host.sh(&["review", "t"], "git status >/dev/null; cat work").ok(), "mine");
        host.cli(&["back", "t"]).ok();
        put(&valid);
    }
    assert_eq!(host.json(&["fsck"])["repaired"], json!([]));
}

#[test]
fn an_index_with_an_empty_name_is_not_taken_into_a_checkpoint() {
    let (host, _app) = Host::with_app(&[], &[]);
    let index = "$(git rev-parse --git-dir)/index";
    host.write("t", &format!("mkdir aa; touch aa/bb; git add aa; sed -i s,aa/bb,aa//b, {index}"));
    let frozen = host.json(&["freeze", "t"]);
    host.sh(&["review", "t"], "test -e aa/bb").ok();
    assert_eq!(frozen["notices"][0]["reason"], "unreadable_history");
}
