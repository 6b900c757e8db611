//! A task's worktree. While the task is frozen that follows from its checkpoint, which is synced.
//! The upper is not, so a power cut can leave it with less, and `back` would then lose the rest.

use std::time::Duration;

use super::Repairs;
use crate::actions::turn::Turn;
use crate::error::{Code, Result};
use crate::helper::job::Origin;
use crate::records::{Cause, Checkpoint, Event, Snapshot, Stage, Workspace};

pub fn mend(workspace: &Workspace, turn: &mut Turn<'_>, repairs: &mut Repairs) -> Result<()> {
    let (cx, task) = (turn.record.cx, turn.record.task.clone());
    if matches!(task.stage, Stage::Provisioning | Stage::Archived) {
        return Ok(());
    }
    let mut lost = Vec::new();
    for repository in &task.repositories {
        let (managed, branch) = (cx.managed(&task.workspace, &repository.name)?, task.branch());
        if managed.expect_branch(&branch, &[None, repository.tip()])?.as_ref() != repository.tip() {
            managed.move_branch(&branch, None, repository.tip())?;
            repairs.push(format!("made its branch in {} again", repository.name));
        }
        if cx.trees.mend_folder(&task, repository)? {
            continue;
        }
        turn.live.vacate(&turn.record.slot, Cause::Recovery)?;
        let all = cx.store.checkpoints(&task)?;
        let parts =
            all.iter().chain(&task.checkpoint).filter_map(|it| it.snapshot(&repository.name).ok());
        let latest = parts.rev().find(|part| part.base == repository.base.commit).cloned();
        let latest = latest.unwrap_or_else(|| Snapshot::of(&repository.name, &repository.base));
        cx.trees.refill(
            workspace,
            &task,
            repository,
            (&latest, Origin::Restored(Vec::new())),
            None,
        )?;
        cx.trees.link_worktree(&task, repository)?;
        lost.push(repository.name.as_str());
    }
    if let Some(frozen) = task.checkpoint.as_ref().filter(|_| task.stage != Stage::Integrated)
        && show(workspace, turn, frozen)?
    {
        repairs.push("its worktree differed from its checkpoint, and was made again".into());
    }
    if lost.is_empty() {
        return Ok(());
    }
    Err(Code::Damaged.error(
        format_args!(
            "its worktree of {} was gone, with all that no checkpoint holds",
            lost.join(", ")
        ),
        "it can go on: it has a new one, from its latest checkpoint on this base, or else the base",
    ))
}

/// Has the worktree show `frozen`, and keeps any other content as a checkpoint. True if it had any.
/// Taking that also stores again whichever objects of `frozen` are missing.
fn show(
    workspace: &Workspace,
    Turn { record, live }: &mut Turn<'_>,
    frozen: &Checkpoint,
) -> Result<bool> {
    let quiet = live.quiesce(record, Cause::Recovery, Duration::ZERO)?;
    let (cx, found) =
        (record.cx, record.cx.trees.checkpoint(workspace, &record.task, &quiet, None)?);
    drop(quiet);
    let mut repositories = record.task.repositories.clone();
    let (mut differs, next) = (false, repositories.iter().map(|it| it.upper + 1).max());
    for (new, old) in repositories.iter_mut().zip(&record.task.repositories) {
        let (wanted, shown) = (frozen.snapshot(&old.name)?, found.snapshot(&old.name)?);
        if (&wanted.tree, &wanted.head) != (&shown.tree, &shown.head) {
            live.vacate(&record.slot, Cause::Recovery)?;
            (differs, new.upper) = (true, next.unwrap_or_default());
            let content = (wanted, Origin::Restored(Vec::new()));
            cx.trees.refill(workspace, &record.task, new, content, Some((old, &shown.tree)))?;
        }
    }
    if differs {
        record.save(Event::Preserved { checkpoint: found })?;
        record.task.rebuilding =
            Some(std::mem::replace(&mut record.task.repositories, repositories));
        record.save(Event::Repaired)?;
        record.finish_rebuild()?;
    }
    Ok(differs)
}
