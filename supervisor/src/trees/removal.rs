//! What a task's files amount to, and deleting them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Trees, names};
use crate::error::Result;
use crate::files::{read_beneath, upper_in};
use crate::git::Managed;
use crate::names::Name;
use crate::records::{Task, Time};

/// Files or a linked worktree under a name that no task has.
pub struct Orphan {
    pub name: Name,
    pub changed: Time,
}

impl Trees {
    /// Whether anything was written to the files under this name. It reads no record.
    pub fn is_written(&self, workspace: &Name, task: &Name) -> bool {
        let folder = self.root.task(workspace, task);
        let is_unwritten = |part: &String| {
            let upper = upper_in(&folder.join(part), false).changes;
            upper.is_dir() && !["tree", "git/objects"].iter().any(|part| upper.join(part).exists())
        };
        !names(&folder).iter().all(is_unwritten)
    }

    /// Whether it has a stash, files that a rebuild set aside, or a branch besides its own and the
    /// one that it is on, which its checkpoint keeps.
    pub fn has_side_work(&self, task: &Task) -> bool {
        let has_side_refs = |repository| {
            // Reflogs stay loose files when refs are packed.
            let upper = self.upper(task, repository).changes;
            let (own, head) = (task.branch(), head_in(&upper).unwrap_or_default());
            let current = head.trim_end().strip_prefix("ref: refs/heads/");
            let known: Vec<_> = current.into_iter().chain([&*own]).map(Path::new).collect();
            upper.join("git/logs/refs/stash").symlink_metadata().is_ok()
                || holds_more_than(&upper.join("git/logs/refs/heads"), &known)
        };
        self.aside(task).exists() || task.repositories.iter().any(has_side_refs)
    }

    /// Deletes the uppers under this name, which must not be mounted, and their linked worktrees.
    /// With `refs`, the branches and checkpoints go too. It reads no record.
    pub fn remove_worktrees(&self, workspace: &Name, task: &Name, refs: bool) -> Result<()> {
        let folder = self.root.task(workspace, task);
        let _deleted_last = folder.exists().then(|| self.retire(&folder)).transpose()?;
        for git_dir in self.git_dirs(workspace) {
            let managed = Managed::open(&git_dir)?;
            managed.prune_worktree(task)?;
            if refs {
                managed.forget(task)?;
            }
        }
        Ok(())
    }

    pub fn orphans(&self, workspace: &Name, tasks: &BTreeSet<Name>) -> Vec<Orphan> {
        let mut folders = vec![self.root.tasks(workspace)];
        folders.extend(self.git_dirs(workspace).map(|git_dir| git_dir.join("worktrees")));
        let changed = |name: &Name| {
            let times =
                folders.iter().filter_map(|folder| folder.join(name).symlink_metadata().ok());
            times.map(|found| found.mtime().try_into().unwrap_or_default()).max()
        };
        let found =
            folders.iter().flat_map(|folder| names(folder)).filter_map(|name| name.parse().ok());
        let found: BTreeSet<Name> = found.filter(|name| !tasks.contains(name)).collect();
        found
            .into_iter()
            .filter_map(|name| Some(Orphan { changed: changed(&name)?, name }))
            .collect()
    }

    /// The workspace and the task that each folder is named for, whatever the records say.
    pub fn task_folders(&self) -> Vec<(Name, Name)> {
        let within = |folder: &Path| names(folder).into_iter().filter_map(|name| name.parse().ok());
        let tasks = |workspace: Name| {
            within(&self.root.tasks(&workspace)).map(move |task| (workspace.clone(), task))
        };
        within(&self.root.state().join("tasks")).flat_map(tasks).collect()
    }

    /// Also of the repositories that have left the workspace.
    pub fn git_dirs(&self, workspace: &Name) -> impl Iterator<Item = std::path::PathBuf> + use<> {
        let folder = self.root.git_dirs(workspace);
        let all = names(&folder)
            .into_iter()
            .filter(|name| Path::new(name).extension().is_some_and(|it| it == "git"));
        all.map(move |name| folder.join(name))
    }
}

/// The agent made this file, so it is only compared with names.
fn head_in(upper: &Path) -> io::Result<String> {
    io::read_to_string(read_beneath(File::open(upper)?, "git/HEAD".as_ref())?.take(256))
}

fn holds_more_than(folder: &Path, known: &[&Path]) -> bool {
    names(folder).iter().any(|name| {
        let below: Vec<_> = known.iter().filter_map(|path| path.strip_prefix(name).ok()).collect();
        below.is_empty() || holds_more_than(&folder.join(name), &below)
    })
}
