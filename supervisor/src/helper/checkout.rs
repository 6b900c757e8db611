//! Writing a layer: the difference between two trees, laid out as an overlay's lower folder.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use git2::{Index, IndexTime};
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, mknodat, utimensat};
use sha1::{Digest, Sha1};

use super::difference::Difference;
use super::job::{CheckedOut, Checkout, OBJECTS, OUT, STORE, base_index};
use super::objects::{Entry, GIT_DIR, Objects, as_path, shown};
use super::staleness::outdates_setup;
use super::watching::{TREES, is_worth_watching};
use super::{fsmonitor, hidden};
use crate::error::{Cannot, Result};
use crate::git::program::Run;

pub fn run(objects: &Objects, job: &Checkout) -> Result<CheckedOut> {
    let Some(difference) = layer(objects, job, Vec::new())? else {
        return Ok(CheckedOut { written: false, outdates_setup: true });
    };
    reveal(objects, job)?;
    Ok(CheckedOut { written: true, outdates_setup: outdates_setup(objects, job, &difference)? })
}

/// Writes the layer, with the files `again` even if they do not differ, and stays in its tree.
/// `None` if too many differ.
pub fn layer(
    objects: &Objects,
    job: &Checkout,
    again: Vec<(Vec<u8>, Entry)>,
) -> Result<Option<Difference>> {
    std::env::set_current_dir(Path::new(OUT).join("tree")).cannot("enter the layer")?;
    let lfs = Path::new(GIT_DIR).join("lfs");
    fs::create_dir(&lfs)
        .and_then(|()| symlink(Path::new(STORE).join("lfs/objects"), lfs.join("objects")))
        .cannot("link the LFS objects")?;
    if base_index().is_none() {
        let index = own_index()?;
        git(objects, &index).args(["read-tree", "--reset", "-u", job.to.as_str()]).text()?;
        backdate(&index)?;
        prime(objects, &index)?;
        return Ok(Some(Difference::default()));
    }

    let mut difference = Difference::between(objects, &job.from, &job.to)?;
    if job.max_files.is_some_and(|most| difference.written.len() > most) {
        return Ok(None);
    }
    difference.written.extend(again);
    difference.written.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    difference.written.dedup();
    write(&difference, git(objects, &Path::new(GIT_DIR).join("index")))?;
    if job.index != job.from {
        stage(objects, job)?;
    }
    Ok(Some(difference))
}

/// The layer's index, which starts as a copy of the one below.
pub fn own_index() -> Result<PathBuf> {
    let index = Path::new(OUT).join("git/index");
    if let Some(below) = base_index().filter(|_| !index.exists()) {
        fs::copy(below, &index).cannot("copy the index")?;
    }
    Ok(index)
}

fn git(objects: &Objects, index: &Path) -> Command {
    // A pointer that an agent wrote by hand, to nothing, is shown as what it is.
    let mut git = objects.git(&["checkout.workers=0", "lfs.skipDownloadErrors=true"]);
    git.env("GIT_WORK_TREE", Path::new(OUT).join("tree")).env("GIT_INDEX_FILE", index);
    git
}

/// As "to be added", ignored files show in a reviewer's `git status` and `git diff`. Not for a
/// writer, whose `git stash` would refuse them, and whose `git reset --hard` would delete them.
fn reveal(objects: &Objects, job: &Checkout) -> Result<()> {
    let mut hidden = hidden::find(objects, &job.index, &job.to)?;
    hidden.retain(|path| as_path(path).symlink_metadata().is_ok());
    if hidden.is_empty() {
        return Ok(());
    }
    let mut git = git(objects, &own_index()?);
    git.args(["--literal-pathspecs", "add", "--intent-to-add", "--force"]);
    git.args(["--pathspec-from-file=-", "--pathspec-file-nul"]).feed(&hidden.join(&0)).map(drop)
}

fn write(difference: &Difference, mut git: Command) -> Result<()> {
    if !difference.written.is_empty() {
        let mut index = Index::open(&Path::new(GIT_DIR).join("index"))?;
        difference.written.iter().try_for_each(|(path, entry)| index.add(&entry.in_index(path)))?;
        index.write()?;
        git.args(["checkout-index", "--all"]).text()?;
    }
    // A file or folder of this layer hides one of the other kind below it by itself.
    for gone in difference.removed.iter().filter(|path| as_path(path).symlink_metadata().is_err()) {
        whiteout(as_path(gone)).cannot(format_args!("hide {:?}", shown(gone)))?;
    }
    Ok(())
}

