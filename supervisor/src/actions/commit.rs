//! `commit`: one trusted commit in each changed repository, whose tree is the checkpoint's.

use super::turn::Record;
use super::{Caller, Context, Registered};
use crate::error::{Code, Result};
use crate::names::Name;
use crate::protocol::Identity;
use crate::records::{Event, Stage, Task};
use crate::rules::gates;
use crate::rules::stages::{self, Action};

/// Repeating it changes nothing.
pub fn commit(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    message: &str,
    author: Option<Identity>,
) -> Result<Task> {
    if message.trim().is_empty() || message.contains('\0') {
        return Err(Code::BadRequest
            .error("the commit message is empty, or holds a NUL", "give one with `-m`"));
    }
    let author = author
        .unwrap_or(Identity { name: "Leasehold".into(), email: "leasehold@localhost".into() });
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    let record = &mut turn.record;
    stages::next(&record.task, Action::Commit)?;
    settle(cx, record)?;
    if record.task.stage == Stage::Committed {
        return Ok(turn.record.task);
    }
    let task = &record.task;
    let checkpoint = gates::commit(&workspace.record, task, cx.store.verified(task)?.as_ref())?;

    // Check every branch, and write every commit, before any branch moves.
    let mut commits = Vec::new();
    for repository in &task.repositories {
        let managed = cx.managed(&task.workspace, &repository.name)?;
        let (tip, tree) = (repository.tip(), &checkpoint.snapshot(&repository.name)?.tree);
        managed.expect_branch(&task.branch(), &[tip])?;
        if managed.tree_of(tip)? != *tree {
            commits.push((repository.name.clone(), managed.commit(tree, tip, message, &author)?));
        }
    }
    record.task.committing = commits;
    if !record.task.committing.is_empty() {
        record.save(&Event::CommitIntended { commits: &record.task.committing })?;
    }
    finish(cx, record)?;
    Ok(turn.record.task)
}

/// Finishes a commit that was cut short. It had passed its gates, and some branches may have moved.
pub(super) fn settle(cx: &Context, record: &mut Record<'_>) -> Result<()> {
    if record.task.committing.is_empty() { Ok(()) } else { finish(cx, record) }
}

fn finish(cx: &Context, record: &mut Record<'_>) -> Result<()> {
    let (task, branch) = (record.task.clone(), record.task.branch());
    for repository in &mut record.task.repositories {
        if let Some((name, commit)) =
            task.committing.iter().find(|(name, _)| *name == repository.name)
        {
            cx.managed(&task.workspace, name)?.move_branch(&branch, repository.tip(), commit)?;
            repository.commit = Some(commit.clone());
        }
    }
    record.task.stage = stages::next(&task, Action::Commit)?;
    record.task.committing.clear();
    record.save(&Event::Committed)
}
