//! The layers. A checkout is written again and compared. Setup's output and included files follow
//! from nothing that is stored, so they are only checked to be there.

use std::collections::HashMap;

use super::Repairs;
use crate::actions::turn::Turn;
use crate::actions::{Caller, Context, bases, setup, task_new};
use crate::error::Result;
use crate::git::Source;
use crate::git::filters::Drivers;
use crate::names::Name;
use crate::records::{Base, Cause, Event, Layer, LayerKind, Repository, Workspace};
use crate::trees::commit_of;

pub struct Layers<'a> {
    cx: &'a Context,
    caller: &'a Caller,
    workspace: &'a Workspace,
    /// By repository and layer: whether it was replaced.
    checked: HashMap<(Name, String), bool>,
}

impl<'a> Layers<'a> {
    pub fn new(cx: &'a Context, caller: &'a Caller, workspace: &'a Workspace) -> Self {
        Self { cx, caller, workspace, checked: HashMap::new() }
    }

    /// Those that the next task would get. It passes over a base with a missing layer by itself.
    pub fn mend_cached(&mut self, repairs: &mut Repairs) -> Result<()> {
        let (cx, workspace) = (self.cx, &self.workspace.name);
        let mut bases = setup::Output::load(cx, workspace)?.map(|it| it.bases).unwrap_or_default();
        for repository in &self.workspace.repositories {
            let latest = bases::Cache::load(cx, workspace, &repository.name)?.latest;
            bases.extend(latest.map(|base| (repository.name.clone(), base)));
        }
        for (name, base) in &bases {
            if base.layers.iter().all(|layer| cx.trees.has_layer(workspace, name, layer)) {
                self.mend_checkouts(name, base, repairs)?;
            }
        }
        Ok(())
    }

    pub fn mend_task(
        &mut self,
        Turn { record, live }: &mut Turn<'_>,
        repairs: &mut Repairs,
    ) -> Result<()> {
        let (cx, task) = (self.cx, &mut record.task);
        let (mut is_stale, mut has_lost) = (false, false);
        for repository in &mut task.repositories {
            let name = repository.name.clone();
            let is_lost = |layer: &mut Layer| {
                layer.kind != LayerKind::Checkout
                    && !cx.trees.has_layer(&task.workspace, &name, layer)
            };
            let lost: Vec<_> = repository.base.layers.extract_if(.., is_lost).collect();
            is_stale |= self.mend_checkouts(&name, &repository.base, repairs)?;
            for layer in lost {
                has_lost = true;
                if layer.kind == LayerKind::Included {
                    task_new::include(cx, self.caller, self.workspace, repository)?;
                    repairs.push(format!("included the files of {name} again"));
                } else {
                    task.setup = None;
                    repairs.push(format!(
                        "setup's output in {name} is gone: `task refresh` makes it again"
                    ));
                }
            }
        }
        if has_lost {
            record.save(Event::Repaired)?;
        }
        // Its mounts still show the old layers. A running command is left to finish on those.
        if (is_stale || has_lost) && record.task.lease.is_none() && !record.slot.is_read() {
            live.vacate(&record.slot, Cause::Recovery)?;
        }
        Ok(())
    }

    /// Those that are missing. Without them a sound layer would be replaced by one with pointers.
    fn fetch_lfs_objects(&self, repository: &Repository, base: &Base, layer: &Layer) -> Result<()> {
        let Self { cx, caller, workspace, .. } = *self;
        let has_lfs = Drivers::new(workspace, &repository.name, &base.filters).has_lfs();
        let Some(commit) = commit_of(layer).filter(|_| has_lfs) else { return Ok(()) };
        let (managed, owner) =
            (cx.managed(&workspace.name, &repository.name)?, caller.git_as(&workspace.owner));
        cx.transport.fetch_lfs(
            &managed,
            &Source::new(&repository.source, &owner),
            owner.uid,
            &commit,
        )
    }

    /// True if any of them was replaced.
    fn mend_checkouts(&mut self, name: &Name, base: &Base, repairs: &mut Repairs) -> Result<bool> {
        let mut is_replaced = false;
        // From the bottom, since each is written on those below it.
        for place in (0..base.layers.len()).rev() {
            let Some([layer, below @ ..]) = base.layers.get(place..) else { continue };
            let key = (name.clone(), layer.name.clone());
            // Nothing says any more how a repository that has left was checked out.
            let repository = self.workspace.repository(name).ok();
            if let Some(repository) = repository.filter(|_| layer.kind == LayerKind::Checkout)
                && !self.checked.contains_key(&key)
            {
                self.fetch_lfs_objects(repository, base, layer)?;
                let replaced =
                    self.cx.trees.mend_layer(self.workspace, repository, (layer, below))?;
                repairs.extend(
                    replaced.then(|| format!("wrote the layer {name}/{} again", layer.name)),
                );
                self.checked.insert(key.clone(), replaced);
            }
            is_replaced |= self.checked.get(&key) == Some(&true);
        }
        Ok(is_replaced)
    }
}
