//! A managed repository's Git LFS objects: files named for the SHA-256 of their content.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Managed;
use crate::error::{Cannot, Result};
use crate::files::{OwnedFolder, read_beneath};

const OBJECTS: &str = "lfs/objects";

impl Managed {
    /// Links every object into a scratch repository. The files stay root's, and read-only.
    pub(super) fn lend_lfs_objects(&self, borrower: &OwnedFolder<'_>) -> Result<()> {
        for object in list(self.path()) {
            object.parent().map_or(Ok(()), |folder| borrower.folder(folder))?;
            fs::hard_link(self.path().join(&object), borrower.path.join(&object))
                .cannot("link an LFS object")?;
        }
        Ok(())
    }

    /// Gives a scratch repository its own copy of the object with this hash, if there is one.
    pub(super) fn copy_lfs_object(&self, hash: &str, to: &OwnedFolder<'_>) -> Result<()> {
        let object = path_of(hash);
        let Some(Ok(mut original)) = is_hash(hash).then(|| File::open(self.path().join(&object)))
        else {
            return Ok(());
        };
        io::copy(&mut original, &mut to.file(&object)?).map(drop).cannot("copy an LFS object")
    }

    /// Moves each object that does not match its name to `damaged`, and returns their names.
    pub fn set_damaged_lfs_objects_aside(&self) -> Result<Vec<PathBuf>> {
        let is_sound = |object: &Path| {
            let file = File::open(self.path().join(object));
            file.and_then(|file| copy_and_name(file, io::sink())).is_ok_and(|name| name == object)
        };
        let (mut damaged, aside) = (list(self.path()), self.path().join("damaged"));
        damaged.retain(|object| !is_sound(object));
        for object in &damaged {
            let place = aside.join(object.file_name().unwrap_or_default());
            fs::create_dir_all(&aside)
                .and_then(|()| fs::rename(self.path().join(object), place))
                .cannot("set a damaged LFS object aside")?;
        }
        Ok(damaged)
    }

    /// Copies in, durably, the new objects in the git directory `from`, which someone else wrote.
    pub fn adopt_lfs_objects(&self, from: &Path) -> Result<()> {
        let adopt = |object: &Path| -> io::Result<()> {
            let target = self.path().join(object);
            let folder = target.parent().unwrap_or(self.path());
            fs::create_dir_all(folder)?;
            let mut copy = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o444))
                .tempfile_in(self.path().join("lfs"))?;
            if *object != copy_and_name(read_beneath(File::open(from)?, object)?, &mut copy)? {
                return Err(io::Error::other("its content does not match its name"));
            }
            copy.as_file().sync_all()?;
            copy.persist(&target)?;
            File::open(folder)?.sync_all()
        };
        let mut new = list(from).into_iter().filter(|object| !self.path().join(object).exists());
        new.try_for_each(|object| adopt(&object).cannot(format_args!("store {}", object.display())))
    }
}

/// Returns the path that an object with this content has.
fn copy_and_name(from: File, mut to: impl Write) -> io::Result<PathBuf> {
    let (mut from, mut hash) = (BufReader::with_capacity(1 << 20, from), Sha256::new());
    while let chunk @ [_, ..] = from.fill_buf()? {
        hash.update(chunk);
        to.write_all(chunk)?;
        let count = chunk.len();
        from.consume(count);
    }
    Ok(path_of(&hex::encode(hash.finalize())))
}

/// The objects in a git directory, as paths within it.
fn list(git_dir: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let files = inside(git_dir.join(OBJECTS)).flat_map(inside).flat_map(inside);
    let names = files.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()));
    names.filter(|name| is_hash(name)).map(|name| path_of(&name)).collect()
}

fn is_hash(name: &str) -> bool {
    name.len() == 64 && hex::decode(name).is_ok()
}

fn path_of(hash: &str) -> PathBuf {
    [OBJECTS, hash.get(..2).unwrap_or_default(), hash.get(2..4).unwrap_or_default(), hash]
        .iter()
        .collect()
}
