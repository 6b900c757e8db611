//! `shelve`, `drop` and `restore`. None of them deletes any work.

use std::time::Duration;

use super::turn::Turn;
use super::{Caller, Context, Registered, following, sync};
use crate::error::Result;
use crate::names::{Digest, Name};
use crate::records::{Cause, Event, Stage, Task};
use crate::rules::gates;
use crate::rules::stages::Action;

pub fn shelve(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    grace: Duration,
) -> Result<Task> {
    let (turn, stage) = cx.begin(caller, workspace, name, Action::Shelve)?;
    set_aside(turn, stage, (Cause::Shelve, grace), Event::Shelved)
}

pub fn drop_task(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let (turn, stage) = cx.begin(caller, workspace, name, Action::Drop)?;
    set_aside(turn, stage, (Cause::Drop, Duration::ZERO), Event::Dropped)
}

/// Fences every execution, frees the task's mounts, and keeps everything but the approval.
fn set_aside(
    Turn { mut record, mut live }: Turn<'_>,
    stage: Stage,
    (cause, grace): (Cause, Duration),
    event: Event,
) -> Result<Task> {
    if record.task.lease.is_some() {
        drop(live.quiesce(&mut record, cause, grace)?);
    }
    live.vacate(&record.slot, cause)?;
    let task = &mut record.task;
    if task.stage != stage {
        if task.stage == Stage::Verifying {
            task.unverified = Some(format!("the task was {stage}"));
        }
        task.left = task.left.or(Some(task.stage));
        task.ended = (stage == Stage::Dropped).then(|| record.cx.now());
        (task.stage, task.approvals, task.expires) = (stage, Vec::new(), None);
        record.save(event)?;
        following::soon(record.cx, &record.task);
    }
    Ok(record.task)
}

/// As it was left, or else frozen at the checkpoint `named`, on that checkpoint's own bases. Then
/// what it held until now stays as a checkpoint.
pub fn restore(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    named: Option<&Digest>,
) -> Result<Task> {
    let action = if named.is_some() { Action::Rewind } else { Action::Restore };
    let (mut turn, stage) = cx.begin(caller, workspace, name, action)?;
    let task = &mut turn.record.task;
    let checkpoint = match named {
        Some(named) => cx.store.checkpoint(task, named)?,
        // Its worktree has to be made again.
        None if task.stage == Stage::Archived => gates::checkpoint(task)?.clone(),
        None => {
            (task.stage, task.left, task.ended) = (stage, None, None);
            return turn.record.save(Event::Restored).map(|()| turn.record.task);
        }
    };
    sync::rewind(caller, workspace, &mut turn, checkpoint, stage, Duration::ZERO)
        .map(|()| turn.record.task)
}
