//! `log`, `events` and `wait`: the record, read as it grows. None takes a task's turn.

use std::time::{Duration, Instant};

use super::{Caller, Context, Registered};
use crate::error::{Cannot, Code, Result};
use crate::executions::Sink;
use crate::names::Name;
use crate::protocol::Update;
use crate::records::{Entry, Event, Stage, Task};
use crate::store::Selection;

/// The task's checkpoints, the evidence about them, and what became of them.
pub fn log(cx: &Context, workspace: &Registered, name: &Name) -> Result<Vec<Entry>> {
    let task = cx.task(&workspace.record.name, name)?;
    let (selection, mut log) =
        (Selection { workspace: &task.workspace, task: Some(name) }, Vec::new());
    read(cx, selection, &mut 0, |entry| {
        use Event::*;
        match entry.event {
            // What came before was of another task of this name.
            Removed => log.clear(),
            Frozen { .. }
            | Preserved { .. }
            | Synced { .. }
            | Refreshed { .. }
            | Rewound { .. }
            | Verified { .. }
            | RoundEnded { unverified: Some(_) }
            | Passed { .. }
            | Commented { .. }
            | Uncommented { .. }
            | Judged { .. }
            | Approved { .. }
            | SentBack { .. }
            | Committed { .. }
            | TakenIn { .. }
            | Published { .. }
            | IssueOpened { .. }
            | Pull { .. }
            | Merged { .. }
            | Integrated
            | Shelved
            | Dropped
            | Restored
            | Archived => log.push(entry),
            _ => {}
        }
        true
    })?;
    Ok(log)
}

/// Sends the entries after the one numbered `after` down a pipe, each a line of JSON.
pub fn events(
    cx: &Context,
    caller: &Caller,
    selection: Selection<'_>,
    mut after: u64,
    follow: bool,
) -> Result<()> {
    let (changed, (output, sink)) =
        (cx.store.changed.listen()?, Sink::pipe().cannot("make a pipe")?);
    caller.tell(&Update::Started, vec![output]);
    let send = |entry| {
        sink.write(format!("{}\n", serde_json::json!(entry)).as_bytes(), || caller.is_done_with(cx))
    };
    while read(cx, selection, &mut after, send)? && follow {
        caller.wait(cx, Some(&changed), None)?;
    }
    Ok(())
}

/// Until the task is in one of `stages`, however briefly. An error if it ends in another.
pub fn wait(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    stages: &[Stage],
    timeout: Option<Duration>,
) -> Result<Task> {
    let selection = Selection { workspace: &workspace.record.name, task: Some(name) };
    let deadline = timeout.and_then(|time| Instant::now().checked_add(time));
    let (changed, mut after) = (cx.store.changed.listen()?, cx.store.last_entry()?);
    loop {
        // In this order, so that no stage slips by between the two.
        let task = cx.task(selection.workspace, name)?;
        let stage = task.shown_stage();
        // An archived task was integrated once, if that is the stage that it left.
        let ended_as = task.left.filter(|&left| left == Stage::Integrated);
        if stages.iter().any(|&wanted| wanted == stage || Some(wanted) == ended_as) {
            return Ok(task);
        }
        if !read(cx, selection, &mut after, |entry| {
            entry.stage.is_none_or(|stage| !stages.contains(&stage))
        })? {
            return cx.task(selection.workspace, name);
        }
        let look = format!("see `leasehold status {name}`");
        if matches!(stage, Stage::Integrated | Stage::Dropped | Stage::Archived)
            && !stages.contains(&Stage::Archived)
        {
            return Err(Code::Conflict.error(format_args!("{name} has ended: it is {stage}"), look));
        }
        if !caller.wait(cx, Some(&changed), deadline)?
            || deadline.is_some_and(|end| end < Instant::now())
        {
            return Err(Code::Limit
                .error(format_args!("the time is up, and the stage of {name} is {stage}"), look));
        }
    }
}

/// Gives `take` each entry that there is after `after`, which it moves on. False if `take` says so.
pub(super) fn read(
    cx: &Context,
    selection: Selection<'_>,
    after: &mut u64,
    mut take: impl FnMut(Entry) -> bool,
) -> Result<bool> {
    let last = cx.store.last_entry()?;
    loop {
        let page = cx.store.entries(selection, *after)?;
        if page.is_empty() {
            // So that the next read does not pass over other workspaces' entries again.
            *after = last.max(*after);
            return Ok(true);
        }
        for entry in page {
            *after = entry.id;
            if !take(entry) {
                return Ok(false);
            }
        }
    }
}
