//! Where things are under the state root.
//!
//! ```text
//! LEASEHOLD, socket, log
//! config/W/                      the files that `init` wrote
//! git/W/R.git/                   the managed repositories; W's owner can read them
//! open/UID/W/T/R/                frozen trees, mounted for one user's editor
//! exchange/                      scratch repositories in which an owner's git runs
//! state/                         only root can enter
//!   leasehold.db
//!   reserve, room, room.inodes/  space that is given up when the disk is full
//!   running                      there until a supervisor stops in good order
//!   audit/{key,head}             the signing key, and the record's signed head
//!   bin/leasehold                the supervisor's own program, for sandboxes
//!   scratch/                     emptied at every start
//!   layers/W/R/L/{tree,git}
//!   indexes/W/PROVIDER/KEY/
//!   tasks/W/T/R/{upper,work,worktree}    or R@N, after the task's Nth rebuild
//!   tasks/W/T/@aside/            ignored files that a rebuild had no place for
//!   logins/UID/AGENT
//!   logs/W/T.log
//! ```

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::files::Reserve;
use crate::names::Name;

#[derive(Clone, Debug)]
pub struct StateRoot(PathBuf);

impl StateRoot {
    pub const VARIABLE: &str = "LEASEHOLD_ROOT";

    pub fn from_environment() -> Self {
        let named =
            std::env::var_os(Self::VARIABLE).and_then(|path| std::path::absolute(path).ok());
        Self(named.unwrap_or_else(|| "/var/lib/leasehold".into()))
    }

    #[cfg(test)]
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// The same root, named without symlinks.
    pub fn resolved(&self) -> io::Result<Self> {
        self.0.canonicalize().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    /// Calls `use_it` with a name for the socket that fits the 108 bytes of a socket address.
    pub fn with_socket_address<T>(
        &self,
        use_it: impl FnOnce(PathBuf) -> io::Result<T>,
    ) -> io::Result<T> {
        let root = rustix::fs::open(&self.0, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        use_it(leasehold_sandbox::descriptor_path(&root).join("socket"))
    }

    /// An empty file, which says that [`StateRoot::own_folders`] are a supervisor's to change.
    pub fn mark(&self) -> PathBuf {
        self.0.join("LEASEHOLD")
    }

    pub fn own_folders(&self) -> [PathBuf; 6] {
        ["config", "exchange", "git", "open", "socket", "state"].map(|name| self.0.join(name))
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn git_dirs(&self, workspace: &Name) -> PathBuf {
        self.0.join("git").join(workspace)
    }

    pub fn git_dir(&self, workspace: &Name, repository: &Name) -> PathBuf {
        self.git_dirs(workspace).join(format!("{repository}.git"))
    }

    pub fn opened(&self) -> PathBuf {
        self.0.join("open")
    }

    pub fn exchange(&self) -> PathBuf {
        self.0.join("exchange")
    }

    pub fn state(&self) -> PathBuf {
        self.0.join("state")
    }

    /// Enough to start, to mount a task in which files are to be deleted, and to clean up.
    pub fn room(&self) -> Reserve {
        Reserve::new(self.state().join("room"), 128)
    }

    pub fn running(&self) -> PathBuf {
        self.state().join("running")
    }

    pub fn program(&self) -> PathBuf {
        self.state().join("bin/leasehold")
    }

    pub fn scratch(&self) -> PathBuf {
        self.state().join("scratch")
    }

    pub fn layers(&self, workspace: &Name) -> PathBuf {
        self.state().join("layers").join(workspace)
    }

    pub fn indexes(&self, workspace: &Name) -> PathBuf {
        self.state().join("indexes").join(workspace)
    }

    pub fn tasks(&self, workspace: &Name) -> PathBuf {
        self.state().join("tasks").join(workspace)
    }

    pub fn task(&self, workspace: &Name, task: &Name) -> PathBuf {
        self.tasks(workspace).join(task)
    }

    pub fn login(&self, uid: u32, agent: &Name) -> PathBuf {
        self.state().join("logins").join(uid.to_string()).join(agent)
    }

    pub fn task_log(&self, workspace: &Name, task: &Name) -> PathBuf {
        self.state().join("logs").join(workspace).join(format!("{task}.log"))
    }
}
