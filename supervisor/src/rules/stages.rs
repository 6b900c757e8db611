//! The stage machine.

use crate::error::{Code, Error, Result};
use crate::records::Stage::{self, *};
use crate::records::Task;

/// What can be asked of a task, as far as its stage has a say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Provision,
    Write,
    /// `inspect` and `diff`.
    Look,
    Freeze,
    /// `review` and `verify`.
    Examine,
    Approve,
    Commit,
    Back,
}

/// From any of these stages, this action leads to that stage, or with `None` changes none.
/// Whatever has no row is refused.
const TABLE: &[(&[Stage], Action, Option<Stage>)] = &[
    (&[Provisioning], Action::Provision, Some(Implementing)),
    (WRITABLE, Action::Write, None),
    (WRITABLE, Action::Look, None),
    (WRITABLE, Action::Freeze, Some(Review)),
    (FROZEN, Action::Look, None),
    (FROZEN, Action::Freeze, None),
    (FROZEN, Action::Examine, None),
    (&[Review], Action::Approve, Some(Approved)),
    (&[Approved, Committed], Action::Approve, None),
    (&[Approved, Committed], Action::Commit, Some(Committed)),
    (FROZEN, Action::Back, Some(Remediating)),
];

const WRITABLE: &[Stage] = &[Implementing, Remediating];
const FROZEN: &[Stage] = &[Review, Approved, Committed];

/// The stage that `task` is in after `action`, or why it cannot take it.
pub fn next(task: &Task, action: Action) -> Result<Stage> {
    let from = task.shown_stage();
    let row = TABLE.iter().find(|(stages, by, _)| *by == action && stages.contains(&from));
    row.map(|(_, _, to)| to.unwrap_or(from)).ok_or_else(|| refusal(task, action))
}

fn refusal(task: &Task, action: Action) -> Error {
    let name = &task.name;
    match (task.shown_stage(), action) {
        (Blocked, _) => blocked(task),
        (Provisioning, _) => Code::Busy.error(
            format_args!("the creation of {name} was cut short"),
            format_args!("finish it with `leasehold task new {name}`"),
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
