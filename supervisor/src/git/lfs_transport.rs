//! Moving Git LFS objects between a managed repository and its source.

use super::exchange::Exchange;
use super::program::Run;
use super::{Managed, Source, Transport};
use crate::error::Result;
use crate::names::ObjectId;

/// In an exchange, the commit whose objects are to move.
const WANTED: &str = "refs/heads/wanted";

impl Transport {
    /// Fetches the objects of the base `commit` that the managed repository lacks.
    pub fn fetch_lfs(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        owner: u32,
        commit: &ObjectId,
    ) -> Result<()> {
        self.fetch_lfs_since(managed, source, owner, (Some(commit), commit))
    }

    /// The same for any `commit`, from the server that `base` names.
    pub fn fetch_lfs_since(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        owner: u32,
        (base, commit): (Option<&ObjectId>, &ObjectId),
    ) -> Result<()> {
        let exchange = Exchange::filled(&self.exchanges, managed, &source.user, |files| {
            match source.objects().filter(|_| source.user.uid != owner) {
                // Only the owner may read the managed repository.
                Some(objects) => files.write("objects/info/alternates", objects),
                None => managed.lend_lfs_objects(files),
            }
        })?;
        let fetch = ["fetch", "--include=", "--exclude="];
        lfs(&exchange, source, base, commit, &fetch).map_err(|error| {
            error.with_hint(
                "the lfs filter needs git-lfs under /usr, and a source that has the objects: \
                 try `git lfs fetch` there",
            )
        })?;
        managed.adopt_lfs_objects(exchange.path())
    }

    /// Pushes the objects that `commit` has added since `base`.
    pub fn push_lfs(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        base: Option<&ObjectId>,
        commit: &ObjectId,
    ) -> Result<()> {
        let push = || {
            let exchange = Exchange::new(&self.exchanges, managed, &source.user)?;
            let listed = lfs(&exchange, source, base, commit, &["push", "--dry-run"])?;
            // Git LFS pushes to a path by hard link where it can, and root's files must not go there.
            let exchange = Exchange::filled(&self.exchanges, managed, &source.user, |files| {
                let mut hashes = listed.lines().filter_map(|line| line.split(' ').nth(1));
                hashes.try_for_each(|hash| managed.copy_lfs_object(hash, files))
            })?;
            lfs(&exchange, source, base, commit, &["push"])
        };
        push().map(drop).map_err(|error| source.unwritable(error))
    }
}

/// Runs `git lfs` on `commit`, with the source as its remote, which is known to have `base`.
fn lfs(
    exchange: &Exchange<'_>,
    source: &Source<'_>,
    base: Option<&ObjectId>,
    commit: &ObjectId,
    arguments: &[&str],
) -> Result<String> {
    exchange.git().args(["config", "remote.origin.url", &url(source)]).text()?;
    // In a bare repository Git LFS obeys the `.lfsconfig` in HEAD. In an agent's commit, that could
    // name a server to send the owner's credentials to. So HEAD is the base.
    let known = base.map(|id| format!("update HEAD {id}\nupdate refs/remotes/origin/base {id}\n"));
    let updates = format!("{}update {WANTED} {commit}\n", known.unwrap_or_default());
    exchange.git().args(["update-ref", "--stdin"]).feed(updates.as_bytes())?;
    exchange.git().arg("lfs").args(arguments).args(["origin", WANTED]).text()
}

fn url(source: &Source<'_>) -> String {
    if source.path().is_none() {
        return source.location.to_owned();
    }
    let escape = |byte: u8| match byte {
        b'%' | b'#' | b'?' | ..=b' ' | 0x7f.. => format!("%{byte:02X}"),
        _ => char::from(byte).to_string(),
    };
    format!("file://{}", source.location.bytes().map(escape).collect::<String>())
}
