//! A private mount namespace in which overlays, and folders of mounts, wait for sandboxes.
//!
//! The kernel copies only mounts that are attached. Attaching them here keeps them off the host,
//! where they would slow every other program's `unshare`, and outlive a crash.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::chroot;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{MountAttrFlags, UnmountFlags, unmount};

use crate::error::Step;
use crate::init::root;
use crate::message::Layout;
use crate::{Access, Entry, Error, Mount, Overlay, mount, namespace};

/// Holds filesystems, and makes fresh mounts of their parts.
#[derive(Debug)]
pub struct Shelf {
    namespace: Arc<OwnedFd>,
    next: AtomicU64,
}

/// A filesystem on a [`Shelf`]. Dropping it takes it off; mounts made of it live on.
#[derive(Debug)]
pub struct Shelved {
    namespace: Arc<OwnedFd>,
    name: String,
}

impl Shelf {
    /// An empty shelf.
    pub fn new() -> Result<Self, Error> {
        let namespace = namespace::aside(namespace::leave_host).step("create a mount namespace")?;
        Ok(Self { namespace: Arc::new(namespace), next: AtomicU64::new(0) })
    }

    /// Puts `overlay` on the shelf.
    pub fn hold(&self, overlay: Overlay) -> Result<Shelved, Error> {
        self.put(&overlay.0).step("attach an overlay")
    }

    /// Lays `entries` out as in a sandbox's root. One mount of a folder of the result, which
    /// brings those beneath it along, costs a sandbox far less than placing each entry again.
    pub fn assemble(&self, uid: u32, entries: Vec<(PathBuf, Entry)>) -> Result<Shelved, Error> {
        let empty = mount::create("tmpfs", &["mode=755"], MountAttrFlags::empty());
        let shelved = empty.and_then(|empty| self.put(&empty)).step("mount a tmpfs")?;
        let (layout, fds) = Layout::new(uid, entries);
        let filled = namespace::within(&self.namespace, || {
            chroot(&shelved.name)?;
            rustix::process::umask(Mode::empty());
            Ok(root::fill(&layout, &mut fds.into_iter(), |_, _| Ok(())))
        });
        filled.step("enter a tmpfs")?.map(|()| shelved)
    }

    fn put(&self, filesystem: &OwnedFd) -> io::Result<Shelved> {
        let name = self.next.fetch_add(1, Ordering::Relaxed).to_string();
        namespace::within(&self.namespace, || {
            std::fs::create_dir(&name)?;
            mount::attach(filesystem, mount::locate(CWD, name.as_ref(), OFlags::empty())?)
        })?;
        Ok(Shelved { namespace: Arc::clone(&self.namespace), name })
    }

    /// A fresh mount for each path within a filesystem. No path may hold a symlink.
    pub fn mounts(&self, parts: &[(&Shelved, &Path, Access)]) -> Result<Vec<Mount>, Error> {
        let bind = |&(overlay, path, access): &(&Shelved, &Path, Access)| {
            Mount::bind_at(CWD.as_fd(), &Path::new(&overlay.name).join(path), access)
        };
        namespace::within(&self.namespace, || parts.iter().map(bind).collect())
            .step("mount part of an overlay")
    }
}

impl Drop for Shelved {
    fn drop(&mut self) {
        // A failure leaves the overlay mounted, which `prove_unused` reports.
        let _: io::Result<()> = namespace::within(&self.namespace, || {
            unmount(&self.name, UnmountFlags::DETACH)?;
            std::fs::remove_dir(&self.name)
        });
    }
}
