//! The caller's handle on a sandbox.

use std::fs;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use crate::cgroup::Group;
use crate::error::Step;
use crate::message::{Instruction, Layout, Order, Report};
use crate::{Channel, Entry, Error, Limits, Processes, Spec};

/// Namespaces and a cgroup with no command yet. See [`crate::Launcher::prepare`].
#[derive(Debug)]
pub struct Vacant {
    pub(crate) channel: Channel,
    pub(crate) group: Group,
    /// Those that the group has.
    pub(crate) limits: Limits,
}

/// A confined process tree. Dropping it kills the tree, but only [`Sandbox::fence`] proves it.
#[derive(Debug)]
pub struct Sandbox {
    pub(crate) channel: Channel,
    pub(crate) group: Group,
    pub(crate) init: OwnedFd,
    pub(crate) mount_namespace: OwnedFd,
    pid: Option<u32>,
    terminal: Option<OwnedFd>,
    listeners: Vec<TcpListener>,
    started: Instant,
    /// Ends with `None` once it has been enforced, or if there is none.
    deadline: Mutex<Option<Instant>>,
    enforcement: Enforcement,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It ran into [`Limits::time`].
    TimedOut,
}

/// One of the [`Limits`], or one that the caller enforces through [`Processes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// A process was killed for want of memory.
    Memory,
    /// A fork or a new thread was refused.
    Pids,
    /// The tree was slowed down.
    Cpu,
    /// The tree was killed at its deadline.
    Time,
    /// The caller found that its files took too much.
    Disk,
    /// The caller found that it left too little of a filesystem free.
    MinFree,
}

/// What differs between hosts and specs in how a sandbox is confined.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Enforcement {
    /// The version of Landlock whose filesystem rights and scopes apply.
    pub landlock_abi: u32,
    /// Whether cgroup v1 enforces some of the limits.
    pub hybrid_cgroups: bool,
    /// The host uid.
    pub uid: u32,
    /// The limits.
    pub limits: Limits,
}

impl Vacant {
    /// Whether nothing has killed it while it waited.
    pub fn is_alive(&self) -> bool {
        let mut channel = [PollFd::new(&self.channel, PollFlags::empty())];
        poll(&mut channel, Some(&Timespec::default())) == Ok(0)
    }

    /// Places entries ahead of [`Vacant::start`], whose own then go on top. `uid` is to be the spec's.
    /// If this fails, so does that, with the reason.
    pub fn furnish(&self, uid: u32, root: Vec<(PathBuf, Entry)>) {
        let (layout, fds) = Layout::new(uid, root);
        let _ = self.instruct(&Instruction::Place(layout), fds);
    }

    /// Has these addresses of the sandbox's loopback take connections, also on ports that the
    /// command could not bind; see [`Sandbox::take_listeners`]. It fails as [`Vacant::furnish`] does.
    pub fn listen(&self, addresses: &[SocketAddr]) {
        let _ = self.instruct(&Instruction::Listen(addresses.into()), Vec::new());
    }

    /// Sets the cgroup's limits ahead of [`Vacant::start`], whose own then replace those that they name.
    pub fn limit(&mut self, limits: Limits) -> Result<(), Error> {
        let limits = Limits { time: None, ..limits };
        if self.limits != limits {
            self.group.limit(&limits)?;
            self.limits = limits;
        }
        Ok(())
    }

    /// An init that misses one instruction is killed, so that it cannot follow the next.
    fn instruct(&self, instruction: &Instruction, fds: Vec<OwnedFd>) -> io::Result<()> {
        let sent = self.channel.send(instruction, &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        sent.inspect_err(|_| drop(self.group.kill()))
    }

    /// Builds the root, and runs the command in it. Returns once the command is executing.
    /// After a failure nothing of it can write, unless [`Error::is_unfenced`] says so.
    pub fn start(mut self, spec: Spec) -> Result<Sandbox, Error> {
        let (limits, uid) = (spec.limits, spec.uid);
        self.limit(limits)?;
        let (run, fds) = Instruction::run(spec);
        // If init has failed this fails too, and its report says why.
        let sent = self.instruct(&run, fds);
        let Self { channel, group, .. } = self;
        let (report, mut fds) = hear(&channel)?;
        let (Report::Ready, Some(init), Some(mount_namespace)) = (report, fds.next(), fds.next())
        else {
            return Err(out_of_turn());
        };
        let enforcement =
            Enforcement { landlock_abi: 0, hybrid_cgroups: group.is_hybrid(), uid, limits };
        let (started, deadline) = (Instant::now(), Mutex::new(None));
        let mut sandbox = Sandbox {
            channel,
            group,
            init,
            mount_namespace,
            pid: None,
            terminal: None,
            listeners: Vec::new(),
            started,
            deadline,
            enforcement,
        };
        match sent.step("send the spec").and_then(|()| hear(&sandbox.channel)) {
            Ok((Report::Started { landlock_abi, listeners }, mut fds)) => {
                sandbox.listeners = fds.by_ref().take(listeners).map(Into::into).collect();
                sandbox.pid = fds.next().as_ref().and_then(host_pid);
                sandbox.terminal = fds.next();
                sandbox.enforcement.landlock_abi = landlock_abi;
                sandbox.deadline =
                    Mutex::new(limits.time.and_then(|time| Instant::now().checked_add(time)));
                Ok(sandbox)
            }
            // The command may have run all the same.
            other => Err(sandbox.abandon(other.err().unwrap_or_else(out_of_turn))),
        }
    }
}

/// Init's next report, with its descriptors.
fn hear(channel: &Channel) -> Result<(Report, std::vec::IntoIter<OwnedFd>), Error> {
    match channel.receive().step("hear from the sandbox")? {
        (Report::Failed(error), _) => Err(error),
        (report, fds) => Ok((report, fds.into_iter())),
    }
}

fn out_of_turn() -> Error {
    Error::new("hear from the sandbox", io::ErrorKind::InvalidData)
}

fn host_pid(pidfd: &OwnedFd) -> Option<u32> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
}

