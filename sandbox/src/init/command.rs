//! Starting the command, and watching it until it exits.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{self, Pid, PidfdFlags, WaitOptions};
use rustix::pty::{OpenptFlags, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::spawn::spawn;
use crate::error::Step;
use crate::message::{Order, Plan};
use crate::sandbox::first_readable;
use crate::{Channel, Error, Exit, Stream, WindowSize, sys};

pub(super) struct Running {
    pid: Pid,
    child_signals: SignalFd,
}

impl Running {
    /// Also returns the command's pidfd, and the outer end of its terminal if it has one.
    pub fn start(
        plan: Plan,
        fds: impl Iterator<Item = OwnedFd>,
    ) -> Result<(Self, Vec<OwnedFd>), Error> {
        let child_signals = watch_children().step("watch for children")?;
        let size = plan.stdio.iter().find_map(|stream| match stream {
            Stream::Terminal(size) => Some(*size),
            _ => None,
        });
        let outer = size.map(open_terminal).transpose().step("open a terminal")?;
        let program =
            plan.argv.first().ok_or(io::ErrorKind::InvalidInput).step("run an empty command")?;
        let pid = spawn(&plan, program, &fds.collect::<Vec<_>>())
            .step(format_args!("run {}", program.display()))
            .map_err(Error::in_exec)?;

        let pidfd =
            process::pidfd_open(pid, PidfdFlags::empty()).step("open the command's pidfd")?;
        Ok((Self { pid, child_signals }, std::iter::once(pidfd).chain(outer).collect()))
    }

    /// Reaps orphans and passes signals on. Fails if the caller goes away.
    pub fn supervise(self, channel: &Channel) -> io::Result<Exit> {
        loop {
            if first_readable(&[channel.as_fd(), self.child_signals.as_fd()], None)? == Some(0) {
                self.obey(channel.receive()?.0);
                continue;
            }
            self.child_signals.read_signal()?;
            while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
                let exit = status
                    .exit_status()
                    .map(Exit::Code)
                    .or(status.terminating_signal().map(Exit::Signal));
                if let Some(exit) = exit.filter(|_| pid == self.pid) {
                    return Ok(exit);
                }
            }
        }
    }

    fn obey(&self, order: Order) {
        // Either fails only if there is nobody left to signal.
        let _ = match order {
            Order::Terminate => {
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), Signal::SIGTERM)
            }
            Order::Signal(number) => Signal::try_from(number).and_then(|signal| {
                nix::sys::signal::killpg(nix::unistd::Pid::from_raw(self.pid.as_raw_pid()), signal)
            }),
        };
    }
}

fn watch_children() -> nix::Result<SignalFd> {
    let children = SigSet::from(Signal::SIGCHLD);
    children.thread_block()?;
    sys::set_ignored(Signal::SIGCHLD, false)?;
    SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC)
}

/// The outer end of a new terminal.
fn open_terminal(size: WindowSize) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = openpt(flags)?;
    unlockpt(&outer)?;
    tcsetwinsize(
        &outer,
        Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    Ok(outer)
}
