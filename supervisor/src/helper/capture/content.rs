//! Turning candidate files into blobs. Git does it, so that every attribute means what it does to
//! git, but with an index that holds only the candidates.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::thread;

use git2::Index;
use parking_lot::Mutex;

use super::candidates::{Found, kind, shows_through, tree};
use super::notices::Notices;
use crate::error::Result;
use crate::git::program::Run;
use crate::helper::edits::Edits;
use crate::helper::job::{LIVE, OUT, UPPER, base_index, lowers};
use crate::helper::objects::{Entry, GIT_DIR, Objects, as_path};
use crate::parallel;
use crate::records::Reason;

/// From this many files on, one stream into a pack beats a loose object for each.
const MANY: usize = 100;
/// How many files one git gets. Its time to stream them grows with the square of their number.
const BATCH: RangeInclusive<usize> = 500..=5000;
/// Such a file is nearly always compressed already, and zlib takes 30 s a gigabyte to find out.
const HUGE: u64 = 64 << 20;
/// The attributes that decide what blob a file gives.
const CONVERSIONS: [&str; 6] = ["text", "crlf", "eol", "ident", "filter", "working-tree-encoding"];

pub fn store(objects: &Objects, mut found: Found, notices: &mut Notices) -> Result<Edits> {
    let mut edits = Edits::default();
    found.removed.iter().for_each(|path| edits.set(path, None));
    if found.candidates.is_empty() {
        return Ok(edits);
    }

    found.candidates.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let mut changed = Vec::new();
    for ((path, base), stored) in found.candidates.iter().zip(hash(objects, &found.candidates)?) {
        if stored.is_none() {
            notices.add(path, Reason::RefusedName);
        }
        changed.extend((stored != *base).then_some((&path[..], base.is_some(), stored)));
    }
    let tracked = changed.iter().filter(|(_, is_tracked, _)| *is_tracked);
    let spared = merely_not_normalised(objects, tracked.map(|(path, ..)| *path))?;
    changed
        .iter()
        .filter(|(path, ..)| !spared.contains(path))
        .for_each(|(path, _, stored)| edits.set(path, *stored));
    Ok(edits)
}

/// What each of the files is stored as. `None` for one whose name git refuses.
fn hash(objects: &Objects, files: &[(Vec<u8>, Option<Entry>)]) -> Result<Vec<Option<Entry>>> {
    let is_few = files.len() < MANY;
    let is_huge =
        |path: &[u8]| tree(LIVE, path).symlink_metadata().is_ok_and(|found| found.len() > HUGE);
    let settings = [
        if is_few { "core.bigFileThreshold=1m" } else { "core.bigFileThreshold=0" },
        if is_few && files.iter().any(|(path, _)| is_huge(path)) {
            "pack.compression=0"
        } else {
            "pack.compression=1"
        },
        &format!("lfs.storage={OUT}/lfs"),
    ];
    let cores = if is_few { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
    let size = files.len().div_ceil(cores).clamp(*BATCH.start(), *BATCH.end());
    let batches = files.chunks(size).enumerate().map(|(number, files)| {
        let index = Path::new(GIT_DIR).join(format!("index-{number}"));
        (Mutex::new(in_live_tree(objects, &settings)), index, files)
    });
    let each = parallel::map(&batches.collect::<Vec<_>>(), |(git, index, files)| {
        hash_batch(&mut git.lock(), index, files)
    });
    Ok(each?.concat())
}

fn hash_batch(
    git: &mut Command,
    index_file: &Path,
    files: &[(Vec<u8>, Option<Entry>)],
) -> Result<Vec<Option<Entry>>> {
    // Git leaves line endings alone in a file whose blob has CRLF, so it needs the base's entries.
    let (mut index, mut paths) = (Index::open(index_file)?, Vec::new());
    for (path, base) in files {
        base.map_or(Ok(()), |base| index.add(&base.in_index(path)))?;
        paths.extend(path.iter().chain(b"\0"));
    }
    index.write()?;
    git.env("GIT_INDEX_FILE", index_file);
    git.args(["update-index", "--add", "--remove", "-z", "--stdin"]).feed(&paths).map_err(
        |error| error.with_hint("nothing was deleted: mend that file in a `run`, and try again"),
    )?;
    index.read(true)?;
    let stored = files.iter().map(|(path, _)| index.get_path(as_path(path), 0));
    Ok(stored.map(|entry| entry.map(|it| Entry { mode: it.mode, id: it.id })).collect())
}

/// Those of `changed` that nobody touched, and whose attributes are as in the base. They differ
/// only because the base holds what git would not store today, which is not this task's doing.
fn merely_not_normalised<'a>(
    objects: &Objects,
    changed: impl Iterator<Item = &'a [u8]>,
) -> Result<BTreeSet<&'a [u8]>> {
    let lowers: Vec<_> = lowers().collect();
    let untouched: Vec<_> = changed
        .filter(|path| kind(&tree(UPPER, path)).is_none() && shows_through(path, &lowers))
        .collect();
    let Some(base_index) = base_index().filter(|_| !untouched.is_empty()) else {
        return Ok(BTreeSet::new());
    };

    let attributes = |in_base: bool| {
        let mut git = in_live_tree(objects, &[]);
        git.envs(in_base.then_some(("GIT_INDEX_FILE", &base_index))).args([
            "check-attr",
            "-z",
            "--stdin",
        ]);
        git.args(in_base.then_some("--cached")).args(CONVERSIONS).feed(&untouched.join(&0))
    };
    let (before, after) = (attributes(true)?, attributes(false)?);
    // Three fields for each attribute of each path.
    let [before, after] =
        [&before, &after].map(|output| output.split(|&byte| byte == 0).collect::<Vec<_>>());
    let pairs = before.chunks(3 * CONVERSIONS.len()).zip(after.chunks(3 * CONVERSIONS.len()));
    Ok(untouched
        .iter()
        .zip(pairs)
        .filter(|(_, (before, after))| before == after)
        .map(|(path, _)| *path)
        .collect())
}

fn in_live_tree(objects: &Objects, settings: &[&str]) -> Command {
    let mut git = objects.git(settings);
    git.current_dir(tree(LIVE, b"")).env("GIT_WORK_TREE", tree(LIVE, b""));
    git
}
