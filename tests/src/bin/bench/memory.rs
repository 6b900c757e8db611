//! The memory of the supervisor, and of the processes that it starts.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use leasehold_tests::{Host, Run, git, record};

use crate::fixture::Fixture;
use crate::report::{Figure, Line, Target};
use crate::timing::time;

pub fn idle(on: &Fixture) -> Vec<Line> {
    on.frozen_task("before-idle");
    on.host.cli(&["verify", "before-idle", "--", "true"]).ok();
    let supervisor = supervisor(&on.host);
    thread::sleep(Duration::from_secs(1));
    vec![
        line("memory of the idle supervisor, after the rows above", resident(supervisor), 30.0),
        line("the same with its launcher and spare sandboxes", ours(supervisor), 30.0),
    ]
}

pub fn resident(pid: u32) -> u64 {
    total(&[pid].into(), "VmRSS:")
}

/// Of the supervisor and each descendant that runs its program. A shared page counts once.
pub fn ours(supervisor: u32) -> u64 {
    let is_ours = |pid: &u32| {
        let name = fs::read_to_string(format!("/proc/{pid}/comm"));
        *pid == supervisor || name.is_ok_and(|name| name.trim() == "leasehold")
    };
    let share = |pid| number(&format!("/proc/{pid}/smaps_rollup"), "Pss:");
    family(supervisor).into_iter().filter(is_ours).filter_map(share).sum::<u64>() * 1024
}

/// On a new supervisor, so that the kernel's high-water marks are of this work alone. They make
/// up for whatever happens between two samples. A shared page counts for each process.
pub fn capture(_rounds: usize) -> Vec<Line> {
    let host = Host::default();
    let app = host.repo("app", &[("README", "")]);
    let policy = host.file("policy.toml", "version = 1\n[limits]\nfile_size = \"2GiB\"\n");
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    let blob = host.sh(&["run", "big"], "head -c 1G /dev/urandom >big; git hash-object big").ok();

    let supervisor = supervisor(&host);
    let before = family(supervisor);
    let (mut peak, mut saw_the_reader) = (0, false);
    let (took, _) = thread::scope(|scope| {
        let freeze = scope.spawn(|| time([host.cli(&["freeze", "big"])]));
        while !freeze.is_finished() {
            let now = family(supervisor);
            peak = peak.max(total(&now, "VmHWM:"));
            saw_the_reader |= !now.is_subset(&before);
            thread::sleep(Duration::from_millis(10));
        }
        freeze.join().expect("a checkpoint")
    });
    assert!(saw_the_reader, "the process that read the file was not measured");

    let status = host.status("big");
    let git_dir = status["repositories"][0]["git_dir"].as_str().expect("a path");
    let tree = status["checkpoint"]["repositories"][0]["tree"].as_str().expect("a tree");
    assert_eq!(git(git_dir, &["--git-dir=.", "rev-parse", &format!("{tree}:big")]).ok(), blob);
    assert_eq!(git(git_dir, &["--git-dir=.", "cat-file", "-s", &blob]).ok(), "1073741824");
    let operation =
        format!("peak memory to `freeze` 1 GiB of random bytes ({})", Figure::Time(took));
    vec![line(&operation, peak, 100.0)]
}

pub fn line(operation: &str, bytes: u64, most_megabytes: f64) -> Line {
    let target = Some(Target::UnderMegabytes(most_megabytes));
    Line { operation: operation.into(), ours: Figure::Bytes(bytes), peer: None, target }
}

pub fn supervisor(host: &Host) -> u32 {
    record::supervisor(host).as_raw_pid().cast_unsigned()
}

/// A process and its descendants.
fn family(ancestor: u32) -> BTreeSet<u32> {
    let entries = fs::read_dir("/proc").expect("/proc").flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, u64)> =
        pids.filter_map(|pid| Some((pid, field(pid, "PPid:")?))).collect();
    let (mut family, mut unvisited) = (BTreeSet::new(), vec![ancestor]);
    while let Some(next) = unvisited.pop() {
        if family.insert(next) {
            let children = parents.iter().filter(|(_, parent)| *parent == u64::from(next));
            unvisited.extend(children.map(|(pid, _)| pid));
        }
    }
    family
}

/// In bytes.
fn total(processes: &BTreeSet<u32>, name: &str) -> u64 {
    processes.iter().filter_map(|&pid| field(pid, name)).sum::<u64>() * 1024
}

/// A number in a process's status, unless the process has ended.
pub fn field(pid: u32, name: &str) -> Option<u64> {
    number(&format!("/proc/{pid}/status"), name)
}

fn number(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
