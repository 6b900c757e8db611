//! A view: one overlay for each repository of a task, and the mounts that a sandbox gets of them.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use leasehold_sandbox::{Access, Entry, Mount, Overlay, Shelved, Upper};
use rustix::fs::OFlags;

use super::watch::Watch;
use super::{TREES, Trees, bind};
use crate::error::{Cannot, Result};
use crate::executions::{Root, Workplace};
use crate::files::{Scratch, open_beneath};
use crate::helper::job;
use crate::names::Name;
use crate::records::{LayerKind, Placement, Task, TaskRepository};

const GIT_DIRS: &str = "/run/leasehold/git";

pub struct View {
    workspace: Name,
    overlays: Vec<(Name, Option<Placement>, Shelved)>,
    uppers: Vec<PathBuf>,
    pub(super) watches: Vec<Watch>,
    /// Uppers that go with the view, once its overlays have.
    scratch: Vec<Scratch>,
}

pub(super) fn git_dir_in_sandbox(repository: &Name) -> String {
    format!("{GIT_DIRS}/{repository}")
}

pub(super) fn store_in_sandbox(repository: &Name) -> String {
    format!("/run/leasehold/store/{repository}")
}

impl Trees {
    /// The folders of those of a base's layers that are `wanted`.
    pub(super) fn lowers(
        &self,
        workspace: &Name,
        repository: &TaskRepository,
        wanted: impl Fn(LayerKind) -> bool,
    ) -> Vec<PathBuf> {
        let layers = repository.base.layers.iter().filter(|layer| wanted(layer.kind));
        layers.map(|layer| self.layer_path(workspace, &repository.name, layer)).collect()
    }

    /// The task's bases, with nothing of its writers'.
    pub fn untouched(&self, task: &Task) -> Result<View> {
        let mut view = View::new(&task.workspace);
        for repository in &task.repositories {
            let upper = view.scratch_upper(self)?;
            let lowers = self.lowers(&task.workspace, repository, |_| true);
            view.add(self, repository, Some(&upper), &lowers)?;
        }
        Ok(view)
    }
}

impl View {
    pub(super) fn new(workspace: &Name) -> Self {
        Self {
            workspace: workspace.clone(),
            overlays: Vec::new(),
            uppers: Vec::new(),
            watches: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// A submodule is added after its parent.
    pub(super) fn add(
        &mut self,
        trees: &Trees,
        repository: &TaskRepository,
        upper: Option<&Upper>,
        lowers: &[PathBuf],
    ) -> Result<()> {
        let lowers: Vec<_> = lowers.iter().map(PathBuf::as_path).collect();
        let overlay = trees.shelf.hold(Overlay::new(upper, &lowers)?)?;
        self.overlays.push((repository.name.clone(), repository.within.clone(), overlay));
        self.uppers.extend(upper.map(|upper| upper.changes.clone()));
        Ok(())
    }

    /// An upper that is thrown away with the view.
    pub(super) fn scratch_upper(&mut self, trees: &Trees) -> Result<Upper> {
        let scratch = trees.scratch.create()?;
        let upper = scratch.upper(true);
        self.scratch.push(scratch);
        upper
    }

    pub fn read_only(&self, trees: &Trees) -> Result<Workplace> {
        self.workplace(trees, Access::Read)
    }

    /// Puts this view's git directories, read-only, in the place of those that `workplace` has.
    pub fn replace_git_dirs(&self, trees: &Trees, workplace: &mut Workplace) -> Result<()> {
        let is_git_dir = |(path, _): &(PathBuf, Entry)| path.starts_with(GIT_DIRS);
        workplace.root.retain(|entry| !is_git_dir(entry));
        workplace.root.extend(self.read_only(trees)?.root.into_iter().filter(is_git_dir));
        Ok(())
    }

    /// A descriptor that names the file at `path` of a repository, if there is one.
    pub fn find(&self, trees: &Trees, repository: &Name, path: &Path) -> Result<Option<OwnedFd>> {
        Ok(open_beneath(
            self.whole(trees, repository)?,
            &Path::new("tree").join(path),
            OFlags::PATH,
        )
        .ok())
    }

    /// What a helper needs to find the changes to one repository.
    pub(super) fn for_helper(
        &self,
        trees: &Trees,
        repository: &Name,
        upper: &Path,
    ) -> Result<Root> {
        Ok(vec![
            (job::LIVE.into(), Entry::Mount(self.whole(trees, repository)?)),
            bind(job::UPPER, upper, Access::Read)?,
        ])
    }

    fn whole(&self, trees: &Trees, repository: &Name) -> Result<Mount> {
        let overlay = self.overlays.iter().filter(|(name, ..)| name == repository);
        let parts: Vec<_> =
            overlay.map(|(.., overlay)| (overlay, Path::new(""), Access::Read)).collect();
        trees.shelf.mounts(&parts)?.pop().ok_or(repository).cannot("find a repository")
    }

    /// Fresh mounts, for one sandbox.
    pub(super) fn workplace(&self, trees: &Trees, access: Access) -> Result<Workplace> {
        // As a mount point, the file that names the git directory can be neither changed nor removed.
        let wanted = [("tree", access), ("tree/.git", Access::Read), ("git", access)];
        let parts = self.overlays.iter().flat_map(|(.., overlay)| {
            wanted.map(|(part, access)| (overlay, Path::new(part), access))
        });
        let mut mounts = trees.shelf.mounts(&parts.collect::<Vec<_>>())?.into_iter();

        let (mut root, mut placed) = (Root::new(), Vec::<(&Name, PathBuf, Mount)>::new());
        for (name, within, _) in &self.overlays {
            let (Some(tree), Some(git_file), Some(git_dir)) =
                (mounts.next(), mounts.next(), mounts.next())
            else {
                break;
            };
            // A submodule goes beside its parent if an agent has taken its place there away.
            let nested = within.as_ref().and_then(|Placement { parent, path }| {
                let (_, folder, mount) = placed.iter().find(|(name, ..)| *name == parent)?;
                open_beneath(mount, path.as_ref(), OFlags::PATH | OFlags::DIRECTORY)
                    .ok()
                    .map(|_| folder.join(path))
            });
            let folder = nested.unwrap_or_else(|| Path::new(TREES).join(name));
            root.extend([
                (folder.join(".git"), Entry::Mount(git_file)),
                (git_dir_in_sandbox(name).into(), Entry::Mount(git_dir)),
            ]);
            root.extend(trees.store(&self.workspace, name, &store_in_sandbox(name))?);
            placed.push((name, folder, tree));
        }
        root.extend(placed.into_iter().map(|(_, folder, tree)| (folder, Entry::Mount(tree))));
        for watch in &self.watches {
            root.extend(watch.entries()?);
        }

        let top: Vec<_> = self.overlays.iter().filter(|(_, within, _)| within.is_none()).collect();
        let cwd =
            if let [(only, ..)] = top[..] { Path::new(TREES).join(only) } else { TREES.into() };
        let uppers = if access == Access::Write { self.uppers.clone() } else { Vec::new() };
        Ok(Workplace { root, cwd, uppers })
    }
}
