//! When the supervisor asks the forge about a task's pull requests, unasked.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Caller, Context, Registered, pulls};
use crate::error::Result;
use crate::names::Name;
use crate::records::{Stage, Task, Time};

/// It asks after a quarter of the time for which the task has been quiet, within these bounds.
const SOONEST: Time = 10;
const LATEST: Time = 5 * 60;
/// Less than another action waits for the task's turn.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tasks of one workspace that are being followed.
pub(super) type Followed = BTreeMap<Name, Rhythm>;

pub(super) struct Rhythm {
    changed: Time,
    due: Time,
}

enum Visit {
    Changed,
    Quiet,
    /// Its statuses are withdrawn, or nothing is open.
    Last,
}

pub(super) fn start(cx: &Context, task: &Task) {
    let rhythm = Rhythm { changed: cx.now(), due: cx.now().saturating_add(SOONEST) };
    cx.shared.get(task.workspace.clone()).followed.lock().insert(task.name.clone(), rhythm);
}

/// After a restart, and when an approval may be voided, so that the statuses soon say so.
pub(super) fn soon(cx: &Context, task: &Task) {
    if task.has_open_pull() {
        start(cx, task);
    }
}

pub(super) fn as_chore(cx: &Context, workspace: &Registered) -> Result<()> {
    let (now, shared) = (cx.now(), cx.shared.get(workspace.record.name.clone()));
    let mut due = Vec::new();
    for (name, rhythm) in shared.followed.lock().iter_mut().filter(|(_, it)| it.due <= now) {
        // It stays so after a failure. Meanwhile it keeps the next round of chores away.
        rhythm.due = now.saturating_add(LATEST);
        due.push(name.clone());
    }
    for name in due {
        let visited = visit(cx, workspace, &name);
        let mut followed = shared.followed.lock();
        // A `publish` may have started it anew since.
        let Some(rhythm) = followed.get_mut(&name).filter(|it| it.changed < now) else { continue };
        match visited.map_err(|error| error.message) {
            Ok(Visit::Changed) => {
                *rhythm = Rhythm { changed: now, due: now.saturating_add(SOONEST) }
            }
            Ok(Visit::Quiet) => {
                rhythm.due =
                    now.saturating_add(((now - rhythm.changed) / 4).clamp(SOONEST, LATEST));
            }
            Ok(Visit::Last) => drop(followed.remove(&name)),
            Err(error) => {
                tracing::warn!(task = %name, ?error, "its pull requests were not followed")
            }
        }
    }
    Ok(())
}

fn visit(cx: &Context, workspace: &Registered, name: &Name) -> Result<Visit> {
    let Some(place) = cx.place_if_free(&workspace.record.name, name) else {
        return Ok(Visit::Changed);
    };
    let Some(task) = cx.store.task(&workspace.record.name, name)? else { return Ok(Visit::Last) };
    let mut turn = place.with(cx, task, 0).settled()?;
    let before = (pulls::open(&turn.record.task), turn.record.task.comment_id);
    Caller::unasked(cx, PATIENCE, |caller| pulls::follow(caller, workspace, &mut turn.record))?;
    let task = &turn.record.task;
    Ok(match (task.stage, task.has_open_pull()) {
        (Stage::PrOpen | Stage::Committed, true)
            if before == (pulls::open(task), task.comment_id) =>
        {
            Visit::Quiet
        }
        (Stage::PrOpen | Stage::Committed, true) => Visit::Changed,
        _ => Visit::Last,
    })
}
