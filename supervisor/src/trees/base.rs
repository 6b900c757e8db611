//! Bases: one shared full checkout, and a few layers on it for a branch that has moved on.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use leasehold_sandbox::Access;

use super::{Sight, TREES, Trees, bind, git_files};
use crate::error::{Cannot, Result};
use crate::files::{OwnedFolder, Scratch};
use crate::git::filters::Drivers;
use crate::helper::job::{CheckedOut, Checkout, Job, Survey};
use crate::names::{Digest, Name, ObjectId};
use crate::parallel;
use crate::records::{Base, Layer, LayerKind, Repository, Workspace};

/// Past this many files, a new full checkout is better than carrying the difference to every base.
const MAX_DIFFERENCE: usize = 5000;
/// The most files and folders that are synced one by one.
const FEW: usize = 256;
/// A layer with more files and folders than this is worth a level of its own.
const WIDE: usize = 64;
/// The most layers on which another is stacked. Each slows a lookup, and holds an index.
const MAX_DEPTH: usize = 3;

/// A commit that is to be a base.
pub struct Target<'a> {
    pub repository: &'a Repository,
    pub commit: Option<ObjectId>,
    pub survey: Survey,
}

impl Target<'_> {
    pub fn filters(&self) -> Vec<String> {
        let names: std::collections::BTreeSet<_> =
            self.survey.filters.values().flatten().cloned().collect();
        names.into_iter().collect()
    }
}

impl Trees {
    /// `known`, brought up to date with `tree`.
    pub fn survey(
        &self,
        workspace: &Workspace,
        repository: &Repository,
        known: Survey,
        tree: ObjectId,
    ) -> Result<Survey> {
        if known.tree == tree {
            return Ok(known);
        }
        self.question(workspace, &repository.name, Job::Survey(known, tree))
    }

    /// `target`, checked out whole.
    pub fn full_checkout(
        &self,
        workspace: &Workspace,
        target: &Target<'_>,
        progress: impl Fn(),
    ) -> Result<Base> {
        let nothing = Base {
            commit: None,
            tree: ObjectId::empty_tree(),
            filters: Vec::new(),
            layers: Vec::new(),
        };
        self.add_layer(workspace, target, &nothing, &[], progress)?
            .ok_or("the helper declined")
            .cannot("check out the base")
    }

    /// `target`, as at most one layer on `below`. `None` if `below` is too far from it, was made
    /// with other filters, or has setup output that the change of one of `inputs` outdates.
    pub fn stack_on(
        &self,
        workspace: &Workspace,
        target: &Target<'_>,
        below: &Base,
        inputs: &[String],
        progress: impl Fn(),
    ) -> Result<Option<Base>> {
        let present =
            |layer| self.layer_path(&workspace.name, &target.repository.name, layer).exists();
        let mut checkouts = below.layers.iter().filter(|layer| layer.kind == LayerKind::Checkout);
        let (top, beneath) = (checkouts.next(), checkouts.next());
        let name = layer_name(workspace, target, below.commit.as_ref(), beneath);
        if !below.layers.iter().all(present) || top.is_none_or(|layer| layer.name != name) {
            return Ok(None);
        }
        if below.commit == target.commit {
            return Ok(Some(below.clone()));
        }
        self.add_layer(workspace, target, below, inputs, progress)
    }

    /// Whether later bases should rest on this one, so that they need not write its top layer's
    /// files again. `None` if they should, but it is too deep.
    pub fn is_footing(&self, workspace: &Name, repository: &Name, base: &Base) -> Option<bool> {
        let is_wide = base.layers.first().is_some_and(|top| {
            let files = self.layer_path(workspace, repository, top).join("tree");
            !list_few(&files, WIDE, &mut Vec::new()).unwrap_or(true)
        });
        (!is_wide || base.layers.len() <= MAX_DEPTH).then_some(is_wide)
    }

