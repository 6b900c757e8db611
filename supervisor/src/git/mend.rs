//! Putting a managed repository right, after a crash or after damage.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{AsUser, Managed, Source, Transport};
use crate::error::{Cannot, Result};
use crate::files::remove_tree;

impl Managed {
    /// Until this is dropped, no pack is merged into another and removed.
    pub fn hold_packs(&self) -> Result<File> {
        File::open(self.path()).and_then(|lock| lock.lock().map(|()| lock)).cannot("lock the packs")
    }

    /// Removes the locks and unfinished files of gits that were killed. None may be running.
    pub fn sweep(&self) {
        sweep(self.path(), 0, is_lock);
        sweep(&self.path().join("refs"), 16, is_lock);
        sweep(&self.path().join("objects"), 1, is_unfinished);
    }

    /// Moves these files of its `objects` to where git does not look. Returns those that were there.
    pub fn set_aside(&self, files: Vec<String>) -> Result<Vec<String>> {
        let (objects, aside) = (self.path().join("objects"), self.path().join("damaged"));
        let mut moved = Vec::new();
        for file in files {
            // A helper named it.
            let is_plain = file.split('/').all(|name| !["", ".."].contains(&name));
            if is_plain && objects.join(&file).is_file() {
                fs::create_dir_all(&aside)
                    .and_then(|()| {
                        fs::rename(objects.join(&file), aside.join(file.replace('/', "-")))
                    })
                    .cannot("set a damaged file aside")?;
                moved.push(file);
            }
        }
        Ok(moved)
    }

    /// Neither git nor libgit2 syncs what `init` writes, and without that it is no repository.
    pub(super) fn make_durable(&self) -> io::Result<()> {
        let parts = ["HEAD", "config", "objects", "refs", ".", "..", "../..", "../../.."];
        parts.iter().try_for_each(|part| File::open(self.path().join(part))?.sync_all())
    }
}

impl Transport {
    /// Fetches all that `wanted` leads to. A usual fetch would leave out what the refs claim is here.
    pub fn fetch_afresh(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        owner: &AsUser,
        wanted: &str,
    ) -> Result<()> {
        let path = managed.path().with_extension("afresh");
        let clear = || remove_tree(&path).cannot("remove a clone");
        clear()?;
        let fetched =
            Managed::create(&path).and_then(|new| self.fetch(&new, source, owner, wanted));
        fetched.and_then(|_| managed.adopt_packs(&path.join("objects"))).and(clear())
    }
}

/// Removes the files that `is_left` picks, in `folder` and `depth` levels beneath it.
fn sweep(folder: &Path, depth: u8, is_left: fn(&Path) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            depth.checked_sub(1).inspect(|&depth| sweep(&entry.path(), depth, is_left));
        } else if is_left(&entry.path()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_lock(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "lock")
}

fn is_unfinished(object: &Path) -> bool {
    match object.extension().and_then(|extension| extension.to_str()) {
        Some("keep") => true,
        Some("idx" | "rev") => !object.with_extension("pack").exists(),
        _ => object.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_")),
    }
}