fn whiteout(path: &Path) -> io::Result<()> {
    // A source's tree can hold any name. Git checks those that it writes.
    if path.components().any(|part| !matches!(part, Component::Normal(name) if name != ".git")) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// The entries that change get no stat data, so that git compares their content.
fn stage(objects: &Objects, job: &Checkout) -> Result<()> {
    let old = Difference::between(objects, &job.index, &job.from)?.written;
    let new = Difference::between(objects, &job.from, &job.index)?.written;
    // Mode 0 removes an entry.
    let lines = old
        .into_iter()
        .map(|(path, entry)| (path, 0, entry.id))
        .chain(new.into_iter().map(|(path, entry)| (path, entry.mode, entry.id)));
    let input: Vec<u8> = lines
        .flat_map(|(path, mode, id)| {
            [format!("{mode:o} {id}\t").into_bytes(), path, vec![0]].concat()
        })
        .collect();
    let index = own_index()?;
    let update = ["-c", "index.skipHash=true", "update-index", "-z", "--index-info"];
    keeping_caches(git(objects, &index), &index).args(update).feed(&input)?;
    seal(&index).cannot("finish the index")
}

/// Has a large index record that every file is as it says, and that there is no other. Git ties
/// that to the worktree's path, so it looks at the tree where sandboxes will have it.
fn prime(objects: &Objects, index: &Path) -> Result<()> {
    let shown = fs::read_dir(TREES).into_iter().flatten().flatten().next();
    let Some(shown) = shown.filter(|_| is_worth_watching(index)) else { return Ok(()) };
    let mut git = keeping_caches(objects.git(&["core.untrackedCache=true"]), index);
    git.env("GIT_DIR", Path::new(OUT).join("git")).env("GIT_OBJECT_DIRECTORY", OBJECTS);
    git.env("GIT_WORK_TREE", shown.path()).current_dir(shown.path());
    git.args(["status", "--porcelain", "--ignore-submodules"]).feed(b"").map(drop)
}

/// Git drops what [`prime`] recorded from an index that it writes with no monitor.
fn keeping_caches(mut git: Command, index: &Path) -> Command {
    let settings = is_worth_watching(index).then(fsmonitor::at_rest);
    git.args(settings.iter().flatten().flat_map(|setting| ["-c", setting]));
    git
}

/// Writes the checksum that ends an index, and that libgit2 insists on. Git would spend most of its
/// time on that, with a SHA-1 that looks for collisions.
fn seal(index: &Path) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(index)?;
    let length = file.metadata()?.len().saturating_sub(Sha1::output_size() as u64);
    let (mut hash, mut content) =
        (Sha1::new(), BufReader::with_capacity(1 << 16, (&file).take(length)));
    while let chunk @ [_, ..] = content.fill_buf()? {
        let count = chunk.len();
        hash.update(chunk);
        content.consume(count);
    }
    file.write_all(&hash.finalize())
}

/// Git distrusts a file from the same second as its index, so every task's first `git status`
/// would read all those again. This moves them to the end of the second before.
fn backdate(path: &Path) -> Result<()> {
    let second =
        File::open(path).and_then(|index| index.metadata()).cannot("read the index")?.mtime();
    let before = Timespec { tv_sec: second - 1, tv_nsec: 999_999_999 };
    let mut index = Index::open(path)?;
    let recent: Vec<_> =
        index.iter().filter(|entry| i64::from(entry.mtime.seconds()) >= second).collect();
    for mut entry in recent {
        let (file, times) =
            (as_path(&entry.path), Timestamps { last_access: before, last_modification: before });
        utimensat(CWD, file, &times, AtFlags::SYMLINK_NOFOLLOW).cannot("set a file's time")?;
        let found = file.symlink_metadata().cannot("read a file's time")?;
        entry.mtime = IndexTime::new(found.mtime() as i32, found.mtime_nsec() as u32);
        entry.ctime = IndexTime::new(found.ctime() as i32, found.ctime_nsec() as u32);
        index.add(&entry)?;
    }
    // Replacing entries dropped the trees that the index had cached, which git uses to skip folders.
    index.write_tree_to(&git2::Repository::open_bare(GIT_DIR)?)?;
    Ok(index.write()?)
}
