//! The stage machine.

use crate::error::{Code, Error, Result};
use crate::records::Stage::{self, *};
use crate::records::Task;

/// What can be asked of a task, as far as its stage has a say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Provision,
    FailSetup,
    /// `run`, `stop`, `renew` and `promote`.
    Write,
    /// `inspect` and `diff`.
    Look,
    Freeze,
    /// `review`, `verify` and `open`.
    Examine,
    Approve,
    Commit,
    Publish,
    Back,
    Drop,
    /// To `review`, if the task has a checkpoint.
    Restore,
}

/// From any of these stages, this action leads to that stage, or with `None` changes none.
/// Whatever has no row is refused.
const TABLE: &[(&[Stage], Action, Option<Stage>)] = &[
    (&[Provisioning], Action::Provision, Some(Implementing)),
    (&[Provisioning], Action::FailSetup, Some(Failed)),
    (WRITABLE, Action::Write, None),
    (WRITABLE, Action::Look, None),
    (WRITABLE, Action::Freeze, Some(Review)),
    (FROZEN, Action::Look, None),
    (FROZEN, Action::Freeze, None),
    (FROZEN, Action::Examine, None),
    (&[Review], Action::Approve, Some(Approved)),
    (&[Approved, Committed], Action::Approve, None),
    (&[Approved, Committed], Action::Commit, Some(Committed)),
    (&[Committed], Action::Publish, None),
    (FROZEN, Action::Back, Some(Remediating)),
    (WRITABLE, Action::Drop, Some(Dropped)),
    (FROZEN, Action::Drop, Some(Dropped)),
    (&[Failed, Dropped], Action::Drop, Some(Dropped)),
    (&[Dropped], Action::Look, None),
    (&[Dropped], Action::Restore, Some(Implementing)),
];

const WRITABLE: &[Stage] = &[Implementing, Remediating];
const FROZEN: &[Stage] = &[Review, Approved, Committed];

/// The stage that `task` is in after `action`, or why it cannot take it.
pub fn next(task: &Task, action: Action) -> Result<Stage> {
    let from = task.shown_stage();
    let row = TABLE.iter().find(|(stages, by, _)| *by == action && stages.contains(&from));
    match row.ok_or_else(|| refusal(task, action))? {
        (_, Action::Restore | Action::Look, _) if task.failure.is_some() => Err(failed(task)),
        (_, Action::Restore, _) if task.checkpoint.is_some() => Ok(Review),
        (.., to) => Ok(to.unwrap_or(from)),
    }
}

fn refusal(task: &Task, action: Action) -> Error {
    let name = &task.name;
    match (task.shown_stage(), action) {
        (Blocked, _) => blocked(task),
        (Provisioning, _) => Code::Busy.error(
            format_args!("the creation of {name} was cut short"),
            format_args!("finish it with `leasehold task new {name}`"),
        ),
        (Failed, _) => failed(task),
        (Dropped, _) => Code::Conflict.error(
            format_args!("{name} was dropped"),
            format_args!("`leasehold restore {name}` reopens it"),
        ),
        (stage, Action::Restore) => Code::Conflict.error(
            format_args!("{name} is not dropped (stage {stage})"),
            format_args!("see `leasehold status {name}`"),
        ),
        (Review | Approved, Action::Publish) => Code::GateUnmet.error(
            format_args!("{name} is not committed"),
            format_args!("`leasehold status {name}` shows the next step"),
        ),
        (Implementing | Remediating, _) => Code::NotFrozen.error(
            format_args!("{name} is not frozen"),
            format_args!("take a checkpoint with `leasehold freeze {name}`"),
        ),
        (Review, Action::Commit) => Code::GateUnmet.error(
            format_args!("{name} has no approval"),
            format_args!("review it, then `leasehold approve {name} --checkpoint DIGEST`"),
        ),
        (stage @ (Review | Approved | Committed), _) => Code::Frozen.error(
            format_args!("{name} is frozen (stage {stage})"),
            format_args!("`leasehold back {name}` lifts the freeze, and voids any approval"),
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

pub fn failed(task: &Task) -> Error {
    Code::SetupFailed.error(
        task.failure.as_deref().unwrap_or_default(),
        format_args!(
            "setup has no network; mend it or its base, and `leasehold task new {}` tries again",
            task.name
        ),
    )
}
