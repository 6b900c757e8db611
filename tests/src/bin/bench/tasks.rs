//! What a new task costs.

use std::cell::RefCell;
use std::fs;
use std::time::Duration;

use leasehold_tests::{Host, Run};

use crate::fixture::{Edit, Fixture, WORKTREE_ADD, disk_usage};
use crate::report::{Figure, Line, Target};
use crate::timing::{median, race, time_synced};

pub fn new(on: &Fixture) -> Vec<Line> {
    let start = |task: String, options| start(on, &task, options, &on.edit(&task, 10));
    let [fetched, unfetched, peer] = race(
        on.rounds,
        [
            &|round| start(format!("new-{round}"), &[]),
            &|round| start(format!("unfetched-{round}"), &["--no-fetch"]),
            &|_| on.worktree_add(),
        ],
    );
    let (peer, target) = ((WORKTREE_ADD, peer), Target::Faster(on.size.pick(20.0, 200.0)));
    vec![
        Line::timed("`task new` and first `run`", fetched, peer, Some(target)),
        Line::timed("`task new --no-fetch` and first `run`", unfetched, peer, None),
    ]
}

/// On a new state root, with nothing checked out. Leasehold takes in only the base branch, and hashes
/// each object again, as a clone through git's transport does. A plain clone links the packs instead.
pub fn cold(on: &Fixture) -> Vec<Line> {
    let source = on.size.repository().display().to_string();
    let first_task = RefCell::new(Vec::new());
    let ours = |_| {
        let host = Host::default();
        host.cli(&["status"]).run();
        let (adding, _) = time_synced([host.cli(&["workspace", "add", "w", "--repo", &source])]);
        let (starting, _) = time_synced([host.cli(&["run", "first", "--", "true"])]);
        let found = host.write("first", "find . -mindepth 1 ! -type d ! -name .git | wc -l");
        assert_eq!(found, on.files.to_string());
        first_task.borrow_mut().push(starting);
        adding + starting
    };
    let clone = |how| {
        let folder = on.host.folder().join("clone");
        let mut git = on.git(&["clone", "--quiet", how, &source]);
        git.arg(&folder);
        let (time, _) = time_synced([git]);
        fs::remove_dir_all(folder).expect("a clone");
        time
    };
    let rounds = on.size.pick(on.rounds, 1);
    let [whole, transported, linked] =
        race(rounds, [&ours, &|_| clone("--no-local"), &|_| clone("--local")]);
    let (first_task, target) = (median(first_task.take().split_off(1)), Some(Target::Faster(1.0)));
    let transported = ("`git clone --no-local`", transported);
    vec![
        Line::timed("a workspace's first task, cold", first_task, ("`git clone`", linked), target),
        Line::timed("the same with `workspace add`", whole, transported, target),
    ]
}

/// Our time includes fetching the new commit, which the peer has already.
pub fn moved(on: &Fixture) -> Vec<Line> {
    let ours = |round| {
        let task = format!("moved-{round}");
        let edit = on.edit(&task, 50);
        on.checkout.sh(&edit.apply);
        on.checkout.commit(&[]);
        start(on, &task, &[], &edit)
    };
    let [ours, peer] = race(on.rounds, [&ours, &|_| on.worktree_add()]);
    let operation = "`task new` and first `run`, base just moved by 50 files";
    let target = on.size.pick(None, Some(Target::Faster(20.0)));
    vec![Line::timed(operation, ours, (WORKTREE_ADD, peer), target)]
}

/// All that the state root grows by, database included, for a task that has run and used git.
pub fn disk(on: &Fixture) -> Vec<Line> {
    const TASKS: u64 = 10;
    let before = disk_usage(&on.host.root(), &[]);
    for number in 0..TASKS {
        on.host.sh(&["run", &format!("idle-{number}")], "git status --short").ok();
    }
    let each = disk_usage(&on.host.root(), &[]).saturating_sub(before) / TASKS;
    let checkout = disk_usage(&on.checkout.path, &["--exclude=.git"]);
    vec![Line {
        operation: "disk of an idle task".into(),
        ours: Figure::Bytes(each),
        peer: Some(("a checkout, less `.git`", Figure::Bytes(checkout))),
        target: on.size.pick(None, Some(Target::UnderPercent(1.0))),
    }]
}

/// Times a new task and its first command. It must then have the source's HEAD, and its content
/// in the files of `sample`.
pub fn start(on: &Fixture, task: &str, options: &[&str], sample: &Edit) -> Duration {
    let new = on.host.cli(&[&["task", "new", task], options].concat());
    let (time, _) = time_synced([new, on.host.cli(&["run", task, "--", "true"])]);
    let look = format!("git rev-parse HEAD; {}", sample.checksums);
    assert_eq!(on.host.sh(&["run", task], &look).ok(), on.checkout.sh(&look));
    time
}
