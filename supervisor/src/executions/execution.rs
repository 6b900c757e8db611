//! One running sandbox, which one thread waits for and any thread can end.

use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use leasehold_sandbox::{Exit, Fenced, Processes, Sandbox, Unconfirmed};
use parking_lot::Mutex;

use super::disk::Watch;
use super::ports::Forwards;
use crate::egress::Gate;
use crate::error::{Cannot, Result};
use crate::records::{Cause, Ending, Outcome};

const SIGKILL: i32 = 9;

pub struct Execution {
    sandbox: Sandbox,
    gate: Gate,
    desk: Option<TcpListener>,
    terminal: Mutex<Option<OwnedFd>>,
    forwards: Mutex<Forwards>,
    watch: Option<Watch>,
    /// The first reason that anyone gave for ending it.
    cause: OnceLock<Cause>,
    /// Settled once, so that its client and the record agree.
    outcome: OnceLock<Outcome>,
}

pub struct Paused(Processes);

impl Drop for Paused {
    fn drop(&mut self) {
        let _ = self.0.set_paused(false);
    }
}

impl Execution {
    pub(super) fn new(
        gate: Gate,
        forwards: Forwards,
        desk: Option<TcpListener>,
        mut sandbox: Sandbox,
        watch: Option<Watch>,
    ) -> Self {
        let terminal = Mutex::new(sandbox.take_terminal());
        Self {
            sandbox,
            gate,
            desk,
            terminal,
            forwards: Mutex::new(forwards),
            watch,
            cause: OnceLock::new(),
            outcome: OnceLock::new(),
        }
    }

    pub fn pid(&self) -> Option<u32> {
        self.sandbox.pid()
    }

    /// It is on the sandbox's own loopback, so whoever connects is this execution.
    pub fn desk(&self) -> Option<&TcpListener> {
        self.desk.as_ref()
    }

    pub fn take_terminal(&self) -> Option<OwnedFd> {
        self.terminal.lock().take()
    }

    /// See [`Sandbox::extend`].
    pub fn extend(&self, from_now: Duration, at_most: Option<Duration>) -> Option<Duration> {
        self.sandbox.extend(from_now, at_most)
    }

    /// Until the result is dropped it writes nothing, while its time runs on.
    pub fn pause(&self) -> Result<Paused> {
        let paused = Paused(self.sandbox.processes());
        paused.0.set_paused(true).and_then(|()| paused.0.await_pause()).cannot("pause a writer")?;
        Ok(paused)
    }

    pub fn signal(&self, number: i32) {
        self.sandbox.signal(number);
    }

    /// `None` if `interrupt` became readable first.
    pub fn wait(&self, interrupt: Option<BorrowedFd<'_>>) -> Result<Option<Exit>> {
        Ok(self.sandbox.wait(interrupt)?)
    }

    /// Says why it is being ended, unless it has ended or has a reason already.
    pub fn blame(&self, cause: Cause) {
        let _ = self.cause.set(cause);
    }

    pub fn fence(&self, grace: Duration) -> Result<Fenced, Unconfirmed> {
        let fenced = self.sandbox.fence(grace);
        self.gate.close();
        *self.forwards.lock() = Forwards::default();
        fenced
    }

    /// The outcome of an execution that has been killed, or had ended already.
    pub fn last_outcome(&self) -> Outcome {
        self.outcome(Exit::Signal(SIGKILL))
    }

    /// Readable once every process has ended.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.sandbox.as_fd()
    }

    /// Waits until the thread that attends it has the outcome.
    pub fn settled_outcome(&self) -> Outcome {
        self.outcome.wait().clone()
    }

    /// The outcome, given `exit` if it is not settled yet.
    pub fn outcome(&self, exit: Exit) -> Outcome {
        let settle = || {
            let cause = self.cause.get();
            // Whoever ended it for a reason of their own is not kept waiting for a look.
            self.watch.iter().filter(|_| cause.is_none()).for_each(Watch::look_again);
            let overrun = self.watch.as_ref().and_then(Watch::end);
            let (status, ending) = match (cause, exit) {
                (Some(cause), _) => (128 + SIGKILL, Ending::Fenced(*cause)),
                _ if overrun.is_some() => (128 + SIGKILL, Ending::Signalled),
                (None, Exit::Code(code)) => (code, Ending::Exited),
                (None, Exit::Signal(number)) => (128 + number, Ending::Signalled),
                (None, Exit::TimedOut) => (124, Ending::TimedOut),
            };
            let mut limits_hit = self.sandbox.limits_hit(exit);
            limits_hit.extend(overrun.map(|overrun| overrun.limit));
            Outcome {
                status: u8::try_from(status).unwrap_or(u8::MAX),
                ending,
                limits_hit,
                enforced: Some(self.sandbox.enforcement()),
                overrun,
            }
        };
        self.outcome.get_or_init(settle).clone()
    }
}
