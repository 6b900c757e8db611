//! Finding out how the last supervisor of this root ended.

use std::fs::{self, File};
use std::io::{self, Write};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::actions::recover::Stop;
use crate::state_root::StateRoot;

/// From Linux 6.8 a mount has an id that is never used again. Older kernels give the plain one.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

pub fn find(root: &StateRoot) -> Stop {
    match fs::read_to_string(root.running()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Stop::Orderly,
        Ok(then) if mount(root).is_ok_and(|now| now == then) => Stop::Crash,
        _ => Stop::PowerCut,
    }
}

/// Once what the last one left is settled. A full disk is no reason not to start.
pub fn begin(root: &StateRoot) {
    let note = || {
        let mut file = File::create(root.running())?;
        file.write_all(mount(root)?.as_bytes())?;
        file.sync_all()?;
        File::open(root.state())?.sync_all()
    };
    if let Err(error) = note() {
        tracing::warn!(%error, "a power cut may go unnoticed: run `leasehold fsck` after one");
    }
}

/// Once every task is unmounted, which syncs its files.
pub fn end(root: &StateRoot) {
    let _ = fs::remove_file(root.running());
}

/// While this stays the same, the kernel has lost nothing that was written.
fn mount(root: &StateRoot) -> io::Result<String> {
    let found = statx(CWD, root.path(), AtFlags::empty(), UNIQUE_MOUNT_ID)?;
    Ok(format!("{} {}", found.stx_mnt_id, fs::read_to_string("/proc/sys/kernel/random/boot_id")?))
}
