//! Maps that show a user's files to a sandbox as its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::error::Step;
use crate::{Error, sys};

/// A map from one owner to a sandbox's uid, for [`crate::Mount::idmap`]. The kernel keeps such a
/// map in a user namespace; no process runs in it.
#[derive(Debug)]
pub struct IdMap(File);

impl IdMap {
    /// Maps files of `(uid, gid)` to `sandbox_uid`, and every other owner to nobody.
    pub fn new(owner: (u32, u32), sandbox_uid: u32) -> Result<Self, Error> {
        let holder =
            sys::clone_user_namespace().step("create a user namespace for an idmapped mount")?;
        let map = Self::fill(holder, owner, sandbox_uid);
        let _ = kill_process(holder, Signal::KILL);
        let _ = waitpid(Some(holder), WaitOptions::empty());
        map.step("write an id map")
    }

    fn fill(holder: Pid, (uid, gid): (u32, u32), sandbox_uid: u32) -> io::Result<Self> {
        let holder = holder.as_raw_nonzero();
        fs::write(format!("/proc/{holder}/uid_map"), format!("{uid} {sandbox_uid} 1"))?;
        fs::write(format!("/proc/{holder}/gid_map"), format!("{gid} {sandbox_uid} 1"))?;
        File::open(format!("/proc/{holder}/ns/user")).map(Self)
    }
}

impl AsFd for IdMap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
