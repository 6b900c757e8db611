//! Taking a checkpoint, and using it.

use std::cell::RefCell;

use leasehold_tests::Run;

use crate::fixture::{Fixture, WORKTREE_ADD};
use crate::report::{Line, Target};
use crate::timing::{race, time_synced};

pub fn freeze(on: &Fixture) -> Vec<Line> {
    let commit = "git add -A; git -c user.name=A -c user.email=a@example.com commit -qm edit";
    vec![
        freeze_after(on, "edited", ":", "`freeze` after 10 edits"),
        Line {
            target: None,
            ..freeze_after(on, "committed", commit, "`freeze` after 10 edits, staged and committed")
        },
    ]
}

/// In each round a new task and the checkout get the same new edits, and then run `script`.
fn freeze_after(on: &Fixture, name: &str, script: &str, operation: &str) -> Line {
    let work = |round| format!("{}; {script}", on.edit(&format!("{name}-{round}"), 10).apply);
    let (our_trees, peer_trees) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let base = on.checkout.git(&["rev-parse", "HEAD"]);

    let ours = |round| {
        let task = format!("{name}-{round}");
        on.host.sh(&["run", &task], &work(round)).ok();
        let (time, _) = time_synced([on.host.cli(&["freeze", &task])]);
        let tree = &on.host.status(&task)["checkpoint"]["repositories"][0]["tree"];
        our_trees.borrow_mut().push(tree.as_str().expect("a tree").to_owned());
        time
    };
    let peer = |round| {
        on.checkout.sh(&work(round));
        let (time, tree) = time_synced([on.git(&["add", "-A"]), on.git(&["write-tree"])]);
        peer_trees.borrow_mut().push(tree);
        on.checkout.git(&["reset", "--hard", &base]);
        time
    };
    let [ours, peer] = race(on.rounds, [&ours, &peer]);
    assert_eq!(our_trees, peer_trees);
    let target = Target::Faster(on.size.pick(1.0, 5.0));
    Line::timed(operation, ours, ("`git add -A && git write-tree`", peer), Some(target))
}

pub fn diff(on: &Fixture) -> Vec<Line> {
    let edit = |round| on.edit(&format!("diff-{round}"), 10);
    let shows = |round, patch: String| {
        let added = format!("+/* diff-{round} */");
        assert_eq!(patch.lines().filter(|line| *line == added).count(), 10, "{patch}");
    };
    let ours = |round| {
        let task = format!("diff-{round}");
        on.frozen_task(&task);
        let (time, patch) = time_synced([on.host.cli(&["diff", &task])]);
        shows(round, patch);
        time
    };
    let peer = |round| {
        on.checkout.sh(&edit(round).apply);
        let (time, patch) = time_synced([on.git(&["diff", "HEAD"])]);
        shows(round, patch);
        on.checkout.git(&["reset", "--hard"]);
        time
    };
    let [ours, peer] = race(on.rounds, [&ours, &peer]);
    vec![Line::timed("`diff` of 10 frozen files", ours, ("`git diff HEAD`", peer), None)]
}

pub fn verify(on: &Fixture) -> Vec<Line> {
    let timed = |task: &str| time_synced([on.host.cli(&["verify", task, "--", "true"])]).0;
    let first = |round| {
        let task = format!("verify-{round}");
        let (edit, written) = on.frozen_task(&task);
        let time = timed(&task);
        assert_eq!(on.host.sh(&["verify", &task], &edit.checksums).ok(), written);
        time
    };
    on.frozen_task("verify-again");
    let [first, again, peer] =
        race(on.rounds, [&first, &|_| timed("verify-again"), &|_| on.worktree_add()]);
    let (peer, target) = ((WORKTREE_ADD, peer), Some(Target::Faster(on.size.pick(10.0, 100.0))));
    vec![
        Line::timed("`verify -- true`, first after a freeze", first, peer, target),
        Line::timed("`verify -- true`, repeated", again, peer, target),
    ]
}
