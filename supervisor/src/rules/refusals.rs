//! Why a task's stage refuses an action, and what to do instead.

use super::stages::Action;
use crate::error::{Code, Error};
use crate::records::Stage::{self, *};
use crate::records::Task;

pub(super) fn wrong_stage(task: &Task, stage: Stage, action: Action) -> Error {
    let name = &task.name;
    let refuse = |code: Code, is: &str, hint: &str| {
        code.error(format_args!("{name} {is}"), hint.replace("TASK", name.as_str()))
    };
    let not = |what: &str| {
        refuse(Code::Conflict, &format!("{what} (stage {stage})"), "see `leasehold status TASK`")
    };
    let delivers = matches!(action, Action::Merge | Action::Publish);
    let goes_on = delivers || matches!(action, Action::Approve | Action::Commit);
    match (stage, action) {
        (Blocked, _) => blocked(task),
        (Provisioning, _) => {
            refuse(Code::Busy, "is not fully created", "finish it with `leasehold task new TASK`")
        }
        (Dropped, _) => {
            refuse(Code::Conflict, "was dropped", "`leasehold restore TASK` reopens it")
        }
        (Paused, _) => refuse(Code::Conflict, "is paused", "`leasehold restore TASK` resumes it"),
        (Integrated | Archived, _) if stage == Integrated || task.left == Some(Integrated) => {
            refuse(
                Code::Conflict,
                "is integrated",
                "start a task with another name, or free this one with `leasehold cleanup --force TASK`",
            )
        }
        (Integrated | Archived, _) => {
            refuse(Code::Conflict, "is archived", "`leasehold restore TASK` reopens it")
        }
        (_, Action::Abort) => not("has no conflict to abort"),
        (_, Action::Pass) => not("has not stopped on a failed verify"),
        (_, Action::Restore) => not("is neither dropped nor paused"),
        (Merging, action) if action != Action::Write => refuse(
            Code::Busy,
            "is being merged",
            "finish that with `leasehold merge TASK`, or give it up with `leasehold back TASK`",
        ),
        (Publishing, action) if action != Action::Write => {
            refuse(Code::Busy, "is being published", "finish that with `leasehold publish TASK`")
        }
        (Conflict, Action::Refresh) => refuse(
            Code::Conflict,
            "is in the middle of a sync",
            "resolve its conflicts and `leasehold freeze TASK`, or `leasehold abort TASK`",
        ),
        (Implementing | Remediating | Conflict, _) => refuse(
            Code::NotFrozen,
            "is not frozen",
            "take a checkpoint with `leasehold freeze TASK`",
        ),
        (Verifying, _) if goes_on => refuse(
            Code::GateUnmet,
            "is being verified",
            "wait for that: `leasehold wait TASK --stage review,remediating,failed`",
        ),
        (Failed, _) if goes_on => refuse(
            Code::GateUnmet,
            "failed its last round of verify",
            "`leasehold back TASK` allows more rounds, and `leasehold pass TASK` lets it on to review",
        ),
        (Review | Approved, _) if delivers => refuse(
            Code::GateUnmet,
            "is not committed",
            "`leasehold status TASK` shows the next step",
        ),
        (Review, Action::Commit) => refuse(
            Code::GateUnmet,
            if task.approvals.is_empty() { "has no approval" } else { "has too few approvals" },
            "review it, then `leasehold approve TASK --checkpoint DIGEST`",
        ),
        _ => refuse(
            Code::Frozen,
            &format!("is frozen (stage {stage})"),
            "`leasehold back TASK` lifts the freeze, and voids any approval",
        ),
    }
}

pub fn blocked(task: &Task) -> Error {
    let (name, reason) = (&task.name, task.blocked.as_deref().unwrap_or_default());
    Code::Blocked.error(
        format_args!("{name} is blocked, since its last writer cannot be proved gone: {reason}"),
        format_args!("end that process, then `leasehold recover {name}`"),
    )
}

pub fn setup_failed(task: &Task) -> Error {
    Code::SetupFailed.error(
        task.failure.as_deref().unwrap_or_default(),
        format_args!(
            "mend setup, its policy or its base, and `leasehold task new {}` tries again",
            task.name
        ),
    )
}

/// `paths` are some of the files, each as `REPO/PATH`.
pub fn unresolved(task: &Task, paths: &[String]) -> Error {
    let (name, listed) = (&task.name, paths.iter().take(10).map(|path| format!("\n{path:?}")));
    Code::Conflict.error(
        format_args!("{name} has conflicts from a sync:{}", listed.collect::<String>()),
        format_args!(
            "in `leasehold run {name}`, remove the markers, and change or `git add` a file that has \
             none; or undo the sync with `leasehold abort {name}`"
        ),
    )
}
