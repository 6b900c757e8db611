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

    /// Copies in, durably, the new objects in the git directory `from`, which someone else wrote.
    pub fn adopt_lfs_objects(&self, from: &Path) -> Result<()> {
        let adopt = |object: &Path| -> io::Result<()> {
            let (target, mut hash) = (self.path().join(object), Sha256::new());
            let folder = target.parent().unwrap_or(self.path());
            fs::create_dir_all(folder)?;
            let mut copy = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o444))
                .tempfile_in(self.path().join("lfs"))?;
            let mut original =
                BufReader::with_capacity(1 << 20, read_beneath(File::open(from)?, object)?);
            while let chunk @ [_, ..] = original.fill_buf()? {
                hash.update(chunk);
                copy.write_all(chunk)?;
                let count = chunk.len();
                original.consume(count);
            }
            if *object != path_of(&hex::encode(hash.finalize())) {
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
