//! Starting a sandbox, and seeing it end.

use std::process::Command;
use std::time::Duration;

use leasehold_policies::Mode;
use leasehold_tests::Run;

use crate::bubblewrap::Bubblewrap;
use crate::fixture::{Fixture, which};
use crate::report::{Line, Target};
use crate::timing::{race, time};

/// A launch is so short that it needs, and can afford, many more samples.
pub const LAUNCHES_PER_ROUND: usize = 30;

pub fn run(on: &Fixture) -> Vec<Line> {
    let same_root = Bubblewrap::same_root(Mode::Write).with_worktree("--bind", &on.checkout.path);
    let look = "test -w Makefile; cksum Makefile /etc/os-release";
    against_peers(on, &["run", "launch"], "`run -- true`", &same_root, look)
}

pub fn exec(on: &Fixture) -> Vec<Line> {
    let same_root = Bubblewrap::same_root(Mode::Exec);
    against_peers(on, &["exec"], "`exec -- true`", &same_root, "cksum /etc/os-release")
}

/// The time of each of many in a row, so that work that is put off until after the reply, or done
/// ahead, has nowhere to hide.
pub fn in_a_row(command: &dyn Fn() -> Command) -> Duration {
    time((0..LAUNCHES_PER_ROUND).map(|_| command())).0 / LAUNCHES_PER_ROUND as u32
}

fn against_peers(
    on: &Fixture,
    arguments: &[&str],
    operation: &str,
    same_root: &Bubblewrap,
    look: &str,
) -> Vec<Line> {
    let seen = same_root.command(&on.host, &["sh", "-ec", look]).ok();
    assert_eq!(on.host.sh(arguments, look).ok(), seen);
    let minimal = Bubblewrap::minimal();
    let ours = || on.host.cli(&[arguments, &["--", "true"]].concat());
    let commands: [&dyn Fn() -> Command; 4] = [
        &ours,
        &|| same_root.command(&on.host, &["true"]),
        &|| minimal.command(&on.host, &["true"]),
        &|| sandlock(on),
    ];
    rustix::fs::sync();
    let timed = commands.map(|command| move |_| in_a_row(command));
    let [ours, same_root, minimal, sandlock] =
        race(on.rounds * 3, timed.each_ref().map(|timed| timed as _));
    let target = Some(Target::Faster(2.0));
    vec![
        Line::timed(operation, ours, ("bubblewrap, same root", same_root), target),
        Line::timed(operation, ours, ("bubblewrap, only `/usr`", minimal), target),
        Line::timed(operation, ours, ("sandlock, only `/usr`", sandlock), None),
    ]
}

fn sandlock(on: &Fixture) -> Command {
    let mut sandlock = on.host.program(which("sandlock"));
    sandlock.args(["run", "-r", "/usr", "--", "/usr/bin/true"]);
    sandlock
}
