//! `publish`: pushing a committed task's branches, and opening a pull request for each.
//!
//! The intent is saved before any effect, and each effect looks for its own result first. So
//! repeating this, after any failure, is safe. Nothing that was done is ever undone.

use super::remotes::Remotes;
use super::turn::Record;
use super::{Caller, Context, Registered, issues, landed, proposal, pulls, verify};
use crate::error::{Code, Result};
use crate::git::filters::Drivers;
use crate::git::{Managed, Source};
use crate::names::Name;
use crate::parallel;
use crate::protocol::Publication;
use crate::records::{Event, Purpose, Route, Stage, Task, TaskRepository, Wish, Workspace};
use crate::rules::stages::Action;
use crate::rules::{gates, texts};

pub fn publish(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    how: Publication,
) -> Result<Task> {
    let (mut turn, _) = cx.begin(caller, workspace, name, Action::Publish)?;
    let (record, remotes) = (&mut turn.record, Remotes::new(cx, caller, &workspace.record));
    let verification = verify::verification(cx, workspace, &record.task)?;
    gates::delivery(&workspace.record.settings, &record.task, &verification)?;
    let route = intend(&remotes, &mut record.task, how)?;
    record.advance(Action::Publish, Event::PublishIntended)?;

    let done = match route {
        Route::Branches => push(&remotes, record, route, |_| true),
        Route::Pulls => proposal::propose(&remotes, record, &verification),
    };
    if done.is_ok() {
        record.task.requests.remove(&Wish::Publish);
    }
    let is_open = record.task.stage == Stage::PrOpen || done.is_ok() && record.task.has_open_pull();
    let ending = if is_open { Action::OpenPullRequests } else { Action::EndDelivery };
    record.advance(ending, Event::DeliveryEnded)?;
    if route == Route::Pulls {
        pulls::integrate_if_merged(record)?;
    }
    done.map(|()| turn.record.task)
}

/// With pull requests, unless some repository that it changes is on no forge.
pub(super) fn as_usual(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    task: &Task,
) -> Result<Task> {
    let remotes = Remotes::new(cx, caller, &workspace.record);
    let mut changed = task.repositories.iter().filter(|it| it.commit.is_some());
    let no_pr = changed.any(|it| !matches!(remotes.find(&it.name), Ok(Some(_))));
    publish(cx, caller, workspace, &task.name, Publication { no_pr, ..Publication::default() })
}

/// Checks what is asked, and writes it in the task's journal.
fn intend(remotes: &Remotes<'_>, task: &mut Task, how: Publication) -> Result<Route> {
    let (route, name) = (if how.no_pr { Route::Branches } else { Route::Pulls }, task.name.clone());
    if route == Route::Branches && task.has_open_pull() {
        return Err(Code::Conflict.error(
            format_args!("{name} has pull requests, whose evidence a bare push would outdate"),
            format_args!("`leasehold publish {name}` updates them"),
        ));
    }
    if route == Route::Pulls {
        let pending = landed::pending(remotes.cx, task)?;
        if pending.is_empty() && task.repositories.iter().all(|it| it.pull.is_none()) {
            return Err(Code::GateUnmet.error(
                format_args!("{name} changes nothing, so there is no pull request to open"),
                format_args!("`leasehold back {name}` allows another round"),
            ));
        }
        pending.iter().try_for_each(|it| remotes.of(&it.name).map(drop))?;
        let first =
            remotes.in_merge_order(pending.into_iter().map(|it| it.name)).into_iter().next();
        intend_issue(remotes, task, how, first)?;
    }
    if task.delivery.route.replace(route).is_none() {
        task.delivery.seed = format!("{:016x}{:016x}", super::random()?, super::random()?);
        task.delivery.since = remotes.cx.now();
    }
    Ok(route)
}

/// A new issue goes to `first` unless another repository is named.
fn intend_issue(
    remotes: &Remotes<'_>,
    task: &mut Task,
    how: Publication,
    first: Option<Name>,
) -> Result<()> {
    let workspace = remotes.workspace;
    let linked = texts::purpose(Purpose { issue: how.issue, ..Purpose::default() }, workspace)?;
    if let Some(issue) = linked.issue {
        // A mistyped number would close whatever gets it later.
        issues::fetch(remotes, &issue)?;
        issues::link(remotes, task, issue)?;
    }
    let stands = task.requests.contains_key(&Wish::Issue)
        && workspace.settings.standing.contains(&Wish::Issue);
    if task.purpose.issue.is_none()
        && task.delivery.new_issue.is_none()
        && (how.new_issue || stands)
    {
        task.delivery.new_issue = how.issue_in.or(first);
        task.delivery.new_issue.iter().try_for_each(|name| remotes.of(name).map(drop))?;
    }
    Ok(())
}

/// Pushes the task's branch in each repository that is `wanted` and has a commit, side by side.
pub(super) fn push(
    remotes: &Remotes<'_>,
    record: &mut Record<'_>,
    route: Route,
    wanted: impl Fn(&TaskRepository) -> bool,
) -> Result<()> {
    let Remotes { cx, caller, workspace, owner, .. } = remotes;
    let (task, branch) = (record.task.name.clone(), record.task.branch());
    let mut all = Vec::new();
    for repository in record.task.repositories.iter().rev().filter(|it| wanted(it)) {
        let Some(commit) = repository.commit.clone() else { continue };
        all.push((repository.clone(), commit, remotes.location(&repository.name, route)?));
    }
    // Each submodule comes before its parent, so that no pushed commit pins one that is not there.
    for batch in all.chunk_by(|(before, ..), _| before.within.is_none()) {
        let results = parallel::map(batch, |(repository, commit, location)| {
            let push = || {
                caller.progress(format_args!("pushing {}", repository.name));
                let source = Source::writable(location, owner)?;
                let managed = cx.managed(&workspace.name, &repository.name)?;
                push_lfs_objects(cx, workspace, repository, &managed, &source)?;
                let swap = (repository.published.as_ref(), commit);
                cx.transport.publish(&managed, &source, &branch, swap)?.map_err(|tip| {
                    Code::Conflict.error(
                        format_args!("someone else has pushed {} to {branch} of {source}", tip.short()),
                        format_args!("it was not overwritten: `leasehold sync {task}` takes it in, for a new verify and approval; if it is of an earlier task of this name, delete that branch instead"),
                    )
                })
            };
            Ok(push().map_err(|error| error.about(&repository.name)))
        })?;
        for ((repository, commit, _), _) in batch.iter().zip(&results).filter(|(_, it)| it.is_ok())
        {
            let (name, commit) = (repository.name.clone(), commit.clone());
            if let Some(pushed) =
                record.task.repository_mut(&name).filter(|it| it.published != it.commit)
            {
                pushed.published = Some(commit.clone());
                record.save(Event::Published { repository: name, commit })?;
            }
        }
        results.into_iter().rev().collect::<Result<()>>()?;
    }
    Ok(())
}

/// These go before the commit, so that it points to no object that is not there.
pub(super) fn push_lfs_objects(
    cx: &Context,
    workspace: &Workspace,
    TaskRepository { name, base, commit, .. }: &TaskRepository,
    managed: &Managed,
    source: &Source<'_>,
) -> Result<()> {
    let commit = commit.as_ref().filter(|_| Drivers::new(workspace, name, &base.filters).has_lfs());
    commit.map_or(Ok(()), |commit| {
        cx.transport.push_lfs(managed, source, base.commit.as_ref(), commit)
    })
}
