//! A view: one overlay for each repository of a task, and the mounts that a sandbox gets of them.

use std::path::{Path, PathBuf};

use leasehold_sandbox::{Access, Entry, Overlay, Shelved, Upper};

use super::{Scratch, Trees, bind};
use crate::error::Result;
use crate::executions::Workplace;
use crate::names::Name;

pub struct View {
    workspace: Name,
    overlays: Vec<(Name, Shelved)>,
    /// Uppers that go with the view, once its overlays have.
    scratch: Vec<Scratch>,
}

fn tree_in_sandbox(repository: &Name) -> String {
    format!("/workspace/{repository}")
}

pub(super) fn git_dir_in_sandbox(repository: &Name) -> String {
    format!("/run/leasehold/git/{repository}")
}

pub(super) fn objects_in_sandbox(repository: &Name) -> String {
    format!("/run/leasehold/objects/{repository}")
}

impl View {
    pub(super) fn new(workspace: &Name) -> Self {
        Self { workspace: workspace.clone(), overlays: Vec::new(), scratch: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        trees: &Trees,
        repository: &Name,
        upper: Option<&Upper>,
        lowers: &[PathBuf],
    ) -> Result<()> {
        let lowers: Vec<_> = lowers.iter().map(PathBuf::as_path).collect();
        self.overlays.push((repository.clone(), trees.shelf.hold(Overlay::new(upper, &lowers)?)?));
        Ok(())
    }

    /// An upper that is thrown away with the view.
    pub(super) fn scratch_upper(&mut self, trees: &Trees) -> Result<Upper> {
        let scratch = trees.scratch.create()?;
        let upper = scratch.upper(true);
        self.scratch.push(scratch);
        upper
    }

    /// The whole overlay of one repository, read-only, for a helper.
    pub(super) fn whole(&self, trees: &Trees, repository: &Name) -> Result<Vec<Entry>> {
        let overlay = self.overlays.iter().filter(|(name, _)| name == repository);
        let parts: Vec<_> =
            overlay.map(|(_, overlay)| (overlay, Path::new(""), Access::Read)).collect();
        Ok(trees.shelf.mounts(&parts)?.into_iter().map(Entry::Mount).collect())
    }

    /// Fresh mounts, for one sandbox.
    pub(super) fn workplace(&self, trees: &Trees, access: Access) -> Result<Workplace> {
        let (mut places, mut parts, mut root) = (Vec::new(), Vec::new(), Vec::new());
        for (name, overlay) in &self.overlays {
            let tree = tree_in_sandbox(name);
            // As a mount point, the file that names the git directory can be neither changed nor removed.
            places.extend(
                [format!("{tree}/.git"), tree, git_dir_in_sandbox(name)].map(PathBuf::from),
            );
            let wanted = [("tree/.git", Access::Read), ("tree", access), ("git", access)];
            parts.extend(wanted.map(|(part, access)| (overlay, Path::new(part), access)));
            let objects = trees.root.git_dir(&self.workspace, name).join("objects");
            root.push(bind(objects_in_sandbox(name), &objects, Access::Read)?);
        }
        root.extend(
            places.into_iter().zip(trees.shelf.mounts(&parts)?.into_iter().map(Entry::Mount)),
        );
        let cwd = match &self.overlays[..] {
            [(only, _)] => tree_in_sandbox(only).into(),
            _ => "/workspace".into(),
        };
        Ok(Workplace { root, cwd })
    }
}
