//! Taking a snapshot of one repository of a task.

mod candidates;
mod content;
mod history;
mod notices;

use std::fs;
use std::path::Path;

use git2::{ObjectType, Oid};

use self::history::History;
use self::notices::Notices;
use super::job::{Capture, Captured, OUT};
use super::objects::{GIT_DIR, Objects};
use crate::error::{Cannot, Result};
use crate::git::program::Run;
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
    pack_loose_objects(objects)?;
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
    fs::create_dir(Path::new(OUT).join("pack")).cannot("create a folder for packs")?;
    let mut notices = Notices::new(&job.repository);
    let found = candidates::find(objects, job, &mut notices)?;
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

/// One pack takes two syncs to make durable, where loose objects take two each.
fn pack_loose_objects(objects: &Objects) -> Result<()> {
    let mut ids = String::new();
    for folder in
        fs::read_dir(Path::new(GIT_DIR).join("objects")).cannot("list new objects")?.flatten()
    {
        let prefix = folder.file_name().display().to_string();
        if prefix.len() == 2 {
            for file in fs::read_dir(folder.path()).cannot("list new objects")?.flatten() {
                ids += &format!("{prefix}{}\n", file.file_name().display());
            }
        }
    }
    if ids.is_empty() {
        return Ok(());
    }
    // `--local` leaves out what the managed repository has already.
    let mut git = objects.git(&[]);
    git.args(["pack-objects", "--quiet", "--local", "--non-empty", "--window=0"])
        .arg(Path::new(OUT).join("pack/pack"));
    git.feed(ids.as_bytes()).map(drop)
}
