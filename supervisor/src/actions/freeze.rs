//! `freeze` and `back`.

use std::time::Duration;

use leasehold_policies::Mode;

use super::turn::Turn;
use super::{Caller, Context, Registered};
use crate::error::Result;
use crate::names::Name;
use crate::records::{Cause, Checkpoint, Event, Task};
use crate::rules::stages::{self, Action};

/// Repeating it changes nothing.
pub fn freeze(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    grace: Duration,
) -> Result<Checkpoint> {
    let Turn { mut record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
    let stage = stages::next(&record.task, Action::Freeze)?;
    if let Some(checkpoint) = record.task.checkpoint {
        return Ok(checkpoint);
    }
    let quiet = live.quiesce(&mut record, Cause::Freeze, grace)?;

    caller.progress("taking a checkpoint");
    let max_file_size = workspace.policy.rules(Mode::Write).limits.file_size;
    let checkpoint = cx.trees.checkpoint(&workspace.record, &record.task, &quiet, max_file_size)?;
    record.task = Task { stage, checkpoint: Some(checkpoint.clone()), note: None, ..record.task };
    record.save(&Event::Frozen { checkpoint: &checkpoint })?;
    Ok(checkpoint)
}

/// The approval goes for good: it does not return when the same content does.
pub fn back(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    note: Option<String>,
) -> Result<Task> {
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    let record = &mut turn.record;
    let stage = stages::next(&record.task, Action::Back)?;
    super::commit::settle(cx, record)?;
    turn.live.opened.clear();
    record.task = Task { stage, checkpoint: None, approval: None, note, ..record.task.clone() };
    record.save(&Event::SentBack { note: record.task.note.as_deref() })?;
    Ok(turn.record.task)
}
