//! `core.fsmonitor` for an agent's git, answered from the task's upper, so that `git status` need
//! not look at every file of a large tree. It runs in the agent's sandbox, and no checkpoint
//! depends on it.
//!
//! Git asks what has changed since it last looked. The answer here needs no memory: it is every
//! path at which the tree or the index may differ from the base. At all other paths the two agree.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix_ignore::Search;

use super::capture::candidates::{kind, list, tree};
use super::objects::{as_path, join};
use super::watching::{CHANGES, TREES};
use crate::error::{Cannot, Error, Result};
use crate::git::program::{self, Run};
use crate::patterns;

/// The tokens that git hands back. After a folder of the base was renamed or made again, what git
/// remembers of the folders within it may be of others, so from then on it has to look itself.
const IN_PLACE: &str = "in-place";
const DISPLACED: &str = "displaced";

/// The settings with which git keeps what a base's index has ready, while nothing changes.
pub fn at_rest() -> [String; 2] {
    [format!("core.fsmonitor=printf '{IN_PLACE}\\0'; :"), "core.fsmonitorHookVersion=2".into()]
}

/// See "fsmonitor-watchman" in githooks(5). If this fails, git looks itself.
pub fn answer(repository: &Path, base: &OsStr, token: &OsStr) -> Result<()> {
    let (top, changes) = (Path::new(TREES).join(repository), Path::new(CHANGES).join(repository));
    let layers = (0..).map(|number| changes.join(number.to_string()));
    let layers: Vec<_> = layers.take_while(|layer| layer.exists()).collect();
    let (upper, lowers) = layers.split_first().ok_or_else(|| Error::failed("there is no upper"))?;

    // The agent's linked worktrees have the same configuration.
    let is_watched = token != DISPLACED && std::env::current_dir().is_ok_and(|here| here == top);
    let mut walk = Walk { top, upper, lowers, ignores: Search::default(), touched: Vec::new() };
    let is_in_place = is_watched && walk.folder(b"").unwrap_or(false);
    let token = if is_in_place { IN_PLACE } else { DISPLACED };
    let paths = match asking_git().filter(|git| is_in_place && copes_with_a_monitor(git)) {
        Some(git) => [walk.touched, staged(&git, upper, base)?].concat(),
        None => b"/\0".into(),
    };
    io::stdout().write_all(&[token.as_bytes(), b"\0", &paths].concat()).cannot("answer git")
}

/// A sandbox can have several.
fn asking_git() -> Option<PathBuf> {
    std::env::var_os("GIT_EXEC_PATH").map(|folder| Path::new(&folder).join("git"))
}

/// Before 2.43, `git diff` takes a file that the monitor vouches for as deleted, at random.
fn copes_with_a_monitor(git: &Path) -> bool {
    Command::new(git).arg("version").text().is_ok_and(|said| program::is_at_least(&said, [2, 43]))
}

/// The paths at which the index differs from the base. A file that was added and then deleted
/// leaves no trace in the upper.
fn staged(git: &Path, upper: &Path, base: &OsStr) -> Result<Vec<u8>> {
    if std::env::var_os("GIT_INDEX_FILE").is_none() && !upper.join("git/index").exists() {
        return Ok(Vec::new());
    }
    let mut git = Command::new(git);
    git.args(["-c", "core.fsmonitor=false", "diff-index", "--cached", "--name-only", "-z"]);
    git.arg(base).arg("--").feed(b"")
}

struct Walk<'a> {
    top: PathBuf,
    upper: &'a Path,
    lowers: &'a [PathBuf],
    ignores: Search,
    /// Each ended by a NUL. One that ends in a slash stands for all that is tracked beneath it.
    touched: Vec<u8>,
}

impl Walk<'_> {
    /// False if a folder is displaced.
    fn folder(&mut self, folder: &[u8]) -> io::Result<bool> {
        let (rules, depth) =
            (self.top.join(as_path(&join(folder, b".gitignore"))), self.ignores.patterns.len());
        if kind(&rules).is_some_and(|kind| kind.is_file()) {
            let text = fs::read(&rules)?;
            let added =
                self.ignores.add_patterns_buffer(&text, rules, Some(&self.top), Default::default());
            added.map_err(|_| io::ErrorKind::InvalidData)?;
        }
        // Any name in it has git list the folder again, though it may be empty by now.
        self.touch(&join(folder, b"x"), b"");
        for (name, kind) in list(&tree(self.upper, folder))? {
            let path = join(folder, &name);
            if !kind.is_some_and(|kind| kind.is_dir())
                || patterns::lists(&self.ignores, &path, true)
            {
                self.touch(&path, b"");
                self.touch(&path, b"/");
            } else if !(self.is_in_place(&path)? && self.folder(&path)?) {
                return Ok(false);
            }
        }
        self.ignores.patterns.truncate(depth);
        Ok(true)
    }

    /// An overlay gives a folder the inode number of the lower one that it sits on, or else its own.
    fn is_in_place(&self, folder: &[u8]) -> io::Result<bool> {
        let inode = |path: PathBuf| path.symlink_metadata().map(|found| found.ino());
        let below = self.lowers.iter().find_map(|lower| inode(tree(lower, folder)).ok());
        let expected = below.map_or_else(|| inode(tree(self.upper, folder)), Ok)?;
        Ok(inode(self.top.join(as_path(folder)))? == expected)
    }

    fn touch(&mut self, path: &[u8], end: &[u8]) {
        self.touched.extend([path, end, b"\0"].concat());
    }
}
