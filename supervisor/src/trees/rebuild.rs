//! A fresh upper for a task. The layers under an upper never change: the kernel would allow it, and
//! a file that the agent had only touched would then silently revert the new base's.

use std::fs::{self, File};

use super::base::make_durable;
use super::capture::sight;
use super::carry::LEFTOVERS;
use super::{NeverMounted, Sight, Trees, bind, git_files};
use crate::error::{Cannot, Result};
use crate::executions::Root;
use crate::files::{OwnedFolder, remove_tree};
use crate::helper::job::{self, Checkout, Job, Origin, Rebase, Rebased, Refill};
use crate::names::ObjectId;
use crate::records::{Snapshot, Task, TaskRepository, Time, Workspace};

impl Trees {
    /// Merges the base of `onto` into `snapshot`, from the tree `ancestor`, and stores the result.
    pub fn rebase(
        &self,
        workspace: &Workspace,
        task: &Task,
        onto: &TaskRepository,
        (snapshot, ancestor): (&Snapshot, ObjectId),
        at: Time,
    ) -> Result<Rebased> {
        self.merge(workspace, task, onto, (snapshot, ancestor, None), at)
    }

    /// The same with the tree `theirs`, which changes only the snapshot's working content.
    pub fn take_in(
        &self,
        workspace: &Workspace,
        task: &Task,
        repository: &TaskRepository,
        (snapshot, ancestor): (&Snapshot, ObjectId),
        theirs: ObjectId,
    ) -> Result<Rebased> {
        self.merge(workspace, task, repository, (snapshot, ancestor, Some(theirs)), 0)
    }

    fn merge(
        &self,
        workspace: &Workspace,
        task: &Task,
        onto: &TaskRepository,
        (snapshot, ancestor, theirs): (&Snapshot, ObjectId, Option<ObjectId>),
        at: Time,
    ) -> Result<Rebased> {
        let job = Job::Rebase(Rebase {
            snapshot: snapshot.clone(),
            ancestor,
            base: onto.base.commit.clone(),
            base_tree: onto.base.tree.clone(),
            theirs,
            protected: job::Protected::by(&workspace.settings),
            at,
        });
        let out = self.output(workspace)?;
        let sight = Sight { filters: &[], layers: &[], ..sight(workspace, onto, &out) };
        let rebased: Rebased = self.ask(&sight, job, Root::new(), None)?;
        self.keep(task, &rebased.captured, &out).map(|()| rebased)
    }

    /// The tree of `snapshot` as it would be on the repository's base, so that a diff from it shows
    /// what the task changed and not what came from upstream. Where the two conflict, it has markers.
    pub(super) fn on_this_base(
        &self,
        workspace: &Workspace,
        task: &Task,
        repository: &TaskRepository,
        snapshot: &Snapshot,
    ) -> Result<ObjectId> {
        if snapshot.base == repository.base.commit {
            return Ok(snapshot.tree.clone());
        }
        let ancestor =
            self.managed(&workspace.name, &repository.name)?.tree_of(snapshot.base.as_ref())?;
        Ok(self
            .rebase(workspace, task, repository, (snapshot, ancestor), 0)?
            .captured
            .snapshot
            .tree)
    }

    /// Makes the upper that `repository` names, which then shows `snapshot`. `old` is the one that
    /// it is to replace, with the tree that was taken of that. Also returns the files of the
    /// snapshot that are new and ignored.
    pub fn refill(
        &self,
        workspace: &Workspace,
        task: &Task,
        repository: &TaskRepository,
        (snapshot, origin): (&Snapshot, Origin),
        old: Option<(&TaskRepository, &ObjectId)>,
    ) -> Result<(NeverMounted, Vec<String>)> {
        let (scratch, base) = (self.scratch.create()?, &repository.base);
        let changes = scratch.upper(false)?.changes;
        let files = OwnedFolder::new(&changes, workspace.uid);
        git_files::head(&files, &task.branch(), snapshot.head.as_ref())?;
        git_files::base_branch(
            &files,
            workspace.repository(&repository.name)?,
            base.commit.as_ref(),
        )?;
        files.folder("tree")?;

        let job = Job::Refill(Refill {
            checkout: Checkout {
                from: base.tree.clone(),
                to: snapshot.tree.clone(),
                index: snapshot.index.clone(),
                max_files: None,
                inputs: Vec::new(),
                fragile: false,
            },
            origin,
            old_tree: old.map(|(_, tree)| tree.clone()),
        });
        let old_upper = old.map(|(old, _)| {
            bind(job::UPPER, &self.upper(task, old).changes, leasehold_sandbox::Access::Read)
        });
        let leftovers = File::create(scratch.path().join(LEFTOVERS)).cannot("create a list")?;
        let sight = Sight { out: &changes, ..sight(workspace, repository, &scratch) };
        let hidden =
            self.ask(&sight, job, old_upper.into_iter().collect::<Result<_>>()?, Some(&leftovers))?;
        // If it is empty, so that the task does not pass for one that was written to.
        let _ = fs::remove_dir(changes.join("tree"));

        let folder = self.task_folder(task, repository);
        // No record names it yet, so anything there is of an attempt that was cut short.
        remove_tree(&folder).cannot("remove an unused upper")?;
        make_durable(scratch.path())?;
        scratch.persist(&folder).map(|()| (NeverMounted(()), hidden))
    }
}
