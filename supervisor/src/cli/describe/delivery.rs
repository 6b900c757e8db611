//! Pull requests and releases.

use super::row;
use crate::cli::text::{BAD, BOLD, GOOD, line};
use crate::protocol::TaskStatus;
use crate::records::{CheckState, Pull, PullState, Release};

pub(super) fn pull(text: &mut String, pull: &Pull) {
    row(text, "", format_args!("{} is {}", line(&pull.url), pull.state));
    if pull.head != pull.pushed {
        row(
            text,
            "",
            format_args!("{BAD}at {}, which Leasehold did not push{BAD:#}", pull.head.short()),
        );
    }
    if !pull.is_open() {
        return;
    }
    let states = [
        (CheckState::Failure, "failed"),
        (CheckState::Pending, "pending"),
        (CheckState::Success, "passed"),
    ];
    for (state, word) in states {
        let names: Vec<_> =
            pull.checks.iter().filter(|it| it.state == state).map(|it| line(&it.name)).collect();
        if !names.is_empty() {
            row(text, "", format_args!("checks {word}: {}", names.join(", ")));
        }
    }
    if pull.strangers > 0 {
        row(
            text,
            "",
            format_args!(
                "comments left out, as not by the repository's people: {}",
                pull.strangers
            ),
        );
    }
}

/// Says so if only some of its pull requests are merged.
pub(super) fn progress(text: &mut String, task: &TaskStatus) {
    let states: Vec<_> =
        task.repositories.iter().filter_map(|it| Some(it.pull.as_ref()?.state)).collect();
    let merged = states.iter().filter(|&&state| state == PullState::Merged).count();
    if (1..states.len()).contains(&merged) {
        row(text, "merged", format_args!("in part: {merged} of {} pull requests", states.len()));
    }
}

/// For a task in `pr-open`.
pub(super) fn next_step(task: &TaskStatus) -> &'static str {
    let unmerged = task.repositories.iter().filter(|it| it.merged != it.commit);
    let pulls: Vec<_> = unmerged.filter_map(|it| it.pull.as_ref()).collect();
    let open = || pulls.iter().filter(|it| it.is_open());
    if open().any(|it| it.head != it.pushed) {
        "leasehold sync TASK"
    } else if open().flat_map(|it| &it.checks).any(|it| it.state == CheckState::Failure) {
        "leasehold back TASK, or once the checks pass leasehold merge TASK"
    } else if open().count() < pulls.len() {
        "leasehold publish TASK to open another, or leasehold drop TASK"
    } else if task.comments.is_empty() {
        "leasehold merge TASK, or leasehold feedback TASK"
    } else {
        "leasehold back TASK, or leasehold merge TASK"
    }
}

pub fn release(release: &Release) -> String {
    let Release { digest, into, .. } = release;
    let mut text =
        format!("the revision set {BOLD}{}{BOLD:#} {GOOD}passed{GOOD:#}\n", digest.short());
    for (name, commit) in &release.revisions {
        match release.pulls.get(name) {
            Some(made) => {
                row(&mut text, name, format_args!("{}, for {}", commit.short(), line(into)));
                pull(&mut text, made);
            }
            None => row(
                &mut text,
                name,
                format_args!("{}, which {} has already", commit.short(), line(into)),
            ),
        }
    }
    text
}
