//! `freeze` and `back`.

use std::time::Duration;

use leasehold_policies::Mode;

use super::live::Reader;
use super::turn::{Record, Turn};
use super::{Caller, Context, Registered, pulls, verify};
use crate::error::Result;
use crate::names::Name;
use crate::records::{Cause, Checkpoint, Decision, Event, Feedback, Stage, Task, Verified};
use crate::rules::stages::{self, Action};
use crate::rules::{gates, refusals, texts};

/// Of so many earlier rounds, the findings stay with the task. Its log has them all.
const ROUNDS_KEPT: usize = 5;

/// Repeating it changes nothing.
pub fn freeze(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    grace: Duration,
) -> Result<Checkpoint> {
    let (mut turn, stage) = cx.begin(caller, workspace, name, Action::Freeze)?;
    if turn.record.task.checkpoint.is_none() {
        freeze_as(caller, workspace, &mut turn, stage, grace)?;
    }
    gates::checkpoint(&turn.record.task).cloned()
}

pub(super) fn freeze_as(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    stage: Stage,
    grace: Duration,
) -> Result<()> {
    let checkpoint = capture(caller, workspace, turn, Cause::Freeze, grace)?;
    let task = &mut turn.record.task;
    if let Some(conflict) = &checkpoint.conflict {
        return Err(refusals::unresolved(task, &conflict.paths));
    }
    task.refreeze(stage, Some(checkpoint.clone()));
    task.conflict = None;
    // The output of a verify is the writer's to shape, so it is not kept for reviewers.
    let said = task.feedback.take().filter(|it| it.note.is_some() || !it.comments.is_empty());
    task.earlier.extend(said.map(|it| Feedback { verify: None, ..it }));
    task.earlier.drain(..task.earlier.len().saturating_sub(ROUNDS_KEPT));
    turn.record.save(Event::Frozen { checkpoint })
}

/// Fences the writer, and stores what the worktree holds.
pub(super) fn capture(
    caller: &Caller,
    workspace: &Registered,
    Turn { record, live }: &mut Turn<'_>,
    cause: Cause,
    grace: Duration,
) -> Result<Checkpoint> {
    let quiet = live.quiesce(record, cause, grace)?;
    caller.progress("taking a checkpoint");
    let max_file_size = workspace.for_task(&record.task).policy.rules(Mode::Write).limits.file_size;
    record.cx.trees.checkpoint(&workspace.record, &record.task, &quiet, max_file_size)
}

/// A person has looked at it, so its rounds count from the start again.
pub fn back(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    note: Option<String>,
) -> Result<Task> {
    let note = note.filter(|note| !note.trim().is_empty());
    note.iter().try_for_each(|note| texts::check("note", note, texts::MAX_NOTE))?;
    let (Turn { mut record, live: _turn }, _) = cx.begin(caller, workspace, name, Action::Back)?;
    let is_followed =
        record.task.has_open_pull() && pulls::try_to_follow(caller, workspace, &mut record);
    let stage = stages::next(&record.task, Action::Back)?;
    record.slot.readers.dismiss(Cause::SentBack, |reader| *reader == Reader::Round)?;
    let verified = verify::verification(cx, workspace, &record.task)?.latest();
    record.hand_back(stage, note.clone(), verified)?;
    record.task.failed_rounds = 0;
    record.save(Event::SentBack { note })?;
    if is_followed {
        // Its commits must no longer pass for approved.
        pulls::try_to_follow(caller, workspace, &mut record);
    }
    Ok(record.task)
}

impl Record<'_> {
    /// Lifts the freeze, and leaves all that was said of the checkpoint for the next writer.
    pub(super) fn hand_back(
        &mut self,
        stage: Stage,
        note: Option<String>,
        verify: Option<Verified>,
    ) -> Result<()> {
        let (digest, task) = (gates::checkpoint(&self.task)?.digest.clone(), &mut self.task);
        let objections =
            || task.verdicts.iter().filter(|verdict| verdict.decision == Decision::Changes);
        let note = note.or_else(|| {
            objections().map(|it| it.summary.clone()).reduce(|all, next| all + "\n\n" + &next)
        });
        task.rejections += u32::from(objections().next().is_some());
        task.feedback =
            Some(Feedback { digest, note, comments: std::mem::take(&mut task.comments), verify });
        task.refreeze(stage, None);
        self.slot.opened.lock().clear();
        Ok(())
    }
}
