//! `merge`: fast-forwarding each source's base branch to the committed task.
//!
//! Every repository is checked before any moves, and each that has moved is recorded. None is ever
//! moved back: a merge that fails halfway stays `merging`, and the next one goes on from there.

use std::thread;
use std::time::{Duration, Instant};

use super::remotes::Remotes;
use super::turn::{Record, Turn};
use super::{
    Caller, Context, Registered, bases, commit, landed, merge_pulls, publish, sync, verify,
};
use crate::error::{Cannot, Code, Result};
use crate::git::{Landing, MergeLock, Source};
use crate::names::Name;
use crate::records::{Cause, Event, Route, Stage, Task, TaskRepository, Workspace};
use crate::rules::gates;
use crate::rules::stages::Action;
use crate::trees::Target;

/// The kernel cannot be asked to say when a lock is free, and to be interrupted too.
const RETRY_LOCK: Duration = Duration::from_millis(20);

/// If a base has moved, it syncs instead, and is an error unless the approval carries over.
pub fn merge(cx: &Context, caller: &Caller, workspace: &Registered, name: &Name) -> Result<Task> {
    let (mut turn, stage) = cx.begin(caller, workspace, name, Action::Merge)?;
    if stage == Stage::Integrated {
        return Ok(turn.record.task);
    }
    check_gates(workspace, &turn.record)?;
    // Also if its pull requests were closed, or never came to be opened.
    if turn.record.task.delivery.route == Some(Route::Pulls) {
        return merge_pulls::merge(caller, workspace, &mut turn.record).map(|()| turn.record.task);
    }
    let (_locks, moved) = survey(caller, &workspace.record, &mut turn.record)?;
    if let Some(targets) = moved {
        catch_up(caller, workspace, &mut turn, &targets)?;
    }
    deliver(caller, workspace, &mut turn.record).map(|()| turn.record.task)
}

/// Finishes a merge that a crash cut short, or else leaves the task as if it had not begun.
pub(super) fn resume(
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
) -> Result<()> {
    match survey(caller, &workspace.record, record) {
        Ok((_locks, None)) => deliver(caller, workspace, record),
        moved_or_failed => end_if_untouched(record).and(moved_or_failed.map(drop)),
    }
}

/// Takes the locks, and records what is merged already. Returns the bases if they call for a sync.
fn survey<'a>(
    caller: &Caller,
    workspace: &'a Workspace,
    record: &mut Record<'_>,
) -> Result<(Vec<MergeLock>, Option<Vec<Target<'a>>>)> {
    let cx = record.cx;
    let locks = lock(cx, caller, workspace, &landed::unmerged(&record.task))?;
    let targets = sync::latest(cx, caller, workspace, &record.task, true)?;
    landed::notice(caller, workspace, record, &targets)?;

    // What was tested is the task on all of its bases. Once some of it is merged, though, the
    // first need is to merge the rest.
    let (task, pending) = (&record.task, landed::pending(cx, &record.task)?);
    let is_begun = pending.is_empty() || task.repositories.iter().any(TaskRepository::is_merged);
    let has_moved = if is_begun { &pending } else { &task.repositories }.iter().any(|repository| {
        targets
            .iter()
            .any(|it| it.repository.name == repository.name && it.commit != repository.base.commit)
    });
    Ok((locks, has_moved.then_some(targets)))
}

fn lock(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    repositories: &[TaskRepository],
) -> Result<Vec<MergeLock>> {
    let owner = caller.git_as(&workspace.owner);
    let open = |it: &TaskRepository| {
        MergeLock::open(&Source::writable(&workspace.repository(&it.name)?.source, &owner)?)
    };
    let mut locks = repositories.iter().map(open).collect::<Result<Vec<_>>>()?;
    locks.sort_by_key(|lock| lock.key);
    locks.dedup_by_key(|lock| lock.key);
    for lock in &locks {
        let mut progress = Some("waiting for another merge");
        while !lock.try_take()? {
            progress.take().inspect(|doing| caller.progress(doing));
            caller.wait(cx, None, Instant::now().checked_add(RETRY_LOCK))?;
        }
    }
    Ok(locks)
}

