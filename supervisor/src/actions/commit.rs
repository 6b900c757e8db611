//! `commit`: one trusted commit in each changed repository, whose tree is the checkpoint's.

use super::turn::Record;
use super::{Caller, Context, Registered};
use crate::error::{Code, Result};
use crate::git::Source;
use crate::names::{Name, ObjectId};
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
) -> Result<Task> {
    if message.trim().is_empty() || message.contains('\0') {
        return Err(Code::BadRequest
            .error("the commit message is empty, or holds a NUL", "give one with `-m`"));
    }
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    let record = &mut turn.record;
    stages::next(&record.task, Action::Commit)?;
    settle(cx, record)?;
    if record.task.stage == Stage::Committed {
        return Ok(turn.record.task);
    }
    let task = &record.task;
    let verify = super::review::evidence(cx, workspace, task)?;
    let checkpoint = gates::commit(verify.is_some(), task, verify.flatten().as_ref())?;

    // Check every branch, and write every commit, before any branch moves. A submodule comes
    // before its parent, which is to pin its commit.
    let (mut commits, owner) =
        (Vec::<(Name, ObjectId)>::new(), caller.git_as(&workspace.record.owner));
    for repository in task.repositories.iter().rev() {
        let (name, tip) = (&repository.name, repository.tip());
        let managed = cx.managed(&task.workspace, name)?;
        managed.expect_branch(&task.branch(), &[tip])?;
        let links = task.repositories.iter().filter_map(|inner| {
            let path = &inner.within.as_ref().filter(|within| within.parent == *name)?.path;
            let new =
                commits.iter().find(|(name, _)| *name == inner.name).map(|(_, commit)| commit);
            Some((path.clone(), new.or(inner.commit.as_ref())?.clone()))
        });
        let tree = cx.trees.relink(
            &workspace.record,
            repository,
            &checkpoint.snapshot(name)?.tree,
            links.collect(),
        )?;
        if managed.tree_of(tip)? != tree {
            let source = Source::new(&workspace.record.repository(name)?.source, &owner);
            let commit = cx.transport.commit(&managed, &source, &owner, &tree, tip, message);
            commits.push((name.clone(), commit.map_err(|error| error.about(name))?));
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
