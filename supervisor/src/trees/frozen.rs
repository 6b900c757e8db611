//! Review trees and disposable copies. They are made from the stored checkpoint, never from the
//! task's upper, so they hold none of the writer's files that the checkpoint does not.

use std::path::Path;

use leasehold_sandbox::Access;

use super::capture::sight;
use super::setup::Bench;
use super::{Trees, View, git_files};
use crate::error::Result;
use crate::executions::{Root, Workplace};
use crate::files::{OwnedFolder, Scratch};
use crate::git::filters::Drivers;
use crate::helper::job::{CheckedOut, Checkout, Job};
use crate::names::{Digest, Name};
use crate::parallel;
use crate::records::{Checkpoint, Layer, LayerKind, Task, TaskRepository, Workspace};

/// A checkpoint's layers. They are a cache, removed when this is dropped.
pub struct Frozen {
    pub digest: Digest,
    /// Whether the checkpoint changes what setup's output depends on.
    pub outdates_setup: bool,
    workspace: Name,
    layers: Vec<(TaskRepository, Scratch)>,
}

impl Trees {
    /// The files that it writes are newer than any of setup's output, so builds see them as changed.
    pub fn check_out(
        &self,
        workspace: &Workspace,
        task: &Task,
        checkpoint: &Checkpoint,
    ) -> Result<Frozen> {
        let write = |repository: &TaskRepository| {
            let TaskRepository { name, base, .. } = repository;
            let (snapshot, layer) = (checkpoint.snapshot(name)?, self.scratch.create()?);
            let files = OwnedFolder::new(layer.path(), workspace.uid);
            git_files::head(&files, &task.branch(), snapshot.head.as_ref())?;
            git_files::for_review(&files, &Drivers::new(workspace, name, &base.filters))?;
            if snapshot.tree == base.tree && snapshot.index == base.tree {
                return Ok(((repository.clone(), layer), false));
            }
            files.folder("tree")?;
            let job = Job::Checkout(Checkout {
                from: base.tree.clone(),
                to: snapshot.tree.clone(),
                index: snapshot.index.clone(),
                max_files: None,
                inputs: task.setup.iter().flat_map(|setup| setup.inputs.clone()).collect(),
                fragile: base.is_fragile(),
            });
            let written = self.ask::<CheckedOut>(
                &sight(workspace, repository, &layer),
                job,
                Root::new(),
                None,
            );
            let outdates_setup = written.map_err(|error| error.about(name))?.outdates_setup;
            Ok(((repository.clone(), layer), outdates_setup))
        };
        let (layers, outdated): (Vec<_>, Vec<bool>) =
            parallel::map(&task.repositories, write)?.into_iter().unzip();
        let (digest, workspace) = (checkpoint.digest.clone(), workspace.name.clone());
        let predates =
            |(repository, layer): &(_, Scratch)| self.predates_setup(task, repository, layer);
        let outdates_setup = outdated.contains(&true) || layers.iter().any(predates);
        Ok(Frozen { digest, outdates_setup, workspace, layers })
    }

    /// Whether the clock was set back after setup ran. Then a build would take its output for newer
    /// than the files in `own` and in the other layers above it, and test none of them.
    fn predates_setup(&self, task: &Task, repository: &TaskRepository, own: &Scratch) -> bool {
        let mut layers = repository.base.layers.iter();
        let (above, Some(setup)) = (layers.clone(), layers.find(|it| !is_not_setup(it.kind)))
        else {
            return false;
        };
        let date = |folder: &Path| folder.metadata().and_then(|found| found.modified()).ok();
        let stored = |layer| date(&self.layer_path(&task.workspace, &repository.name, layer));
        let above = above.take_while(|it| *it != setup).filter(|it| it.kind == LayerKind::Checkout);
        above.map(stored).chain([date(own.path())]).any(|written| written < stored(setup))
    }
}

impl Frozen {
    /// Keep the view, and this, for as long as the sandbox.
    pub fn review_tree(&self, trees: &Trees) -> Result<(View, Workplace)> {
        let view = self.view(trees, false, &[], |kind| kind == LayerKind::Checkout)?;
        view.read_only(trees).map(|workplace| (view, workplace))
    }

    /// Keep it, and this, for as long as any sandbox in it.
    pub fn warm_copy(&self, trees: &Trees) -> Result<DisposableCopy> {
        Ok(DisposableCopy { view: self.view(trees, true, &[], |_| true)?, _output: Vec::new() })
    }

    /// The checkpoint as bases with none of setup's output, for a bench.
    pub fn cold_bases(&self, checkpoint: &Checkpoint) -> Result<Vec<TaskRepository>> {
        let cold = |(repository, folder): &(TaskRepository, Scratch)| {
            let mut cold = TaskRepository { promoted: Vec::new(), ..repository.clone() };
            let name = folder.path().display().to_string();
            cold.base.tree = checkpoint.snapshot(&repository.name)?.tree.clone();
            cold.base.layers.retain(|layer| is_not_setup(layer.kind));
            cold.base.layers.insert(0, Layer { name, kind: LayerKind::Checkout });
            Ok(cold)
        };
        self.layers.iter().map(cold).collect()
    }

    /// A copy with the ignored files that were made on `bench`, in place of the base's setup output.
    /// Whatever else setup changed is left behind, so what is tested is still the checkpoint.
    pub fn copy_from(
        &self,
        trees: &Trees,
        workspace: &Workspace,
        bench: Bench<'_>,
    ) -> Result<DisposableCopy> {
        let output: Vec<_> =
            bench.output(trees, workspace)?.into_iter().map(|(layer, _)| layer).collect();
        Ok(DisposableCopy { view: self.view(trees, true, &output, is_not_setup)?, _output: output })
    }

    /// `above` has a layer for each repository, or none.
    fn view(
        &self,
        trees: &Trees,
        writable: bool,
        above: &[Scratch],
        wanted: fn(LayerKind) -> bool,
    ) -> Result<View> {
        let mut view = View::new(&self.workspace);
        for (number, (repository, checkpoint)) in self.layers.iter().enumerate() {
            let upper = writable.then(|| view.scratch_upper(trees)).transpose()?;
            let own = above.get(number).into_iter().chain([checkpoint]);
            let lowers: Vec<_> = own
                .map(|layer| layer.path().to_owned())
                .chain(trees.lowers(&self.workspace, repository, wanted))
                .collect();
            view.add(trees, repository, upper.as_ref(), &lowers)?;
        }
        Ok(view)
    }
}

fn is_not_setup(kind: LayerKind) -> bool {
    !matches!(kind, LayerKind::Setup { .. })
}

/// Dropping it deletes all that was written to it.
pub struct DisposableCopy {
    view: View,
    /// Layers that go once the view has.
    _output: Vec<Scratch>,
}

impl DisposableCopy {
    pub fn workplace(&self, trees: &Trees) -> Result<Workplace> {
        self.view.workplace(trees, Access::Write)
    }
}
