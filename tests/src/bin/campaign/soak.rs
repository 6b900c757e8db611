//! Many executions, after which the supervisor must hold no more than before.

use std::fs::{self, File};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use leasehold_tests::{Host, Run};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{Mode, OFlags, openat};

use crate::actions::Caller;
use crate::world::{World, cgroups, field};

/// Each for one of two callers, whose tasks are `@` and the frozen `@-frozen`.
const COMMANDS: [&str; 10] = [
    "exec -- true",
    "run @ -- true",
    "exec -- true",
    "run @ -- echo printed",
    "inspect @ -- true",
    "exec -- no-such-program",
    "review @-frozen -- true",
    "exec -- false",
    "run @ -- touch file",
    "verify @-frozen -- true",
];
/// Longer than the supervisor keeps a spare sandbox, or the mounts of an idle task.
const REST: Duration = Duration::from_secs(70);
/// SQLite's cache has room for 2 MiB, and the allocator keeps some for each thread that it has seen.
const SLACK_KIB: u64 = 6 << 10;

/// Of the supervisor and its children.
#[derive(Debug)]
struct Holdings {
    /// Processes, threads, descriptors, mounts, cgroups and scratch folders.
    counts: [usize; 6],
    kib: u64,
}

/// Unless it `rests` before each count, spare sandboxes are counted too, so the second may be lower.
pub fn run(count: usize, rests: bool) -> String {
    let host = Host::default();
    let world = World::new(&host);
    host.cli(&["workspace", "add", "w", "--repo", host.repo("app", &[("f", "")]).source()]).ok();
    for task in ["a-frozen", "b-frozen"] {
        host.write(task, "touch new");
        host.freeze(task);
    }
    let measure_after = |count: usize| {
        thread::scope(|scope| {
            for task in ["a", "b"] {
                let world = &world;
                scope.spawn(move || execute(world, task, count / 2));
            }
        });
        thread::sleep(if rests { REST } else { Duration::ZERO });
        holdings(&world)
    };
    let (before, mut after) = (measure_after(count.min(1000) / 5), measure_after(count));
    let (start, is_level) = (Instant::now(), |after: &Holdings| {
        after.counts.iter().zip(before.counts).all(|(after, before)| *after <= before)
    });
    while !is_level(&after) {
        assert!(start.elapsed() < 3 * REST, "from {before:?} to {after:?}");
        thread::sleep(Duration::from_millis(500));
        after = holdings(&world);
    }
    assert!(after.kib <= before.kib + SLACK_KIB, "from {before:?} to {after:?}");
    world.finish();
    let names = ["processes", "threads", "descriptors", "mounts", "cgroups", "scratch folders"];
    let each =
        (0..6).map(|n| format!("{} {} to {}, ", names[n], before.counts[n], after.counts[n]));
    format!(
        "{count} executions; {}memory {} to {} KiB",
        each.collect::<String>(),
        before.kib,
        after.kib
    )
}

fn execute(world: &World, task: &str, count: usize) {
    for line in COMMANDS.iter().cycle().take(count) {
        let status = match line.rsplit(' ').next() {
            Some("no-such-program") => 127,
            program => i32::from(program == Some("false")),
        };
        world.cli(Caller::Root).args(line.replace('@', task).split(' ')).run().exits(status);
    }
}

fn holdings(world: &World) -> Holdings {
    let (supervisor, mut family) = (world.supervisor(), Vec::new());
    let within =
        |folder: String| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let pids: Vec<i32> =
        within("/proc".into()).filter_map(|it| it.file_name()?.to_str()?.parse().ok()).collect();
    let mut unvisited = vec![supervisor.as_raw_pid()];
    while let Some(parent) = unvisited.pop() {
        unvisited.extend(pids.iter().filter(|&&pid| field(pid, "PPid:") == Some(parent as u64)));
        family.push(parent);
    }
    let sum = |name| family.iter().filter_map(|&pid| field(pid, name)).sum::<u64>();
    let descriptors: Vec<_> =
        family.iter().flat_map(|pid| within(format!("/proc/{pid}/fd"))).collect();
    let namespaces = family.iter().map(|pid| PathBuf::from(format!("/proc/{pid}/ns/mnt")));
    let is_namespace =
        |it: &PathBuf| it.read_link().is_ok_and(|it| it.to_string_lossy().starts_with("mnt:"));
    let mounts =
        descriptors.iter().cloned().chain(namespaces).filter(is_namespace).filter_map(mounts_in);
    let counts = [
        family.len(),
        sum("Threads:") as usize,
        descriptors.len(),
        mounts.sum(),
        cgroups(world.host, supervisor).lines().count(),
        within(world.host.root().join("state/scratch").display().to_string()).count(),
    ];
    Holdings { counts, kib: sum("RssAnon:") }
}

fn mounts_in(namespace: PathBuf) -> Option<usize> {
    let count = move || {
        let (proc, namespace) = (File::open("/proc").ok()?, File::open(namespace).ok()?);
        unshare(CloneFlags::CLONE_FS)
            .and_then(|()| setns(namespace, CloneFlags::CLONE_NEWNS))
            .ok()?;
        let list = openat(proc, "thread-self/mountinfo", OFlags::RDONLY, Mode::empty()).ok()?;
        Some(std::io::read_to_string(File::from(list)).ok()?.lines().count())
    };
    thread::spawn(count).join().expect("a thread")
}