/// Syncs. If the approval carries over, verifies and commits too, while the locks keep the bases still.
fn catch_up(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    targets: &[Target<'_>],
) -> Result<()> {
    sync::onto(caller, workspace, turn, targets, Duration::ZERO)?;
    let (cx, task) = (turn.record.cx, &turn.record.task);
    if task.stage != Stage::Approved {
        let (name, digest) = (&task.name, gates::checkpoint(task)?.digest.short());
        return Err(Code::GateUnmet.error(
            format_args!("the base has moved, so {name} was synced and not merged: it is in review as the checkpoint {digest}"),
            format_args!("verify, approve and commit that, and merge again: `leasehold status {name}` shows the next step"),
        ));
    }
    caller.note(
        "the base has moved, and touched none of the task's paths: the approval carries over",
    );
    if let Some(script) = verify::script(workspace, task)? {
        let ticket = cx.verifies.join(&workspace.record, task);
        ticket.wait(cx, caller)?;
        caller.progress("verifying");
        verify_unseen(cx, caller, workspace, task, script)?;
    }
    let message = format!("Merge the base into {}", task.branch());
    commit::write(caller, workspace, &mut turn.record, &message)
}

/// The client expects no command to start, so the verify has a line of its own, which ends with theirs.
fn verify_unseen(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    task: &Task,
    script: String,
) -> Result<()> {
    let unseen = Caller::unattended(caller.who.clone())?;
    thread::scope(|scope| {
        let watch = || {
            let _ = caller.wait(cx, Some(&unseen.line.dismissal), None);
            unseen.line.dismiss(Cause::ClientGone);
        };
        thread::Builder::new().spawn_scoped(scope, watch).cannot("start a thread")?;
        let verified = verify::run_unseen(cx, &unseen, workspace, task, script);
        unseen.line.dismiss(Cause::ClientGone);
        verified.map(drop)
    })
}

fn check_gates(workspace: &Registered, Record { cx, task, .. }: &Record<'_>) -> Result<()> {
    let verification = verify::verification(cx, workspace, task)?;
    gates::delivery(&workspace.record.settings, task, &verification).map(drop)
}

fn deliver(caller: &Caller, workspace: &Registered, record: &mut Record<'_>) -> Result<()> {
    // A verify may have failed while this waited for the locks, or before a restart.
    let allowed = check_gates(workspace, record);
    if let Err(error) = allowed.and_then(|()| land_each(caller, &workspace.record, record)) {
        end_if_untouched(record)?;
        let merged =
            record.task.repositories.iter().filter(|it| it.is_merged()).map(|it| it.name.as_str());
        return Err(match merged.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => error,
            merged => error.with_hint(format_args!(
                "{merged} is merged, and stays so: mend this, and `leasehold merge {}` merges the rest",
                record.task.name
            )),
        });
    }
    record.integrate()
}

fn land_each(caller: &Caller, workspace: &Workspace, record: &mut Record<'_>) -> Result<()> {
    let (cx, owner) = (record.cx, caller.git_as(&workspace.owner));
    let mut landings = Vec::new();
    for repository in landed::pending(cx, &record.task)? {
        let registered = workspace.repository(&repository.name)?;
        let (Some(branch), Some(to)) = (registered.branch(), repository.commit.clone()) else {
            continue;
        };
        let (managed, source) = (
            cx.managed(&workspace.name, &repository.name)?,
            Source::writable(&registered.source, &owner)?,
        );
        let from = repository.base.commit.clone();
        landings.push((
            repository,
            Landing { transport: &cx.transport, managed, source, branch, from, to },
        ));
    }
    // A single push is its own check.
    for (repository, landing) in
        landings.iter().filter(|(_, it)| landings.len() > 1 || it.source.checkout().is_some())
    {
        landing.check().map_err(|error| error.about(&repository.name))?;
    }

    record.advance(Action::Merge, Event::MergeIntended)?;
    // A submodule has no base branch. Its commit only has to be there for its parent to pin.
    publish::push(&Remotes::new(cx, caller, workspace), record, Route::Branches, |repository| {
        repository.within.is_some()
    })?;
    for (repository, landing) in landings {
        let name = &repository.name;
        caller.progress(format_args!("merging {name}"));
        publish::push_lfs_objects(cx, workspace, &repository, &landing.managed, &landing.source)
            .and_then(|()| landing.land())
            .map_err(|error| error.about(name))?;
        record.note_merged(name, &landing.to, false)?;
        let lock = cx.shared.get(workspace.name.clone()).repositories.get(name.clone());
        let _held = lock.lock();
        landing.managed.keep(bases::UPSTREAM, &landing.to)?;
    }
    Ok(())
}

/// If a push arrived though its reply did not, that is noticed like a merge by hand.
fn end_if_untouched(record: &mut Record<'_>) -> Result<()> {
    if record.task.stage != Stage::Merging
        || record.task.repositories.iter().any(TaskRepository::is_merged)
    {
        return Ok(());
    }
    record.advance(Action::EndDelivery, Event::DeliveryEnded)
}
