//! Checkpoints and diffs. A helper reads the content; root only mounts it, and keeps the result.

use std::fs::File;
use std::os::unix::fs::chown;

use leasehold_sandbox::Access;

use super::{Quiescent, Scratch, Trees, View, bind};
use crate::error::{Cannot, Result};
use crate::executions::{Root, memory_file};
use crate::git::Managed;
use crate::helper::job::{self, Capture, Captured, Diff, DiffTarget, Job};
use crate::parallel;
use crate::records::{Checkpoint, Notice, Task, TaskRepository, Workspace};

/// What a diff compares with the base.
#[derive(Clone, Copy)]
pub enum Compared<'a> {
    Checkpoint(&'a Checkpoint),
    Live { view: &'a View, max_file_size: Option<u64> },
}

impl Trees {
    /// Stores the task's content durably in the managed repositories.
    pub fn checkpoint(
        &self,
        workspace: &Workspace,
        task: &Task,
        quiet: &Quiescent<'_>,
        max_file_size: Option<u64>,
    ) -> Result<Checkpoint> {
        let take = |repository: &TaskRepository| -> Result<_> {
            let (out, mut root) = self.output_and_root(workspace, repository)?;
            root.extend(self.live_root(task, repository, quiet.view())?);
            let job = Job::Capture(capture_job(repository, max_file_size));
            let captured: Captured = self.executions.helper(workspace.uid, &job, root, None)?;
            let managed = Managed::open(&self.root.git_dir(&workspace.name, &repository.name))?;
            managed.adopt_packs(&out.path().join("pack"))?;
            managed.keep(&format!("checkpoints/{}", captured.anchor), &captured.anchor)?;
            Ok((captured.snapshot, captured.notices))
        };
        let taken = parallel::map(&task.repositories, |repository| {
            take(repository).map_err(|error| error.about(&repository.name))
        })?;
        let (snapshots, notices): (_, Vec<_>) = taken.into_iter().unzip();
        Ok(Checkpoint::new(snapshots, notices.concat()))
    }

    /// A patch from the base, in a file, and what a live tree's patch leaves out.
    pub fn diff(
        &self,
        workspace: &Workspace,
        task: &Task,
        to: Compared<'_>,
        binary: bool,
    ) -> Result<(File, Vec<Notice>)> {
        let (patch, mut notices) = (memory_file()?, Vec::new());
        for repository in &task.repositories {
            let (name, from) = (&repository.name, repository.base.tree.clone());
            let (target, live) = match to {
                Compared::Checkpoint(checkpoint) => {
                    (DiffTarget::Tree(checkpoint.snapshot(name)?.tree.clone()), Root::new())
                }
                Compared::Live { view, max_file_size } => (
                    DiffTarget::Live(capture_job(repository, max_file_size)),
                    self.live_root(task, repository, view)?,
                ),
            };
            if matches!(&target, DiffTarget::Tree(tree) if *tree == from) {
                continue;
            }
            let (_out, mut root) = self.output_and_root(workspace, repository)?;
            root.extend(live);
            let prefix =
                if task.repositories.len() == 1 { String::new() } else { format!("{name}/") };
            let job = Job::Diff(Diff { from, to: target, prefix, binary });
            let left_out: Vec<_> = self
                .executions
                .helper(workspace.uid, &job, root, Some(&patch))
                .map_err(|error| error.about(name))?;
            notices.extend(left_out);
        }
        Ok((patch, notices))
    }

    fn output_and_root(
        &self,
        workspace: &Workspace,
        repository: &TaskRepository,
    ) -> Result<(Scratch, Root)> {
        let out = self.scratch.create()?;
        chown(out.path(), Some(workspace.uid), Some(workspace.uid))
            .cannot("hand a folder to a helper")?;
        let root =
            self.helper_root(workspace, &repository.name, &repository.base.layers, out.path())?;
        Ok((out, root))
    }

    fn live_root(&self, task: &Task, repository: &TaskRepository, view: &View) -> Result<Root> {
        let live =
            view.whole(self, &repository.name)?.into_iter().map(|entry| (job::LIVE.into(), entry));
        Ok(live
            .chain([bind(job::UPPER, &self.upper(task, repository).changes, Access::Read)?])
            .collect())
    }
}

fn capture_job(repository: &TaskRepository, max_file_size: Option<u64>) -> Capture {
    let TaskRepository { name, base, .. } = repository;
    Capture {
        repository: name.clone(),
        base: base.commit.clone(),
        base_tree: base.tree.clone(),
        max_file_size,
    }
}
