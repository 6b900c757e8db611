//! `task new` and `task edit`. The task's record is its intent: it is stored with the bases pinned
//! before any worktree is made, and a retry or a restart goes on from whatever exists.

use super::bases::{self, Pick};
use super::remotes::Remotes;
use super::turn::{Manner, Record, Turn};
use super::{Caller, Context, Registered, issues, setup};
use crate::error::{Code, Result};
use crate::git::Source;
use crate::names::Name;
use crate::parallel;
use crate::protocol::NewTask;
use crate::records::{Event, Purpose, Stage, Task, TaskRepository, Time, Workspace};
use crate::rules::stages::{self, Action};
use crate::rules::{commands, refusals, texts};
use crate::trees::Target;

/// Repeating it changes nothing, but for trying a setup that failed again.
pub fn task_new(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    new: NewTask,
) -> Result<Task> {
    let mut turn = turn_creating(cx, caller, workspace, new, None)?;
    turn.record.claim()?;
    Ok(turn.record.task)
}

/// Changes what `purpose` names. What a reviewer is judging against stays as it is.
pub fn edit(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    purpose: Purpose,
) -> Result<Task> {
    let (Turn { mut record, live: _turn }, _) = cx.begin(caller, workspace, name, Action::Write)?;
    let purpose = texts::purpose(purpose, &workspace.record)?.or(&record.task.purpose);
    if purpose != record.task.purpose {
        if let Some(issue) = purpose.issue.clone() {
            issues::link(&Remotes::new(cx, caller, &workspace.record), &mut record.task, issue)?;
        }
        record.task.purpose = purpose.clone();
        record.save(Event::Described { purpose })?;
    }
    Ok(record.task)
}

/// The turn of a task that is created first if it is new, to expire after `lifetime`.
pub(super) fn turn_creating<'a>(
    cx: &'a Context,
    caller: &Caller,
    workspace: &Registered,
    NewTask { task: name, fetch, purpose }: NewTask,
    lifetime: Option<Time>,
) -> Result<Turn<'a>> {
    let (record, purpose) = (&workspace.record, texts::purpose(purpose, &workspace.record)?);
    let place = cx.place(caller, &record.name, &name, Manner::Starting)?;
    let mut turn = match cx.store.task(&record.name, &name)? {
        Some(task) if !task.repositories.is_empty() => {
            if purpose.or(&task.purpose) != task.purpose {
                return Err(Code::Conflict.error(
                    format_args!("{name} exists, with another title, requirements text or issue"),
                    format_args!(
                        "change those with `leasehold task edit {name}`, or choose another name"
                    ),
                ));
            }
            place.with(cx, task, caller.uid()).settled()?
        }
        // A task whose setup failed has nothing but its record.
        failed => {
            let purpose = purpose.or(&failed.map(|task| task.purpose).unwrap_or_default());
            let mut purpose = issues::read(cx, caller, record, purpose)?;
            let issue = purpose.issue.take();
            let expiry = || lifetime.map(|time| cx.now().saturating_add(time));
            let mut task = Task { purpose, expires: expiry(), ..Task::new(record, &name) };
            if let Some(issue) = issue {
                issues::link(&Remotes::new(cx, caller, record), &mut task, issue)?;
            }
            let mut turn = place.with(cx, task, caller.uid());
            let shared = cx.shared.get(record.name.clone());
            let _layers_stay = shared.layers.read();
            intend(cx, caller, workspace, &mut turn.record, fetch)?;
            // Setup may have taken all of its time.
            turn.record.task.expires = expiry();
            turn.record.save(Event::TaskIntended)?;
            turn
        }
    };
    if turn.record.task.stage == Stage::Provisioning {
        provision(cx, record, &mut turn)?;
    }
    Ok(turn)
}

