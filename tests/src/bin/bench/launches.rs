//! Starting a sandbox, and seeing it end.

use std::process::Command;
use std::time::Duration;

use leasehold_policies::Mode;
use leasehold_tests::Run;

use crate::bubblewrap::Bubblewrap;
use crate::fixture::Fixture;
use crate::report::{Line, Target};
use crate::timing::{race, time};

/// A launch is so short that it needs, and can afford, many more samples.
pub const LAUNCHES_PER_ROUND: usize = 30;

const SAME_ROOT: &str = "bubblewrap, same root";

pub fn run(on: &Fixture) -> Vec<Line> {
    let same_root = Bubblewrap::same_root(Mode::Write).with_worktree("--bind", &on.checkout.path);
    let minimal = Bubblewrap::minimal();
    let look = "test -w Makefile; cksum Makefile /etc/os-release";
    assert_eq!(
        on.host.sh(&["run", "launch"], look).ok(),
        same_root.command(&on.host, &["sh", "-ec", look]).ok()
    );

    let ours = || on.host.cli(&["run", "launch", "--", "true"]);
    let theirs = || same_root.command(&on.host, &["true"]);
    let [one, peer, bare] =
        launches(on, [&ours, &theirs, &|| minimal.command(&on.host, &["true"])]);
    // Work that is put off until after the reply, or done ahead, has nowhere to hide here.
    let in_a_row = |command: &dyn Fn() -> Command| {
        time((0..LAUNCHES_PER_ROUND).map(|_| command())).0 / LAUNCHES_PER_ROUND as u32
    };
    let [many, peer_many] = race(on.rounds, [&|_| in_a_row(&ours), &|_| in_a_row(&theirs)]);

    let (operation, target) = ("`run -- true`", Some(Target::Faster(1.0)));
    let repeated = format!("{operation}, each of {LAUNCHES_PER_ROUND} in a row");
    vec![
        Line::timed(operation, one, (SAME_ROOT, peer), target),
        Line::timed(repeated, many, (SAME_ROOT, peer_many), target),
        Line::timed(operation, one, ("bubblewrap, only `/usr`", bare), None),
    ]
}

pub fn exec(on: &Fixture) -> Vec<Line> {
    let same_root = Bubblewrap::same_root(Mode::Exec);
    let look = "cksum /etc/os-release";
    assert_eq!(
        on.host.sh(&["exec"], look).ok(),
        same_root.command(&on.host, &["sh", "-ec", look]).ok()
    );
    let ours = || on.host.cli(&["exec", "--", "true"]);
    let [ours, peer] = launches(on, [&ours, &|| same_root.command(&on.host, &["true"])]);
    vec![Line::timed("`exec -- true`", ours, (SAME_ROOT, peer), None)]
}

pub fn review(on: &Fixture) -> Vec<Line> {
    let same_root =
        Bubblewrap::same_root(Mode::Review).with_worktree("--ro-bind", &on.checkout.path);
    let (edit, written) = on.frozen_task("review");
    assert_eq!(on.host.sh(&["review", "review"], &edit.checksums).ok(), written);
    let ours = || on.host.cli(&["review", "review", "--", "true"]);
    let [ours, peer] = launches(on, [&ours, &|| same_root.command(&on.host, &["true"])]);
    vec![Line::timed("`review -- true`", ours, (SAME_ROOT, peer), None)]
}

fn launches<const N: usize>(on: &Fixture, commands: [&dyn Fn() -> Command; N]) -> [Duration; N] {
    rustix::fs::sync();
    let timed = commands.map(|command| move |_| time([command()]).0);
    race(on.rounds * LAUNCHES_PER_ROUND, timed.each_ref().map(|timed| timed as _))
}
