//! Working in a mount namespace other than the process's own.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{CWD, OFlags};
use rustix::mount::{MountAttrFlags, MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{chdir, fchdir, pivot_root};

use crate::mount;

/// Runs `work` on a thread that ends with it, so that whatever it does to its root, its working
/// folder or its namespace touches no other code.
pub(crate) fn aside<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || {
            unshare(CloneFlags::CLONE_FS)?;
            work()
        })?;
        thread.join().map_err(|_| io::Error::other("the thread panicked"))?
    })
}

/// Runs `work` at the root of `namespace`.
pub(crate) fn within<T: Send>(
    namespace: impl AsFd + Sync,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    aside(|| {
        setns(&namespace, CloneFlags::CLONE_NEWNS)?;
        work()
    })
}

/// Covers `/` with a new tmpfs, and makes that the working folder.
pub(crate) fn cover_root() -> io::Result<OwnedFd> {
    let root = mount::create("tmpfs", &["mode=755"], MountAttrFlags::empty())?;
    mount::attach(&root, mount::locate(CWD, "/".as_ref(), OFlags::empty())?)?;
    fchdir(&root)?;
    Ok(root)
}

/// Moves this thread to a new mount namespace that holds one empty tmpfs, and nothing of the host.
pub(crate) fn leave_host() -> io::Result<OwnedFd> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    let namespace = std::fs::File::open("/proc/thread-self/ns/mnt")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    cover_root()?;
    // With equal arguments the old root ends up on top of the new one, from where it can go.
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    chdir("/")?;
    Ok(namespace.into())
}
