//! The one way in which overlays are mounted, and the proof that an upper is mounted nowhere.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use rustix::mount::MountAttrFlags;

use crate::error::Step;
use crate::fence::retry_while_busy;
use crate::{Error, Unconfirmed, descriptor_path, mount};

/// The writable top of an overlay: two folders on one filesystem.
#[derive(Clone, Debug)]
pub struct Upper {
    /// Where the changes go.
    pub changes: PathBuf,
    /// The kernel's scratch folder.
    pub work: PathBuf,
    /// Skips every sync. Such an upper can be mounted only once.
    pub volatile: bool,
}

/// An overlay filesystem. Put it on a [`crate::Shelf`] to make mounts of it.
#[derive(Debug)]
pub struct Overlay(pub(crate) OwnedFd);

impl Overlay {
    /// Stacks `upper` on `lowers`, which go from top to bottom. With no upper it takes two lowers.
    /// No path may hold a symlink.
    pub fn new(upper: Option<&Upper>, lowers: &[&Path]) -> Result<Self, Error> {
        Self::create(upper, lowers).step("mount an overlay")
    }

    pub(crate) fn create(upper: Option<&Upper>, lowers: &[&Path]) -> io::Result<Self> {
        // Without redirects, renaming a folder fails. With an index or metacopy, the upper would
        // not hold every changed file whole and under its own name.
        let options = ["redirect_dir=on", "index=off", "metacopy=off", "nfs_export=off"];
        stack(upper, lowers, &options).map(Self)
    }
}

fn stack(upper: Option<&Upper>, lowers: &[&Path], options: &[&str]) -> io::Result<OwnedFd> {
    let mut held = Vec::new();
    let mut name = |path: &Path| -> io::Result<String> {
        let folder = mount::locate(CWD, path, OFlags::DIRECTORY)?;
        let name = descriptor_path(&folder).display().to_string();
        held.push(folder);
        Ok(name)
    };
    let mut options: Vec<String> = options.iter().map(ToString::to_string).collect();
    let lowers: Vec<String> = lowers.iter().map(|lower| name(lower)).collect::<Result<_, _>>()?;
    options.push(format!("lowerdir={}", lowers.join(":")));
    if let Some(upper) = upper {
        options.push(format!("upperdir={}", name(&upper.changes)?));
        options.push(format!("workdir={}", name(&upper.work)?));
        options.extend(upper.volatile.then(|| "volatile".to_owned()));
    }
    mount::create("overlay", &options, MountAttrFlags::MOUNT_ATTR_NODEV)
}

/// Proves that no mount of the upper `changes` lives, however hidden, waiting a little for one
/// that is on its way out. `scratch` is an unused, volatile upper, which this uses up.
///
/// With `index=on` the kernel refuses a lower that is some overlay's upper. It drops that option
/// on a filesystem without file handles, and then this proves nothing: try it once on a mounted
/// upper, with no patience, before relying on a filesystem.
pub fn prove_unused(changes: &Path, scratch: &Upper, patient: bool) -> Result<(), Unconfirmed> {
    let probe = || {
        // Even a mount that is refused marks a volatile upper as used.
        let _ = std::fs::remove_dir_all(scratch.work.join("work"));
        stack(Some(scratch), &[changes], &["index=on"]).map(drop)
    };
    let mut result = probe();
    if patient && result.is_err() {
        // The last unmount of an overlay holds its upper until the whole filesystem is synced.
        let _ = std::fs::File::open(changes).map(rustix::fs::syncfs);
        result = retry_while_busy(probe);
    }
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => Err(Unconfirmed::StillMounted),
        result => Ok(result.step("probe an upper")?),
    }
}
