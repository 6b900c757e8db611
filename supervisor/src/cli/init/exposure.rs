//! What the policy will give a sandbox, and the checks that each host path passes to get in.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use leasehold_policies::Sources;

use super::owner::Owner;
use super::places::beneath;

/// The default policy's PATH.
pub const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// In a home folder, these hold many programs' files, and so their credentials.
const SHARED: [&str; 5] = [".cache", ".config", ".local", ".local/bin", ".local/share"];

pub struct Exposure<'a> {
    pub owner: &'a Owner,
    pub scratch: BTreeSet<PathBuf>,
    pub read: BTreeSet<PathBuf>,
    pub copy: BTreeSet<PathBuf>,
    pub deny: BTreeSet<PathBuf>,
    /// In front of the system's.
    pub path: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// In front of `path`, in the modes that run the tree's code anyway.
    pub tree_path: Option<String>,
    /// For those modes alone, too.
    pub tree_variables: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

impl<'a> Exposure<'a> {
    pub fn new(owner: &'a Owner) -> Self {
        Self {
            owner,
            scratch: BTreeSet::new(),
            read: BTreeSet::new(),
            copy: BTreeSet::new(),
            deny: BTreeSet::new(),
            path: Vec::new(),
            variables: BTreeMap::new(),
            tree_path: None,
            tree_variables: BTreeMap::new(),
            notes: Vec::new(),
        }
    }

    pub fn read(&mut self, path: &Path) {
        if !self.shows(path) && self.admits(path) {
            self.read.insert(path.to_owned());
        }
    }

    pub fn copy(&mut self, folder: &Path) {
        // A copy has all the rights of the folder's owner.
        if !folder.metadata().is_ok_and(|found| found.is_dir() && found.uid() == self.owner.uid) {
            self.leave_out(folder, "it is not a folder of the owner's");
        } else if self.admits(folder) {
            self.copy.insert(folder.to_owned());
        }
    }

    /// A name without `*` is denied even if there is no such file yet.
    pub fn deny(&mut self, folder: &Path, patterns: &[impl AsRef<str>]) {
        let (wild, plain): (Vec<_>, Vec<_>) =
            patterns.iter().map(AsRef::as_ref).partition(|pattern| pattern.contains('*'));
        let paths = plain.iter().map(|name| folder.join(name)).chain(beneath(folder, &wild));
        let paths: Vec<_> = paths.filter(|path| self.shows(path) && can_be_named(path)).collect();
        self.deny.extend(paths);
    }

    /// Adds `folder` to PATH, behind those added before.
    pub fn search(&mut self, folder: &Path) {
        let known = self.folders().any(|known| known == folder);
        if !known && can_be_named(folder) && !folder.to_string_lossy().contains(':') {
            self.path.push(folder.to_owned());
        }
    }

    pub fn set(&mut self, name: &str, value: impl Display) {
        self.variables.insert(name.to_owned(), value.to_string());
    }

    pub fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
    }

    /// The folders of PATH.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.path.iter().map(PathBuf::as_path).chain(SYSTEM_PATH.map(Path::new))
    }

    /// The program that a sandbox would run by this name.
    pub fn which(&self, name: &str) -> Option<PathBuf> {
        self.folders().map(|folder| folder.join(name)).find(|file| self.can_run(file))
    }

    pub fn can_run(&self, file: &Path) -> bool {
        self.shows(file)
            && file
                .canonicalize()
                .is_ok_and(|real| real.is_file() && (self.read.contains(file) || self.shows(&real)))
    }

    fn shows(&self, path: &Path) -> bool {
        path.ancestors().any(|above| {
            ["/usr", "/bin", "/sbin"].map(Path::new).contains(&above)
                || self.read.contains(above)
                || self.copy.contains(above)
        })
    }

    /// Says why, if it does not.
    pub fn admits(&mut self, path: &Path) -> bool {
        let (Ok(real), Ok(found)) = (path.canonicalize(), path.metadata()) else { return false };
        let home = &self.owner.home;
        let foreign = |link: &Path| {
            link.symlink_metadata()
                .is_ok_and(|link| link.is_symlink() && ![0, found.uid()].contains(&link.uid()))
        };
        let reason = if home.starts_with(&real) || SHARED.iter().any(|name| home.join(name) == real)
        {
            "it holds much more than a toolchain"
        } else if ![0, self.owner.uid].contains(&found.uid()) || path.ancestors().any(foreign) {
            "it is, or leads to, another user's"
        } else if !can_be_named(path) || !can_be_named(&real) {
            "a policy cannot name it"
        } else {
            return true;
        };
        self.leave_out(path, reason);
        false
    }

    fn leave_out(&mut self, path: &Path, reason: &str) {
        self.note(format_args!("{} is not exposed: {reason}", path.display()));
    }
}

fn can_be_named(path: &Path) -> bool {
    path.to_str().is_some_and(|path| {
        let text = format!("version = 1\nextends = []\nfilesystem.read = [{}]", quoted(path));
        Sources::gather("policy.toml".as_ref(), |_| Ok(text.clone())).is_ok()
    })
}

/// As a TOML string.
pub fn quoted(text: impl Display) -> String {
    toml::Value::String(text.to_string()).to_string()
}
