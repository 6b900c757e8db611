//! Disk space and inodes that are held until the disk is full, and then given up.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::remove_tree;

const BYTES: u64 = 8 << 20;

pub struct Reserve {
    /// A file that has the space. A folder beside it has the inodes.
    path: PathBuf,
    inodes: u64,
}

impl Reserve {
    pub fn new(path: PathBuf, inodes: u64) -> Self {
        Self { path, inodes }
    }

    /// Does nothing while there is little room: even an attempt that fails takes all that is left.
    pub fn take(&self) {
        let is_held = self.path.metadata().is_ok_and(|held| held.len() == BYTES);
        if !is_held && self.is_free(4 * BYTES, 4 * self.inodes) && self.fill().is_err() {
            self.give_up();
        }
    }

    /// False if it was not held.
    pub fn give_up(&self) -> bool {
        let _ = remove_tree(&self.folder());
        fs::remove_file(&self.path).is_ok()
    }

    pub fn give_up_if_full(&self) {
        if !self.is_free(BYTES / 4, self.inodes / 2) && self.give_up() {
            tracing::warn!("the disk is full, so the room that was held in reserve is given up");
        }
    }

    fn fill(&self) -> io::Result<()> {
        for number in 0..self.inodes {
            fs::create_dir_all(self.folder())?;
            File::create(self.folder().join(number.to_string()))?;
        }
        Ok(fallocate(File::create(&self.path)?, FallocateFlags::empty(), 0, BYTES)?)
    }

    /// btrfs has no number of inodes.
    fn is_free(&self, bytes: u64, inodes: u64) -> bool {
        statvfs(self.path.parent().unwrap_or(&self.path)).is_ok_and(|disk| {
            disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes
                && (disk.f_files == 0 || disk.f_favail >= inodes)
        })
    }

    fn folder(&self) -> PathBuf {
        self.path.with_extension("inodes")
    }
}
