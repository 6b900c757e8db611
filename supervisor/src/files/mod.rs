//! The folders that root makes for others: scratch ones, ones that it hands over, and ones that it
//! opens to a single user.

mod acl;
pub mod archive;
mod owned;
mod reserve;
mod scratch;

pub use acl::open_to_one_user;
pub use owned::OwnedFolder;
pub use reserve::Reserve;
pub use scratch::{Scratch, ScratchSpace, remove_tree, upper_in};

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

/// Opens `path`, which someone else controls, without leaving `folder` or following any symlink.
pub fn open_beneath(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(openat2(folder, path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), resolve)?)
}

/// The same, for reading what must be a regular file.
pub fn read_beneath(folder: impl AsFd, path: &Path) -> io::Result<File> {
    let found = File::from(open_beneath(folder, path, OFlags::PATH)?);
    if !found.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(leasehold_sandbox::descriptor_path(&found))
}
