//! Staying with a caller's command until it ends.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use leasehold_policies::Mode;
use leasehold_sandbox::{Received, first_readable};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::desk::Desk;
use super::{Caller, Context};
use crate::error::{Cannot, Result};
use crate::executions::{Console, Execution, Log, Taps};
use crate::protocol::{Control, Update};
use crate::records::{Cause, Ending, Event, Outcome};
use crate::store::Subject;

/// How long a command has after `SIGTERM`, when its client is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(2);

impl Caller {
    /// Does what the client says next. False if it has gone.
    pub(super) fn obey(&self, execution: &Execution) -> bool {
        // This thread enforces the time limit, so it waits for no second half of a message.
        let at_once = |so_far: Received| {
            so_far.is_whole.then_some(()).ok_or(std::io::ErrorKind::InvalidData.into())
        };
        match self.line.channel.receive_checked(at_once) {
            Ok((Control::Signal(number), _)) => execution.signal(number),
            // This fence only kills. The one that counts comes afterwards.
            Ok((Control::Stop, _)) => drop(execution.fence(STOP_GRACE)),
            Err(_) => return false,
        }
        true
    }

    /// Waits until the command ends, as it does when the caller is dismissed, and meanwhile keeps
    /// its `desk`. If `attached` it obeys the client, and ends with it too. It is not fenced yet.
    pub(super) fn attend(
        &self,
        cx: &Context,
        execution: &Execution,
        attached: bool,
        desk: Option<&Desk>,
    ) -> Result<Outcome> {
        let client = if attached { self.line.as_fd() } else { self.line.dismissal.as_fd() };
        let desk = desk.zip(execution.desk());
        let ended = thread::scope(|scope| {
            let either = desk
                .map(|(_, listener)| either(client, listener.as_fd()))
                .transpose()
                .cannot("watch the desk")?;
            let mut interrupt = Some(either.as_ref().map_or(client, AsFd::as_fd));
            let ended = loop {
                match execution.wait(interrupt).transpose() {
                    Some(ended) => break ended,
                    None => match desk.filter(|_| {
                        matches!(first_readable(&[client], Some(Instant::now())), Ok(None))
                    }) {
                        Some((desk, listener)) => desk.take(cx, scope, listener, execution),
                        None if self.line.dismissed().is_none() && self.obey(execution) => {}
                        None => {
                            execution.blame(self.line.dismissed().unwrap_or(Cause::ClientGone));
                            drop(execution.fence(Duration::ZERO));
                            interrupt = None;
                        }
                    },
                }
            };
            if cx.executions().is_closing() {
                execution.blame(Cause::Shutdown);
            }
            // Settled first, since an errand that is still going may end it too.
            let outcome = ended.map(|exit| execution.outcome(exit));
            desk.inspect(|(desk, _)| desk.close());
            outcome
        });
        // Whoever else waits for the outcome gets one, even if this fails.
        ended.inspect_err(|_| drop(execution.last_outcome()))
    }

    /// Sees an execution that holds no lease to its end, and records it. With `tapped`, its output
    /// goes to that log too.
    pub(super) fn see_through(
        &self,
        cx: &Context,
        started: Result<&Execution, &Outcome>,
        (subject, mode): (Subject, Mode),
        tapped: Option<(Taps, Arc<Log>)>,
        desk: Option<&Desk>,
    ) -> Result<Outcome> {
        let outcome = match started {
            Err(not_run) => not_run.clone(),
            Ok(execution) => {
                let console = self.connect(execution.take_terminal(), tapped)?;
                let outcome = self.attend(cx, execution, true, desk);
                if let Err(unconfirmed) = execution.fence(Duration::ZERO) {
                    // It could write no task, so none is blocked.
                    tracing::warn!(%mode, %unconfirmed, "a fence was not confirmed");
                }
                console.inspect(|console| self.finish_output(cx, console, outcome.as_ref().ok()));
                outcome?
            }
        };
        cx.store.note(
            cx.stamp(self.uid()),
            subject,
            Event::Executed { mode, outcome: outcome.clone() },
        )?;
        Ok(outcome)
    }

    /// Tells the client that its command has started.
    fn connect(
        &self,
        terminal: Option<OwnedFd>,
        tapped: Option<(Taps, Arc<Log>)>,
    ) -> Result<Option<Arc<Console>>> {
        let (console, ends) = match tapped {
            Some((taps, log)) => {
                let (console, ends) = taps.start(terminal, log, true).cannot("pass output on")?;
                (Some(console), ends)
            }
            None => {
                let output = terminal
                    .as_ref()
                    .map(OwnedFd::try_clone)
                    .transpose()
                    .cannot("share a terminal")?;
                (None, terminal.into_iter().chain(output).collect())
            }
        };
        self.tell(&Update::Started, ends);
        Ok(console)
    }

    /// Waits until the last output is passed on. That includes a slow reader only if the client
    /// `waited_for` a command that ended by itself.
    pub(super) fn finish_output(
        &self,
        cx: &Context,
        console: &Console,
        waited_for: Option<&Outcome>,
    ) {
        let patient = waited_for
            .is_some_and(|outcome| matches!(outcome.ending, Ending::Exited | Ending::Signalled));
        let drained_within = |time| {
            first_readable(&[console.drained()], Instant::now().checked_add(time))
                .is_ok_and(|ready| ready.is_some())
        };
        while !drained_within(Duration::from_millis(100)) && patient && !self.is_done_with(cx) {}
        console.abandon();
        drained_within(Duration::from_secs(1));
    }
}

/// Readable when either is.
fn either(one: BorrowedFd<'_>, other: BorrowedFd<'_>) -> rustix::io::Result<OwnedFd> {
    let both = epoll::create(CreateFlags::CLOEXEC)?;
    [one, other]
        .into_iter()
        .try_for_each(|fd| epoll::add(&both, fd, EventData::new_u64(0), EventFlags::IN))?;
    Ok(both)
}
