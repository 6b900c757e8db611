//! `publish --no-pr`: pushing a committed task's branches to their sources.

use super::{Caller, Context, Registered};
use crate::error::Result;
use crate::git::Source;
use crate::git::filters::Drivers;
use crate::names::Name;
use crate::records::{Event, Task};
use crate::rules::stages::{self, Action};

/// A push only ever moves a branch forward, so repeating this, after any failure, is safe.
pub fn publish(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    let (record, owner) = (&mut turn.record, caller.git_as(&workspace.record.owner));
    stages::next(&record.task, Action::Publish)?;
    // Submodules first, so that no pushed commit pins one that is not there.
    for repository in record.task.repositories.clone().iter().rev() {
        let (name, Some(commit)) = (&repository.name, &repository.commit) else { continue };
        caller.progress(format_args!("pushing {name}"));
        let source = Source::writable(&workspace.record.repository(name)?.source, &owner)?;
        let (managed, base) = (cx.managed(&workspace.record.name, name)?, &repository.base);
        let push = || {
            // First, so that no pushed commit points to an object that is not there.
            if Drivers::new(&workspace.record, name, &base.filters).has_lfs() {
                cx.transport.push_lfs(&managed, &source, base.commit.as_ref(), commit)?;
            }
            cx.transport.push(&managed, &source, commit, &record.task.branch())
        };
        push().map_err(|error| error.about(name))?;
        record
            .task
            .repositories
            .iter_mut()
            .filter(|pushed| pushed.name == *name)
            .for_each(|pushed| pushed.published = Some(commit.clone()));
        record.save(&Event::Published { repository: name, commit })?;
    }
    Ok(turn.record.task)
}
