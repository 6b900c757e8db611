//! The trees in which setup runs, and the layers that come of them.

use leasehold_sandbox::Access;

use super::base::make_durable;
use super::capture::{capture_job, sight};
use super::{Sight, Trees, View};
use crate::error::Result;
use crate::executions::Workplace;
use crate::files::{OwnedFolder, Scratch, upper_in};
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
        let output = self.output(trees, workspace)?;
        // One repository's output may be built from another's files.
        let fragile = output.iter().any(|(_, harvested)| harvested.fragile);
        let keep = |((repository, _), (made, harvested)): (&(&TaskRepository, _), (Scratch, _))| {
            let Harvested { discarded, .. } = harvested;
            let layer = Layer { name: name.to_owned(), kind: LayerKind::Setup { fragile } };
            make_durable(made.path())?;
            made.persist(&trees.layer_path(&workspace.name, &repository.name, &layer))?;
            Ok((layer, discarded))
        };
        self.repositories.iter().zip(output).map(keep).collect()
    }

    /// Once setup is fenced: each repository's ignored files, laid out as a layer.
    pub(super) fn output(
        &self,
        trees: &Trees,
        workspace: &Workspace,
    ) -> Result<Vec<(Scratch, Harvested)>> {
        let all: Vec<_> =
            self.repositories.iter().map(|(repository, _)| (*repository).clone()).collect();
        let gather = |(repository, scratch): &(&TaskRepository, Scratch)| {
            OwnedFolder::new(scratch.path(), workspace.uid).folder("layer")?;
            let sight = Sight { filters: &[], ..sight(workspace, repository, scratch) };
            let changes = upper_in(scratch.path(), true).changes;
            let root = self.view.for_helper(trees, &repository.name, &changes)?;
            let job = Job::Harvest(capture_job(&all, repository, None));
            let harvested = trees.ask(&sight, job, root, None)?;
            Ok((trees.retire(&scratch.path().join("layer"))?, harvested))
        };
        self.repositories.iter().map(gather).collect()
    }
}
