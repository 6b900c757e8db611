//! A task's worktree, and the types by which the compiler checks that it has one writer at most.
//!
//! A [`Worktree`] exists only where the kernel has said that no older mount of its uppers does.
//! Its writable mounts come only from a [`Quiescent`], which only a confirmed fence makes.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use leasehold_sandbox::{Access, Entry, Unconfirmed, Upper, prove_unused};
use rustix::fs::{AtFlags, unlinkat};

use super::base::make_durable;
use super::view::git_dir_in_sandbox;
use super::watch::Watch;
use super::{Trees, View, git_files};
use crate::error::{Cannot, Code, Result};
use crate::executions::{Execution, Launch, Root};
use crate::files::{OwnedFolder, upper_in};
use crate::records::{Cause, Outcome, Task, TaskRepository, Workspace};

pub struct Worktree {
    /// Shared with those who only read.
    view: Arc<View>,
    writer: Option<Arc<Execution>>,
    observers: Vec<Weak<Execution>>,
}

/// Evidence that a task has no writer, for as long as it borrows the worktree.
#[must_use]
pub struct Quiescent<'a> {
    worktree: &'a mut Worktree,
    /// How the writer that was just fenced ended, if there was one.
    pub fenced: Option<Outcome>,
}

/// An upper is new, so that nothing can have it mounted.
pub struct NeverMounted(pub(super) ());

impl Trees {
    /// Makes the task's branch, linked worktree and upper. What is there already is checked and kept.
    pub fn create_worktree(
        &self,
        workspace: &Workspace,
        task: &Task,
        repository: &TaskRepository,
    ) -> Result<Option<NeverMounted>> {
        let managed = self.managed(&workspace.name, &repository.name)?;
        let (branch, folder) = (task.branch(), self.task_folder(task, repository));
        managed.move_branch(&branch, None, repository.base.commit.as_ref())?;

        let is_new = !folder.exists();
        if is_new {
            let scratch = self.scratch.create()?;
            let upper = scratch.upper(false)?;
            git_files::head(
                &OwnedFolder::new(&upper.changes, workspace.uid),
                &branch,
                repository.base.commit.as_ref(),
            )?;
            make_durable(scratch.path())?;
            scratch.persist(&folder)?;
        } else if !self.upper(task, repository).changes.is_dir() {
            let message =
                format_args!("{} is in the way, and is not a task's folder", folder.display());
            return Err(Code::Conflict.error(message, "move it elsewhere, and try again"));
        }
        self.link_worktree(task, repository).map(|()| is_new.then_some(NeverMounted(())))
    }

    pub fn link_worktree(&self, task: &Task, repository: &TaskRepository) -> Result<()> {
        let folder = self.task_folder(task, repository).join("worktree");
        self.managed(&task.workspace, &repository.name)?.link_worktree(
            &task.name,
            &task.branch(),
            &folder,
        )
    }

    /// The inner error says that an older mount may live.
    pub fn mount_worktree(
        &self,
        task: &Task,
        new: Option<NeverMounted>,
    ) -> Result<Result<Worktree, Unconfirmed>> {
        let mut view = View::new(&task.workspace);
        for repository in &task.repositories {
            let upper = self.upper(task, repository);
            if new.is_none() {
                let scratch = self.scratch.create()?;
                if let Err(unconfirmed) = prove_unused(&upper.changes, &scratch.upper(true)?, true)
                {
                    return Ok(Err(unconfirmed));
                }
            }
            let lowers = self.lowers(&task.workspace, repository, |_| true);
            view.add(self, repository, Some(&upper), &lowers)?;
            view.watches.extend(Watch::new(repository, &upper.changes, &lowers));
        }
        Ok(Ok(Worktree { view: Arc::new(view), writer: None, observers: Vec::new() }))
    }

    /// Whether a writer has removed a part of a git directory without which it is no repository.
    pub fn has_lost_git_dir(&self, task: &Task) -> bool {
        task.repositories
            .iter()
            .any(|repository| is_lost(&self.upper(task, repository).changes.join("git")))
    }

