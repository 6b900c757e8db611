//! The small files with which a sandbox's private git directory starts. Root writes them into a
//! new layer or upper, before any sandbox has seen that.

use super::view::{git_dir_in_sandbox, store_in_sandbox};
use super::watch;
use crate::error::Result;
use crate::files::OwnedFolder;
use crate::git::Managed;
use crate::git::filters::Drivers;
use crate::names::ObjectId;
use crate::records::Repository;

/// The agent's commits are never published, so they need no real author.
const CONFIG: &str = "\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tlogallrefupdates = true
[user]
\tname = agent
\temail = agent@leasehold.invalid
[maintenance]
\tauto = false
[submodule]
\tactive = .
";

/// What a submodule has for a base branch.
const PINNED: &str = "pinned";

/// A repository that borrows the managed objects, on the base branch.
pub fn base(
    layer: &OwnedFolder<'_>,
    repository: &Repository,
    managed: &Managed,
    drivers: &Drivers,
    commit: Option<&ObjectId>,
) -> Result<()> {
    let (name, branch) = (&repository.name, repository.branch().unwrap_or(PINNED));
    layer.write("tree/.git", format!("gitdir: {}\n", git_dir_in_sandbox(name)))?;
    let monitor = format!("[include]\n\tpath = {}\n", watch::settings(name).display());
    layer.write("git/config", format!("{CONFIG}{monitor}{}", drivers.config()))?;
    layer.write("git/objects/info/alternates", format!("{}/objects\n", store_in_sandbox(name)))?;
    layer.write("git/info/exclude", "")?;
    head(layer, branch, None)?;
    let branches =
        commit.map(|id| format!("{id} refs/heads/{branch}\n{id} refs/remotes/origin/{branch}\n"));
    layer.write(
        "git/packed-refs",
        [branches.unwrap_or_default().into_bytes(), managed.packed_tags()?].concat(),
    )?;
    managed.shallow_commits().map_or(Ok(()), |commits| layer.write("git/shallow", commits))?;
    ["git/refs/heads", "git/refs/tags", "git/objects/pack", "git/hooks"]
        .into_iter()
        .try_for_each(|path| layer.folder(path))
}

/// HEAD on `branch`, which is at `commit`.
pub fn head(layer: &OwnedFolder<'_>, branch: &str, commit: Option<&ObjectId>) -> Result<()> {
    layer.write("git/HEAD", format!("ref: refs/heads/{branch}\n"))?;
    commit.map_or(Ok(()), |id| layer.write(&format!("git/refs/heads/{branch}"), format!("{id}\n")))
}

/// The remote base branch at `commit`, even if the agent has packed its refs with the old one.
pub fn base_branch(
    upper: &OwnedFolder<'_>,
    repository: &Repository,
    commit: Option<&ObjectId>,
) -> Result<()> {
    let (Some(commit), branch) = (commit, repository.branch().unwrap_or(PINNED)) else {
        return Ok(());
    };
    upper.write(&format!("git/refs/remotes/origin/{branch}"), format!("{commit}\n"))
}

pub fn for_review(layer: &OwnedFolder<'_>, drivers: &Drivers) -> Result<()> {
    // Overrules the tree's own attributes, where `-diff` would hide a change from a reviewer.
    layer.write("git/info/attributes", "* !diff\n")?;
    if drivers.has_lfs() {
        // Git LFS writes even to answer `git status`, and a reviewer's git directory is read-only.
        layer.write(
            "git/config",
            format!("{CONFIG}{}[lfs]\n\tstorage = /tmp/.lfs\n", drivers.config()),
        )?;
    }
    Ok(())
}
