//! The trees in which setup runs, and the layers that come of them.

use leasehold_sandbox::Access;

use super::base::make_durable;
use super::capture::capture_job;
use super::{Sight, Trees, View};
use crate::error::Result;
use crate::executions::Workplace;
use crate::files::{OwnedFolder, Scratch};
use crate::helper::job::{Harvested, Job};
use crate::records::{Layer, LayerKind, TaskRepository, Workspace};

/// A disposable copy of some bases.
pub struct Bench<'a> {
    view: View,
    repositories: Vec<(&'a TaskRepository, Scratch)>,
}

impl Trees {
    pub fn bench<'a>(
        &self,
        workspace: &Workspace,
        repositories: &'a [TaskRepository],
    ) -> Result<Bench<'a>> {
        let mut bench = Bench { view: View::new(&workspace.name), repositories: Vec::new() };
        for repository in repositories {
            let scratch = self.scratch.create()?;
            let lowers = self.lowers(&workspace.name, repository, |_| true);
            bench.view.add(self, repository, Some(&scratch.upper(true)?), &lowers)?;
            bench.repositories.push((repository, scratch));
        }
        Ok(bench)
    }
}

impl Bench<'_> {
    pub fn workplace(&self, trees: &Trees) -> Result<Workplace> {
        self.view.workplace(trees, Access::Write)
    }

    /// Once setup is fenced: keeps each repository's ignored files as a layer called `name`.
    pub fn harvest(
        self,
        trees: &Trees,
        workspace: &Workspace,
        name: &str,
    ) -> Result<Vec<(Layer, Vec<String>)>> {
        let harvest = |(repository, scratch): &(&TaskRepository, Scratch)| {
            let (base, changes) =
                (&repository.base, crate::files::upper_in(scratch.path(), true).changes);
            OwnedFolder::new(scratch.path(), workspace.uid).folder("layer")?;
            let sight = Sight {
                workspace,
                repository: &repository.name,
                filters: &[],
                layers: &base.layers,
                out: scratch.path(),
            };
            let root = self.view.for_helper(trees, &repository.name, &changes)?;
            let all: Vec<_> =
                self.repositories.iter().map(|(repository, _)| (*repository).clone()).collect();
            let Harvested { fragile, discarded } =
                trees.ask(&sight, Job::Harvest(capture_job(&all, repository, None)), root, None)?;

            let layer = Layer { name: name.to_owned(), kind: LayerKind::Setup { fragile } };
            let made = trees.retire(&scratch.path().join("layer"))?;
            make_durable(made.path())?;
            made.persist(&trees.layer_path(&workspace.name, &repository.name, &layer))?;
            Ok((layer, discarded))
        };
        self.repositories.iter().map(harvest).collect()
    }
}
