//! `task new`. The task's record is its intent: it is stored first, with the bases pinned, and a
//! retry or a restart goes on from whatever exists.

use super::turn::Turn;
use super::{Caller, Context, Registered, bases, setup};
use crate::error::{Code, Result};
use crate::git::Source;
use crate::names::Name;
use crate::parallel;
use crate::records::{Event, Stage, Task, TaskRepository, Workspace};
use crate::rules::commands;
use crate::rules::stages::{self, Action};
use crate::trees::Target;

/// Repeating it changes nothing, but for trying a setup that failed again.
pub fn task_new(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    fetch: bool,
) -> Result<Task> {
    turn_creating(cx, caller, workspace, name, fetch).map(|turn| turn.record.task)
}

/// The turn of a task that is created first if it is new.
pub(super) fn turn_creating<'a>(
    cx: &'a Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    fetch: bool,
) -> Result<Turn<'a>> {
    let place = cx.place(&workspace.record.name, name)?;
    // A task whose setup failed has nothing but its record.
    let mut turn =
        match cx.store.task(&workspace.record.name, name)?.filter(|task| task.failure.is_none()) {
            Some(task) => place.with(cx, task, caller.uid),
            None => {
                let shared = cx.shared.get(workspace.record.name.clone());
                let _layers_stay = shared.layers.read();
                let turn = place.with(cx, intend(cx, caller, workspace, name, fetch)?, caller.uid);
                if turn.record.task.failure.is_some() {
                    turn.record.save(&Event::SetupFailed)?;
                    return Err(stages::failed(&turn.record.task));
                }
                turn.record.save(&Event::TaskIntended)?;
                turn
            }
        };
    if turn.record.task.stage == Stage::Provisioning {
        provision(cx, &workspace.record, &mut turn)?;
    }
    Ok(turn)
}

/// Pins the bases. Makes nothing but layers.
fn intend(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    fetch: bool,
) -> Result<Task> {
    let (record, folder) = (&workspace.record, cx.root.tasks(&workspace.record.name).join(name));
    if folder.exists() {
        let message = format_args!("{} exists, and belongs to no task", folder.display());
        return Err(Code::Conflict.error(message, "move it elsewhere, or choose another name"));
    }
    let (mut task, targets) =
        (Task::new(&record.name, name), bases::targets(cx, caller, record, fetch)?);
    for Target { repository, commit, .. } in &targets {
        cx.managed(&record.name, &repository.name)?
            .expect_branch(&task.branch(), &[None, commit.as_ref()])?;
    }
    task.supplied = bases::supplied(record, &targets)?;
    task.setup = commands::setup(record, &task.supplied)?;
    let bases = match &task.setup {
        Some(setup) => setup::warm_bases(cx, caller, workspace, &targets, setup),
        None => parallel::map(&targets, |target| bases::check_out(cx, caller, record, target)),
    };
    let bases = match bases {
        Err(error) if error.code == Code::SetupFailed => {
            return Ok(Task {
                stage: stages::next(&task, Action::FailSetup)?,
                failure: Some(error.message),
                ..task
            });
        }
        bases => bases?,
    };
    for (target, base) in targets.iter().zip(bases) {
        let mut repository = TaskRepository::new(target.repository, base);
        include(cx, caller, record, &target.repository.source, &mut repository)?;
        task.repositories.push(repository);
    }
    bases::note_differences(caller, record, &targets, caller.interactive);
    Ok(task)
}

/// Adds the files that the source's `.worktreeinclude` lists, on top, where neither setup's output
/// nor a removal in a moved base can hide them.
fn include(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Workspace,
    source: &str,
    repository: &mut TaskRepository,
) -> Result<()> {
    let source = Source::new(source, &caller.git_as(&workspace.owner));
    let Some(checkout) = source.checkout() else { return Ok(()) };
    let files = checkout.included()?;
    if files.is_empty() {
        return Ok(());
    }
    let name = format!("included-{:016x}", super::random()?);
    let (layer, skipped) = cx.trees.include(workspace, repository, &checkout, &files, name)?;
    repository.base.layers.insert(0, layer);
    for path in skipped.iter().take(10) {
        caller.note(format_args!(
            "{} is not included: it is not a regular file of the checkout's owner",
            path.display()
        ));
    }
    Ok(())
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
