//! Each operation on a crowded host, against the same in an empty state root.

use std::thread;
use std::time::Duration;

use leasehold_tests::Run;

use crate::fixture::Fixture;
use crate::launches::in_a_row;
use crate::report::{Line, Target};
use crate::sources::Size;
use crate::timing::{median, race};
use crate::{audit, checkpoints, inside, memory, takeover, tasks};

const TASKS: usize = 1000;
const SANDBOXES: u64 = 200;

type Operation = fn(&Fixture, &str) -> Duration;

/// Each gets a name that is new.
const OPERATIONS: [(&str, Operation); 9] = [
    ("`exec -- true`", |on, _| in_a_row(&|| on.host.cli(&["exec", "--", "true"]))),
    ("`run -- true`", |on, _| in_a_row(&|| on.host.cli(&["run", "first", "--", "true"]))),
    ("`task new` and first `run`", |on, task| tasks::start(on, task, &[], &on.edit(task, 1))),
    ("`freeze`", |on, task| checkpoints::timed_freeze(on, task, &on.edit(task, 10).apply)),
    ("`verify -- true`", |on, task| checkpoints::timed_first(on, "verify", task)),
    ("`review -- true`", |on, task| checkpoints::timed_first(on, "review", task)),
    ("`diff`", |on, task| checkpoints::timed_diff(on, task, true)),
    ("`git status`", |on, task| {
        inside::timed(on, task, &on.edit(task, 10).apply, inside::STATUS).0
    }),
    ("a takeover", |on, task| takeover::timed(&on.host, task)),
];

/// The two supervisors take turns on one kernel, so what the crowd costs the kernel is in both. The
/// last comparison shows that part.
pub fn crowded(rounds: usize) -> Vec<Line> {
    let [crowded, empty] = [(); 2].map(|()| Fixture::new(Size::Small, rounds));
    let host = &crowded.host;
    audit::fill(host, audit::ENTRIES);
    for number in 0..TASKS {
        host.cli(&["task", "new", &format!("t{number}"), "--no-fetch"]).ok();
    }
    let supervisor = memory::supervisor(host);
    let settled = || {
        thread::sleep(Duration::from_secs(1));
        memory::ours(supervisor)
    };
    let launches = || {
        median(
            (0..rounds * 3)
                .map(|_| in_a_row(&|| host.cli(&["run", "first", "--", "true"])))
                .collect(),
        )
    };
    let (alone, before) = (launches(), settled());
    for number in 0..SANDBOXES {
        host.cli(&["run", &format!("t{number}"), "--detach", "--", "sleep", "3600"]).ok();
    }
    let each = settled().saturating_sub(before) / SANDBOXES;

    let compare = |(number, (name, operation)): (usize, &(&str, Operation))| {
        let on = |fixture, round| operation(fixture, &format!("timed-{number}-{round}"));
        let [ours, peer] =
            race(rounds * 2, [&|round| on(&crowded, round), &|round| on(&empty, round)]);
        let target = Some(Target::Within(1.25));
        Line::timed(format!("crowded: {name}"), ours, ("an empty state root", peer), target)
    };
    let mut lines: Vec<_> = OPERATIONS.iter().enumerate().map(compare).collect();
    let alone = ("before the 200 started", alone);
    lines.push(Line::timed(
        "crowded: `run -- true`",
        launches(),
        alone,
        Some(Target::Within(1.25)),
    ));
    let status = host.json(&["status", &format!("t{}", SANDBOXES - 1)]);
    assert!(status["lease"].is_object(), "{status}");
    lines.push(memory::line(
        "crowded: memory of the supervisor",
        memory::resident(supervisor),
        150.0,
    ));
    lines.push(memory::line("crowded: our memory for each sleeping sandbox", each, 1.0));
    lines
}
