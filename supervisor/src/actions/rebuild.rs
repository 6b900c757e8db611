//! The one way in which a task comes to rest on other bases, or to hold other content: fence
//! everything, keep a checkpoint, work out the new trees in git, and build fresh uppers.
//!
//! Until the record is saved the task is as it was. From then on, the rest is finished in any case.

use std::path::Path;
use std::time::Duration;

use super::turn::Turn;
use super::{Caller, Context, Registered, bases, freeze, setup, task_new};
use crate::error::{Code, Result};
use crate::helper::job::{Origin, Rebased};
use crate::names::{Name, ObjectId};
use crate::parallel;
use crate::records::{
    Cause, Checkpoint, Conflict, Event, LayerKind, Notice, Reason, Snapshot, Task, TaskRepository,
    Workspace,
};
use crate::rules::{commands, refusals};
use crate::trees::{NeverMounted, Target};

pub(super) struct Plan<'a> {
    pub targets: &'a [Target<'a>],
    /// What to hold on those. `None` for the task's work, merged with them.
    pub content: Option<Checkpoint>,
    /// For the writer, after `SIGTERM`.
    pub grace: Duration,
}

/// What the task holds afterwards.
pub(super) struct Rebuilt {
    pub checkpoint: Checkpoint,
    /// Whether each repository changes the same files as before, in the same way.
    pub same_change: bool,
}

/// One repository's share of that.
struct Part {
    repository: TaskRepository,
    snapshot: Snapshot,
    /// `None` if its base is as it was.
    rebased: Option<Rebased>,
    /// `None` if its upper is.
    fresh: Option<NeverMounted>,
}

/// `conclude` gives the new record its stage, and says what happened.
pub(super) fn rebuild(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    Plan { targets, content, grace }: Plan<'_>,
    conclude: impl FnOnce(&mut Task, Rebuilt) -> Result<Event>,
) -> Result<()> {
    let (cx, registered) = (turn.record.cx, &workspace.record);
    let shared = cx.shared.get(registered.name.clone());
    let _layers_stay = shared.layers.read();
    // First, so that a base whose setup fails costs nobody their lease.
    let grounded = ground(cx, caller, workspace, &turn.record.task, targets)?;

    let before = preserve(caller, workspace, turn, grace)?;
    let (task, from) = (&turn.record.task, content.as_ref().unwrap_or(&before));
    if content.is_none() {
        may_merge(task, &before, &grounded)?;
    }
    let mounts = turn.live.vacate(&turn.record.slot, Cause::Rebuild)?;
    caller.progress("building the task's new trees");
    let parts = parallel::map(&grounded.repositories, |repository| {
        build(cx, registered, task, repository.clone(), content.as_ref(), &before)
            .map_err(|error| error.about(&repository.name))
    })?;

    let rebuilt = assemble(&workspace.record, task, from, &before, &parts);
    let (repositories, fresh): (_, Vec<_>) =
        parts.into_iter().map(|part| (part.repository, part.fresh)).unzip();
    let Task { supplied, setup, .. } = grounded;
    let rebuilding = Some(task.repositories.clone());
    let narrowings = bases::narrowings(targets)?;
    let mut new = Task { narrowings, repositories, supplied, setup, rebuilding, ..task.clone() };
    let event = conclude(&mut new, rebuilt)?;
    check_branches(cx, task, &new)?;
    let (had_aside, aside) =
        (cx.trees.aside(task).metadata().and_then(|it| it.modified()).ok(), cx.trees.aside(task));
    turn.record.task = new;
    turn.record.save(event)?;

    turn.live.never_mounted = fresh.into_iter().reduce(Option::and).flatten();
    shared.is_tidy.store(false, std::sync::atomic::Ordering::SeqCst);
    caller.drop_later((mounts, turn.record.finish_rebuild()?));
    if aside.metadata().and_then(|it| it.modified()).ok() != had_aside {
        caller.note(format_args!(
            "ignored files had no place in the new tree, and are kept in {}",
            aside.display()
        ));
    }
    Ok(())
}

