//! A state root on a small filesystem of a test's own.

use std::ops::Deref;

use nix::sched::{CloneFlags, unshare};

use crate::{Host, Run};

/// The folder `disk` has the state root. Only this thread, and what it starts, has it mounted.
pub struct LoopDisk {
    host: Host,
    pub kind: String,
}

impl LoopDisk {
    /// ext4, unless `LEASEHOLD_TEST_FS` names another.
    pub fn usual_kind() -> String {
        std::env::var("LEASEHOLD_TEST_FS").unwrap_or("ext4".into())
    }

    pub fn new(kind: &str, mib: u32) -> Self {
        let disk = Self { host: Host::default(), kind: kind.into() };
        unshare(CloneFlags::CLONE_NEWNS).expect("a namespace");
        disk.shell(&format!(
            "mount --make-rprivate /; truncate -s {mib}M image; mkfs.{kind} -q image; mkdir disk root
             mount -o loop image disk; mkdir disk/root; mount --bind disk/root root; sync -f disk"
        ));
        disk
    }

    /// From here on, nothing that was not yet on the disk gets there. The program is XFS's, but
    /// ext4 takes the same call, and so does btrfs from Linux 6.19.
    pub fn cut_the_power(&self) {
        self.shell("xfs_io -x -c shutdown disk");
    }

    /// Once its supervisor is gone.
    pub fn mount_again(&self) {
        // A mount that lingers would otherwise be found again, as it was.
        self.shell(
            "umount -l root disk; cp --sparse=always image next; mv next image
             mount -o loop$(blkid image | grep -q xfs && echo ,nouuid) image disk
             mount --bind disk/root root",
        );
    }
}

impl Deref for LoopDisk {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Drop for LoopDisk {
    fn drop(&mut self) {
        self.cli(&["shutdown"]).run();
        self.program("umount").args(["-l", "root", "disk"]).run();
    }
}
