//! `sync`, `abort` and `task refresh`: each a [`rebuild`].

use std::time::Duration;

use super::bases::{self, Pick};
use super::rebuild::{Plan, Rebuilt, rebuild};
use super::turn::Turn;
use super::{Caller, Context, Registered, theirs};
use crate::error::{Code, Result};
use crate::names::Name;
use crate::records::{Checkpoint, Event, Stage, Task, Wish, Workspace};
use crate::rules::stages::{self, Action};
use crate::rules::{commands, gates, refusals};
use crate::trees::Target;

/// Changes nothing if no base has moved. A conflict is an error, which leaves the task in `conflict`.
pub fn sync(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    fetch: bool,
    grace: Duration,
) -> Result<Task> {
    let (mut turn, _) = cx.begin(caller, workspace, name, Action::Sync)?;
    if fetch {
        theirs::take_in(caller, workspace, &mut turn, grace)?;
    }
    let task = &turn.record.task;
    let targets = latest(cx, caller, &workspace.record, task, fetch)?;
    if !rests_on(task, &targets) {
        onto(caller, workspace, &mut turn, &targets, grace)?;
    } else if let Some(conflict) = &task.conflict {
        caller.note(format_args!(
            "the base is merged in already, with conflicts in {} files",
            conflict.paths.len()
        ));
    } else {
        caller.note("the base has not moved");
    }
    turn.record.fulfil(Wish::Sync)?;
    Ok(turn.record.task)
}

/// Where the bases of the task's repositories are now.
pub(super) fn latest<'a>(
    cx: &Context,
    caller: &Caller,
    workspace: &'a Workspace,
    task: &Task,
    fetch: bool,
) -> Result<Vec<Target<'a>>> {
    for pinned in &task.repositories {
        if !pinned.is_for(workspace.repository(&pinned.name)?) {
            let (name, branch) = (&task.name, pinned.base_branch.as_deref().unwrap_or_default());
            return Err(Code::Conflict.error(
                format_args!("{name} is for {branch} of {}, which is no longer the base branch", pinned.name),
                format_args!("`leasehold task refresh {name}` moves it to the new one, and voids its approval"),
            ));
        }
    }
    let pick = |name: &Name| {
        task.repository(name).map(|_| if fetch { Pick::Latest } else { Pick::AsLastFetched })
    };
    bases::targets(cx, caller, workspace, pick)
}

fn rests_on(task: &Task, targets: &[Target<'_>]) -> bool {
    let pinned = task.repositories.iter().map(|pinned| (&pinned.name, &pinned.base.commit));
    pinned.eq(targets.iter().map(|target| (&target.repository.name, &target.commit)))
}

pub(super) fn onto(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    targets: &[Target<'_>],
    grace: Duration,
) -> Result<()> {
    let settings = &workspace.record.settings;
    rebuild(
        caller,
        workspace,
        turn,
        Plan { targets, content: None, grace },
        |task, Rebuilt { checkpoint, same_change }| {
            // Whoever approved a task that was passed did so for a failure on the old base.
            let same_change = same_change && task.pass.is_none();
            let mut carried = gates::carried(settings, task, &checkpoint, same_change);
            let action =
                if checkpoint.conflict.is_some() { Action::MeetConflict } else { Action::Sync };
            hold(task, stages::next(task, action)?, &checkpoint);
            carried.retain(|_| task.checkpoint.is_some());
            task.requests.remove(&Wish::Sync);
            task.approvals.clone_from(&carried);
            if !carried.is_empty() && gates::approvals_missing(settings, task) == 0 {
                task.stage = stages::next(task, Action::Approve)?;
            }
            Ok(Event::Synced { checkpoint, carried })
        },
    )?;
    let task = &turn.record.task;
    task.conflict
        .as_ref()
        .map_or(Ok(()), |conflict| Err(refusals::unresolved(task, &conflict.paths)))
}

/// Back to just before the sync, less any approval. What was done since stays as a checkpoint.
pub fn abort(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    grace: Duration,
) -> Result<Task> {
    let (mut turn, stage) = cx.begin(caller, workspace, name, Action::Abort)?;
    let before =
        cx.store.checkpoint(&turn.record.task, &gates::conflict(&turn.record.task)?.before)?;
    rewind(caller, workspace, &mut turn, before, stage, grace).map(|()| turn.record.task)
}

/// To `checkpoint` on its own bases, in `stage` unless it holds conflicts.
pub(super) fn rewind(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    checkpoint: Checkpoint,
    stage: Stage,
    grace: Duration,
) -> Result<()> {
    checkpoint
        .repositories
        .iter()
        .try_for_each(|part| workspace.record.repository(&part.name).map(drop))?;
    let pick = |name: &Name| Some(Pick::At(checkpoint.snapshot(name).ok()?.base.clone()));
    let targets = bases::targets(turn.record.cx, caller, &workspace.record, pick)?;
    let plan = Plan { targets: &targets, content: Some(checkpoint), grace };
    rebuild(caller, workspace, turn, plan, |task, Rebuilt { checkpoint, .. }| {
        hold(
            task,
            if checkpoint.conflict.is_some() { Stage::Conflict } else { stage },
            &checkpoint,
        );
        (task.left, task.ended) = (None, None);
        // Else the next commit would claim someone's work, and leave it out.
        task.repositories.iter_mut().for_each(|it| it.theirs = None);
        Ok(Event::Rewound { digest: checkpoint.digest })
    })
}

/// Takes in the workspace's repositories and setup as they are now. The bases that it has stay.
pub fn refresh(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    grace: Duration,
) -> Result<Task> {
    let (mut turn, stage) = cx.begin(caller, workspace, name, Action::Refresh)?;
    let (task, membership) = (&turn.record.task, workspace.record.membership);
    let pick = |name: &Name| {
        Some(task.repository(name).map_or(Pick::Latest, |it| Pick::At(it.base.commit.clone())))
    };
    let targets = bases::targets(cx, caller, &workspace.record, pick)?;
    let is_current = rests_on(task, &targets)
        && task.membership == membership
        && task.setup
            == commands::setup(&workspace.record, &bases::supplied(&workspace.record, &targets)?)?;
    if is_current {
        caller.note("it has the workspace's repositories and setup already");
        return Ok(turn.record.task);
    }
    rebuild(
        caller,
        workspace,
        &mut turn,
        Plan { targets: &targets, content: None, grace },
        |task, Rebuilt { checkpoint, .. }| {
            for (pinned, target) in task.repositories.iter_mut().zip(&targets) {
                pinned.base_branch = target.repository.branch().map(str::to_owned);
            }
            let checkpoint = Checkpoint { membership, ..checkpoint };
            hold(task, stage, &checkpoint);
            Ok(Event::Refreshed { checkpoint })
        },
    )?;
    Ok(turn.record.task)
}

/// The task in `stage` with this content, and none of the evidence of its last freeze.
pub(super) fn hold(task: &mut Task, stage: Stage, checkpoint: &Checkpoint) {
    task.refreeze(stage, Some(checkpoint.clone()).filter(|_| !stages::is_writable(stage)));
    (task.conflict, task.membership) = (checkpoint.conflict.clone(), checkpoint.membership);
}
