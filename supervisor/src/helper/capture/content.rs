//! Turning candidate files into blobs. Git does it, so that every attribute means what it does to
//! git, but with an index that holds only the candidates.

use std::path::Path;

use git2::Index;

use super::candidates::Found;
use super::notices::Notices;
use crate::error::Result;
use crate::git::program::Run;
use crate::helper::edits::Edits;
use crate::helper::job::{LIVE, OUT};
use crate::helper::objects::{Entry, GIT_DIR, Objects, as_path};
use crate::records::Reason;

/// From this many files on, one stream into a pack beats a loose object for each.
const MANY: usize = 100;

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

    let stream_from = if found.candidates.len() < MANY {
        "core.bigFileThreshold=1m"
    } else {
        "core.bigFileThreshold=0"
    };
    let tree = Path::new(LIVE).join("tree");
    let mut git = objects.git(&[stream_from, &format!("lfs.storage={OUT}/lfs")]);
    git.current_dir(&tree).env("GIT_WORK_TREE", &tree).args([
        "update-index",
        "--add",
        "--remove",
        "-z",
        "--stdin",
    ]);
    git.feed(&paths).map_err(|error| {
        error.with_hint("nothing was deleted: mend that file in a `run`, and try again")
    })?;

    index.read(true)?;
    for (path, base) in &found.candidates {
        let stored =
            index.get_path(as_path(path), 0).map(|entry| Entry { mode: entry.mode, id: entry.id });
        if stored.is_none() {
            notices.add(path, Reason::RefusedName);
        }
        if stored != *base {
            edits.set(path, stored);
        }
    }
    Ok(edits)
}
