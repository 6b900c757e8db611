//! Folders that last no longer than the value that names them.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use leasehold_sandbox::Upper;
use rustix::fs::{
    AtFlags, CWD, Dir, Mode, OFlags, RenameFlags, openat, renameat, renameat_with, unlinkat,
};
use rustix::io::Errno;

use crate::error::{Cannot, Result};

/// Deeper folders are moved to the top first, so that no tree can exhaust the stack.
const MAX_DEPTH: u32 = 32;

pub struct ScratchSpace {
    folder: PathBuf,
    next: AtomicU64,
}

pub struct Scratch(PathBuf);

impl ScratchSpace {
    /// Empties `folder`, and gives it `mode`.
    pub fn new(folder: PathBuf, mode: u32) -> Result<Self> {
        remove_tree(&folder)
            .and_then(|()| DirBuilder::new().mode(mode).create(&folder))
            .cannot(format_args!("empty {}", folder.display()))?;
        Ok(Self { folder, next: AtomicU64::new(0) })
    }

    pub fn create(&self) -> Result<Scratch> {
        let path = self.folder.join(self.next.fetch_add(1, Ordering::Relaxed).to_string());
        fs::create_dir(&path).cannot(format_args!("create {}", path.display()))?;
        Ok(Scratch(path))
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes an empty upper in this folder.
    pub fn upper(&self, volatile: bool) -> Result<Upper> {
        let upper = upper_in(&self.0, volatile);
        [&upper.changes, &upper.work]
            .into_iter()
            .try_for_each(fs::create_dir)
            .cannot("create an upper")?;
        Ok(upper)
    }

    /// Keeps this folder, as `path`. Replaces nothing.
    pub fn persist(self, path: &Path) -> Result<()> {
        let persist = || -> io::Result<()> {
            let parent = path.parent().unwrap_or(path);
            fs::create_dir_all(parent)?;
            renameat_with(CWD, &self.0, CWD, path, RenameFlags::NOREPLACE)?;
            fs::File::open(parent)?.sync_all()
        };
        persist().cannot(format_args!("create {}", path.display()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove_tree(&self.0) {
            tracing::warn!(path = ?self.0, %error, "scratch folder left until the next start");
        }
    }
}

pub fn upper_in(folder: &Path, volatile: bool) -> Upper {
    Upper { changes: folder.join("upper"), work: folder.join("work"), volatile }
}

/// Removes a folder that an agent may have filled, however deeply. It need not exist.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let top = match open_folder(CWD, path) {
        Err(Errno::NOENT) => return Ok(()),
        top => top?,
    };
    loop {
        let mut moved = false;
        empty(&top, &top, 0, &mut moved)?;
        if !moved {
            return fs::remove_dir(path);
        }
    }
}

fn empty(folder: &OwnedFd, top: &OwnedFd, depth: u32, moved: &mut bool) -> Result<(), Errno> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        match unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) if depth == MAX_DEPTH => {
                renameat(folder, name, top, format!("deep-{}", entry.ino()))?;
                *moved = true;
            }
            Err(Errno::ISDIR) => {
                empty(&open_folder(folder, name)?, top, depth + 1, moved)?;
                unlinkat(folder, name, AtFlags::REMOVEDIR)?;
            }
            result => result?,
        }
    }
    Ok(())
}

fn open_folder(
    parent: impl std::os::fd::AsFd,
    name: impl rustix::path::Arg,
) -> Result<OwnedFd, Errno> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_is_removed_and_no_symlink_is_followed() {
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("keep"), "").unwrap();
        let top = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(outside.path(), top.path().join("link")).unwrap();
        let mut folder = open_folder(CWD, top.path()).unwrap();
        for _ in 0..5000 {
            rustix::fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
            folder = open_folder(&folder, "d").unwrap();
        }
        drop(folder);

        remove_tree(top.path()).unwrap();
        assert!(!top.path().exists());
        assert!(outside.path().join("keep").exists());
    }
}
