//! Trees are layers. A layer is the immutable difference between two git trees, and every view of
//! a repository is an overlay of some:
//!
//! | view            | top first                                                             |
//! | --------------- | --------------------------------------------------------------------- |
//! | worktree        | the task's upper, included files, setup output, base                  |
//! | review tree     | checkpoint layer, base                                                |
//! | disposable copy | a scratch upper, checkpoint layer, included files, setup output, base |
//!
//! Each layer and upper holds `tree`, the files, and `git`, the sandbox's private git directory.

mod base;
mod bundle;
mod capture;
mod carry;
mod frozen;
mod git_files;
mod included;
mod index;
mod mend;
mod occupant;
mod opened;
mod probe;
mod questions;
mod rebuild;
mod removal;
mod repack;
mod setup;
mod view;
mod watch;
mod worktree;

use std::fs::File;
use std::path::{Path, PathBuf};

use leasehold_sandbox::{Access, Entry, Mount, Shelf};
use serde::de::DeserializeOwned;

pub use self::base::Target;
pub use self::capture::Compared;
pub use self::frozen::{DisposableCopy, Frozen};
pub use self::index::{Draft, INDEX_STORE, IndexStore};
pub use self::mend::commit_of;
pub use self::opened::Opened;
pub use self::probe::check_filesystem;
pub use self::removal::Orphan;
pub use self::view::View;
pub use self::worktree::{NeverMounted, Quiescent, Worktree};
use crate::error::{Cannot, Code, Result};
use crate::executions::{Executions, Root};
use crate::files::{OwnedFolder, Scratch, ScratchSpace, remove_tree};
use crate::git::Managed;
use crate::git::filters::Drivers;
use crate::helper::job::{self, Job, Order};
pub use crate::helper::watching::TREES;
use crate::names::Name;
use crate::records::{Layer, Workspace};
use crate::state_root::StateRoot;

pub struct Trees {
    pub executions: Executions,
    root: StateRoot,
    shelf: Shelf,
    scratch: ScratchSpace,
}

/// What a helper sees of one repository.
struct Sight<'a> {
    workspace: &'a Workspace,
    repository: &'a Name,
    /// The filters that its base uses.
    filters: &'a [String],
    layers: &'a [Layer],
    /// Where it may write.
    out: &'a Path,
}

impl Trees {
    /// Removes the scratch folders and host mounts of the last supervisor, which must be gone.
    pub fn new(root: &StateRoot, executions: Executions) -> Result<Self> {
        opened::close_all(&root.opened());
        Ok(Self {
            executions,
            root: root.clone(),
            shelf: Shelf::new()?,
            scratch: ScratchSpace::new(root.scratch(), 0o700)?,
        })
    }

    pub fn scratch(&self) -> Result<Scratch> {
        self.scratch.create()
    }

    /// Each of a workspace's layers: its repository, and its name.
    pub fn layers(&self, workspace: &Name) -> Vec<(Name, String)> {
        let folder = self.root.layers(workspace);
        let repositories = names(&folder).into_iter().filter_map(|name| name.parse::<Name>().ok());
        repositories
            .flat_map(|name| {
                names(&folder.join(&name)).into_iter().map(move |layer| (name.clone(), layer))
            })
            .collect()
    }

    /// Takes a layer that nothing uses out of sight at once. Dropping the result deletes it.
    pub fn retire_layer(
        &self,
        workspace: &Name,
        repository: &Name,
        layer: &str,
    ) -> Result<Scratch> {
        self.retire(&self.root.layers(workspace).join(repository).join(layer))
    }

    fn retire(&self, folder: &Path) -> Result<Scratch> {
        let scratch = self.scratch.create()?;
        remove_tree(scratch.path())
            .and_then(|()| std::fs::rename(folder, scratch.path()))
            .cannot(format_args!("remove {}", folder.display()))?;
        Ok(scratch)
    }

    fn managed(&self, workspace: &Name, repository: &Name) -> Result<Managed> {
        Managed::open(&self.root.git_dir(workspace, repository))
    }

    fn layer_path(&self, workspace: &Name, repository: &Name, layer: &Layer) -> PathBuf {
        self.root.layers(workspace).join(repository).join(&layer.name)
    }

    /// An empty folder for a helper's output.
    fn output(&self, workspace: &Workspace) -> Result<Scratch> {
        let out = self.scratch.create()?;
        OwnedFolder::new(out.path(), workspace.uid).hand_over().map(|()| out)
    }

    /// Has a helper do `job`, with `root` in view besides `sight`.
    fn ask<T: DeserializeOwned>(
        &self,
        sight: &Sight<'_>,
        job: Job,
        mut root: Root,
        output: Option<&File>,
    ) -> Result<T> {
        let Sight { workspace, repository, filters, layers, out } = *sight;
        root.extend(self.store(&workspace.name, repository, job::STORE)?);
        root.push(bind(job::OUT, out, Access::Write)?);
        for (number, layer) in layers.iter().enumerate() {
            let path = self.layer_path(&workspace.name, repository, layer);
            root.push(bind(format!("{}/{number}", job::LOWERS), &path, Access::Read)?);
        }
        let drivers = Drivers::new(workspace, repository, filters);
        for path in drivers.reads() {
            root.push(bind(path, path, Access::Read)?);
        }
        let order = Order { settings: drivers.settings(), job };
        self.executions.helper(workspace.uid, &order, root, output).map_err(|error| {
            if error.code == Code::Failed && error.message.contains("filter") {
                return error.with_hint(
                    "nothing was stored: register or mend that driver with `leasehold workspace update NAME \
                     --filter FILTER.clean=CMD --filter FILTER.smudge=CMD`, or skip it with `--filter FILTER=none`",
                );
            }
            error
        })
    }

    /// The managed repository's objects, and its LFS objects if it has any, read-only beneath `at`.
    fn store(&self, workspace: &Name, repository: &Name, at: &str) -> Result<Root> {
        let git_dir = self.root.git_dir(workspace, repository);
        let parts =
            ["objects", "lfs/objects"].into_iter().filter(|part| git_dir.join(part).exists());
        parts.map(|part| bind(format!("{at}/{part}"), &git_dir.join(part), Access::Read)).collect()
    }
}

/// What is in `folder`, which need not exist.
fn names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()
}

fn bind(at: impl Into<PathBuf>, source: &Path, access: Access) -> Result<(PathBuf, Entry)> {
    Ok((at.into(), Entry::Mount(Mount::bind(source, access)?)))
}