impl Sandbox {
    /// The command's process id, as the caller sees it. `None` if it exited at once.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// The outer end of the sandbox's terminal, if the spec asked for one.
    pub fn take_terminal(&mut self) -> Option<OwnedFd> {
        self.terminal.take()
    }

    /// A socket for each address of [`Vacant::listen`], in that order.
    pub fn take_listeners(&mut self) -> Vec<TcpListener> {
        std::mem::take(&mut self.listeners)
    }

    /// Moves the end of [`Limits::time`] to `from_now`, but no sooner than it is and no more than
    /// `at_most` after the start. Returns the time left, or `None` if there is no deadline to move.
    pub fn extend(&self, from_now: Duration, at_most: Option<Duration>) -> Option<Duration> {
        let (mut deadline, now) = (self.deadline.lock(), Instant::now());
        let latest = at_most.and_then(|time| self.started.checked_add(time));
        let moved = now.checked_add(from_now).into_iter().chain(latest).min()?.max((*deadline)?);
        Some(deadline.insert(moved).saturating_duration_since(now))
    }

    /// A hold on its processes.
    pub fn processes(&self) -> Processes {
        self.group.processes()
    }

    /// How this sandbox is confined.
    pub fn enforcement(&self) -> Enforcement {
        self.enforcement
    }

    /// Sends a signal to the command's process group, if that still exists.
    pub fn signal(&self, number: i32) {
        let _ = self.channel.send(&Order::Signal(number), &[]);
    }

    /// Waits until the command ends or its time is up; then the tree is being killed. Returns
    /// `None` sooner if `interrupt` becomes readable. One thread calls this, until it has an exit.
    pub fn wait(&self, interrupt: Option<BorrowedFd<'_>>) -> Result<Option<Exit>, Error> {
        let fds: Vec<_> = std::iter::once(self.channel.as_fd()).chain(interrupt).collect();
        loop {
            let deadline = *self.deadline.lock();
            match first_readable(&fds, deadline).step("wait for the sandbox")? {
                Some(0) => break,
                // First, so that an `interrupt` that is always readable cannot put it off.
                _ if self.deadline.lock().take_if(|end| *end <= Instant::now()).is_some() => {
                    return self.kill().map(|()| Some(Exit::TimedOut));
                }
                Some(_) => return Ok(None),
                // It was extended meanwhile.
                None => {}
            }
        }
        match self.channel.receive() {
            Ok((Report::Exited(exit), _)) => Ok(Some(exit)),
            Ok((Report::Failed(error), _)) => Err(error),
            // Init was killed, and that kills the command.
            _ => Ok(Some(Exit::Signal(libc::SIGKILL))),
        }
    }

    /// The limits that the command ran into on its way to `exit`.
    pub fn limits_hit(&self, exit: Exit) -> Vec<Limit> {
        let mut hit = self.group.limits_hit(&self.enforcement.limits);
        hit.extend((exit == Exit::TimedOut).then_some(Limit::Time));
        hit
    }
}

/// The index of the first of `fds` that is readable or closed, or `None` at the deadline.
pub fn first_readable(
    fds: &[BorrowedFd<'_>],
    deadline: Option<Instant>,
) -> io::Result<Option<usize>> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    Ok(polled.iter().position(|fd| !fd.revents().is_empty()))
}

/// Readable once every process of the sandbox has ended.
impl AsFd for Sandbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.init.as_fd()
    }
}
