//! `audit verify` at a million entries, against itself at a tenth of that.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::Duration;

use leasehold_tests::{Host, Run, record};
use sha2::{Digest, Sha256};

use crate::report::{Figure, Line, Target};
use crate::timing::{race, time};

pub const ENTRIES: i64 = 1_000_000;
const TENTH: &str = "10 times its time at 100,000";

pub fn verify(rounds: usize) -> Vec<Line> {
    let hosts = [ENTRIES, ENTRIES / 10].map(|entries| (entries, filled(entries)));
    let [large, small] = &hosts;
    let live = ["audit", "verify"];
    let export = ["audit", "verify", "--file", "export", "--key", "key"];
    let mut lines = Vec::new();
    for (what, arguments) in [("the database", &live[..]), ("an export", &export)] {
        let check = |(entries, host): &(i64, Host)| {
            let (took, printed) = time([host.cli(arguments)]);
            assert!(printed.starts_with(&format!("intact: {entries} ")), "{printed}");
            took
        };
        let [ours, tenth] = race(rounds, [&|_| check(large), &|_| check(small)]);
        let operation = format!("`audit verify` of {what}, with a million entries");
        lines.push(Line::timed(operation, ours, (TENTH, tenth * 10), Some(Target::Within(1.3))));
    }

    let in_supervisor = |host: &Host| peak(crate::memory::supervisor(host));
    let peaks = [
        ("the supervisor", hosts.each_ref().map(|(_, host)| in_supervisor(host))),
        ("the export's check", hosts.each_ref().map(|(_, host)| peak_of(host.cli(&export)))),
    ];
    lines.extend(peaks.map(|(whose, peaks)| {
        let [ours, tenth] = peaks.map(|peak| Figure::Bytes(peak.expect("a peak")));
        Line {
            operation: format!("peak memory of {whose}, with a million entries"),
            ours,
            peer: Some(("at 100,000", tenth)),
            target: Some(Target::UnderPercent(120.0)),
        }
    }));
    lines
}

/// Leaves `export` and `key` in the host's folder.
fn filled(entries: i64) -> Host {
    let (host, _) = Host::with_app(&[("f", "")], &[]);
    fill(&host, entries);
    let export = File::create(host.folder().join("export")).expect("a file");
    host.cli(&["audit", "log", "--jsonl"]).stdout(export).ok();
    host.file("key", &host.cli(&["audit", "key"]).ok());
    host
}

/// Repeats the two entries of a real `run` over a thousand tasks, with the state root's key, as so
/// many runs would take half an hour.
pub fn fill(host: &Host, entries: i64) {
    host.cli(&["run", "t", "--", "true"]).ok();
    let real = host.cli(&["audit", "log", "--event", "lease_granted,fenced", "--jsonl"]).ok();
    let intact = host.json(&["audit", "verify"]);
    host.cli(&["shutdown"]).ok();

    let seed = fs::read(host.root().join("state/audit/key")).expect("a key");
    let key = hmac(&seed, b"leasehold tags 1");
    let (last, mut prev) = (
        intact["id"].as_i64().expect("an id"),
        intact["hash"].as_str().expect("a hash").to_owned(),
    );
    let rows = (last + 1..=entries).zip(real.lines().cycle()).map(|(id, line)| {
        let (task, (_, rest)) =
            (format!("t{}", id / 2 % 1000), line.split_once(',').expect("JSON"));
        let rest = rest.replace(r#""task":"t""#, &format!(r#""task":"{task}""#));
        let (line, hash) = record::chained(&format!(r#"{{"id":{id},{rest}"#), &prev);
        prev = hash;
        let tag = hex::encode(hmac(&key, line.as_bytes()));
        format!("INSERT INTO events VALUES ({id}, 'w', '{task}', '{line}', x'{tag}')")
    });
    record::sql(host, ["BEGIN".to_owned()].into_iter().chain(rows).chain(["COMMIT".into()]));
}

/// HMAC-SHA-256, for a key of up to one block.
fn hmac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let padded = |pad: u8| std::array::from_fn::<_, 64, _>(|at| key.get(at).unwrap_or(&0) ^ pad);
    let inner = Sha256::new_with_prefix(padded(0x36)).chain_update(message).finalize();
    Sha256::new_with_prefix(padded(0x5c)).chain_update(inner).finalize().into()
}

/// The last high-water mark that was seen before the command ended.
fn peak_of(mut command: Command) -> Option<u64> {
    let (mut running, mut seen) = (command.start(), None);
    while let Some(now) = peak(running.child.id()) {
        seen = Some(now);
        thread::sleep(Duration::from_millis(2));
    }
    running.finish().exits(0);
    seen
}

/// In bytes, unless the process has ended.
fn peak(pid: u32) -> Option<u64> {
    crate::memory::field(pid, "VmHWM:").map(|kilobytes| kilobytes * 1024)
}
