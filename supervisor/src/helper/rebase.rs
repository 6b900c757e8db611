//! Moving a snapshot to another base.

use git2::Oid;

use super::capture::{anchor, protected};
use super::difference::changes;
use super::job::{Captured, MOST_CONFLICTS, Rebase, Rebased};
use super::objects::{Objects, shown};
use super::three_way::{self, ThreeWay};
use crate::error::Result;
use crate::names::ObjectId;
use crate::records::Snapshot;

pub fn run(objects: &Objects, job: &Rebase) -> Result<Rebased> {
    let (old, ancestor) = (&job.snapshot, job.ancestor.oid()?);
    let theirs = job.theirs.as_ref().unwrap_or(&job.base_tree).oid()?;
    let ThreeWay { tree, unmerged } = three_way::merge(objects, ancestor, old.tree.oid()?, theirs)?;

    // The new HEAD holds the new base, or the agent's `git stash` or `git reset --hard` would undo it.
    let (head, index) = match old.head.as_ref().filter(|_| old.head != old.base) {
        _ if job.theirs.is_some() => (old.head.clone(), old.index.oid()?),
        None => (job.base.clone(), theirs),
        Some(head) => {
            let committed = objects.tree_of(head.oid()?)?;
            let merged =
                three_way::merge(objects, ancestor, committed, theirs)?.clean().unwrap_or(theirs);
            let parents = [head].into_iter().chain(&job.base).map(ObjectId::oid);
            let parents = parents.collect::<Result<Vec<Oid>>>()?;
            (Some(objects.commit(merged, &parents, job.at, "Merge the base")?.into()), merged)
        }
    };
    let snapshot = Snapshot {
        base: job.base.clone(),
        head,
        index: index.into(),
        tree: tree.into(),
        name: old.name.clone(),
    };

    let after = changes(objects, &job.base_tree, &snapshot.tree)?;
    let mut unresolved: Vec<_> =
        unmerged.iter().flatten().map(|line| shown(path_of(line))).collect();
    unresolved.dedup();
    unresolved.truncate(MOST_CONFLICTS);
    Ok(Rebased {
        same_change: unmerged.is_none() && after == changes(objects, &job.ancestor, &old.tree)?,
        unmerged,
        captured: Captured {
            notices: protected::notices(
                objects,
                &old.name,
                &job.protected,
                &job.base_tree,
                &after,
            )?,
            anchor: anchor(objects, &snapshot)?,
            snapshot,
            unresolved,
        },
    })
}

/// Of a line for `git update-index --index-info`.
pub fn path_of(line: &[u8]) -> &[u8] {
    line.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default()
}
