//! The small files with which a sandbox's private git directory starts. Root writes them into a
//! new layer or upper, before any sandbox has seen that.

use std::fs;
use std::io;
use std::os::unix::fs::lchown;
use std::path::Path;

use super::view::{git_dir_in_sandbox, objects_in_sandbox};
use crate::error::{Cannot, Result};
use crate::git::Managed;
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
";

/// A layer or upper that is being set up for the sandboxes of `uid`.
pub struct NewLayer<'a> {
    pub folder: &'a Path,
    pub uid: u32,
}

impl NewLayer<'_> {
    /// A repository that borrows the managed objects, on the base branch.
    pub fn base(
        &self,
        repository: &Repository,
        managed: &Managed,
        commit: Option<&ObjectId>,
    ) -> Result<()> {
        let (name, branch) = (&repository.name, &repository.base);
        self.write("tree/.git", format!("gitdir: {}\n", git_dir_in_sandbox(name)))?;
        self.write("git/config", CONFIG)?;
        self.write("git/objects/info/alternates", objects_in_sandbox(name) + "\n")?;
        self.write("git/info/exclude", "")?;
        self.write("git/HEAD", format!("ref: refs/heads/{branch}\n"))?;
        let branches = commit
            .map(|id| format!("{id} refs/heads/{branch}\n{id} refs/remotes/origin/{branch}\n"));
        self.write(
            "git/packed-refs",
            [branches.unwrap_or_default().into_bytes(), managed.packed_tags()?].concat(),
        )?;
        managed.shallow_commits().map_or(Ok(()), |commits| self.write("git/shallow", commits))?;
        ["git/refs/heads", "git/refs/tags", "git/objects/pack", "git/hooks"]
            .into_iter()
            .try_for_each(|path| self.folder(path))
    }

    /// HEAD on `branch`, which is at `commit`.
    pub fn head(&self, branch: &str, commit: Option<&ObjectId>) -> Result<()> {
        self.write("git/HEAD", format!("ref: refs/heads/{branch}\n"))?;
        commit
            .map_or(Ok(()), |id| self.write(&format!("git/refs/heads/{branch}"), format!("{id}\n")))
    }

    /// Overrules the tree's own attributes, where `-diff` would hide a change from a reviewer.
    pub fn show_every_change(&self) -> Result<()> {
        self.write("git/info/attributes", "* !diff\n")
    }

    pub fn folder(&self, path: &str) -> Result<()> {
        self.make_folder(path.as_ref()).cannot(format_args!("create {path}"))
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let write = || {
            Path::new(path).parent().map_or(Ok(()), |parent| self.make_folder(parent))?;
            fs::write(self.folder.join(path), content)?;
            self.hand_over(&self.folder.join(path))
        };
        write().cannot(format_args!("write {path}"))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        let mut folder = self.folder.to_owned();
        for name in path {
            folder.push(name);
            match fs::create_dir(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                result => result.and_then(|()| self.hand_over(&folder))?,
            }
        }
        Ok(())
    }

    fn hand_over(&self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.uid))
    }
}