/// `task` on the layers of `targets`. Each repository that it has still names its old upper.
fn ground(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    task: &Task,
    targets: &[Target<'_>],
) -> Result<Task> {
    let registered = &workspace.record;
    let supplied = bases::supplied(registered, targets)?;
    let setup = commands::setup(registered, &supplied)?;
    let unmoved = |target: &Target<'_>| {
        let old = task.repository(&target.repository.name)?;
        (old.base.commit == target.commit && !old.base.layers.is_empty()).then(|| old.clone())
    };
    let kept = targets.iter().map(unmoved).collect::<Option<_>>().filter(|_| setup == task.setup);
    if let Some(repositories) = kept {
        return Ok(Task { repositories, supplied, ..task.clone() });
    }

    let mut repositories = Vec::new();
    for (target, base) in
        targets.iter().zip(setup::bases(cx, caller, workspace, targets, setup.as_ref(), || Ok(()))?)
    {
        let old = task.repository(&target.repository.name);
        let mut new = match old {
            Some(old) => TaskRepository { base, ..old.clone() },
            None => TaskRepository::new(target.repository, base),
        };
        match old.and_then(|old| old.base.layers.first()) {
            None => task_new::include(cx, caller, registered, &mut new)?,
            Some(layer) if layer.kind == LayerKind::Included => {
                let layer =
                    cx.trees.include_again(registered, &new, layer, task_new::included_name()?)?;
                new.base.layers.insert(0, layer);
            }
            Some(_) => {}
        }
        repositories.push(new);
    }
    Ok(Task { repositories, supplied, setup, ..task.clone() })
}

/// The task's work as it stands, which `restore` can bring back.
pub(super) fn preserve(
    caller: &Caller,
    workspace: &Registered,
    turn: &mut Turn<'_>,
    grace: Duration,
) -> Result<Checkpoint> {
    if let Some(frozen) = &turn.record.task.checkpoint {
        return Ok(frozen.clone());
    }
    let checkpoint = freeze::capture(caller, workspace, turn, Cause::Rebuild, grace)?;
    turn.record.save(Event::Preserved { checkpoint: checkpoint.clone() }).map(|()| checkpoint)
}

fn may_merge(task: &Task, work: &Checkpoint, new: &Task) -> Result<()> {
    if let Some(conflict) = &work.conflict {
        return Err(refusals::unresolved(task, &conflict.paths));
    }
    for TaskRepository { name, base, .. } in &task.repositories {
        if new.repository(name).is_none() && work.snapshot(name)?.tree != base.tree {
            return Err(Code::Conflict.error(
                format_args!(
                    "{} has changes in {name}, which its workspace or its base no longer has",
                    task.name
                ),
                "undo them in a `run`, or add that repository again",
            ));
        }
    }
    Ok(())
}

/// Gives `repository` an upper that shows its part of `content`, or else of `before`, which is what
/// its old one shows.
fn build(
    cx: &Context,
    workspace: &Workspace,
    task: &Task,
    mut repository: TaskRepository,
    content: Option<&Checkpoint>,
    before: &Checkpoint,
) -> Result<Part> {
    let (name, from) = (repository.name.clone(), content.unwrap_or(before));
    let wanted =
        from.snapshot(&name).cloned().unwrap_or_else(|_| Snapshot::of(&name, &repository.base));
    let mut rebased = None;
    if wanted.base != repository.base.commit {
        let ancestor = ancestor(cx, task, &repository, &wanted)?;
        rebased =
            Some(cx.trees.rebase(workspace, task, &repository, (&wanted, ancestor), cx.now())?);
    }
    let snapshot = rebased.as_ref().map_or(wanted, |rebased| rebased.captured.snapshot.clone());
    // An archived task has no layers, and no upper.
    let old = task
        .repository(&name)
        .filter(|old| !old.base.layers.is_empty())
        .zip(before.snapshot(&name).ok());
    let origin = match content {
        Some(content) => Origin::Restored(conflicts_in(content, &name)),
        None => {
            Origin::Merged(rebased.iter().flat_map(|it| it.unmerged.clone()).flatten().collect())
        }
    };
    // A snapshot does not tell whether its index had conflicts.
    let has_conflicts = from.conflict.is_some() || before.conflict.is_some();
    if old.is_some_and(|(old, shown)| old.base == repository.base && *shown == snapshot)
        && !has_conflicts
    {
        return Ok(Part { repository, snapshot, rebased, fresh: None });
    }

    repository.upper = task.repositories.iter().map(|it| it.upper).max().unwrap_or_default() + 1;
    let old = old.map(|(old, shown)| (old, &shown.tree));
    let (fresh, mut hidden) =
        cx.trees.refill(workspace, task, &repository, (&snapshot, origin), old)?;
    // Else an ignore rule from upstream would drop a new file from the next checkpoint.
    hidden.retain(|path| {
        !repository.promoted.iter().any(|promoted| Path::new(path).starts_with(promoted))
    });
    repository.promoted.extend(hidden);

    // The branch starts again if the base has its commits already. It must if they hold an upstream
    // commit that this base lacks, or the next one would revert that.
    let (managed, base) = (cx.managed(&workspace.name, &name)?, repository.base.commit.as_ref());
    if let Some(commit) = &repository.commit
        && (managed.contains(base, Some(commit))?
            || !managed.contains(base, repository.committed_on.as_ref())?)
    {
        (repository.commit, repository.committed_on) = (None, None);
    }
    Ok(Part { repository, snapshot, rebased, fresh: Some(fresh) })
}

