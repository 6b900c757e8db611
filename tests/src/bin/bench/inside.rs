//! What an agent's own commands cost in a sandbox, against a plain folder. Each is timed by the
//! shell that runs it, so no launch is included.

use std::time::Duration;

use leasehold_policies::Mode;
use leasehold_tests::Run;

use crate::bubblewrap::default_rules;
use crate::fixture::Fixture;
use crate::report::{Line, Target};
use crate::timing::race;

const OUTSIDE: &str = "a plain worktree";
pub const STATUS: &str = "git status --short";

pub fn git_status(on: &Fixture) -> Vec<Line> {
    let target = Some(Target::Faster(on.size.pick(1.0, 2.0)));
    let edits = |name: &str| on.edit(name, 10).apply;
    let staged = |name: &str| format!("{}; git add -A; sleep 1; {STATUS} >/dev/null", edits(name));
    vec![
        compare(on, "status", &edits, STATUS, "`git status` after 10 edits", target),
        compare(on, "staged", &staged, STATUS, "`git status` once they are staged", target),
    ]
}

/// What an overlay makes slower.
pub fn writes(on: &Fixture) -> Vec<Line> {
    let (nothing, create) =
        (|_: &str| ":".into(), "mkdir new; seq 10000 | split -l 1 -a 4 - new/f");
    let append = on.edit("append", 1000).apply;
    vec![
        compare(on, "create", &nothing, create, "creating 10,000 files", None),
        compare(on, "append", &nothing, &append, "the first write to each of 1,000 files", None),
    ]
}

/// Times `command` in a new task, after `prepare`. Also returns what it printed.
pub fn timed(on: &Fixture, task: &str, prepare: &str, command: &str) -> (Duration, String) {
    on.host.write(task, prepare);
    rustix::fs::sync();
    read_time(&on.host.cli(&["run", task, "--", "bash", "-ec", &timing(command)]).ok())
}

fn compare(
    on: &Fixture,
    name: &str,
    prepare: &dyn Fn(&str) -> String,
    command: &str,
    operation: &str,
    target: Option<Target>,
) -> Line {
    let printed = [(); 2].map(|()| std::cell::RefCell::new(Vec::new()));
    let ours = |round| {
        let task = format!("{name}-{round}");
        let (time, output) = timed(on, &task, &prepare(&task), command);
        printed[0].borrow_mut().push(output);
        time
    };
    let peer = |round| {
        on.checkout.sh(&prepare(&format!("{name}-{round}")));
        rustix::fs::sync();
        let mut bash = on.host.program("/bin/bash");
        bash.envs(default_rules(Mode::Write).environment.apply([])).current_dir(&on.checkout.path);
        let (time, output) = read_time(&bash.args(["-ec", &timing(command)]).ok());
        printed[1].borrow_mut().push(output);
        on.checkout.sh("git reset --quiet --hard; rm -rf new");
        on.warm_index();
        time
    };
    let [ours, peer] = race(on.rounds, [&ours, &peer]);
    assert_eq!(printed[0], printed[1]);
    Line::timed(format!("inside: {operation}"), ours, (OUTSIDE, peer), target)
}

fn timing(command: &str) -> String {
    format!("start=${{EPOCHREALTIME/./}}; {command}; echo; echo $((${{EPOCHREALTIME/./}} - start))")
}

fn read_time(printed: &str) -> (Duration, String) {
    let (output, micros) = printed.rsplit_once('\n').expect("a time");
    (Duration::from_micros(micros.parse().expect("a time")), output.into())
}
