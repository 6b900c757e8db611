//! Noticing that a committed task's change has reached its base branch, whoever took it there.

use std::collections::BTreeMap;
use std::time::Duration;

use super::turn::Record;
use super::{Caller, Context, Registered, bases};
use crate::error::Result;
use crate::git::{Managed, Source};
use crate::helper::job::{Landed, Question};
use crate::names::{Name, ObjectId};
use crate::records::{Event, Repository, Stage, Task, TaskRepository, Time, Workspace};
use crate::rules::stages::{self, Action};
use crate::trees::Target;

/// The sources are asked no more often than this, and after a failure than that.
const EVERY: Time = 10;
const AFTER_FAILURE: Time = 5 * 60;
const PATIENCE: Duration = Duration::from_mins(2);

/// Of one workspace.
#[derive(Default)]
pub(super) struct Watch {
    asked: Time,
    has_failed: bool,
    /// The commits and bases with which each task was last found not to be merged.
    seen: BTreeMap<Name, Vec<Option<ObjectId>>>,
}

/// Asks the sources only while some task is waiting to be merged.
pub(super) fn watch(cx: &Context, workspace: &Registered) -> Result<()> {
    let (registered, shared) = (&workspace.record, cx.shared.get(workspace.record.name.clone()));
    let Some(mut watch) = shared.watch.try_lock() else { return Ok(()) };
    if cx.now().abs_diff(watch.asked) < if watch.has_failed { AFTER_FAILURE } else { EVERY } {
        return Ok(());
    }
    let may_land = |task: &Task| {
        stages::next(task, Action::Integrate).is_ok()
            // Its forge is asked instead.
            && !task.has_open_pull()
            && task.repositories.iter().any(|it| it.commit.is_some())
    };
    let waiting = cx.store.tasks(&registered.name, |stage| {
        matches!(stage, Stage::Committed | Stage::Merging | Stage::PrOpen)
    })?;
    let waiting: Vec<_> = waiting.into_iter().flatten().filter(may_land).collect();
    watch.seen.retain(|name, _| waiting.iter().any(|task| task.name == *name));
    if waiting.is_empty() {
        return Ok(());
    }

    (watch.asked, watch.has_failed) = (cx.now(), true);
    Caller::unasked(cx, PATIENCE, |caller| {
        let targets = bases::latest(cx, caller, registered)?;
        watch.has_failed = false;
        for task in waiting {
            let commits = task.repositories.iter().map(|it| it.commit.clone());
            let state: Vec<_> = commits.chain(targets.iter().map(|it| it.commit.clone())).collect();
            let is_new = watch.seen.get(&task.name) != Some(&state);
            let Some(place) = cx.place_if_free(&registered.name, &task.name).filter(|_| is_new)
            else {
                continue;
            };
            let Some(task) = cx.task(&registered.name, &task.name).ok().filter(may_land) else {
                continue;
            };
            let mut turn = place.with(cx, task, 0);
            match look(caller, registered, &mut turn.record, &targets) {
                Ok(()) => drop(watch.seen.insert(turn.record.task.name, state)),
                Err(error) => {
                    tracing::warn!(task = %turn.record.task.name, %error, "not checked for a merge")
                }
            }
        }
        Ok(())
    })
}

