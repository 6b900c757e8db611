//! Checking what is stored for a repository, and making again what can be. Helpers do the reading.

use std::fs;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::base::{layer_name, make_durable};
use super::{Sight, Target, Trees};
use crate::error::{Cannot, Result};
use crate::executions::Root;
use crate::helper::job::{Job, Survey};
use crate::names::{Name, ObjectId};
use crate::records::{Base, Layer, LayerKind, Repository, Task, TaskRepository, Workspace};

impl Trees {
    /// Sets aside the damaged files of the managed repository, and keeps what is sound in them.
    pub fn salvage(&self, workspace: &Workspace, repository: &Name) -> Result<Vec<String>> {
        let (out, managed) = (self.output(workspace)?, self.managed(&workspace.name, repository)?);
        let _packs_stay = managed.hold_packs()?;
        let sight = Sight { workspace, repository, filters: &[], layers: &[], out: out.path() };
        let damaged = managed.set_aside(self.ask(&sight, Job::Salvage, Root::new(), None)?)?;
        managed.adopt_packs(out.path()).map(|()| damaged)
    }

    /// Those of `wanted` that the managed repository does not have whole.
    pub fn incomplete(
        &self,
        workspace: &Workspace,
        repository: &Name,
        wanted: Vec<ObjectId>,
    ) -> Result<Vec<ObjectId>> {
        let shallow = self.managed(&workspace.name, repository)?.shallow_commits();
        self.question(workspace, repository, Job::Incomplete(wanted, shallow.unwrap_or_default()))
    }

    pub fn has_layer(&self, workspace: &Name, repository: &Name, layer: &Layer) -> bool {
        self.layer_path(workspace, repository, layer).is_dir()
    }

    /// Writes `layer`, which is a checkout on `below`, again. True if the stored one was not the same.
    pub fn mend_layer(
        &self,
        workspace: &Workspace,
        repository: &Repository,
        (layer, below): (&Layer, &[Layer]),
    ) -> Result<bool> {
        let managed = self.managed(&workspace.name, &repository.name)?;
        let (commit, path) =
            (commit_of(layer), self.layer_path(&workspace.name, &repository.name, layer));
        let tree = managed.tree_of(commit.as_ref())?;
        let survey = self.survey(workspace, repository, Survey::default(), tree)?;
        let target = Target { repository, commit, survey };
        let name = layer_name(workspace, &target, target.commit.as_ref(), below.first());
        // Other drivers would write other content under the uppers that rest on it.
        if path.exists() && !target.filters().is_empty() && name != layer.name {
            return Ok(false);
        }

        let commit = below.iter().find(|it| it.kind == LayerKind::Checkout).and_then(commit_of);
        let tree = managed.tree_of(commit.as_ref())?;
        let below = Base { commit, tree, filters: Vec::new(), layers: below.to_vec() };
        let fresh = self.write_layer(workspace, &target, &below, &[], None)?;
        let fresh = fresh.ok_or("the helper declined").cannot("check out the base")?;
        if !path.exists() {
            return make_durable(fresh.path()).and_then(|()| fresh.persist(&path)).map(|()| true);
        }
        let (repository, layers) = (&repository.name, std::slice::from_ref(layer));
        let sight = Sight { workspace, repository, filters: &[], layers, out: fresh.path() };
        if self.ask(&sight, Job::IsSameLayer, Root::new(), None)? {
            return Ok(false);
        }
        make_durable(fresh.path())?;
        renameat_with(CWD, fresh.path(), CWD, &path, RenameFlags::EXCHANGE)
            .cannot("replace a layer")?;
        // A running sandbox may still have the old one mounted. The next start deletes it.
        std::mem::forget(fresh);
        Ok(true)
    }

    /// False if the upper is gone. Otherwise makes again all that is beside it.
    pub fn mend_folder(&self, task: &Task, repository: &TaskRepository) -> Result<bool> {
        let upper = self.upper(task, repository);
        if !upper.changes.is_dir() {
            return Ok(false);
        }
        fs::create_dir_all(upper.work).cannot("create a work folder")?;
        self.link_worktree(task, repository).map(|()| true)
    }
}

/// A checkout's name starts with its commit.
pub fn commit_of(layer: &Layer) -> Option<ObjectId> {
    layer.name.split('-').next()?.parse().ok()
}
