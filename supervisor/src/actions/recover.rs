//! `recover`, and settling at start-up what the last supervisor left open.

use std::time::Duration;

use super::turn::Turn;
use super::{Caller, Context, Registered, commit, task_new};
use crate::error::Result;
use crate::names::Name;
use crate::records::{Cause, Stage, Task, Workspace};

/// Tries a blocked task's fence again. Does nothing to any other task, so never ends a live lease.
pub fn recover(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let Turn { mut record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
    if record.task.blocked.is_some() {
        drop(live.quiesce(&mut record, Cause::Recovery, Duration::ZERO)?);
    }
    Ok(record.task)
}

/// A task that cannot be settled stays as it is, and holds up no other.
pub fn settle_all(cx: &Context) -> Result<()> {
    for workspace in cx.workspaces(0) {
        let workspace = &workspace.record;
        for task in cx.store.tasks(&workspace.name)? {
            let name = task.name.clone();
            if let Err(error) = settle(cx, workspace, task) {
                tracing::warn!(task = %name, %error, "not settled");
            }
        }
    }
    Ok(())
}

fn settle(cx: &Context, workspace: &Workspace, task: Task) -> Result<()> {
    let mut turn = cx.place_at_last(&workspace.name, &task.name).with(cx, task, 0);
    if turn.record.task.stage == Stage::Provisioning {
        task_new::provision(cx, workspace, &mut turn)?;
    }
    let Turn { record, live } = &mut turn;
    if record.task.lease.is_some() && record.task.blocked.is_none() {
        drop(live.quiesce(record, Cause::Recovery, Duration::ZERO)?);
    }
    commit::settle(cx, record)
}
