//! A source that is someone's working tree. It is only ever read, and as them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::AsUser;
use super::program::Run;
use crate::error::Result;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The index of about a thousand files, which `git status` gets through in a few milliseconds.
const SMALL_INDEX: u64 = 100 << 10;

pub struct Checkout<'a> {
    pub path: &'a Path,
    pub user: &'a AsUser,
}

impl Checkout<'_> {
    /// The names of the filters that git is set up to run here.
    pub fn filters(&self) -> Vec<String> {
        let listed = self
            .user
            .git(self.path)
            .args(["config", "--name-only", "--get-regexp", r"^filter\."])
            .text()
            .unwrap_or_default();
        let names = listed
            .lines()
            .filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned()));
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn is_small(&self) -> bool {
        self.path.join(".git/index").metadata().map_or(true, |index| index.len() <= SMALL_INDEX)
    }

    /// Whether it has changes that are not committed. Runs none of its filters.
    pub fn is_dirty(&self) -> bool {
        let mut git = self.user.git(self.path);
        for name in self.filters() {
            for setting in ["clean=", "process=", "required=false"] {
                git.args(["-c", &format!("filter.{name}.{setting}")]);
            }
        }
        git.args(["status", "--porcelain", "--ignore-submodules=dirty"])
            .text()
            .is_ok_and(|changes| !changes.is_empty())
    }

    /// The ignored files that its `.worktreeinclude` lists.
    pub fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.path.join(INCLUDE_FILE).is_file() {
            return Ok(Vec::new());
        }
        let matching = |rules: &str| -> Result<BTreeSet<PathBuf>> {
            let names = self
                .user
                .git(self.path)
                .args(["ls-files", "-z", "--others", "--ignored", rules])
                .feed(b"")?;
            Ok(names
                .split(|&byte| byte == 0)
                .filter(|name| !name.is_empty())
                .map(|name| OsStr::from_bytes(name).into())
                .collect())
        };
        let listed = matching(&format!("--exclude-from={INCLUDE_FILE}"))?;
        Ok(listed.intersection(&matching("--exclude-standard")?).cloned().collect())
    }
}
