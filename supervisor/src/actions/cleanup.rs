//! `drop`, `restore` and `cleanup`. Nothing here deletes work, unless its task is forced by name.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::turn::Turn;
use super::{Caller, Context, Registered, bases, commit, setup};
use crate::error::{Code, Result};
use crate::names::Name;
use crate::protocol::CleanupInfo;
use crate::records::{Cause, Event, Stage, Task, Workspace};
use crate::rules::stages::{self, Action};

/// Fences the writer, and keeps everything but the approval.
pub fn drop_task(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let Turn { mut record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
    let stage = stages::next(&record.task, Action::Drop)?;
    commit::settle(cx, &mut record)?;
    if record.task.lease.is_some() {
        drop(live.quiesce(&mut record, Cause::Drop, Duration::ZERO)?);
    }
    live.opened.clear();
    if record.task.stage != stage {
        record.task = Task { stage, approval: None, ..record.task };
        record.save(&Event::Dropped)?;
    }
    Ok(record.task)
}

pub fn restore(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    turn.record.task.stage = stages::next(&turn.record.task, Action::Restore)?;
    turn.record.save(&Event::Restored)?;
    Ok(turn.record.task)
}

/// Removes the dropped tasks to which nothing was ever written, and the layers that nothing uses.
pub fn cleanup(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    dry_run: bool,
    force: &[Name],
) -> Result<CleanupInfo> {
    let workspace = &workspace.record;
    for name in force {
        if cx.task(&workspace.name, name)?.stage != Stage::Dropped {
            return Err(Code::Conflict.error(
                format_args!("{name} is not dropped"),
                format_args!("`leasehold drop {name}` first"),
            ));
        }
    }
    let mut info = CleanupInfo { dry_run, ..CleanupInfo::default() };
    for name in cx
        .store
        .tasks(&workspace.name)?
        .into_iter()
        .filter(|task| task.stage == Stage::Dropped)
        .map(|task| task.name)
    {
        let Turn { record, mut live } = cx.turn(&workspace.name, &name, caller.uid)?;
        let task = &record.task;
        if task.stage != Stage::Dropped || task.blocked.is_some() || live.is_in_use() {
            info.kept.push((name, "it is in use".into()));
        } else if cx.trees.has_work(task) && !force.contains(&name) {
            info.kept.push((
                name.clone(),
                format!("it holds work, which `leasehold cleanup --force {name}` would delete"),
            ));
        } else {
            if !dry_run {
                *live = Default::default();
                cx.trees.remove_worktree(task)?;
                cx.log(task).remove();
                cx.store.remove_task(task, cx.stamp(caller.uid))?;
            }
            info.removed.push(name);
        }
    }
    let going = if dry_run { &info.removed[..] } else { &[] };
    let reclaimed = reclaim(cx, workspace, going, dry_run)?;
    info.layers_removed = reclaimed.unwrap_or_else(|| {
        caller.note("a task is being created, so unused layers go a little later");
        0
    });
    Ok(info)
}

/// Reclaims layers in each workspace where some may have fallen out of use.
pub fn tidy(cx: &Context) {
    for workspace in cx.workspaces(0) {
        let is_tidy = cx.shared.get(workspace.record.name.clone()).is_tidy.load(Ordering::SeqCst);
        if let Some(Err(error)) = (!is_tidy).then(|| reclaim(cx, &workspace.record, &[], false)) {
            tracing::warn!(workspace = %workspace.record.name, %error, "layers were not reclaimed");
        }
    }
}

/// Counts the layers that no task but those `going` rests on, and that the next task would not.
/// `None` if a task is being created.
fn reclaim(
    cx: &Context,
    workspace: &Workspace,
    going: &[Name],
    dry_run: bool,
) -> Result<Option<usize>> {
    let shared = cx.shared.get(workspace.name.clone());
    let held = shared.layers.try_write();
    shared.is_tidy.store(held.is_some() && !dry_run, Ordering::SeqCst);
    let Some(held) = held else { return Ok(None) };

    let tasks =
        cx.store.tasks(&workspace.name)?.into_iter().filter(|task| !going.contains(&task.name));
    let mut bases: Vec<_> = tasks
        .flat_map(|task| task.repositories)
        .map(|repository| (repository.name, repository.base))
        .collect();
    bases.extend(
        setup::Output::load(cx, &workspace.name)?.into_iter().flat_map(|output| output.bases),
    );
    for repository in &workspace.repositories {
        let cache = bases::Cache::load(cx, &workspace.name, &repository.name)?;
        bases.extend(
            [cache.full, cache.latest]
                .into_iter()
                .flatten()
                .map(|base| (repository.name.clone(), base)),
        );
    }
    let used: BTreeSet<_> = bases
        .iter()
        .flat_map(|(name, base)| base.layers.iter().map(move |layer| (name, &layer.name)))
        .collect();
    let unused: Vec<_> = cx
        .trees
        .layers(&workspace.name)
        .into_iter()
        .filter(|(name, layer)| !used.contains(&(name, layer)))
        .collect();

    let retire =
        |(name, layer): &(Name, String)| cx.trees.retire_layer(&workspace.name, name, layer);
    let retired: Vec<_> = unused.iter().filter(|_| !dry_run).map(retire).collect::<Result<_>>()?;
    // Deleting takes long, and need not hold up a new task.
    drop(held);
    drop(retired);
    Ok(Some(unused.len()))
}
