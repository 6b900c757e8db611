//! Taking a snapshot of one repository of a task.

pub mod candidates;
mod content;
mod history;
mod limits;
pub mod notices;

use git2::{ObjectType, Oid};

use self::history::History;
use self::notices::Notices;
use super::job::{Capture, Captured};
use super::objects::Objects;
use crate::error::Result;
use crate::records::{Notice, Reason, Snapshot};

pub fn run(objects: &Objects, job: &Capture) -> Result<Captured> {
    let (tree, mut notices) = working_tree(objects, job)?;
    // The working content is the work, and must not be lost over a git directory that is broken.
    let History { head, index } = History::import(objects, job).or_else(|_| {
        notices.push(Notice {
            repository: job.repository.clone(),
            path: ".git".into(),
            reason: Reason::UnreadableHistory,
        });
        History::of_base(job)
    })?;
    let anchor = commit(objects, tree, Some(commit(objects, index, head)?))?;
    objects.pack()?;
    let snapshot = Snapshot {
        name: job.repository.clone(),
        base: job.base.clone(),
        head: head.map(Into::into),
        index: index.into(),
        tree: tree.into(),
    };
    Ok(Captured { snapshot, anchor: anchor.into(), notices })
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

/// The same arguments always give the same commit.
fn commit(objects: &Objects, tree: Oid, parent: Option<Oid>) -> Result<Oid> {
    let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
    let nobody = "Leasehold <leasehold@localhost> 0 +0000";
    let text = format!("tree {tree}\n{parent}author {nobody}\ncommitter {nobody}\n\ncheckpoint\n");
    objects.write(ObjectType::Commit, text.as_bytes())
}
