//! Taking a task from a writer of 1,000 processes, against the kernel's own time to kill them.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use leasehold_sandbox::Hierarchies;
use leasehold_tests::{Host, Run, Running};

use crate::report::{Line, Target};
use crate::timing::{race, time};

const CROWD: &str = "for _ in $(seq 999); do sleep 600 & done; sleep 0.2; echo ready; wait";

pub fn takeover(rounds: usize) -> Vec<Line> {
    let (host, _app) = Host::with_app(&[("f", "")], &[]);
    let [ours, peer] = race(rounds * 2, [&|_| timed(&host, "crowded"), &|_| bare_kill(&host)]);
    let (peer, target) = (("`cgroup.kill` until empty", peer), Some(Target::Within(1.5)));
    vec![Line::timed("`run --takeover -- true` from 1,000 processes", ours, peer, target)]
}

pub fn timed(host: &Host, task: &str) -> Duration {
    let mut writer = host.sh(&["run", task], CROWD).start();
    assert_eq!(writer.line(), "ready");
    let (took, _) = time([host.cli(&["run", task, "--takeover", "--", "true"])]);
    writer.finish().exits(137);
    took
}

/// A cgroup beneath this program's own, and the crowd in it.
struct Group(PathBuf, Running);

fn bare_kill(host: &Host) -> Duration {
    let own = Hierarchies::own().expect("a cgroup");
    let folder = own.v2().join(format!("leasehold-bench-{}", std::process::id()));
    fs::create_dir(&folder).expect("a cgroup");
    // In a PID namespace, so that the dead are reaped at once, as a sandbox's are.
    let script = format!("echo 0 >\"$1/cgroup.procs\"; exec unshare --pid --fork sh -ec '{CROWD}'");
    let crowd = host.program("/bin/sh").args(["-ec", &script, "sh"]).arg(&folder).start();
    let mut group = Group(folder, crowd);
    assert_eq!(group.1.line(), "ready");
    let start = Instant::now();
    group.empty();
    start.elapsed()
}

impl Group {
    /// Reads rather than waits, as the kernel's notifications are rate limited.
    fn empty(&self) {
        let mut events = File::open(self.0.join("cgroup.events")).expect("a cgroup");
        fs::write(self.0.join("cgroup.kill"), "1").expect("a cgroup");
        let mut text = String::new();
        while !text.contains("populated 0") {
            std::thread::sleep(Duration::from_micros(100));
            text.clear();
            events.rewind().and_then(|()| events.read_to_string(&mut text)).expect("a cgroup");
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.empty();
        let _ = fs::remove_dir(&self.0);
    }
}
