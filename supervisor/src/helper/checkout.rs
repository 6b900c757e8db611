//! Writing a layer: the difference between two trees, laid out as an overlay's lower folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use git2::Index;
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::job::{Checkout, LOWERS, OUT};
use super::objects::{Entry, GIT_DIR, Objects, as_path, join, shown};
use crate::error::{Cannot, Result};
use crate::git::program::Run;
use crate::names::ObjectId;

const ATTRIBUTES: &[u8] = b".gitattributes";

pub fn run(objects: &Objects, job: &Checkout) -> Result<bool> {
    let (tree, index) = (Path::new(OUT).join("tree"), Path::new(OUT).join("git/index"));
    std::env::set_current_dir(&tree).cannot("enter the layer")?;
    let git = |index: &Path| {
        let mut git = objects.git(&["checkout.workers=0"]);
        git.env("GIT_WORK_TREE", &tree).env("GIT_INDEX_FILE", index);
        git
    };
    let Some(index_below) = index_below() else {
        return git(&index)
            .args(["read-tree", "--reset", "-u", job.to.as_str()])
            .text()
            .map(|_| true);
    };

    let difference = Difference::between(objects, &job.from, &job.to)?;
    if job.max_files.is_some_and(|most| difference.written.len() > most) {
        return Ok(false);
    }
    let written = difference.write(git)?;
    if job.index != job.from {
        fs::copy(index_below, &index).cannot("copy the index")?;
        stage(&index, &Difference::between(objects, &job.from, &job.index)?, &written)?;
    }
    Ok(true)
}

fn stage(index: &Path, staged: &Difference, written: &Index) -> Result<()> {
    let mut index = Index::open(index)?;
    for path in &staged.removed {
        index.remove_dir(as_path(path), 0)?;
        index.remove_path(as_path(path))?;
    }
    for (path, entry) in &staged.written {
        // What git has just checked out comes with stat data, which spares `git status` a read.
        let fresh = written
            .get_path(as_path(path), 0)
            .filter(|fresh| (fresh.id, fresh.mode) == (entry.id, entry.mode));
        index.add(&fresh.unwrap_or_else(|| entry.in_index(path)))?;
    }
    Ok(index.write()?)
}

/// The index that shows through the layers below. `None` if this is the bottom one.
fn index_below() -> Option<PathBuf> {
    let layers = (0..)
        .map(|number| Path::new(LOWERS).join(number.to_string()))
        .take_while(|layer| layer.exists());
    layers.map(|layer| layer.join("git/index")).find(|index| index.exists())
}

#[derive(Default)]
struct Difference {
    written: Vec<(Vec<u8>, Entry)>,
    /// Files and whole folders that are gone, or whose name now has the other kind.
    removed: Vec<Vec<u8>>,
}

impl Difference {
    fn between(objects: &Objects, from: &ObjectId, to: &ObjectId) -> Result<Self> {
        let mut difference = Self::default();
        difference.compare(
            objects,
            b"",
            Some(Entry::tree(from.oid()?)),
            Entry::tree(to.oid()?),
            false,
        )?;
        Ok(difference)
    }

    /// Opens only the folders that differ, unless told to write `everything`.
    fn compare(
        &mut self,
        objects: &Objects,
        folder: &[u8],
        from: Option<Entry>,
        to: Entry,
        everything: bool,
    ) -> Result<()> {
        if from == Some(to) && !everything {
            return Ok(());
        }
        let (from, to) = (objects.list(from)?, objects.list(Some(to))?);
        // Other attributes can give the same blob other bytes on disk.
        let everything = everything || from.get(ATTRIBUTES) != to.get(ATTRIBUTES);
        let gone = from
            .iter()
            .filter(|(name, old)| to.get(*name).is_none_or(|new| new.is_tree() != old.is_tree()));
        self.removed.extend(gone.map(|(name, _)| join(folder, name)));
        for (name, &new) in &to {
            let old = from.get(name).copied();
            if new.is_tree() {
                self.compare(objects, &join(folder, name), old, new, everything)?;
            } else if old != Some(new) || everything || name == ATTRIBUTES {
                // Git needs the attributes on the way to each file, changed or not.
                self.written.push((join(folder, name), new));
            }
        }
        Ok(())
    }

    /// Returns an index of what it wrote.
    fn write(&self, git: impl Fn(&Path) -> Command) -> Result<Index> {
        let path = Path::new(GIT_DIR).join("written");
        let mut index = Index::open(&path)?;
        if !self.written.is_empty() {
            self.written.iter().try_for_each(|(path, entry)| index.add(&entry.in_index(path)))?;
            index.write()?;
            git(&path).args(["checkout-index", "--all", "--index"]).text()?;
            index.read(true)?;
        }
        // A file or folder of this layer hides one of the other kind below it by itself.
        for gone in self.removed.iter().filter(|path| as_path(path).symlink_metadata().is_err()) {
            whiteout(as_path(gone)).cannot(format_args!("hide {:?}", shown(gone)))?;
        }
        Ok(index)
    }
}

fn whiteout(path: &Path) -> std::io::Result<()> {
    // A source's tree can hold any name. Git checks those that it writes.
    if path
        .components()
        .any(|part| !matches!(part, std::path::Component::Normal(name) if name != ".git"))
    {
        return Err(std::io::ErrorKind::InvalidFilename.into());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}
