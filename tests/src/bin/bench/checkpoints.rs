//! Taking a checkpoint, and using it.

use std::cell::RefCell;
use std::time::Duration;

use leasehold_tests::Run;

use crate::fixture::{Fixture, WORKTREE_ADD};
use crate::launches::in_a_row;
use crate::report::{Line, Target};
use crate::timing::{race, time_synced};

const COMMIT: &str = "git add -A; git -c user.name=A -c user.email=a@example.com commit -qm edit";

pub fn freeze(on: &Fixture) -> Vec<Line> {
    let edits = |name: &str| on.edit(name, 10).apply;
    let committed = |name: &str| format!("{}; {COMMIT}", edits(name));
    let new_files = |name: &str| {
        format!("mkdir new; seq -f '{name} %g' 1000000 | split -l 100 -a 4 - new/file")
    };
    let faster = |small, large| on.size.pick(small, Some(large)).map(Target::Faster);
    vec![
        freeze_after(on, "edited", &edits, "10 edits", faster(Some(2.0), 10.0)),
        freeze_after(
            on,
            "committed",
            &committed,
            "10 edits, staged and committed",
            faster(None, 3.0),
        ),
        freeze_after(on, "added", &new_files, "10,000 new files", faster(Some(2.0), 2.0)),
    ]
}

/// Times freezing a new task in which `script` has run.
pub fn timed_freeze(on: &Fixture, task: &str, script: &str) -> Duration {
    on.host.sh(&["run", task], script).ok();
    time_synced([on.host.cli(&["freeze", task])]).0
}

/// In each round a new task and the checkout get the same new `work`.
fn freeze_after(
    on: &Fixture,
    name: &str,
    work: &dyn Fn(&str) -> String,
    what: &str,
    target: Option<Target>,
) -> Line {
    let (our_trees, peer_trees) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let base = on.checkout.git(&["rev-parse", "HEAD"]);

    let ours = |round| {
        let task = format!("{name}-{round}");
        let time = timed_freeze(on, &task, &work(&task));
        our_trees.borrow_mut().push(on.host.frozen_tree(&task));
        time
    };
    let peer = |round| {
        on.checkout.sh(&work(&format!("{name}-{round}")));
        let (time, tree) = time_synced([on.git(&["add", "-A"]), on.git(&["write-tree"])]);
        peer_trees.borrow_mut().push(tree);
        on.checkout.git(&["reset", "--hard", &base]);
        time
    };
    let [ours, peer] = race(on.rounds, [&ours, &peer]);
    assert_eq!(our_trees, peer_trees);
    let peer = ("`git add -A && git write-tree`", peer);
    Line::timed(format!("`freeze` after {what}"), ours, peer, target)
}

pub fn diff(on: &Fixture) -> Vec<Line> {
    let peer = |round| {
        let name = format!("diff-{round}");
        on.checkout.sh(&on.edit(&name, 10).apply);
        let (time, patch) = time_synced([on.git(&["diff", "HEAD"])]);
        expect_edits(&patch, &name);
        on.checkout.git(&["reset", "--hard"]);
        time
    };
    let [frozen, live, peer] = race(
        on.rounds,
        [
            &|round| timed_diff(on, &format!("diff-{round}"), true),
            &|round| timed_diff(on, &format!("live-diff-{round}"), false),
            &peer,
        ],
    );
    let (peer, target) = (("`git diff HEAD`", peer), on.size.pick(None, Some(Target::Faster(2.0))));
    vec![
        Line::timed("`diff` of 10 files, frozen", frozen, peer, target),
        Line::timed("`diff` of 10 files, live", live, peer, target),
    ]
}

pub fn timed_diff(on: &Fixture, task: &str, is_frozen: bool) -> Duration {
    on.host.sh(&["run", task], &on.edit(task, 10).apply).ok();
    is_frozen.then(|| on.host.freeze(task));
    let (time, patch) = time_synced([on.host.cli(&["diff", task])]);
    expect_edits(&patch, task);
    time
}

fn expect_edits(patch: &str, name: &str) {
    let added = format!("+/* {name} */");
    assert_eq!(patch.lines().filter(|line| *line == added).count(), 10, "{patch}");
}

/// `verify` and `review`. The first after a freeze writes the checkpoint's layer.
pub fn examine(on: &Fixture) -> Vec<Line> {
    on.frozen_task("examined");
    let again = |command| {
        rustix::fs::sync();
        in_a_row(&|| on.host.cli(&[command, "examined", "--", "true"]))
    };
    let [verify, verify_again, review, review_again, peer] = race(
        on.rounds,
        [
            &|round| timed_first(on, "verify", &format!("verify-{round}")),
            &|_| again("verify"),
            &|round| timed_first(on, "review", &format!("review-{round}")),
            &|_| again("review"),
            &|_| on.worktree_add(),
        ],
    );
    let (peer, target) = ((WORKTREE_ADD, peer), Some(Target::Faster(on.size.pick(20.0, 200.0))));
    vec![
        Line::timed("`verify -- true`, first after a freeze", verify, peer, target),
        Line::timed("`verify -- true`, in a row", verify_again, peer, target),
        Line::timed("`review -- true`, first after a freeze", review, peer, target),
        Line::timed("`review -- true`, in a row", review_again, peer, target),
    ]
}

pub fn timed_first(on: &Fixture, command: &str, task: &str) -> Duration {
    let (edit, written) = on.frozen_task(task);
    let (time, _) = time_synced([on.host.cli(&[command, task, "--", "true"])]);
    assert_eq!(on.host.sh(&[command, task], &edit.checksums).ok(), written);
    time
}
