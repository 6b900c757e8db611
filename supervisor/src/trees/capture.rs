//! Checkpoints and diffs. A helper reads the content; root only mounts it, and keeps the result.

use std::fs::File;

use super::{Quiescent, Sight, Trees, View};
use crate::error::Result;
use crate::executions::{Root, memory_file};
use crate::files::Scratch;
use crate::helper::job::{Capture, Captured, Diff, DiffTarget, Job};
use crate::names::ObjectId;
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
            let (out, live) = (self.output(workspace)?, self.live(task, repository, quiet.view())?);
            let job = Job::Capture(capture_job(&task.repositories, repository, max_file_size));
            let captured: Captured =
                self.ask(&sight(workspace, repository, &out), job, live, None)?;
            let managed = self.managed(&workspace.name, &repository.name)?;
            managed.adopt_lfs_objects(out.path())?;
            managed.adopt_packs(out.path())?;
            managed.keep(
                &format!("checkpoints/{}/{}", task.name, captured.anchor),
                &captured.anchor,
            )?;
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
            let (to, live) = match to {
                Compared::Checkpoint(checkpoint) => {
                    (DiffTarget::Tree(checkpoint.snapshot(name)?.tree.clone()), Root::new())
                }
                Compared::Live { view, max_file_size } => {
                    let job = capture_job(&task.repositories, repository, max_file_size);
                    (DiffTarget::Live(job), self.live(task, repository, view)?)
                }
            };
            if matches!(&to, DiffTarget::Tree(tree) if *tree == from) {
                continue;
            }
            let job = Job::Diff(Diff { from, to, prefix: prefix(task, repository), binary });
            let out = self.output(workspace)?;
            let left_out =
                self.ask::<Vec<_>>(&sight(workspace, repository, &out), job, live, Some(&patch));
            notices.extend(left_out.map_err(|error| error.about(name))?);
        }
        Ok((patch, notices))
    }

    /// Stores `tree` with the submodules at these paths moved to these commits.
    pub fn relink(
        &self,
        workspace: &Workspace,
        repository: &TaskRepository,
        tree: &ObjectId,
        links: Vec<(String, ObjectId)>,
    ) -> Result<ObjectId> {
        if links.is_empty() {
            return Ok(tree.clone());
        }
        let out = self.output(workspace)?;
        let relinked = self.ask(
            &sight(workspace, repository, &out),
            Job::Relink(tree.clone(), links),
            Root::new(),
            None,
        )?;
        self.managed(&workspace.name, &repository.name)?.adopt_packs(out.path()).map(|()| relinked)
    }

    fn live(&self, task: &Task, repository: &TaskRepository, view: &View) -> Result<Root> {
        view.for_helper(self, &repository.name, &self.upper(task, repository).changes)
    }
}

pub(super) fn sight<'a>(
    workspace: &'a Workspace,
    repository: &'a TaskRepository,
    out: &'a Scratch,
) -> Sight<'a> {
    let TaskRepository { name, base, .. } = repository;
    Sight {
        workspace,
        repository: name,
        filters: &base.filters,
        layers: &base.layers,
        out: out.path(),
    }
}

pub(super) fn capture_job(
    all: &[TaskRepository],
    repository: &TaskRepository,
    max_file_size: Option<u64>,
) -> Capture {
    let TaskRepository { name, base, promoted, .. } = repository;
    let inside = all
        .iter()
        .filter_map(|other| other.within.as_ref())
        .filter(|within| within.parent == *name);
    Capture {
        repository: name.clone(),
        base: base.commit.clone(),
        base_tree: base.tree.clone(),
        layers: base.layers.iter().map(|layer| layer.kind).collect(),
        promoted: promoted.clone(),
        submodules: inside.map(|within| within.path.clone()).collect(),
        max_file_size,
    }
}

/// The way to a repository from the folder in which commands start.
fn prefix(task: &Task, repository: &TaskRepository) -> String {
    let is_alone = task.repositories.iter().filter(|other| other.within.is_none()).count() == 1;
    task.place_of(repository)
        .iter()
        .skip(is_alone.into())
        .map(|name| format!("{}/", name.display()))
        .collect()
}
