//! What must hold, beyond the stage, before a task moves on.

use std::time::Duration;

use crate::error::{Code, Error, Result};
use crate::names::{Digest, Name};
use crate::records::{Checkpoint, Lease, Outcome, Task, Time};

/// The checkpoint of a task whose stage is a frozen one.
pub fn checkpoint(task: &Task) -> Result<&Checkpoint> {
    task.checkpoint
        .as_ref()
        .ok_or_else(|| Error::failed(format_args!("the record of {} has no checkpoint", task.name)))
}

/// An approval is of the checkpoint that the approver names, and that must be the current one.
pub fn approve<'a>(task: &'a Task, named: &Digest) -> Result<&'a Checkpoint> {
    let current = checkpoint(task)?;
    named.names(&current.digest).then_some(current).ok_or_else(|| {
        Code::StaleCheckpoint.error(
            format_args!("{} is not the current checkpoint of {}", named.short(), task.name),
            format_args!("review the current one first: `leasehold diff {}`", task.name),
        )
    })
}

/// `verified` is the latest run of the workspace's verify command on the task's checkpoint.
pub fn commit<'a>(
    verify_required: bool,
    task: &'a Task,
    verified: Option<&Outcome>,
) -> Result<&'a Checkpoint> {
    let (name, current) = (&task.name, checkpoint(task)?);
    approve(
        task,
        task.approval.as_ref().map(|approval| &approval.digest).ok_or_else(|| {
            Code::GateUnmet.error(
                format_args!("{name} has no approval"),
                format_args!("`leasehold approve {name}`"),
            )
        })?,
    )?;
    match verified.map(|outcome| outcome.status) {
        _ if !verify_required => Ok(current),
        Some(0) => Ok(current),
        Some(status) => Err(Code::GateUnmet.error(
            format_args!("the latest verify of {name} failed, with status {status}"),
            format_args!(
                "run `leasehold verify {name}` again, or send it back with `leasehold back {name}`"
            ),
        )),
        None => Err(Code::GateUnmet.error(
            format_args!("this checkpoint of {name} has not been verified"),
            format_args!("run `leasehold verify {name}`"),
        )),
    }
}

pub fn lease_held(task: &Task, lease: &Lease, now: Time) -> Error {
    let left = match lease.expires.saturating_sub(now) {
        seconds @ ..120 => Duration::from_secs(seconds),
        seconds => Duration::from_mins(seconds.div_ceil(60)),
    };
    let (Lease { holder, generation, .. }, left) = (lease, humantime::format_duration(left));
    Code::LeaseHeld.error(
        format_args!(
            "{} is being written by `{holder}` (lease {generation}, {left} left)",
            task.name
        ),
        format_args!(
            "follow it with `leasehold logs -f {}`, or fence it with `--takeover`",
            task.name
        ),
    )
}

pub fn no_lease(task: &Name) -> Error {
    Code::NotFound.error(
        format_args!("{task} has no writer"),
        format_args!("`leasehold logs {task}` shows what the last one printed"),
    )
}
