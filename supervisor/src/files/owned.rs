//! Filling a new folder for another user, before any process of theirs can reach it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{fchown, lchown};
use std::path::Path;

use crate::error::{Cannot, Result};

pub struct OwnedFolder<'a> {
    pub path: &'a Path,
    pub uid: u32,
    pub gid: u32,
}

impl<'a> OwnedFolder<'a> {
    /// For a sandbox, whose gid is its uid.
    pub fn new(path: &'a Path, uid: u32) -> Self {
        Self { path, uid, gid: uid }
    }

    pub fn folder(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut folder, path) = (self.path.to_owned(), path.as_ref());
        for name in path {
            folder.push(name);
            match fs::create_dir(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                made => made
                    .and_then(|()| lchown(&folder, Some(self.uid), Some(self.gid)))
                    .cannot(format_args!("create {}", path.display()))?,
            }
        }
        Ok(())
    }

    pub fn file(&self, path: impl AsRef<Path>) -> Result<File> {
        let path = path.as_ref();
        path.parent().map_or(Ok(()), |parent| self.folder(parent))?;
        let file = File::create(self.path.join(path));
        file.and_then(|file| fchown(&file, Some(self.uid), Some(self.gid)).map(|()| file))
            .cannot(format_args!("create {}", path.display()))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.file(path)?.write_all(content.as_ref()).cannot(format_args!("write {path}"))
    }

    /// The last step: the folder itself becomes theirs.
    pub fn hand_over(&self) -> Result<()> {
        lchown(self.path, Some(self.uid), Some(self.gid)).cannot("hand a folder over")
    }
}
