//! The launcher: a small process with one thread and an empty mount namespace, which does the
//! cloning. So a launch costs the same however large the caller or the host's mount table grows.
//! It never sees a spec, so no sandbox starts with another's secrets in its memory.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use parking_lot::Mutex;

use crate::error::Step;
use crate::message::Report;
use crate::seccomp::Filters;
use crate::service::require_one_thread;
use crate::{Cgroups, Channel, Error, Limits, Sandbox, Spec, Vacant, init, namespace, sys};

/// Starts sandboxes. They all die when this is dropped, or its process dies.
#[derive(Debug)]
pub struct Launcher {
    process: Mutex<Process>,
    cgroups: Cgroups,
}

#[derive(Debug)]
struct Process {
    command: Command,
    running: Option<(Child, Channel)>,
}

impl Launcher {
    /// `command` is a program that calls [`serve_launches`]: usually the caller's own, with an
    /// argument that says so. It is started again if it dies.
    pub fn new(mut command: Command, cgroups: Cgroups) -> Result<Self, Error> {
        // In a process group of its own, a Ctrl-C meant for the caller does not reach it.
        command.env_clear().stdout(Stdio::null()).process_group(0);
        let mut process = Process { command, running: None };
        process.restart(&cgroups)?;
        Ok(Self { process: Mutex::new(process), cgroups })
    }

    /// Starts a sandbox.
    pub fn launch(&self, spec: Spec) -> Result<Sandbox, Error> {
        self.prepare()?.start(spec)
    }

    /// Kills every sandbox. Each still needs its fence.
    pub fn kill_all(&self) -> Result<(), Error> {
        self.cgroups.kill().step("kill the sandboxes")
    }

    /// Has the namespaces of a sandbox made, while the caller works out its spec.
    pub fn prepare(&self) -> Result<Vacant, Error> {
        let group = self.cgroups.new_group()?;
        let (ours, theirs) = UnixStream::pair().step("create a socket")?;
        let entrances = group.entrances()?;
        let fds: Vec<_> =
            std::iter::once(theirs.as_fd()).chain(entrances.iter().map(AsFd::as_fd)).collect();
        let mut process = self.process.lock();
        if process.running.as_ref().is_none_or(|(_, channel)| channel.send(&(), &fds).is_err()) {
            process.restart(&self.cgroups)?.send(&(), &fds).step("reach the launcher")?;
        }
        Ok(Vacant { channel: ours.into(), group, limits: Limits::default() })
    }
}

impl Process {
    fn restart(&mut self, cgroups: &Cgroups) -> Result<&Channel, Error> {
        self.stop();
        let (ours, theirs) = UnixStream::pair().step("create a socket")?;
        let child = self.command.stdin(OwnedFd::from(theirs)).spawn();
        self.command.stdin(Stdio::null());
        let (_, channel) = self.running.insert((child.step("start the launcher")?, ours.into()));
        channel.send(&(), &[cgroups.kill_switch()?.as_fd()]).step("reach the launcher")?;
        let (ready, _): (Result<(), Error>, _) =
            channel.receive().step("hear from the launcher")?;
        ready.map(|()| &*channel)
    }

    fn stop(&mut self) {
        if let Some((mut child, channel)) = self.running.take() {
            drop(channel);
            let _ = child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The launcher process. Call this before starting any thread, and exit when it returns.
pub fn serve_launches() -> io::Result<()> {
    let caller = Channel::from(io::stdin().as_fd().try_clone_to_owned()?);
    let ((), kill_switch) = caller.receive()?;
    let filters = match withdraw() {
        Ok(filters) => filters,
        Err(error) => return caller.send(&Err::<(), _>(error), &[]),
    };
    caller.send(&Ok::<_, Error>(()), &[])?;

    let mut own = Some((caller, kill_switch));
    while let Some(Ok(((), fds))) = own.as_ref().map(|(caller, _)| caller.receive()) {
        let mut fds = fds.into_iter();
        let (Some(channel), Some(cgroup)) = (fds.next().map(Channel::from), fds.next()) else {
            break;
        };
        let cloned = sys::clone_sandbox(cgroup.as_fd(), || {
            own = None;
            init::run(&channel, fds.collect(), &filters);
        });
        if let Err(error) = cloned.step("create the namespaces") {
            let _ = channel.send(&Report::Failed(error), &[]);
        }
    }

    // The caller is gone. Inits would follow by themselves, but each only once it is scheduled.
    for switch in own.iter().flat_map(|(_, kill_switch)| kill_switch) {
        rustix::io::write(switch, b"1")?;
    }
    Ok(())
}

/// Gives up all that no sandbox should inherit.
fn withdraw() -> Result<Filters, Error> {
    require_one_thread()?;
    sys::stop_inheriting_descriptors().step("shed descriptors")?;
    let null = std::fs::File::open("/dev/null").step("open /dev/null")?;
    rustix::stdio::dup2_stdin(null).step("replace stdin")?;
    for signal in
        Signal::iterator().filter(|signal| !matches!(signal, Signal::SIGKILL | Signal::SIGSTOP))
    {
        // Ignoring SIGCHLD has the kernel reap each init.
        sys::set_ignored(signal, signal == Signal::SIGCHLD).step("reset signals")?;
    }
    namespace::leave_host().step("leave the host's mount namespace")?;
    init::privileges::narrow()?;
    let filters = Filters::compile().step("compile the seccomp filters")?;
    filters.install_in_launcher().step("install a seccomp filter")?;
    Ok(filters)
}
