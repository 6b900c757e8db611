//! Review trees and disposable copies. They are made from the stored checkpoint, never from the
//! task's upper, so they hold nothing that the checkpoint does not.

use std::path::PathBuf;

use leasehold_sandbox::Access;

use super::git_files::NewLayer;
use super::{Scratch, Trees, View};
use crate::error::Result;
use crate::executions::Workplace;
use crate::helper::job::{Checkout, Job};
use crate::names::{Digest, Name};
use crate::parallel;
use crate::records::{Checkpoint, Task, TaskRepository, Workspace};

/// A checkpoint's layers. They are a cache, removed when this is dropped.
pub struct Frozen {
    pub digest: Digest,
    workspace: Name,
    stacks: Vec<Stack>,
}

struct Stack {
    repository: Name,
    checkpoint: Scratch,
    base: Vec<PathBuf>,
}

impl Trees {
    pub fn check_out(
        &self,
        workspace: &Workspace,
        task: &Task,
        checkpoint: &Checkpoint,
    ) -> Result<Frozen> {
        let stack = |TaskRepository { name, base, .. }: &TaskRepository| {
            let (snapshot, layer) = (checkpoint.snapshot(name)?, self.scratch.create()?);
            let files = NewLayer { folder: layer.path(), uid: workspace.uid };
            files.head(&task.branch(), snapshot.head.as_ref())?;
            files.show_every_change()?;
            if snapshot.tree != base.tree || snapshot.index != base.tree {
                files.folder("tree")?;
                let (from, to, index) =
                    (base.tree.clone(), snapshot.tree.clone(), snapshot.index.clone());
                let job = Job::Checkout(Checkout { from, to, index, max_files: None });
                let root = self.helper_root(workspace, name, &base.layers, layer.path())?;
                self.executions
                    .helper::<bool>(workspace.uid, &job, root, None)
                    .map_err(|error| error.about(name))?;
            }
            let base = self.layer_paths(&workspace.name, name, &base.layers);
            Ok(Stack { repository: name.clone(), checkpoint: layer, base })
        };
        let stacks = parallel::map(&task.repositories, stack)?;
        Ok(Frozen { digest: checkpoint.digest.clone(), workspace: workspace.name.clone(), stacks })
    }
}

impl Frozen {
    /// A review tree, or with [`Access::Write`] a disposable copy. Keep the view, and this, for as
    /// long as the sandbox.
    pub fn mount(&self, trees: &Trees, access: Access) -> Result<(View, Workplace)> {
        let mut view = View::new(&self.workspace);
        for Stack { repository, checkpoint, base } in &self.stacks {
            let upper = (access == Access::Write).then(|| view.scratch_upper(trees)).transpose()?;
            let lowers: Vec<_> =
                std::iter::once(checkpoint.path().to_owned()).chain(base.iter().cloned()).collect();
            view.add(trees, repository, upper.as_ref(), &lowers)?;
        }
        let workplace = view.workplace(trees, access)?;
        Ok((view, workplace))
    }
}
