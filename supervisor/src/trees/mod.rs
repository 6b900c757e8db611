//! Trees are layers. A layer is the immutable difference between two git trees, and every view of
//! a repository is an overlay of some:
//!
//! | view            | top first                                  |
//! | --------------- | ------------------------------------------ |
//! | worktree        | the task's upper, base                     |
//! | review tree     | checkpoint layer, base                     |
//! | disposable copy | a scratch upper, checkpoint layer, base    |
//!
//! Each layer and upper holds `tree`, the files, and `git`, the sandbox's private git directory.

mod base;
mod capture;
mod frozen;
mod git_files;
mod probe;
mod scratch;
mod view;
mod worktree;

use std::path::{Path, PathBuf};

use leasehold_sandbox::{Access, Entry, Mount, Shelf};

pub use self::capture::Compared;
pub use self::frozen::Frozen;
pub use self::probe::check_filesystem;
pub use self::scratch::remove_tree;
use self::scratch::{Scratch, ScratchSpace};
pub use self::view::View;
pub use self::worktree::{NeverMounted, Quiescent, Worktree};
use crate::error::Result;
use crate::executions::{Executions, Root};
use crate::helper::job;
use crate::names::Name;
use crate::records::Workspace;
use crate::state_root::StateRoot;

pub struct Trees {
    pub executions: Executions,
    root: StateRoot,
    shelf: Shelf,
    scratch: ScratchSpace,
}

impl Trees {
    /// Empties the scratch space, so whatever used it must be gone.
    pub fn new(root: &StateRoot, executions: Executions) -> Result<Self> {
        Ok(Self {
            executions,
            root: root.clone(),
            shelf: Shelf::new()?,
            scratch: ScratchSpace::new(root.scratch())?,
        })
    }

    fn layer_paths(&self, workspace: &Name, repository: &Name, layers: &[String]) -> Vec<PathBuf> {
        let folder = self.root.layers(workspace, repository);
        layers.iter().map(|layer| folder.join(layer)).collect()
    }

    /// What every helper sees of a repository: its objects, some of its layers, and a folder for output.
    fn helper_root(
        &self,
        workspace: &Workspace,
        repository: &Name,
        layers: &[String],
        out: &Path,
    ) -> Result<Root> {
        let objects = self.root.git_dir(&workspace.name, repository).join("objects");
        let mut root =
            vec![bind(job::OBJECTS, &objects, Access::Read)?, bind(job::OUT, out, Access::Write)?];
        for (number, layer) in
            self.layer_paths(&workspace.name, repository, layers).iter().enumerate()
        {
            root.push(bind(format!("{}/{number}", job::LOWERS), layer, Access::Read)?);
        }
        Ok(root)
    }
}

fn bind(at: impl Into<PathBuf>, source: &Path, access: Access) -> Result<(PathBuf, Entry)> {
    Ok((at.into(), Entry::Mount(Mount::bind(source, access)?)))
}
