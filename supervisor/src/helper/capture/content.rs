//! Turning candidate files into blobs. Git does it, so that every attribute means what it does to
//! git, but with an index that holds only the candidates.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use git2::Index;

use super::candidates::{Found, kind, shows_through, tree};
use super::notices::Notices;
use crate::error::Result;
use crate::git::program::Run;
use crate::helper::edits::Edits;
use crate::helper::job::{LIVE, OUT, UPPER, base_index, lowers};
use crate::helper::objects::{Entry, GIT_DIR, Objects, as_path};
use crate::records::Reason;

/// From this many files on, one stream into a pack beats a loose object for each.
const MANY: usize = 100;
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

    // Git leaves line endings alone in a file whose blob has CRLF, so it needs the base's entries.
    found.candidates.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let mut index = Index::open(&Path::new(GIT_DIR).join("index"))?;
    let mut paths = Vec::new();
    for (path, base) in &found.candidates {
        base.map_or(Ok(()), |base| index.add(&base.in_index(path)))?;
        paths.extend(path.iter().chain(b"\0"));
    }
    index.write()?;

    let is_few = found.candidates.len() < MANY;
    let is_huge =
        |path: &[u8]| tree(LIVE, path).symlink_metadata().is_ok_and(|found| found.len() > HUGE);
    let settings = [
        if is_few { "core.bigFileThreshold=1m" } else { "core.bigFileThreshold=0" },
        if is_few && found.candidates.iter().any(|(path, _)| is_huge(path)) {
            "pack.compression=0"
        } else {
            "pack.compression=1"
        },
        &format!("lfs.storage={OUT}/lfs"),
    ];
    let mut git = in_live_tree(objects, &settings);
    git.args(["update-index", "--add", "--remove", "-z", "--stdin"]);
    git.feed(&paths).map_err(|error| {
        error.with_hint("nothing was deleted: mend that file in a `run`, and try again")
    })?;

    index.read(true)?;
    let mut changed = Vec::new();
    for (path, base) in &found.candidates {
        let stored =
            index.get_path(as_path(path), 0).map(|entry| Entry { mode: entry.mode, id: entry.id });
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
