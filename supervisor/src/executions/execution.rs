//! One running sandbox, which one thread waits for and any thread can end.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use leasehold_sandbox::{Exit, Fenced, Sandbox, Unconfirmed};
use parking_lot::Mutex;

use crate::error::Result;
use crate::records::{Cause, Ending, Outcome};

const SIGKILL: i32 = 9;

pub struct Execution {
    sandbox: Sandbox,
    terminal: Mutex<Option<OwnedFd>>,
    /// The first reason that anyone gave for ending it.
    cause: OnceLock<Cause>,
    /// Settled once, so that its client and the record agree.
    outcome: OnceLock<Outcome>,
}

impl Execution {
    pub(super) fn new(mut sandbox: Sandbox) -> Self {
        let terminal = Mutex::new(sandbox.take_terminal());
        Self { sandbox, terminal, cause: OnceLock::new(), outcome: OnceLock::new() }
    }

    pub fn pid(&self) -> Option<u32> {
        self.sandbox.pid()
    }

    pub fn take_terminal(&self) -> Option<OwnedFd> {
        self.terminal.lock().take()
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
        self.sandbox.fence(grace)
    }

    /// The outcome of an execution that has been fenced.
    pub fn fenced_outcome(&self, _: &Fenced) -> Outcome {
        self.outcome(Exit::Signal(SIGKILL))
    }

    /// The outcome, given `exit` if it is not settled yet.
    pub fn outcome(&self, exit: Exit) -> Outcome {
        let settle = || {
            let (status, ending) = match (self.cause.get(), exit) {
                (Some(cause), _) => (128 + SIGKILL, Ending::Fenced(*cause)),
                (None, Exit::Code(code)) => (code, Ending::Exited),
                (None, Exit::Signal(number)) => (128 + number, Ending::Signalled),
                (None, Exit::TimedOut) => (124, Ending::TimedOut),
            };
            let (limits_hit, enforced) =
                (self.sandbox.limits_hit(exit), Some(self.sandbox.enforcement()));
            Outcome {
                status: u8::try_from(status).unwrap_or(u8::MAX),
                ending,
                limits_hit,
                enforced,
            }
        };
        self.outcome.get_or_init(settle).clone()
    }
}
