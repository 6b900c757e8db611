//! A scratch repository that belongs to a workspace's owner and borrows the managed objects.
//!
//! Their git fetches, signs and pushes here, so it needs no right to write a managed repository.
//! What root takes from here afterwards, it hashes again.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::{AsUser, Managed};
use crate::error::{Cannot, Result};
use crate::files::{OwnedFolder, Scratch, ScratchSpace};

pub struct Exchange<'a> {
    folder: Scratch,
    user: &'a AsUser,
}

impl<'a> Exchange<'a> {
    pub fn new(space: &ScratchSpace, managed: &Managed, user: &'a AsUser) -> Result<Self> {
        Self::filled(space, managed, user, |_| Ok(()))
    }

    /// With what `fill` adds, while the folder is still root's.
    pub fn filled(
        space: &ScratchSpace,
        managed: &Managed,
        user: &'a AsUser,
        fill: impl FnOnce(&OwnedFolder<'_>) -> Result<()>,
    ) -> Result<Self> {
        let folder = space.create()?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700))
            .cannot("close a folder")?;
        let files = OwnedFolder { path: folder.path(), uid: user.uid, gid: user.gid };
        files.write("HEAD", "ref: refs/heads/none\n")?;
        // As a `-c` option, `lfs.storage` would also apply to a source on this host.
        files.write("config", "[core]\n\tbare = true\n[lfs]\n\tstorage = lfs\n")?;
        files.write(
            "objects/info/alternates",
            format!("{}\n", managed.path().join("objects").display()),
        )?;
        files.folder("refs")?;
        managed.shallow_commits().map_or(Ok(()), |commits| files.write("shallow", commits))?;
        fill(&files)?;
        files.hand_over()?;
        Ok(Self { folder, user })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn git(&self) -> Command {
        let mut git = self.user.git(self.path());
        git.env("GIT_DIR", self.path());
        git
    }
}
