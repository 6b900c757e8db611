//! `commit`: one trusted commit in each changed repository, whose tree is the checkpoint's,
//! and whose trailers state who approved it.

use super::turn::Record;
use super::{Caller, Context, Registered, attest, verify};
use crate::audit::statement::{self, Commit, Facts};
use crate::error::{Code, Error, Result};
use crate::git::{Managed, Source};
use crate::names::{Name, ObjectId};
use crate::records::{Event, Task};
use crate::rules::stages::Action;
use crate::rules::{gates, postings};

/// Repeating it changes nothing.
pub fn commit(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    message: &str,
) -> Result<Task> {
    if message.trim().is_empty() || message.contains('\0') {
        return Err(Code::BadRequest
            .error("the commit message is empty, or holds a NUL", "give one with `-m`"));
    }
    statement::check_message(message)?;
    // A forge obeys a commit's message too.
    let message = &if caller.agent.is_some() { postings::inert(message) } else { message.into() };
    let (mut turn, stage) = cx.begin(caller, workspace, name, Action::Commit)?;
    if turn.record.task.stage != stage {
        write(caller, workspace, &mut turn.record, message)?;
    }
    Ok(turn.record.task)
}

pub(super) fn write(
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
    message: &str,
) -> Result<()> {
    let (cx, task) = (record.cx, &record.task);
    let verification = verify::verification(cx, workspace, task)?;
    let checkpoint = gates::delivery(&workspace.record.settings, task, &verification)?;
    let facts = attest::facts(cx, workspace, task, verification)?;

    // Check every branch, and write every commit, before any branch moves. A submodule comes
    // before its parent, which is to pin its commit.
    let (mut commits, owner) =
        (Vec::<(Name, ObjectId)>::new(), caller.git_as(&workspace.record.owner));
    for repository in task.repositories.iter().rev() {
        let (name, tip) = (&repository.name, repository.tip());
        let managed = cx.managed(&task.workspace, name)?;
        managed.expect_branch(&task.branch(), &[tip])?;
        let links = task.repositories.iter().filter_map(|inner| {
            let path = &inner.within.as_ref().filter(|within| within.parent == *name)?.path;
            let new =
                commits.iter().find(|(name, _)| *name == inner.name).map(|(_, commit)| commit);
            Some((path.clone(), new.or(inner.commit.as_ref())?.clone()))
        });
        let tree = cx.trees.relink(
            &workspace.record,
            repository,
            &checkpoint.snapshot(name)?.tree,
            links.collect(),
        )?;
        // A base that was synced since the last commit becomes a second parent.
        let synced = repository.base.commit.as_ref().filter(|_| {
            repository.commit.is_some() && repository.committed_on != repository.base.commit
        });
        // So does what a sync took in from the published branch.
        let theirs = repository
            .theirs
            .as_ref()
            .filter(|it| !managed.holds(repository.base.commit.as_ref(), it));
        if synced.is_some() || theirs.is_some() || managed.tree_of(tip)? != tree {
            let source = Source::new(&workspace.record.repository(name)?.source, &owner);
            let parents: Vec<_> = tip.into_iter().chain(synced).chain(theirs).collect();
            let facts = Facts { base: checkpoint.snapshot(name)?.base.clone(), ..facts.clone() };
            let planned =
                Commit { tree, parents: parents.iter().copied().cloned().collect(), message };
            let message = planned.attested(&facts, cx.store.key())?;
            let commit = cx
                .transport
                .commit(&managed, &source, &owner, &planned.tree, &parents, &message)
                .map_err(|error| error.about(name))?;
            expect_attested(cx, &managed, &commit)?;
            commits.push((name.clone(), commit));
        }
    }
    if commits.is_empty() {
        return record.advance(Action::Commit, Event::Committed { commits });
    }
    record.task.committing.clone_from(&commits);
    record.save(Event::CommitIntended { commits })?;
    record.finish_commit()
}

/// The owner's git wrote the commit, and git rewrites a message that it does not take for UTF-8.
fn expect_attested(cx: &Context, managed: &Managed, commit: &ObjectId) -> Result<()> {
    let (object, key) = (managed.commit_text(commit)?, cx.store.key().public());
    Commit::parse(&object).and_then(|made| made.verify(&key).ok()).map(drop).ok_or_else(|| {
        Error::failed(
            "the owner's git changed the commit's message, so its statement does not hold",
        )
        .with_hint("the task and its approval are intact: try again with a plainer message")
    })
}
