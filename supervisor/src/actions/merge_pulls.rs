//! `merge` of a published task: having the forge merge its pull requests, in order.
//!
//! All are checked before any is merged. None is ever undone: after a failure the task is `pr-open`
//! again, and the next `merge` goes on from there.

use super::remotes::Remotes;
use super::turn::Record;
use super::{Caller, Registered, landed, pulls};
use crate::error::{Code, Result};
use crate::forge::job::{Ask, Merge};
use crate::names::Name;
use crate::records::{Event, Pull, PullState, Stage, TaskRepository};
use crate::rules::stages::Action;

/// For a task that has passed the gates of a delivery.
pub(super) fn merge(
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
) -> Result<()> {
    let remotes = Remotes::new(record.cx, caller, &workspace.record);
    pulls::look(&remotes, record)?;
    pulls::integrate_if_merged(record)?;
    if record.task.stage == Stage::Integrated {
        return Ok(());
    }
    let (pending, task) = (landed::pending(record.cx, &record.task)?, record.task.name.clone());
    let mut merges = Vec::new();
    for name in remotes.in_merge_order(pending.into_iter().map(|it| it.name)) {
        let ready = record.task.repository(&name).filter(|_| record.task.stage == Stage::PrOpen);
        let Some((pull, base)) = ready.and_then(proposed) else {
            return Err(Code::GateUnmet.error(
                format_args!("{name}: no open pull request has the latest commit of {task}"),
                format_args!("run `leasehold publish {task}` first"),
            ));
        };
        // An earlier commit of the task's is only a forge that has yet to see the push.
        if !record.cx.managed(&workspace.record.name, &name)?.holds(Some(&pull.pushed), &pull.head)
        {
            return Err(Code::GateUnmet.error(
                format_args!(
                    "{name}: pull request #{} is at {}, which was not reviewed",
                    pull.number,
                    pull.head.short()
                ),
                format_args!(
                    "`leasehold sync {task}` takes that in, for a new verify and approval"
                ),
            ));
        }
        merges.push((remotes.of(&name)?.place, name, pull, base));
    }
    let ask = |place, name: &Name, pull: &Pull, base: &str, dry_run| {
        let (number, head, method) =
            (pull.number, pull.pushed.clone(), workspace.record.settings.merge_method);
        let order = Ask::Merge(Merge { number, head, base: base.into(), method, dry_run });
        remotes.forge()?.tell(place, order).map_err(|error| {
            let hint = error.hint.replace("TASK", task.as_str());
            error.about(name).with_hint(hint)
        })
    };
    for (place, name, pull, base) in &merges {
        caller.progress(format_args!("checking {name}"));
        ask(place, name, pull, base, true)?;
    }

    record.advance(Action::Merge, Event::MergeIntended)?;
    let merged = merges.iter().try_for_each(|(place, name, pull, base)| {
        caller.progress(format_args!("merging {name}"));
        ask(place, name, pull, base, false)?;
        record.note_pull(
            name,
            Pull { state: PullState::Merged, head: pull.pushed.clone(), ..pull.clone() },
        )
    });
    match merged {
        Ok(()) => record.integrate(),
        Err(error) => {
            record.advance(Action::OpenPullRequests, Event::DeliveryEnded).and(Err(error))
        }
    }
}

/// Its pull request and base branch, if that is open and was given the latest commit.
fn proposed(repository: &TaskRepository) -> Option<(Pull, String)> {
    let is_current =
        |pull: &Pull| pull.is_open() && repository.commit.as_ref() == Some(&pull.pushed);
    repository.pull.clone().filter(is_current).zip(repository.base_branch.clone())
}
