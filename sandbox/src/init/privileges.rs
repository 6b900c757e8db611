//! From root to a uid that owns nothing.

use std::io;

use rustix::fs::{Gid, Uid};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, configure_capability_in_ambient_set,
    remove_capability_from_bounding_set, set_capabilities, set_keep_capabilities,
    set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use crate::Error;
use crate::error::Step;

/// Room for any build, yet few enough for programs that close every possible descriptor.
const OPEN_FILES: u64 = 16_384;

/// The one capability that a sandbox can be asked to keep.
const READ_ANY_MODE: CapabilitySet = CapabilitySet::DAC_READ_SEARCH;

/// Gives up what takes nothing from root's work, and is inherited. So the launcher does it once.
pub(crate) fn narrow() -> Result<(), Error> {
    limit_resources().step("set resource limits")?;
    shrink_bounding_set().step("drop the capability bounding set")
}

/// Gives up the rest, after [`narrow`].
pub(crate) fn drop_to(uid: u32, read_any_mode: bool) -> Result<(), Error> {
    // To the kernel, the largest uid means "leave it as it is".
    if uid == 0 || uid == u32::MAX {
        return Err(Error::new("run a sandbox as root", io::ErrorKind::InvalidInput));
    }
    let kept = if read_any_mode { READ_ANY_MODE } else { CapabilitySet::empty() };
    if !read_any_mode {
        remove_capability_from_bounding_set(READ_ANY_MODE).step("empty the bounding set")?;
    }
    change_user(uid, kept).step(format_args!("become uid {uid}"))?;
    // The command has init's uid. This keeps it from tracing init or taking its descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("protect init")
}

fn limit_resources() -> Result<(), Errno> {
    // One byte, not zero, is what stops the kernel from piping a core to a program on the host.
    let most = getrlimit(Resource::Core).maximum.unwrap_or(1).min(1);
    setrlimit(Resource::Core, Rlimit { current: Some(most), maximum: Some(most) })?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES)), maximum },
    )
}

fn shrink_bounding_set() -> Result<(), Errno> {
    for capability in (0..u64::BITS)
        .map(|bit| CapabilitySet::from_bits_retain(1 << bit))
        .filter(|&c| c != READ_ANY_MODE)
    {
        match remove_capability_from_bounding_set(capability) {
            // Past the last capability that this kernel has.
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    Ok(())
}

fn change_user(id: u32, kept: CapabilitySet) -> Result<(), Errno> {
    let (uid, gid) = (Uid::from_raw(id), Gid::from_raw(id));
    set_thread_groups(&[])?;
    set_thread_res_gid(gid, gid, gid)?;
    set_keep_capabilities(true)?;
    set_thread_res_uid(uid, uid, uid)?;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
    if !kept.is_empty() {
        configure_capability_in_ambient_set(kept, true)?;
    }
    Ok(())
}
