//! A hold on a sandbox's processes, for a thread that enforces a limit of the caller's own.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::group::counter;
use super::write;
use crate::fence::retry_while_busy;

/// A sandbox's processes. This keeps nothing of the sandbox alive, and fails once that is gone.
#[derive(Clone, Debug)]
pub struct Processes(pub(super) PathBuf);

impl Processes {
    /// Their ids, as the caller sees them.
    pub fn ids(&self) -> io::Result<Vec<u32>> {
        let listed = fs::read_to_string(self.0.join("cgroup.procs"))?;
        Ok(listed.lines().filter_map(|line| line.parse().ok()).collect())
    }

    /// The processor time that they have used, with that of those that have ended.
    pub fn time_used(&self) -> io::Result<Duration> {
        counter(&self.0, "cpu.stat", "usage_usec").map(Duration::from_micros)
    }

    /// Stops each at the end of its system call, or lets them go on. They can be killed meanwhile.
    pub fn set_paused(&self, paused: bool) -> io::Result<()> {
        write(&self.0, "cgroup.freeze", u8::from(paused))
    }

    /// Waits a little for each to have stopped, after [`Processes::set_paused`].
    pub fn await_pause(&self) -> io::Result<()> {
        retry_while_busy(|| match counter(&self.0, "cgroup.events", "frozen")? {
            0 => Err(io::ErrorKind::ResourceBusy.into()),
            _ => Ok(()),
        })
    }

    /// Sends `SIGKILL` to each, also to those that are being forked. It proves nothing.
    pub fn kill(&self) -> io::Result<()> {
        write(&self.0, "cgroup.kill", 1)
    }
}
