//! Mounts as descriptors: made outside a sandbox, attached inside it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};
use serde::{Deserialize, Serialize};

use crate::error::Step;
use crate::{Error, IdMap, sys};

/// What a sandbox may do beneath a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Read and execute. The mount itself is read-only, which also stops what Landlock does not:
    /// chmod, chown, utime and xattrs.
    Read,
    /// Everything.
    Write,
}

/// A fresh mount that is attached nowhere, for one sandbox. It honours no setuid bit or device.
#[derive(Debug)]
pub struct Mount {
    pub(crate) fd: OwnedFd,
    pub(crate) access: Access,
    pub(crate) idmapped: bool,
}

impl Mount {
    /// The file or folder at `path`, with the mounts beneath it. `path` may hold no symlink.
    pub fn bind(path: &Path, access: Access) -> Result<Self, Error> {
        Self::bind_at(CWD, path, access).step(format_args!("bind {}", path.display()))
    }

    pub(crate) fn bind_at(folder: BorrowedFd<'_>, path: &Path, access: Access) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        let fd = open_tree(locate(folder, path, OFlags::empty())?, "", flags)?;
        let read_only = if access == Access::Read { libc::MOUNT_ATTR_RDONLY } else { 0 };
        let attributes = libc::mount_attr {
            // A copy of a shared mount is its peer, and would carry the sandbox's mounts back out.
            propagation: libc::MS_PRIVATE,
            ..setting(libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV | read_only)
        };
        sys::set_mount_attributes(fd.as_fd(), &attributes)?;
        Ok(Self { fd, access, idmapped: false })
    }

    /// Attaches this at the folder `place` of the caller's own namespace, for programs outside any
    /// sandbox to look at. They can execute nothing in it, and follow none of its symlinks.
    pub fn show(self, place: impl AsFd) -> Result<(), Error> {
        let inert =
            libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOEXEC | libc::MOUNT_ATTR_NOSYMFOLLOW;
        sys::set_mount_attributes(self.as_fd(), &setting(inert))
            .and_then(|()| attach(&self, place))
            .step("attach a mount")
    }

    /// Shows one owner's files as the sandbox's own. Not every filesystem can; the mount is then
    /// left as it was.
    pub fn idmap(&mut self, map: &IdMap) -> Result<(), Error> {
        let userns_fd = map.as_fd().as_raw_fd() as u64;
        let attributes = libc::mount_attr { userns_fd, ..setting(libc::MOUNT_ATTR_IDMAP) };
        sys::set_mount_attributes(self.fd.as_fd(), &attributes).step("idmap a mount")?;
        self.idmapped = true;
        Ok(())
    }
}

impl AsFd for Mount {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn setting(attr_set: u64) -> libc::mount_attr {
    libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 }
}

/// Makes the mounts at and beneath `at` read-only. `EBUSY` while a file there is open for writing.
pub(crate) fn make_read_only(at: BorrowedFd<'_>) -> io::Result<()> {
    sys::set_mount_attributes(at, &setting(libc::MOUNT_ATTR_RDONLY))
}

/// A path by which the kernel reaches what `fd` names. It is short, and holds no `,` or `:`.
pub fn descriptor_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// An `O_PATH` descriptor for `path`, reached through no symlink.
pub(crate) fn locate(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// A new filesystem, attached nowhere. Each option is `key=value` or a flag.
pub(crate) fn create(
    kind: &str,
    options: &[impl AsRef<str>],
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "source", kind)?;
    for option in options {
        match option.as_ref().split_once('=') {
            Some((key, value)) => fsconfig_set_string(&context, key, value)?,
            None => fsconfig_set_flag(&context, option.as_ref())?,
        }
    }
    fsconfig_create(&context)?;
    Ok(fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        attributes | MountAttrFlags::MOUNT_ATTR_NOSUID,
    )?)
}

/// Attaches `mount` on top of `place`.
pub(crate) fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, "", place, "", flags)?)
}
