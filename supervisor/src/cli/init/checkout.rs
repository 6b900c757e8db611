//! The user's checkout, as git describes it to them. Tasks start from the base, so its files count.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_ignore::Search;

use super::owner::Owner;
use crate::error::{Code, Result};
use crate::git::program::Run;
use crate::patterns;

const USUAL_BRANCHES: [&str; 4] = ["main", "master", "trunk", "develop"];
const MAX_SUBMODULE_DEPTH: usize = 8;

pub struct Checkout<'a> {
    owner: &'a Owner,
    /// Absolute, and UTF-8.
    pub path: PathBuf,
    pub base: String,
    /// Those of the base.
    files: BTreeSet<String>,
    /// The paths of those that are initialised, nested ones too.
    pub submodules: Vec<String>,
}

/// The top of the checkout that holds `folder`.
pub fn top(owner: &Owner, folder: &Path) -> Result<PathBuf> {
    let top =
        owner.git(folder).args(["rev-parse", "--show-toplevel"]).feed(b"").map_err(|error| {
            Code::NotFound.error(
                format_args!("{} has no checkout in {}: {error}", owner.name, folder.display()),
                "run this in a git checkout of your own, or use `leasehold workspace add`",
            )
        })?;
    let top = String::from_utf8(top).map_err(|_| {
        Code::BadRequest.error("the checkout's path is not UTF-8", "rename its folder")
    })?;
    Ok(top.strip_suffix('\n').unwrap_or(&top).into())
}

impl<'a> Checkout<'a> {
    pub fn open(owner: &'a Owner, path: PathBuf, base: Option<String>) -> Result<Self> {
        let target = |name, prefix| {
            let target = owner.git(&path).args(["symbolic-ref", "--quiet", name]).text().ok()?;
            target.strip_prefix(prefix).map(str::to_owned)
        };
        let listing = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
        let branches = owner.git(&path).args(listing).text()?;
        let branches: Vec<_> = branches.lines().collect();
        let base = base.or_else(|| {
            let origin = target("refs/remotes/origin/HEAD", "refs/remotes/origin/");
            let current = target("HEAD", "refs/heads/");
            default_branch(&branches, origin.as_deref(), current.as_deref()).map(str::to_owned)
        });
        let hint = match branches.get(..8).unwrap_or(&branches) {
            [] => "make one with `git switch -c main`".to_owned(),
            some => format!("name one with `--base`: it has {}", some.join(", ")),
        };
        let Some(base) = base else {
            return Err(Code::BadRequest.error("the repository has no default branch", hint));
        };
        let tip = format!("refs/heads/{base}");
        let (files, links) = if branches.contains(&&*base) {
            list(owner, &path, &tip)?
        } else if branches.is_empty() && git2::Reference::is_valid_name(&tip) {
            Default::default()
        } else {
            let message = format_args!("the repository has no branch {base:?}");
            return Err(Code::NotFound.error(message, hint));
        };
        let submodules = initialised(owner, &path, links, MAX_SUBMODULE_DEPTH);
        Ok(Self { owner, path, base, files, submodules })
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    /// Whether the project has such a file at its top, if only uncommitted, or one folder down.
    pub fn uses(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
            || self.files().any(|file| file.split_once('/').map_or(file, |(_, rest)| rest) == name)
    }

    pub fn read(&self, file: &str) -> Option<String> {
        let blob = self.has(file).then(|| format!("refs/heads/{}:{file}", self.base))?;
        let text = self.owner.git(&self.path).args(["cat-file", "blob", &blob]).text().ok()?;
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// Whether the repository has no say in what the checkout holds at `name`.
    pub fn is_untracked(&self, name: &str) -> bool {
        let listed = self.owner.git(&self.path).args(["ls-files", "--", name]).text();
        listed.is_ok_and(|listed| listed.is_empty())
    }

    /// By the repository's own rules, as the user's have no say in a task.
    pub fn ignores(&self, folder: &str) -> bool {
        let rules = self.read(".gitignore").unwrap_or_default();
        let rules = Search::from_overrides(rules.lines(), Default::default());
        [(folder.to_owned(), true), (format!("{folder}/any"), false)]
            .iter()
            .any(|(path, is_dir)| patterns::lists(&rules, path.as_bytes(), *is_dir))
    }
}

fn default_branch<'a>(
    branches: &[&'a str],
    origin: Option<&'a str>,
    current: Option<&'a str>,
) -> Option<&'a str> {
    let exists = |branch: &&str| branches.contains(branch);
    origin
        .filter(exists)
        .or(current.filter(exists).filter(|branch| USUAL_BRANCHES.contains(branch)))
        .or(USUAL_BRANCHES.into_iter().find(exists))
        .or(current.filter(|branch| exists(branch) || branches.is_empty()))
        .or(branches.first().copied().filter(|_| branches.len() == 1))
}

/// The files and the submodules of `commit`, less those whose names are not UTF-8.
fn list(owner: &Owner, path: &Path, commit: &str) -> Result<(BTreeSet<String>, Vec<String>)> {
    let listing = owner.git(path).args(["ls-tree", "-r", "-z", commit]).feed(b"")?;
    let entries = listing.split(|&byte| byte == 0).filter_map(|entry| str::from_utf8(entry).ok());
    let (mut files, mut links) = (BTreeSet::new(), Vec::new());
    for (about, name) in entries.filter_map(|entry| entry.split_once('\t')) {
        if about.starts_with("160000 ") {
            links.push(name.to_owned());
        } else {
            files.insert(name.to_owned());
        }
    }
    Ok((files, links))
}

fn initialised(owner: &Owner, path: &Path, links: Vec<String>, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    for link in links.into_iter().filter(|_| depth > 0) {
        let folder = path.join(&link);
        // A symlink or `..` could lead to any of the user's other repositories.
        if folder.canonicalize().is_ok_and(|real| real == folder && real.starts_with(path))
            && folder.join(".git").exists()
        {
            let (_, inner) = list(owner, &folder, "HEAD").unwrap_or_default();
            found.push(link.clone());
            let inner = initialised(owner, &folder, inner, depth - 1);
            found.extend(inner.iter().map(|inner| format!("{link}/{inner}")));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_branch_is_found_and_not_assumed() {
        for (branches, origin, current, expected) in [
            (&["main", "stable"][..], Some("stable"), Some("main"), Some("stable")),
            (&["fix", "trunk"], Some("gone"), Some("fix"), Some("trunk")),
            (&["develop", "main"], None, Some("develop"), Some("develop")),
            (&["develop", "fix", "master"], None, Some("fix"), Some("master")),
            (&["a", "b"], None, Some("b"), Some("b")),
            (&[], None, Some("unborn"), Some("unborn")),
            (&["only"], None, Some("main"), Some("only")),
            (&["a", "master"], None, None, Some("master")),
            (&["a", "b"], None, None, None),
        ] {
            assert_eq!(default_branch(branches, origin, current), expected, "{branches:?}");
        }
    }
}
