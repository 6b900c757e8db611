//! A review tree as a folder on the host, for one user's editor.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasehold_sandbox::Entry;
use rustix::fs::OFlags;
use rustix::mount::{UnmountFlags, unmount};

use super::TREES;
use super::{Frozen, Trees, View};
use crate::error::{Cannot, Result};
use crate::files::{open_beneath, open_to_one_user};
use crate::records::Task;

/// Dropping it takes the folder away.
pub struct Opened {
    /// `ROOT/open/UID/WORKSPACE/TASK`, which holds a mount for each repository.
    folder: PathBuf,
    /// Where an editor should start.
    pub path: PathBuf,
    _view: View,
    _frozen: Arc<Frozen>,
}

impl Trees {
    pub fn open(&self, task: &Task, frozen: Arc<Frozen>, uid: u32) -> Result<Opened> {
        let theirs = self.root.opened().join(uid.to_string());
        open_to_one_user(&theirs, uid).cannot("make a folder for one user")?;
        let folder = theirs.join(&task.workspace).join(&task.name);
        let (view, mut workplace) = frozen.review_tree(self)?;
        let within = |path: &Path| path.strip_prefix(TREES).ok().map(Path::to_owned);
        let path = folder.join(within(&workplace.cwd).unwrap_or_default());
        let opened = Opened { folder, path, _view: view, _frozen: frozen };

        // The git directories stay behind: an editor's git would run unconfined.
        workplace.root.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (path, entry) in workplace.root {
            let (Some(path), Entry::Mount(mount)) = (within(&path), entry) else { continue };
            if path.iter().count() == 1 {
                fs::create_dir_all(opened.folder.join(&path)).cannot("make a mount point")?;
            }
            let place = File::open(&opened.folder)
                .and_then(|folder| open_beneath(folder, &path, OFlags::PATH));
            mount.show(place.cannot("find a mount point")?)?;
        }
        Ok(opened)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        close(&self.folder, 1);
    }
}

/// Closes what a supervisor that crashed left open.
pub(super) fn close_all(opened: &Path) {
    close(opened, 4);
}

/// Unmounts what is `depth` levels beneath `folder`, and removes the folders.
fn close(folder: &Path, depth: u8) {
    match depth.checked_sub(1) {
        Some(depth) => fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| close(&entry.path(), depth)),
        None => drop(unmount(folder, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)),
    }
    let _ = fs::remove_dir(folder);
}
