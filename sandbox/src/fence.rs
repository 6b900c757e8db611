//! The fence: ending a sandbox, and proving that it can write no more.
//!
//! That its processes are dead proves too little. A writable descriptor or mapping can live on in
//! a socket, or in a process outside, and Landlock never takes one back.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, OFlags};

use crate::error::Step;
use crate::message::Order;
use crate::sandbox::first_readable;
use crate::{Error, Sandbox, mount, namespace};

/// How long killed processes may take to free their memory and go.
const DYING: Duration = Duration::from_secs(10);
/// How long the kernel may take to let go of what dead processes held.
const LETTING_GO: Duration = Duration::from_secs(2);

/// Proof that a sandbox has no process left, and that nothing can write through its mounts.
#[derive(Debug)]
#[must_use]
pub struct Fenced(());

/// Why there is no proof. The attempt can be repeated.
#[derive(Debug, thiserror::Error)]
pub enum Unconfirmed {
    /// A process did not die in time, as one that is stuck in a driver does not.
    #[error("one of its processes has not died")]
    Alive,
    /// A writable descriptor or mapping has outlived the sandbox.
    #[error("a process outside its sandbox has one of its files open for writing")]
    OpenForWriting,
    /// An upper is part of an overlay that is still in use.
    #[error("a process outside its sandbox still uses its earlier mount")]
    StillMounted,
    /// The check itself failed.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Sandbox {
    /// Ends the sandbox and proves it. With a `grace`, its processes first get `SIGTERM` and that
    /// long for the command to exit. Any thread may call this, any number of times.
    pub fn fence(&self, grace: Duration) -> Result<Fenced, Unconfirmed> {
        if !grace.is_zero() && self.channel.send(&Order::Terminate, &[]).is_ok() {
            self.init_exits_within(grace)?;
        }
        self.kill()?;

        let sealed = namespace::within(&self.mount_namespace, || Ok(self.seal()));
        let sealed = sealed.step("enter the sandbox's mount namespace")?;
        let empty =
            || self.group.is_empty()?.then_some(()).ok_or(io::ErrorKind::ResourceBusy.into());
        // On a starved host, the group can go on counting an init that has exited for seconds.
        retry_for(DYING, empty).map_err(|_| Unconfirmed::Alive)?;
        sealed.map(|()| Fenced(()))
    }

    /// Runs in the sandbox's mount namespace.
    fn seal(&self) -> Result<(), Unconfirmed> {
        // Init is the last of a PID namespace to exit. Waiting for it is quicker than waiting on
        // `cgroup.events`, whose notifications are rate limited.
        if !self.init_exits_within(DYING)? {
            return Err(Unconfirmed::Alive);
        }
        // The kernel counts the writers of each mount, and makes none read-only that has one.
        let root = mount::locate(CWD, "/".as_ref(), OFlags::empty()).step("open the root")?;
        let attempt = || mount::make_read_only(root.as_fd()).inspect_err(|_| collect_sockets());
        match retry_while_busy(attempt) {
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {
                Err(Unconfirmed::OpenForWriting)
            }
            result => Ok(result.step("make the sandbox's mounts read-only")?),
        }
    }

    /// Fences a sandbox that is of no use because of `error`, which then says if that failed too.
    pub fn abandon(self, error: Error) -> Error {
        if self.fence(Duration::ZERO).is_ok() { error } else { error.unfenced() }
    }

    /// Kills every process, and proves nothing.
    pub fn kill(&self) -> Result<(), Error> {
        self.group.kill().step("kill the sandbox")
    }

    fn init_exits_within(&self, time: Duration) -> Result<bool, Error> {
        let exited = first_readable(&[self.init.as_fd()], Instant::now().checked_add(time));
        exited.map(|exited| exited.is_some()).step("wait for the sandbox to end")
    }
}

/// A descriptor in flight in a cycle of dead sockets lives until the kernel's collector runs, and
/// closing any Unix socket starts that.
fn collect_sockets() {
    drop(UnixStream::pair());
}

/// Repeats `attempt` while it fails with `EBUSY`, for as long as the kernel may need.
pub(crate) fn retry_while_busy(attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    retry_for(LETTING_GO, attempt)
}

fn retry_for(time: Duration, mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(20));
    loop {
        match attempt() {
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy && start.elapsed() < time => {
                thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(50));
            }
            result => return result,
        }
    }
}
