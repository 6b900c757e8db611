//! `recover`, and settling at start-up what the last supervisor left open.

use std::time::Duration;

use super::turn::{Manner, Turn};
use super::{Caller, Context, Registered, following, fsck, merge, task_new};
use crate::error::Result;
use crate::git::Managed;
use crate::names::Name;
use crate::records::{Cause, Event, Stage, Task};
use crate::rules::callers::Identity;
use crate::rules::stages::Action;

/// How long a start waits for the sources of one merge.
const TIME_TO_MERGE: Duration = Duration::from_secs(20);

/// How the last supervisor ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Orderly,
    Crash,
    /// Whatever was not synced may be lost.
    PowerCut,
}

/// Tries a blocked task's fence again. Does nothing to any other task, so never ends a live lease.
pub fn recover(cx: &Context, caller: &Caller, workspace: &Registered, name: &Name) -> Result<Task> {
    let Turn { mut record, mut live } =
        cx.turn(caller, &workspace.record.name, name, Manner::Changing)?;
    if record.task.blocked.is_some() {
        drop(live.quiesce(&mut record, Cause::Recovery, Duration::ZERO)?);
        if record.task.stage == Stage::Verifying && live.round.is_none() {
            record.end_round(Some("the task was blocked".into()))?;
        }
    }
    Ok(record.task)
}

/// A task that cannot be settled stays as it is, and holds up no other.
pub fn settle_all(cx: &Context, last: Stop) -> Result<()> {
    for workspace in cx.workspaces(&Identity::ROOT) {
        let git_dirs = cx.trees.git_dirs(&workspace.record.name).filter(|_| last != Stop::Orderly);
        git_dirs.filter_map(|path| Managed::open(&path).ok()).for_each(|managed| managed.sweep());
        for task in cx.store.summaries(&workspace.record.name)? {
            if let Err(error) = settle(cx, &workspace, &task.name, last) {
                tracing::warn!(task = %task.name, %error, "not settled");
            }
        }
    }
    Ok(())
}

fn settle(cx: &Context, workspace: &Registered, name: &Name, last: Stop) -> Result<()> {
    let task = cx.task(&workspace.record.name, name)?;
    let mut turn = cx.place_at_last(&workspace.record.name, name).with(cx, task, 0).settled()?;
    if last == Stop::PowerCut {
        let mut repairs = Vec::new();
        let mended = fsck::worktree::mend(&workspace.record, &mut turn, &mut repairs);
        for finding in repairs.into_iter().chain(mended.err().map(|error| error.message)) {
            tracing::warn!(task = %name, finding, "after a power cut");
        }
    }
    let Turn { record, live } = &mut turn;
    if record.task.lease.is_some() && record.task.blocked.is_none() {
        drop(live.quiesce(record, Cause::Recovery, Duration::ZERO)?);
    }
    following::soon(cx, &record.task);
    match record.task.stage {
        Stage::Provisioning if record.task.repositories.is_empty() => {
            record.fail_setup("the supervisor stopped while setup ran".into())
        }
        Stage::Provisioning => task_new::provision(cx, &workspace.record, &mut turn),
        Stage::Verifying => record.end_round(Some("the supervisor stopped".into())),
        Stage::Publishing => record.advance(Action::EndDelivery, Event::DeliveryEnded),
        Stage::Merging if record.task.has_open_pull() => {
            record.advance(Action::OpenPullRequests, Event::DeliveryEnded)
        }
        Stage::Merging => {
            Caller::unasked(cx, TIME_TO_MERGE, |caller| merge::resume(caller, workspace, record))
        }
        _ => Ok(()),
    }
}
