//! Checkpoints and diffs. A helper reads the content; root only mounts it, and keeps the result.

use std::fs::File;
use std::io::{self, Seek};

use super::{Quiescent, Sight, Trees, View};
use crate::error::{Cannot, Result};
use crate::executions::{Root, memory_file};
use crate::files::Scratch;
use crate::helper::job::{self, Capture, Captured, Diff, DiffTarget, Job};
use crate::names::ObjectId;
use crate::parallel;
use crate::records::{Checkpoint, Conflict, Notice, Task, TaskRepository, Workspace};

/// What a diff shows the way to.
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
            let job = Job::Capture(Capture {
                protected: job::Protected::by(&workspace.settings),
                conflicted: task
                    .conflict
                    .as_ref()
                    .and_then(|it| it.trees.get(&repository.name).cloned()),
                ..capture_job(&task.repositories, repository, max_file_size)
            });
            let captured = self.ask(&sight(workspace, repository, &out), job, live, None)?;
            self.keep(task, &captured, &out).map(|()| captured)
        };
        let taken = parallel::map(&task.repositories, |repository| {
            take(repository).map_err(|error| error.about(&repository.name))
        })?;
        let paths: Vec<_> = taken.iter().flat_map(Captured::conflicts).collect();
        let conflict =
            task.conflict.clone().filter(|_| !paths.is_empty()).map(|it| Conflict { paths, ..it });
        let (snapshots, notices): (_, Vec<_>) =
            taken.into_iter().map(|part: Captured| (part.snapshot, part.notices)).unzip();
        Ok(Checkpoint {
            conflict,
            protection: workspace.settings.protection(),
            ..Checkpoint::new(snapshots, task.membership, notices.concat())
        })
    }

    /// Takes over the objects that a helper left in `out`.
    pub(super) fn keep(&self, task: &Task, captured: &Captured, out: &Scratch) -> Result<()> {
        let managed = self.managed(&task.workspace, &captured.snapshot.name)?;
        managed.adopt_lfs_objects(out.path())?;
        managed.adopt_packs(out.path())?;
        managed.keep_for(&task.name, &captured.anchor)
    }

    /// A patch from the base or else from `since`, in a file, and what a live tree's patch leaves out.
    pub fn diff(
        &self,
        workspace: &Workspace,
        task: &Task,
        since: Option<&Checkpoint>,
        to: Compared<'_>,
        binary: bool,
    ) -> Result<(File, Vec<Notice>)> {
        let each = |repository: &TaskRepository| {
            let (name, patch) = (&repository.name, memory_file()?);
            let from = match since.and_then(|since| since.snapshot(name).ok()) {
                Some(earlier) => self.on_this_base(workspace, task, repository, earlier)?,
                None => repository.base.tree.clone(),
            };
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
                return Ok((patch, Vec::new()));
            }
            let job = Job::Diff(Diff { from, to, prefix: prefix(task, repository), binary });
            let out = self.output(workspace)?;
            let left_out =
                self.ask::<Vec<_>>(&sight(workspace, repository, &out), job, live, Some(&patch));
            Ok((patch, left_out.map_err(|error| error.about(name))?))
        };
        let mut parts = parallel::map(&task.repositories, each)?.into_iter();
        let (mut patch, mut notices) =
            parts.next().ok_or("it has none").cannot("find a repository")?;
        for (mut more, left_out) in parts {
            more.rewind().and_then(|()| io::copy(&mut more, &mut patch)).cannot("join patches")?;
            notices.extend(left_out);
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

    pub(super) fn live(
        &self,
        task: &Task,
        repository: &TaskRepository,
        view: &View,
    ) -> Result<Root> {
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
        protected: job::Protected::default(),
        conflicted: None,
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