fn look(
    caller: &Caller,
    workspace: &Workspace,
    record: &mut Record<'_>,
    targets: &[Target<'_>],
) -> Result<()> {
    notice(caller, workspace, record, targets)?;
    let has_own_change = record.task.repositories.iter().any(TaskRepository::is_merged);
    if has_own_change && pending(record.cx, &record.task)?.is_empty() {
        record.integrate()
    } else {
        Ok(())
    }
}

/// The repositories with a base branch in which the task's latest commit is not merged.
pub(super) fn unmerged(task: &Task) -> Vec<TaskRepository> {
    let is_unmerged =
        |it: &&TaskRepository| it.within.is_none() && it.commit.is_some() && !it.is_merged();
    task.repositories.iter().filter(is_unmerged).cloned().collect()
}

/// Those of them in which that commit changes anything.
pub(super) fn pending(cx: &Context, task: &Task) -> Result<Vec<TaskRepository>> {
    let mut pending = Vec::new();
    for repository in unmerged(task) {
        let managed = cx.managed(&task.workspace, &repository.name)?;
        if managed.tree_of(repository.tip())? != delivered(&managed, &repository)? {
            pending.push(repository);
        }
    }
    Ok(pending)
}

/// The tree from which the task's remaining change starts: its base, or an earlier round's that is merged.
fn delivered(managed: &Managed, repository: &TaskRepository) -> Result<ObjectId> {
    let (merged, base) = (repository.merged.as_ref(), repository.base.commit.as_ref());
    managed.tree_of(if merged.is_some() && managed.contains(merged, base)? { merged } else { base })
}

/// Records the latest round that `targets` hold, in each repository.
pub(super) fn notice(
    caller: &Caller,
    workspace: &Workspace,
    record: &mut Record<'_>,
    targets: &[Target<'_>],
) -> Result<()> {
    let cx = record.cx;
    for mut repository in unmerged(&record.task) {
        let target = targets.iter().find(|target| repository.is_for(target.repository));
        let Some((target, upstream)) = target.and_then(|it| Some((it, it.commit.as_ref()?))) else {
            continue;
        };
        if target.commit == repository.base.commit {
            continue;
        }
        let managed = cx.managed(&workspace.name, &repository.name)?;
        // Oldest first, as a later round may take back what an earlier one delivered.
        let since = [repository.base.commit.clone(), repository.merged.clone()];
        for commit in managed.rounds(repository.commit.as_ref(), &since)? {
            let round = Round {
                cx,
                workspace,
                managed: &managed,
                repository: &repository,
                commit: &commit,
            };
            let is_latest = repository.commit.as_ref() == Some(&commit);
            let has_landed = match round.is_ancestor_of(upstream)? {
                true if record.task.stage == Stage::Merging => true,
                false if !round.is_squashed_into(upstream)? => false,
                _ => {
                    !is_latest
                        || round.came_as_approved(
                            caller,
                            &record.task,
                            target.repository,
                            upstream,
                        )?
                }
            };
            if has_landed {
                record.note_merged(
                    &repository.name,
                    &commit,
                    record.task.stage != Stage::Merging,
                )?;
                repository.merged = Some(commit);
            }
        }
    }
    Ok(())
}

/// One of a task's commits.
struct Round<'a> {
    cx: &'a Context,
    workspace: &'a Workspace,
    managed: &'a Managed,
    repository: &'a TaskRepository,
    commit: &'a ObjectId,
}

impl Round<'_> {
    fn ask(&self, base_tree: ObjectId, question: Question) -> Result<bool> {
        let (base, commit) = (self.repository.base.commit.clone(), self.commit.clone());
        self.cx.trees.has_landed(
            self.workspace,
            &self.repository.name,
            Landed { base, base_tree, commit, question },
        )
    }

    fn is_ancestor_of(&self, upstream: &ObjectId) -> Result<bool> {
        self.managed.contains(Some(upstream), Some(self.commit))
    }

    fn is_squashed_into(&self, upstream: &ObjectId) -> Result<bool> {
        let from = delivered(self.managed, self.repository)?;
        Ok(self.managed.tree_of(Some(self.commit))? != from
            && self.ask(from, Question::IsIn(upstream.clone()))?)
    }

    /// If the branch was changed after review, what was merged is not known to be what was approved.
    fn came_as_approved(
        &self,
        caller: &Caller,
        task: &Task,
        registered: &Repository,
        upstream: &ObjectId,
    ) -> Result<bool> {
        let Self { cx, workspace, managed, repository, commit } = *self;
        let (name, ask) =
            (&repository.name, |question| self.ask(repository.base.tree.clone(), question));
        let owner = caller.git_as(&workspace.owner);
        let source = Source::new(&registered.source, &owner);
        let is_ours =
            |tip: &ObjectId| [Some(commit), repository.published.as_ref()].contains(&Some(tip));
        let fetch_branch = || {
            let lock = cx.shared.get(workspace.name.clone()).repositories.get(name.clone());
            let _held = lock.lock();
            cx.transport.fetch(managed, &source, &owner, &format!("refs/heads/{}", task.branch()))
        };
        let is_as_approved = managed.expect_branch(&task.branch(), &[Some(commit)]).is_ok()
            && (!self.is_ancestor_of(upstream)? || ask(Question::CameAlone(upstream.clone()))?)
            && (source.tip(&task.branch())?.is_none_or(|tip| is_ours(&tip))
                || ask(Question::IsAllOf(fetch_branch()?))?);
        let how =
            if is_as_approved { "already" } else { "with changes that were not reviewed here" };
        caller.note(format_args!(
            "{} of {name} was merged, squashed or rebased {how}",
            task.branch()
        ));
        Ok(is_as_approved)
    }
}

impl Record<'_> {
    pub(super) fn note_merged(
        &mut self,
        name: &Name,
        commit: &ObjectId,
        by_hand: bool,
    ) -> Result<()> {
        self.task.repository_mut(name).into_iter().for_each(|it| it.merged = Some(commit.clone()));
        self.save(Event::Merged { repository: name.clone(), commit: commit.clone(), by_hand })
    }

    pub(super) fn integrate(&mut self) -> Result<()> {
        self.task.ended = Some(self.cx.now());
        self.advance(Action::Integrate, Event::Integrated)
    }
}
