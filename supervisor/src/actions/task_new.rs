//! `task new`. The task's record is its intent: it is stored first, with the bases pinned, and a
//! retry or a restart goes on from whatever exists.

use super::turn::Turn;
use super::{Caller, Context, Registered};
use crate::error::{Code, Result};
use crate::git::Source;
use crate::names::Name;
use crate::parallel;
use crate::records::{Event, Repository, Stage, Task, TaskRepository, Workspace};
use crate::rules::stages::{self, Action};

/// Repeating it changes nothing.
pub fn task_new(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    fetch: bool,
) -> Result<Task> {
    turn_creating(cx, caller, &workspace.record, name, fetch).map(|turn| turn.record.task)
}

/// The turn of a task that is created first if it is new.
pub(super) fn turn_creating<'a>(
    cx: &'a Context,
    caller: &Caller<'_>,
    workspace: &Workspace,
    name: &Name,
    fetch: bool,
) -> Result<Turn<'a>> {
    let place = cx.place(&workspace.name, name)?;
    let mut turn = match cx.store.task(&workspace.name, name)? {
        Some(task) => place.with(cx, task, caller.uid),
        None => {
            let turn = place.with(cx, intend(cx, caller, workspace, name, fetch)?, caller.uid);
            turn.record.save(&Event::TaskIntended)?;
            turn
        }
    };
    if turn.record.task.stage == Stage::Provisioning {
        provision(cx, workspace, &mut turn)?;
    }
    Ok(turn)
}

/// Pins the bases. Changes nothing but what all tasks share.
fn intend(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Workspace,
    name: &Name,
    fetch: bool,
) -> Result<Task> {
    let folder = cx.root.task(&workspace.name, name);
    if folder.exists() {
        let message = format_args!("{} exists, and belongs to no task", folder.display());
        return Err(Code::Conflict.error(message, "move it elsewhere, or choose another name"));
    }
    let (mut task, program) = (Task::new(&workspace.name, name), cx.root.program());
    let pin = |repository: &Repository| -> Result<TaskRepository> {
        let name = &repository.name;
        let lock = cx.locks.get((workspace.name.clone(), Some(name.clone())));
        let _held = lock.lock();
        let managed = cx.managed(&workspace.name, name)?;
        if fetch {
            let source = Source { location: &repository.source, program: &program };
            let fetched = managed.fetch(&source, &repository.base, || {
                caller.progress(format_args!("fetching {name}"))
            });
            fetched.map_err(|error| {
                error.with_hint(
                    "mend the source, or use the base as last fetched: `task new --no-fetch`",
                )
            })?;
        }
        let base = cx.trees.base(workspace, repository, &managed, || {
            caller.progress(format_args!("checking out {name}"))
        })?;
        managed.expect_branch(&task.branch(), &[None, base.commit.as_ref()])?;
        Ok(TaskRepository { name: name.clone(), base, commit: None })
    };
    task.repositories = parallel::map(&workspace.repositories, |repository| {
        pin(repository).map_err(|error| error.about(&repository.name))
    })?;
    Ok(task)
}

pub(super) fn provision(cx: &Context, workspace: &Workspace, turn: &mut Turn<'_>) -> Result<()> {
    let task = &turn.record.task;
    let stage = stages::next(task, Action::Provision)?;
    let created = parallel::map(&task.repositories, |repository| {
        cx.trees.create_worktree(workspace, task, repository)
    })?;
    turn.live.never_mounted = created.into_iter().reduce(Option::and).flatten();
    turn.record.task.stage = stage;
    turn.record.save(&Event::TaskCreated)
}
