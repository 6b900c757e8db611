//! Trying the state root's filesystem before any promise rests on it.

use std::path::Path;

use leasehold_sandbox::{Access, Overlay, Shelf, Unconfirmed, prove_unused};
use rustix::fs::renameat;

use crate::error::{Cannot, Code, Error, Result};
use crate::files::{ScratchSpace, remove_tree};

/// Leaves nothing behind in `folder`.
pub fn check_filesystem(folder: &Path) -> Result<()> {
    let place = folder.join(".leasehold-probe");
    let result = ScratchSpace::new(place.clone(), 0o700).and_then(|space| probe(&space));
    remove_tree(&place).cannot("remove a test overlay")?;
    result.map_err(|error| {
        Code::Unsupported.error(
            format_args!("overlayfs cannot use {}: {error}", folder.display()),
            "set LEASEHOLD_ROOT to a folder on ext4, XFS or btrfs, and check that the kernel has overlayfs",
        )
    })
}

fn probe(space: &ScratchSpace) -> Result<()> {
    let (lower, top, spare) = (space.create()?, space.create()?, space.create()?);
    std::fs::create_dir(lower.path().join("a")).cannot("create a folder")?;
    let (shelf, upper) = (Shelf::new()?, top.upper(true)?);
    let overlay = shelf.hold(Overlay::new(Some(&upper), &[lower.path()])?)?;
    for mount in shelf.mounts(&[(&overlay, Path::new(""), Access::Write)])? {
        // Without extended attributes the kernel mounts anyway, and turns redirects off.
        renameat(&mount, "a", &mount, "b").cannot("rename a folder")?;
    }
    match prove_unused(&upper.changes, &spare.upper(true)?, false) {
        Err(Unconfirmed::StillMounted) => Ok(()),
        _ => Err(Error::failed("the kernel does not say there whether an upper is in use")),
    }
}
