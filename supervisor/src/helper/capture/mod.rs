//! Taking a snapshot of one repository of a task.

pub mod candidates;
mod conflicts;
mod content;
mod history;
mod limits;
pub mod notices;
pub mod protected;

use std::thread;

use git2::Oid;

use self::history::History;
use self::notices::Notices;
use super::difference::changes;
use super::job::{Capture, Captured};
use super::objects::Objects;
use crate::error::{Cannot, Error, Result};
use crate::git::program::Run;
use crate::names::ObjectId;
use crate::records::{Notice, Reason, Snapshot};

pub fn run(objects: &Objects, job: &Capture) -> Result<Captured> {
    // A large index takes as long to read as the files, so git does that meanwhile.
    let comparing = history::compare_index(objects, job);
    let (working, compared) = thread::scope(|scope| {
        let compare = || comparing?.map_or(Ok(Vec::new()), |mut git| git.feed(b""));
        let compare =
            thread::Builder::new().spawn_scoped(scope, compare).cannot("start a thread")?;
        let working = working_tree(objects, job);
        Ok::<_, Error>((working, compare.join().map_err(|_| Error::failed("a thread panicked"))?))
    })?;
    let (tree, mut notices) = working?;
    let history = compared.and_then(|compared| History::import(objects, job, &compared));
    // The working content is the work, and must not be lost over a git directory that is broken.
    let History { head, staged, unmerged } = history.or_else(|_| {
        notices.push(Notice {
            repository: job.repository.clone(),
            path: ".git".into(),
            reason: Reason::UnreadableHistory,
        });
        History::of_base(job)
    })?;
    let snapshot = Snapshot {
        name: job.repository.clone(),
        base: job.base.clone(),
        head: head.map(Into::into),
        index: staged.apply(objects, job.base_tree.oid()?)?.into(),
        tree: tree.into(),
    };
    let changes = changes(objects, &job.base_tree, &snapshot.tree)?;
    notices.extend(protected::notices(
        objects,
        &job.repository,
        &job.protected,
        &job.base_tree,
        &changes,
    )?);
    let unresolved = match &job.conflicted {
        Some(as_merged) => conflicts::unresolved(objects, as_merged, tree, &changes, unmerged)?,
        None => Vec::new(),
    };
    Ok(Captured { anchor: anchor(objects, &snapshot)?, snapshot, notices, unresolved })
}

/// Packs the new objects, with a commit that reaches all of `snapshot`, and returns that.
pub fn anchor(objects: &Objects, snapshot: &Snapshot) -> Result<ObjectId> {
    let head = snapshot.head.as_ref().map(ObjectId::oid).transpose()?;
    let index = objects.commit(snapshot.index.oid()?, head.as_slice(), 0, "checkpoint")?;
    let anchor = objects.commit(snapshot.tree.oid()?, &[index], 0, "checkpoint")?;
    objects.pack().map(|()| anchor.into())
}

/// The tree that `git add -A && git write-tree` would give on a plain copy, with a fresh index read
/// from the base and default configuration.
pub fn working_tree(objects: &Objects, job: &Capture) -> Result<(Oid, Vec<Notice>)> {
    let mut notices = Notices::new(&job.repository);
    let found = candidates::find(objects, job, &mut notices, false)?;
    let tree =
        content::store(objects, found, &mut notices)?.apply(objects, job.base_tree.oid()?)?;
    Ok((tree, notices.into_list()))
}
