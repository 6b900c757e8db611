//! What a writer asks for and cannot do: carried out under a standing setting, or held for a person.
//! A request stays on the task until the thing is done, by whoever does it, or until `decline`.

use std::sync::Arc;
use std::time::Duration;

use super::turn::{Manner, Record, Turn};
use super::{Caller, Context, Registered, publish, rounds, sync};
use crate::cancel;
use crate::error::Result;
use crate::names::Name;
use crate::protocol::Expected;
use crate::records::{Event, Task, Wish};
use crate::rules::stages::Action;
use crate::rules::texts;

/// Returns the answer, and whether the writer's turn has to end for it.
pub(super) fn request(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    what: Wish,
    text: Option<String>,
) -> Result<(&'static str, bool)> {
    text.iter().try_for_each(|text| texts::check("request", text, texts::MAX_COMMENT))?;
    let (Turn { mut record, live: _turn }, _) = cx.begin(caller, workspace, name, Action::Write)?;
    let (task, stands) = (&mut record.task, workspace.record.settings.standing.contains(&what));
    let interrupts = (what, stands) == (Wish::Sync, true)
        && task.interrupted.replace(task.generation) != Some(task.generation);
    if task.requests.insert(what, text.clone()).as_ref() != Some(&text) || interrupts {
        record.save(Event::Requested { what, text })?;
    }
    Ok(match (what, stands) {
        (Wish::Sync, true) => ("End your turn now. The base is then merged in.", true),
        (Wish::Publish, true) => {
            ("The task will be published once it is approved and committed.", false)
        }
        (Wish::Issue, true) => ("The task will get an issue with its pull requests.", false),
        _ => ("That is held for a person to decide.", false),
    })
}

pub fn decline(cx: &Context, caller: &Caller, workspace: &Registered, name: &Name) -> Result<Task> {
    let Turn { mut record, live: _turn } =
        cx.turn(caller, &workspace.record.name, name, Manner::Changing)?;
    if !std::mem::take(&mut record.task.requests).is_empty() {
        record.save(Event::Declined)?;
    }
    Ok(record.task)
}

impl Record<'_> {
    /// For a request that turns out to need nothing done.
    pub(super) fn fulfil(&mut self, what: Wish) -> Result<()> {
        self.task.requests.remove(&what).map_or(Ok(()), |_| self.save(Event::Declined))
    }
}

/// Once the latest lease of `task` has ended by itself: what its writer asked for that takes a fence.
pub(super) fn after_lease(
    cx: &Context,
    caller: &Caller,
    workspace: &Arc<Registered>,
    task: &Task,
    said_done: bool,
) -> Result<()> {
    let syncs = stands(workspace, task, Wish::Sync);
    if !syncs && !said_done {
        return Ok(());
    }
    // The writer's client may have detached long ago.
    let mut unattended = Caller::unattended(caller.who.clone())?;
    unattended.env.clone_from(&caller.env);
    unattended.expected = Expected { generation: Some(task.generation), ..Expected::default() };
    let done = cancel::for_client(Some(Arc::clone(&unattended.line)), || {
        if syncs {
            sync::sync(cx, &unattended, workspace, &task.name, true, Duration::ZERO)?;
        }
        said_done
            .then(|| rounds::done(cx, &unattended, workspace, &task.name, Duration::ZERO))
            .transpose()
    });
    caller.later(|cx| unattended.finish(cx));
    done.map(drop)
}

/// Once `task` is committed. A failure leaves the request for a person.
pub fn after_commit(cx: &Context, caller: &Caller, workspace: &Registered, task: Task) -> Task {
    if !stands(workspace, &task, Wish::Publish) {
        return task;
    }
    publish::as_usual(cx, caller, workspace, &task).unwrap_or_else(|error| {
        caller.note(format_args!("its writer asked for it to be published, which failed: {error}"));
        task
    })
}

fn stands(workspace: &Registered, task: &Task, what: Wish) -> bool {
    task.requests.contains_key(&what) && workspace.record.settings.standing.contains(&what)
}