fn conflicts_in(checkpoint: &Checkpoint, repository: &Name) -> Vec<String> {
    let (paths, prefix) =
        (checkpoint.conflict.iter().flat_map(|it| &it.paths), format!("{repository}/"));
    paths.filter_map(|path| path.strip_prefix(&prefix)).map(str::to_owned).collect()
}

/// The tree from which both `snapshot` and the new base have changed: its old base, or else the
/// latest commit of the task's that the new base has taken in.
fn ancestor(
    cx: &Context,
    task: &Task,
    repository: &TaskRepository,
    snapshot: &Snapshot,
) -> Result<ObjectId> {
    let (managed, commit) =
        (cx.managed(&task.workspace, &repository.name)?, repository.commit.as_ref());
    // A commit moves submodules, which a snapshot leaves where they were.
    let pins = task
        .repositories
        .iter()
        .filter_map(|it| it.within.as_ref())
        .any(|it| it.parent == repository.name);
    let old = snapshot.base.as_ref();
    let commit = commit.filter(|_| !pins && repository.committed_on == snapshot.base);
    // Whoever pushed to the branch may have merged a later base into it.
    let fork = managed
        .fork(commit.and(repository.theirs.as_ref()).or(commit), repository.base.commit.as_ref())?;
    // A squash leaves no fork.
    let merged = commit.and(repository.merged.as_ref());
    let is_merged_later = merged.is_some() && managed.contains(merged, fork.as_ref())?;
    let taken_in = if is_merged_later { merged.cloned() } else { fork };
    let is_later = taken_in.is_some() && managed.contains(taken_in.as_ref(), old)?;
    managed.tree_of(if is_later { taken_in.as_ref() } else { old })
}

fn assemble(
    workspace: &Workspace,
    task: &Task,
    from: &Checkpoint,
    before: &Checkpoint,
    parts: &[Part],
) -> Rebuilt {
    let rebased = || parts.iter().filter_map(|part| part.rebased.as_ref());
    let still_holds = |notice: &&Notice| {
        let part = parts.iter().find(|part| part.repository.name == notice.repository);
        part.is_some_and(|part| part.rebased.is_none() || notice.reason != Reason::Protected)
    };
    let notices = from
        .notices
        .iter()
        .filter(still_holds)
        .chain(rebased().flat_map(|it| &it.captured.notices));
    let conflicted = || rebased().filter(|it| it.unmerged.is_some()).map(|it| &it.captured);
    let conflict = conflicted().next().map(|_| Conflict {
        before: before.digest.clone(),
        left: task.stage,
        trees: conflicted()
            .map(|it| (it.snapshot.name.clone(), it.snapshot.tree.clone()))
            .collect(),
        paths: conflicted().flat_map(|it| it.conflicts()).collect(),
    });
    let snapshots = parts.iter().map(|part| part.snapshot.clone()).collect();
    Rebuilt {
        checkpoint: Checkpoint {
            conflict: conflict.or(from.conflict.clone()),
            // Its notices are partly old and partly new.
            protection: workspace
                .settings
                .protection()
                .filter(|now| from.protection.as_ref() == Some(now)),
            ..Checkpoint::new(snapshots, from.membership, notices.cloned().collect())
        },
        same_change: rebased().all(|it| it.same_change),
    }
}

/// That every branch can be moved as the record will say, and loses no commit by it.
fn check_branches(cx: &Context, old: &Task, new: &Task) -> Result<()> {
    for name in old.repositories.iter().chain(&new.repositories).map(|repository| &repository.name)
    {
        let (managed, [from, to]) =
            (cx.managed(&old.workspace, name)?, [old, new].map(|task| task.repository(name)));
        managed
            .expect_branch(&old.branch(), &[from, to].map(|it| it.and_then(TaskRepository::tip)))?;
        let abandoned = from
            .and_then(|it| it.commit.as_ref())
            .filter(|_| to.is_none_or(|it| it.commit.is_none()));
        abandoned.map_or(Ok(()), |commit| managed.keep_for(&old.name, commit))?;
    }
    Ok(())
}