    fn add_layer(
        &self,
        workspace: &Workspace,
        target: &Target<'_>,
        below: &Base,
        inputs: &[String],
        progress: impl Fn(),
    ) -> Result<Option<Base>> {
        let (repository, commit, tree) =
            (&target.repository.name, target.commit.as_ref(), &target.survey.tree);
        let layer = Layer {
            name: layer_name(workspace, target, commit, below.layers.first()),
            kind: LayerKind::Checkout,
        };
        let (path, filters) =
            (self.layer_path(&workspace.name, repository, &layer), target.filters());
        if !path.exists() {
            progress();
            let written =
                self.write_layer(workspace, target, below, inputs, Some(MAX_DIFFERENCE))?;
            let Some(scratch) = written else { return Ok(None) };
            let managed = self.managed(&workspace.name, repository)?;
            commit.map_or(Ok(()), |id| managed.keep(&format!("bases/{id}"), id))?;
            make_durable(scratch.path())?;
            scratch.persist(&path)?;
        }
        let layers = std::iter::once(layer).chain(below.layers.iter().cloned()).collect();
        Ok(Some(Base { commit: commit.cloned(), tree: tree.clone(), filters, layers }))
    }

    /// The layer that turns `below` into `target`. `None` as for [`Trees::stack_on`].
    pub(super) fn write_layer(
        &self,
        workspace: &Workspace,
        target: &Target<'_>,
        below: &Base,
        inputs: &[String],
        max_files: Option<usize>,
    ) -> Result<Option<Scratch>> {
        let (repository, commit) = (&target.repository.name, target.commit.as_ref());
        let (tree, filters) = (&target.survey.tree, target.filters());
        let (scratch, managed) =
            (self.scratch.create()?, self.managed(&workspace.name, repository)?);
        let drivers = Drivers::new(workspace, repository, &filters);
        git_files::base(
            &OwnedFolder::new(scratch.path(), workspace.uid),
            target.repository,
            &managed,
            &drivers,
            commit,
        )?;
        let job = Checkout {
            from: below.tree.clone(),
            to: tree.clone(),
            index: tree.clone(),
            max_files,
            inputs: inputs.to_vec(),
            fragile: below.is_fragile(),
        };
        let sight = Sight {
            workspace,
            repository,
            filters: &filters,
            layers: &below.layers,
            out: scratch.path(),
        };
        let files = scratch.path().join("tree");
        let shown = bind(Path::new(TREES).join(repository), &files, Access::Read)?;
        let CheckedOut { written, outdates_setup } =
            self.ask(&sight, Job::Checkout(job), vec![shown], None)?;
        Ok((written && !outdates_setup).then_some(scratch))
    }
}

/// The commit, and a digest of all else that the layer's content depends on.
pub(super) fn layer_name(
    workspace: &Workspace,
    target: &Target<'_>,
    commit: Option<&ObjectId>,
    below: Option<&Layer>,
) -> String {
    let drivers = Drivers::new(workspace, &target.repository.name, &target.filters());
    let rest =
        serde_json::json!([below, drivers.settings(), target.repository.branch()]).to_string();
    format!("{}-{}", commit.map_or("empty", ObjectId::as_str), Digest::of(rest.as_bytes()).short())
}

/// An upper will rest on this layer, so a power cut must not leave half of it. A small layer is
/// synced file by file, so that it does not wait for all else that is dirty.
pub(super) fn make_durable(layer: &Path) -> Result<()> {
    let mut paths = Vec::new();
    if !list_few(layer, FEW, &mut paths).cannot("list a layer")? {
        return File::open(layer)
            .and_then(|layer| Ok(rustix::fs::syncfs(layer)?))
            .cannot("sync a layer");
    }
    let sync = |paths: &&[PathBuf]| {
        paths.iter().try_for_each(|path| File::open(path)?.sync_all()).cannot("sync a layer")
    };
    let each = paths.len().div_ceil(parallel::WIDTH).max(4);
    parallel::map(&paths.chunks(each).collect::<Vec<_>>(), sync).map(drop)
}

/// Lists `folder`, and the files and folders in it. False if they are more than `most`.
fn list_few(folder: &Path, most: usize, paths: &mut Vec<PathBuf>) -> io::Result<bool> {
    paths.push(folder.to_owned());
    for entry in fs::read_dir(folder)? {
        let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
        if paths.len() > most || kind.is_dir() && !list_few(&path, most, paths)? {
            return Ok(false);
        }
        paths.extend(kind.is_file().then_some(path));
    }
    Ok(true)
}
