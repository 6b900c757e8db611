//! Asking a repository's source what it has. That is a checkout, a bare repository or a URL.

use std::fmt;
use std::path::Path;

use super::program::Run;
use super::{AsUser, Checkout};
use crate::error::{Code, Error, Result};
use crate::names::ObjectId;
use crate::records::without_credentials;

pub struct Source<'a> {
    /// A URL, or an absolute path.
    pub(super) location: &'a str,
    /// Who reads it.
    pub(super) user: AsUser,
}

/// One line of `git ls-remote`.
struct Listed {
    name: String,
    /// An object id, or `ref: ` and another name.
    target: String,
}

impl<'a> Source<'a> {
    pub fn new(location: &'a str, owner: &AsUser) -> Self {
        Self {
            location,
            user: owner.reader_of(Path::new(location.strip_prefix("file://").unwrap_or(location))),
        }
    }

    /// For a push, which only the owner makes.
    pub fn writable(location: &'a str, owner: &AsUser) -> Result<Self> {
        let source = Self::new(location, owner);
        if source.user.uid == owner.uid {
            return Ok(source);
        }
        Err(Code::Denied.error(
            format_args!("{source} is another user's, and a push would leave root's files in it"),
            "make that user the workspace's owner: `leasehold workspace update NAME --owner USER`",
        ))
    }

    /// `None` unless it is a working tree on this host.
    pub fn checkout(&self) -> Option<Checkout<'_>> {
        self.path()
            .filter(|path| path.join(".git").exists())
            .map(|path| Checkout { path, user: &self.user })
    }

    /// If it is a checkout, the URL of its `origin`: as it is written, and then as git rewrites it.
    pub fn origins(&self) -> impl Iterator<Item = String> {
        let questions = [["config", "--get", "remote.origin.url"], ["remote", "get-url", "origin"]];
        questions.into_iter().filter_map(|ask| self.checkout().and_then(|_| self.ask_locally(&ask)))
    }

    /// The branch on which tasks are based: `named`, or else the source's default branch.
    pub fn base_branch(&self, named: Option<&str>) -> Result<String> {
        let listed = self.list(&["HEAD", "refs/heads/*", "refs/remotes/origin/HEAD"])?;
        let branches: Vec<_> =
            listed.iter().filter_map(|line| line.name.strip_prefix("refs/heads/")).collect();
        let follow = |name: &str, prefix: &str| {
            listed
                .iter()
                .filter(|line| line.name == name)
                .find_map(|line| line.target.strip_prefix(prefix))
        };
        // In a checkout, HEAD is only the branch that someone is working on.
        let defaults = [
            follow("refs/remotes/origin/HEAD", "ref: refs/remotes/origin/"),
            follow("HEAD", "ref: refs/heads/"),
        ];
        let default = defaults.into_iter().flatten().find(|branch| branches.contains(branch));
        let hint = || {
            format!(
                "name one with `--base`: it has {}",
                branches.iter().take(8).copied().collect::<Vec<_>>().join(", ")
            )
        };
        match (named.or(default), &branches[..]) {
            (Some(branch), [])
                if git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) =>
            {
                Ok(branch.to_owned())
            }
            (Some(branch), _) if branches.contains(&branch) => Ok(branch.to_owned()),
            (Some(branch), _) => {
                Err(Code::NotFound.error(format_args!("{self} has no branch {branch:?}"), hint()))
            }
            (None, []) => Ok(self
                .ask_locally(&["symbolic-ref", "--short", "HEAD"])
                .unwrap_or_else(|| "main".to_owned())),
            (None, [only]) => Ok((*only).to_owned()),
            (None, _) => {
                Err(Code::BadRequest.error(format_args!("{self} has no default branch"), hint()))
            }
        }
    }

    /// Refuses a source on this host whose format Leasehold cannot store, even while it is empty.
    pub fn check_format(&self) -> Result<()> {
        let format = self.ask_locally(&["rev-parse", "--show-object-format"]);
        if format.is_some_and(|format| format != "sha1") { Err(self.not_sha1()) } else { Ok(()) }
    }

    /// Where `branch` is now. `None` if it has no commits.
    pub fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = format!("refs/heads/{branch}");
        // One process, where `ls-remote` takes three.
        let tip = match self.ask_locally(&["show-ref", "--verify", "--hash", &name]) {
            Some(id) => Some(id),
            None => {
                let listed = self.list(&[&name])?.into_iter();
                listed
                    .filter(|line| line.name == name)
                    .map(|line| line.target)
                    .find(|id| !id.starts_with("ref: "))
            }
        };
        tip.map(|id| id.parse().map_err(|_| self.not_sha1())).transpose()
    }

    fn list(&self, patterns: &[&str]) -> Result<Vec<Listed>> {
        let mut git = self.user.git("/".as_ref());
        let text = git
            .args(["ls-remote", "--symref", "--", self.location])
            .args(patterns)
            .text()
            .map_err(|error| self.unreadable(error))?;
        let lines = text.lines().filter_map(|line| line.split_once('\t'));
        Ok(lines
            .map(|(target, name)| Listed { name: name.to_owned(), target: target.to_owned() })
            .collect())
    }

    /// `None` if the source is not on this host, or git fails.
    fn ask_locally(&self, arguments: &[&str]) -> Option<String> {
        self.user.git(self.path()?).args(arguments).text().ok()
    }

    /// The folder of its objects, if it is on this host.
    pub(super) fn objects(&self) -> Option<String> {
        self.ask_locally(&["rev-parse", "--path-format=absolute", "--git-path", "objects"])
    }

    /// The git directory that all its worktrees share, if it is on this host.
    pub(super) fn git_dir(&self) -> Option<String> {
        let location = self.location.strip_prefix("file://").unwrap_or(self.location);
        let by_path = Self { location, user: self.user.clone() };
        by_path.ask_locally(&["rev-parse", "--path-format=absolute", "--git-common-dir"])
    }

    pub(super) fn path(&self) -> Option<&'a Path> {
        Some(Path::new(self.location)).filter(|path| path.is_absolute() && path.is_dir())
    }

    fn not_sha1(&self) -> Error {
        Code::Unsupported.error(
            format_args!("{self} has SHA-256 object ids, and Leasehold stores only SHA-1 ones"),
            "register a copy in git's default object format",
        )
    }

    pub(super) fn unwritable(&self, error: Error) -> Error {
        let said = error.message.replace(self.location, &self.to_string());
        super::diagnosed(Code::Conflict.error(
            format_args!("cannot push to {self}: {said}"),
            "nothing there was overwritten: mend the cause, and run this again",
        ))
    }

    pub(super) fn unreadable(&self, error: Error) -> Error {
        Code::NotFound.error(
            format_args!("cannot read {self}: {}", error.message.replace(self.location, &self.to_string())),
            format_args!(
                "check that `git ls-remote` reaches it as uid {}; to keep an SSH agent, use `sudo --preserve-env=SSH_AUTH_SOCK`",
                self.user.uid
            ),
        )
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_credentials(self.location))
    }
}