/// Pins the bases. Makes nothing but layers, and leaves a record only if setup fails.
fn intend(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
    fetch: bool,
) -> Result<()> {
    let (registered, name) = (&workspace.record, record.task.name.clone());
    let folder = cx.root.task(&registered.name, &name);
    if folder.exists() {
        let message = format_args!("{} exists, and belongs to no task", folder.display());
        return Err(Code::Conflict.error(message, "move it elsewhere, or choose another name"));
    }
    let pick = |_: &Name| Some(if fetch { Pick::Latest } else { Pick::AsLastFetched });
    let targets = bases::targets(cx, caller, registered, pick)?;
    for Target { repository, commit, .. } in &targets {
        cx.managed(&registered.name, &repository.name)?
            .expect_branch(&record.task.branch(), &[None, commit.as_ref()])?;
    }
    record.task.supplied = bases::supplied(registered, &targets)?;
    record.task.narrowings = bases::narrowings(&targets)?;
    record.task.setup = commands::setup(registered, &record.task.supplied)?;

    // Setup takes long, so the task is on the board meanwhile, and fails if that is cut short.
    let mut is_shown = false;
    let show = || record.save(Event::TaskIntended).map(|()| is_shown = true);
    let repositories =
        setup::bases(cx, caller, workspace, &targets, record.task.setup.as_ref(), show).and_then(
            |bases| {
                let each = targets.iter().zip(bases).map(|(target, base)| {
                    let mut repository = TaskRepository::new(target.repository, base);
                    include(cx, caller, registered, &mut repository).map(|()| repository)
                });
                each.collect()
            },
        );
    match repositories {
        Ok(repositories) => record.task.repositories = repositories,
        Err(error) if error.code == Code::SetupFailed => {
            record.fail_setup(error.message)?;
            return Err(refusals::setup_failed(&record.task));
        }
        Err(error) if is_shown => {
            return cx
                .store
                .remove_task(&registered.name, &name, cx.stamp(caller.uid()))
                .and(Err(error));
        }
        Err(error) => return Err(error),
    }
    bases::note_differences(caller, registered, &targets, caller.interactive);
    Ok(())
}

/// Adds the files that the source's `.worktreeinclude` lists, on top, where neither setup's output
/// nor a removal in a moved base can hide them.
pub(super) fn include(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    repository: &mut TaskRepository,
) -> Result<()> {
    let source = Source::new(
        &workspace.repository(&repository.name)?.source,
        &caller.git_as(&workspace.owner),
    );
    let Some(checkout) = source.checkout() else { return Ok(()) };
    let files = checkout.included()?;
    if files.is_empty() {
        return Ok(());
    }
    let from = (checkout.path, checkout.user.uid);
    let (layer, skipped) =
        cx.trees.include(workspace, repository, from, &files, included_name()?)?;
    repository.base.layers.insert(0, layer);
    for path in skipped.iter().take(10) {
        caller.note(format_args!(
            "{} is not included: it is not a regular file of the checkout's owner",
            path.display()
        ));
    }
    Ok(())
}

pub(super) fn included_name() -> Result<String> {
    Ok(format!("included-{:016x}", super::random()?))
}

pub(super) fn provision(cx: &Context, workspace: &Workspace, turn: &mut Turn<'_>) -> Result<()> {
    let task = &turn.record.task;
    let created = parallel::map(&task.repositories, |repository| {
        cx.trees.create_worktree(workspace, task, repository)
    })?;
    turn.live.never_mounted = created.into_iter().reduce(Option::and).flatten();
    turn.record.advance(Action::Provision, Event::TaskCreated)
}

impl Record<'_> {
    pub(super) fn fail_setup(&mut self, why: String) -> Result<()> {
        self.task.stage = stages::next(&self.task, Action::FailSetup)?;
        self.task.failure = Some(why);
        self.save(Event::SetupFailed)
    }

    /// Keeps a task that was only prepared.
    pub(super) fn claim(&mut self) -> Result<()> {
        self.task.expires.take().map_or(Ok(()), |_| self.save(Event::Claimed))
    }
}
