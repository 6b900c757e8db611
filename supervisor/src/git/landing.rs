//! Fast-forwarding a source's base branch to a task's commit, as the workspace's owner.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::exchange::Exchange;
use super::program::Run;
use super::{Checkout, Managed, Source, Transport};
use crate::cancel;
use crate::error::{Code, Error, Result};
use crate::names::ObjectId;

/// So many paths fit any command line.
const PATHS_AT_ONCE: usize = 400;

pub struct Landing<'a> {
    pub transport: &'a Transport,
    pub managed: Managed,
    pub source: Source<'a>,
    pub branch: &'a str,
    /// Where the branch must be.
    pub from: Option<ObjectId>,
    pub to: ObjectId,
}

impl Landing<'_> {
    /// Finds out, without changing the source, whether it would refuse. Its hooks are not asked.
    pub fn check(&self) -> Result<()> {
        let Some(checkout) = self.source.checkout() else { return self.push(&["--dry-run"]) };
        let Some(worktree) = self.worktree(&checkout)? else { return Ok(()) };
        let from = self.managed.tree_of(self.from.as_ref())?;
        let exchange = Exchange::new(&self.transport.exchanges, &self.managed, checkout.user)?;
        let list = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            from.as_str(),
            self.to.as_str(),
        ];
        let changed = exchange.git().args(list).feed(b"")?;
        // A file can also be in the way of a folder.
        let is_file =
            |path: &&Path| worktree.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let changed = fields(&changed).map(Path::new);
        let changed =
            changed.flat_map(|path| path.ancestors().skip(1).filter(is_file).chain([path]));
        for paths in changed.collect::<Vec<_>>().chunks(PATHS_AT_ONCE) {
            let mut git = checkout.user.git(&worktree);
            git.args([
                "--literal-pathspecs",
                "status",
                "--porcelain",
                "-z",
                "--ignored",
                "--untracked-files=all",
            ]);
            git.args(["--no-renames", "--ignore-submodules", "--"]).args(paths);
            let dirty = git.feed(b"").map_err(|error| self.refused(&error))?;
            if let Some(path) = fields(&dirty).find_map(|line| line.as_bytes().get(3..)) {
                let path = worktree.join(OsStr::from_bytes(path));
                return Err(Code::Conflict.error(
                    format_args!("{path:?} has changes that are not committed, and the merge would overwrite them"),
                    "nothing was changed: commit, stash or move them, and merge again",
                ));
            }
        }
        Ok(())
    }

    /// Does nothing unless the branch only moves forward.
    pub fn land(&self) -> Result<()> {
        if !self.managed.contains(Some(&self.to), self.from.as_ref())? {
            return Err(Error::failed("the task's commit does not descend from its base"));
        }
        let Some(checkout) = self.source.checkout() else { return self.push(&[]) };

        // A fast-forward from anywhere else would bring back commits that its owner has removed.
        if self.source.tip(self.branch)? != self.from {
            return Err(Code::Conflict.error(
                format_args!("{} in {} has just moved", self.branch, self.source),
                "nothing there was changed: merge again",
            ));
        }

        // A push would run the checkout's hooks, and these may be files of its tree.
        let exchange =
            Exchange::filled(&self.transport.exchanges, &self.managed, checkout.user, |files| {
                files.write("refs/heads/merged", format!("{}\n", self.to))
            })?;
        let fetch = |refspec: &str| {
            let mut git = checkout.user.git(checkout.path);
            git.args([
                "-c",
                "protocol.file.allow=always",
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-prune",
            ]);
            git.args(["--no-write-fetch-head", "--no-recurse-submodules"])
                .arg(exchange.path())
                .arg(refspec);
            git.text()
        };
        let landed = match self.worktree(&checkout)? {
            None => fetch(&format!("refs/heads/merged:refs/heads/{}", self.branch)),
            // Cut short, it would leave their files half changed.
            Some(worktree) => fetch("refs/heads/merged").and_then(|_| {
                cancel::for_client(None, || self.fast_forward(&checkout, &worktree).text())
            }),
        };
        landed.map(drop).map_err(|error| self.refused(&error))
    }

    fn push(&self, options: &[&str]) -> Result<()> {
        let from = self.from.as_ref().map_or("", ObjectId::as_str);
        let swap = format!("--force-with-lease=refs/heads/{}:{from}", self.branch);
        // On this host, one pack is quicker to take in than a file for each object.
        let local = ["--no-thin", "--receive-pack=git -c receive.unpackLimit=1 receive-pack"];
        let local = self.source.path().map_or(&[][..], |_| &local);
        self.transport.push_with(
            &self.managed,
            &self.source,
            &self.to,
            self.branch,
            &[options, local, &[&swap]].concat(),
        )
    }

    fn fast_forward(&self, checkout: &Checkout<'_>, worktree: &Path) -> Command {
        let mut git = checkout.user.git(worktree);
        git.args([
            "-c",
            "submodule.recurse=false",
            "-c",
            &format!("branch.{}.mergeOptions=", self.branch),
        ]);
        git.args([
            "merge",
            "--quiet",
            "--ff-only",
            "--no-autostash",
            "--no-overwrite-ignore",
            self.to.as_str(),
        ]);
        leasehold_sandbox::let_finish(&mut git);
        git
    }

    /// The one that has the branch checked out.
    fn worktree(&self, checkout: &Checkout<'_>) -> Result<Option<PathBuf>> {
        let listed = checkout
            .user
            .git(checkout.path)
            .args(["worktree", "list", "--porcelain", "-z"])
            .feed(b"")?;
        let (wanted, mut worktree) = (format!("branch refs/heads/{}", self.branch), None);
        for line in fields(&listed) {
            if line == wanted.as_str() {
                return Ok(worktree);
            }
            worktree = line
                .as_bytes()
                .strip_prefix(b"worktree ")
                .map(|path| OsStr::from_bytes(path).into())
                .or(worktree);
        }
        Ok(None)
    }

    fn refused(&self, error: &Error) -> Error {
        Code::Conflict.error(
            format_args!("cannot fast-forward {} in {}: {error}", self.branch, self.source),
            "mend that in the checkout, and merge again",
        )
    }
}

fn fields(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty()).map(OsStr::from_bytes)
}
