//! Bases: one shared full checkout, and one layer on it for a branch that has moved on.

use std::fs::File;

use super::Trees;
use super::git_files::NewLayer;
use crate::error::{Cannot, Result};
use crate::git::Managed;
use crate::helper::job::{Checkout, Job};
use crate::names::ObjectId;
use crate::records::{Base, Repository, Workspace};

/// The commit of the newest full checkout.
const FULL: &str = "full";
/// Past this many files, a new full checkout is better than carrying the difference to every base.
const MAX_DIFFERENCE: usize = 5000;

impl Trees {
    /// The base branch as last fetched, checked out. The caller holds the repository's lock.
    pub fn base(
        &self,
        workspace: &Workspace,
        repository: &Repository,
        managed: &Managed,
        on_checkout: impl Fn(),
    ) -> Result<Base> {
        let (commit, tree) = managed.upstream()?;
        let stack_on = |below: Option<Base>| -> Result<Option<Base>> {
            let (from, mut layers) = below
                .map_or((ObjectId::empty_tree(), Vec::new()), |below| (below.tree, below.layers));
            let name = layer_name(commit.as_ref(), layers.first());
            let path = self.root.layers(&workspace.name, &repository.name).join(&name);
            if !path.exists() {
                on_checkout();
                let scratch = self.scratch.create()?;
                NewLayer { folder: scratch.path(), uid: workspace.uid }.base(
                    repository,
                    managed,
                    commit.as_ref(),
                )?;
                let max_files = layers.first().map(|_| MAX_DIFFERENCE);
                let job = Job::Checkout(Checkout {
                    from,
                    to: tree.clone(),
                    index: tree.clone(),
                    max_files,
                });
                let root =
                    self.helper_root(workspace, &repository.name, &layers, scratch.path())?;
                if !self.executions.helper::<bool>(workspace.uid, &job, root, None)? {
                    return Ok(None);
                }
                commit.as_ref().map_or(Ok(()), |id| managed.keep(&format!("bases/{id}"), id))?;
                // An upper will rest on this, so a power cut must not leave half of it.
                File::open(scratch.path())
                    .and_then(|layer| Ok(rustix::fs::syncfs(layer)?))
                    .cannot("sync a layer")?;
                scratch.persist(&path)?;
            }
            layers.insert(0, name);
            Ok(Some(Base { commit: commit.clone(), tree: tree.clone(), layers }))
        };

        let full = self.full_checkout(workspace, repository, managed)?;
        if let Some(full) = full.as_ref().filter(|full| full.commit == commit) {
            return Ok(full.clone());
        }
        if let Some(base) = full.map_or(Ok(None), |full| stack_on(Some(full)))? {
            return Ok(base);
        }
        let base = stack_on(None)?.ok_or("the helper declined").cannot("check out the base")?;
        commit.as_ref().map_or(Ok(()), |id| managed.keep(FULL, id))?;
        Ok(base)
    }

    fn full_checkout(
        &self,
        workspace: &Workspace,
        repository: &Repository,
        managed: &Managed,
    ) -> Result<Option<Base>> {
        let Some(commit) = managed.kept(FULL)? else { return Ok(None) };
        let name = layer_name(Some(&commit), None);
        let exists = self.root.layers(&workspace.name, &repository.name).join(&name).exists();
        let tree = managed.tree_of(Some(&commit))?;
        Ok(exists.then_some(Base { commit: Some(commit), tree, layers: vec![name] }))
    }
}

fn layer_name(commit: Option<&ObjectId>, below: Option<&String>) -> String {
    let commit = commit.map_or("empty", ObjectId::as_str);
    below.map_or_else(|| commit.to_owned(), |below| format!("{commit}-on-{below}"))
}
