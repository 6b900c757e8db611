//! The first step of a `sync`: taking in what someone else has pushed to a task's branch.
//!
//! Their commit is merged into the task's content, which is then reviewed as a whole, and becomes a
//! parent of the next trusted commit. So the next push only moves the branch forward.

use std::time::Duration;

use super::bases::{self, Pick};
use super::rebuild::{self, Plan, Rebuilt};
use super::remotes::Remotes;
use super::turn::Turn;
use super::{Caller, Registered, following, pulls, sync};
use crate::error::Result;
use crate::git::Source;
use crate::git::filters::Drivers;
use crate::names::{Name, ObjectId};
use crate::records::{Checkpoint, Conflict, Event, Reason, Route, Task, TaskRepository};
use crate::rules::refusals;
use crate::rules::stages::{self, Action};

/// Asks no remote about a task that was never published. A conflict is an error, which leaves the
/// task in `conflict`.
pub(super) fn take_in(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    grace: Duration,
) -> Result<()> {
    let Some(route) = turn.record.task.delivery.route else { return Ok(()) };
    let remotes = Remotes::new(turn.record.cx, caller, &workspace.record);
    // A task whose pull requests have just been merged is not to be reopened.
    if turn.record.task.has_open_pull() {
        pulls::try_to_follow(caller, workspace, &mut turn.record);
        stages::next(&turn.record.task, Action::Sync)?;
    }
    following::soon(remotes.cx, &turn.record.task);
    let mut theirs = Vec::new();
    for repository in &turn.record.task.repositories {
        let tip = unknown_tip(&remotes, &turn.record.task, repository, route)?;
        theirs.extend(tip.map(|tip| (repository.name.clone(), tip)));
    }
    if theirs.is_empty() {
        return Ok(());
    }

    let before = rebuild::preserve(caller, workspace, turn, grace)?;
    let merged = merged(&remotes, &turn.record.task, before, &theirs)?;
    let pick = |name: &Name| Some(Pick::At(merged.snapshot(name).ok()?.base.clone()));
    let targets = bases::targets(remotes.cx, caller, &workspace.record, pick)?;
    let plan = Plan { targets: &targets, content: Some(merged), grace };
    rebuild::rebuild(caller, workspace, turn, plan, |task, Rebuilt { checkpoint, .. }| {
        let action =
            if checkpoint.conflict.is_some() { Action::MeetConflict } else { Action::Sync };
        sync::hold(task, stages::next(task, action)?, &checkpoint);
        for (name, commit) in &theirs {
            task.repository_mut(name).into_iter().for_each(|it| it.theirs = Some(commit.clone()));
        }
        Ok(Event::TakenIn { checkpoint, commits: theirs.clone() })
    })?;
    let task = &turn.record.task;
    for (name, commit) in &theirs {
        caller.note(format_args!(
            "{} of {name} had someone else's {}, which is now in the task",
            task.branch(),
            commit.short()
        ));
    }
    task.conflict
        .as_ref()
        .map_or(Ok(()), |conflict| Err(refusals::unresolved(task, &conflict.paths)))
}

/// The tip of the remote branch, fetched, unless the task has it already.
fn unknown_tip(
    remotes: &Remotes<'_>,
    task: &Task,
    repository: &TaskRepository,
    route: Route,
) -> Result<Option<ObjectId>> {
    let Remotes { cx, workspace, owner, .. } = remotes;
    let TaskRepository { name, base, commit, published, theirs, .. } = repository;
    if commit.is_none() && published.is_none() || repository.is_merged() {
        return Ok(None);
    }
    let (location, managed) = (remotes.location(name, route)?, cx.managed(&workspace.name, name)?);
    let is_known = |tip: &ObjectId| {
        published.as_ref() == Some(tip)
            || [commit, theirs, &base.commit].iter().any(|it| managed.holds(it.as_ref(), tip))
    };
    let Some(tip) = remotes.fetch(name, &location, &task.branch())?.filter(|tip| !is_known(tip))
    else {
        return Ok(None);
    };
    managed.keep_for(&task.name, &tip)?;
    if Drivers::new(workspace, name, &base.filters).has_lfs() {
        let (source, commits) = (Source::new(&location, owner), (base.commit.as_ref(), &tip));
        cx.transport
            .fetch_lfs_since(&managed, &source, owner.uid, commits)
            .map_err(|it| it.about(name))?;
    }
    Ok(Some(tip))
}

/// `before` on the same bases, with `theirs` merged in.
fn merged(
    remotes: &Remotes<'_>,
    task: &Task,
    before: Checkpoint,
    theirs: &[(Name, ObjectId)],
) -> Result<Checkpoint> {
    let Remotes { cx, workspace, .. } = *remotes;
    let Checkpoint { digest, mut repositories, mut notices, conflict, protection, membership } =
        before;
    if let Some(conflict) = conflict {
        return Err(refusals::unresolved(task, &conflict.paths));
    }
    let mut conflict =
        Conflict { before: digest, left: task.stage, trees: [].into(), paths: Vec::new() };
    for snapshot in &mut repositories {
        let name = snapshot.name.clone();
        let tip = theirs.iter().find(|(it, _)| *it == name);
        let (Some((_, tip)), Some(repository)) = (tip, task.repository(&name)) else { continue };
        let managed = cx.managed(&workspace.name, &name)?;
        let fork = managed.fork(repository.theirs.as_ref().or(repository.tip()), Some(tip))?;
        let [ancestor, tree] = [fork.as_ref(), Some(tip)].map(|commit| managed.tree_of(commit));
        let result = cx.trees.take_in(workspace, task, repository, (snapshot, ancestor?), tree?);
        let result = result.map_err(|error| error.about(&name))?;
        if result.unmerged.is_some() {
            conflict.trees.insert(name.clone(), result.captured.snapshot.tree.clone());
            conflict.paths.extend(result.captured.conflicts());
        }
        notices.retain(|it| it.repository != name || it.reason != Reason::Protected);
        notices.extend(result.captured.notices);
        *snapshot = result.captured.snapshot;
    }
    let conflict = Some(conflict).filter(|it| !it.trees.is_empty());
    Ok(Checkpoint { conflict, protection, ..Checkpoint::new(repositories, membership, notices) })
}
