//! Making trusted commits, and pushing them to a source.

use std::path::PathBuf;

use super::exchange::Exchange;
use super::program::Run;
use super::{AsUser, Managed, Source};
use crate::error::Result;
use crate::files::ScratchSpace;
use crate::names::ObjectId;
use crate::state_root::StateRoot;

const RETRY: &str = "the task and its approval are intact: get `git commit` working for the \
                     workspace's owner, and try again";

pub struct Transport {
    pub(super) exchanges: ScratchSpace,
    pub(super) program: PathBuf,
}

impl Transport {
    pub fn new(root: &StateRoot) -> Result<Self> {
        Ok(Self { exchanges: ScratchSpace::new(root.exchange(), 0o711)?, program: root.program() })
    }

    /// Writes a commit of `tree` as the owner would: with their identity, and signed if their git
    /// is set up to sign. No branch moves.
    pub fn commit(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        owner: &AsUser,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        let exchange = Exchange::new(&self.exchanges, managed, owner)?;
        // Their checkout may have settings of its own. It is read for those, and gets no object.
        let checkout = source.checkout().filter(|checkout| checkout.user.uid == owner.uid);
        let git = || {
            let mut git = checkout
                .as_ref()
                .map_or_else(|| exchange.git(), |checkout| owner.git(checkout.path));
            git.env("GIT_OBJECT_DIRECTORY", exchange.path().join("objects"))
                .env("GIT_NO_REPLACE_OBJECTS", "1");
            git
        };
        let mut commit = git();
        if git()
            .args(["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"])
            .text()
            .is_err()
        {
            commit.args(["-c", "user.name=Leasehold", "-c", "user.email=leasehold@localhost"]);
        }
        let signs = ["config", "--type=bool", "--default=false", "commit.gpgSign"];
        let signs = git().args(signs).text().map_err(|error| error.with_hint(RETRY))? == "true";
        commit.arg("commit-tree").args(signs.then_some("-S")).arg(tree.as_str());
        commit.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let failure = if signs { "cannot sign the commit" } else { "cannot make the commit" };
        let id = commit
            .feed(git2::message_prettify(message, None)?.as_bytes())
            .map_err(|error| error.about(failure).with_hint(RETRY))?;
        let id: ObjectId = String::from_utf8_lossy(&id).trim().parse()?;
        managed.store_commit(
            &git().args(["cat-file", "commit", id.as_str()]).feed(b"")?,
            tree,
            parents,
        )
    }

    pub(super) fn push_with(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        commit: &ObjectId,
        branch: &str,
        options: &[&str],
    ) -> Result<()> {
        let exchange = Exchange::new(&self.exchanges, managed, &source.user)?;
        let mut git = exchange.git();
        if source.path().is_some() {
            // As for a fetch: over a pipe, a smaller pack is not worth the search.
            git.args(["-c", "pack.window=0", "-c", "pack.compression=1"]);
        }
        git.args(["push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"]);
        git.args(options).args(["--", source.location, &format!("{commit}:refs/heads/{branch}")]);
        git.text().map(drop).map_err(|error| source.unwritable(error))
    }
}