    /// Sets each such directory aside, and starts it again from the base. The task must not be mounted.
    pub fn renew_lost_git_dirs(&self, task: &Task, uid: u32) -> Result<()> {
        for repository in &task.repositories {
            let changes = self.upper(task, repository).changes;
            if is_lost(&changes.join("git")) {
                let aside = self
                    .task_folder(task, repository)
                    .join(format!("git-after-lease-{}", task.generation));
                fs::rename(changes.join("git"), aside).cannot("set a git directory aside")?;
                git_files::head(
                    &OwnedFolder::new(&changes, uid),
                    &task.branch(),
                    repository.base.commit.as_ref(),
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn upper(&self, task: &Task, repository: &TaskRepository) -> Upper {
        upper_in(&self.task_folder(task, repository), false)
    }

    /// No repository has an `@` in its name.
    pub(super) fn task_folder(&self, task: &Task, repository: &TaskRepository) -> PathBuf {
        self.root.task(&task.workspace, &task.name).join(match repository.upper {
            0 => repository.name.to_string(),
            number => format!("{}@{number}", repository.name),
        })
    }

    /// Where the files are that a rebuild had no place for.
    pub fn aside(&self, task: &Task) -> PathBuf {
        self.root.task(&task.workspace, &task.name).join("@aside")
    }
}

impl Worktree {
    pub fn writer(&self) -> Option<&Arc<Execution>> {
        self.writer.as_ref()
    }

    /// The live tree. Keep it for as long as any mount of it.
    pub fn view(&self) -> Arc<View> {
        Arc::clone(&self.view)
    }

    pub fn add_observer(&mut self, observer: &Arc<Execution>) {
        self.observers.retain(|known| known.strong_count() > 0);
        self.observers.push(Arc::downgrade(observer));
    }

    pub fn is_in_use(&self) -> bool {
        self.writer.is_some() || Arc::strong_count(&self.view) > 1
    }

    /// Fences the writer, if there is one. If that is not confirmed it stays the writer.
    pub fn fence(&mut self, grace: Duration) -> Result<Quiescent<'_>, Unconfirmed> {
        let fence = |writer: &Arc<Execution>| {
            // Before Landlock ABI 9, a writer can send an observer a writable descriptor through a
            // socket in the tree.
            let observers: Vec<_> = self.observers.iter().filter_map(Weak::upgrade).collect();
            let mut proof = writer.fence(grace);
            if matches!(proof, Err(Unconfirmed::OpenForWriting)) && !observers.is_empty() {
                for observer in observers {
                    observer.blame(Cause::Suspect);
                    drop(observer.fence(Duration::ZERO));
                }
                proof = writer.fence(Duration::ZERO);
            }
            proof.map(|_| writer.last_outcome())
        };
        let fenced = self.writer.as_ref().map(fence).transpose()?;
        self.writer = None;
        Ok(Quiescent { worktree: self, fenced })
    }
}

impl Quiescent<'_> {
    pub(super) fn view(&self) -> &View {
        &self.worktree.view
    }

    /// Starts the one writer, on fresh writable mounts, with `besides` in its root.
    pub fn start_writer(
        self,
        trees: &Trees,
        task: &Task,
        launch: Launch<'_>,
        besides: Root,
    ) -> Result<Result<Arc<Execution>, Outcome>> {
        let mut workplace = self.view().workplace(trees, Access::Write)?;
        workplace.root.extend(besides);
        for repository in &task.repositories {
            let git_dir = PathBuf::from(git_dir_in_sandbox(&repository.name));
            if let Some((_, Entry::Mount(mount))) =
                workplace.root.iter().find(|(path, _)| *path == git_dir)
            {
                for lock in
                    lock_files(&trees.upper(task, repository).changes.join("git"), Path::new(""), 0)
                {
                    // With no writer, any lock is one that a fenced git left.
                    let _ = unlinkat(mount, lock, AtFlags::empty());
                }
            }
        }
        let started = trees.executions.start(launch, Some(workplace))?.map(Arc::new);
        self.worktree.writer = started.as_ref().ok().cloned();
        Ok(started)
    }
}

/// The names of the lock files at the top of a git directory and among its refs. Follows no symlink.
fn lock_files(git_dir: &Path, folder: &Path, depth: u8) -> Vec<PathBuf> {
    let mut locks = Vec::new();
    for entry in fs::read_dir(git_dir.join(folder)).into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (folder.join(entry.file_name()), entry.file_type()) else {
            continue;
        };
        if kind.is_dir() && path.starts_with("refs") && depth < 8 {
            locks.extend(lock_files(git_dir, &path, depth + 1));
        } else if kind.is_file() && path.extension().is_some_and(|extension| extension == "lock") {
            locks.push(path);
        }
    }
    locks
}

/// In an upper, a device is the mark of a removal.
fn is_lost(git_dir: &Path) -> bool {
    ["HEAD", "objects", "refs"].iter().any(|name| {
        git_dir.join(name).symlink_metadata().is_ok_and(|found| found.file_type().is_char_device())
    })
}
