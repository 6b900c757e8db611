//! Whoever asked for an action, and their connection while it lasts.

use std::any::Any;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use leasehold_policies::{Mode, Policy};
use leasehold_sandbox::{Channel, Stream};
use parking_lot::Mutex;
use rustix::fs::{FileType, fstat};

use super::Context;
use crate::error::{Code, Result};
use crate::executions::{Execution, Launch, Started};
use crate::protocol::{Command, Control, Update};
use crate::records::{Cause, Event, Outcome, Task};

/// How long a command has after `SIGTERM`, when its client is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Caller<'a> {
    /// As the kernel reported it.
    pub uid: u32,
    channel: &'a Channel,
    descriptors: Mutex<std::vec::IntoIter<OwnedFd>>,
    leftovers: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl<'a> Caller<'a> {
    pub fn new(uid: u32, channel: &'a Channel, descriptors: Vec<OwnedFd>) -> Self {
        Self {
            uid,
            channel,
            descriptors: Mutex::new(descriptors.into_iter()),
            leftovers: Mutex::default(),
        }
    }

    pub fn progress(&self, doing: impl ToString) {
        let _ = self.channel.send(&Update::Progress(doing.to_string()), &[]);
    }

    /// Drops `value` after the reply, since tearing a sandbox down takes as long as building it.
    pub fn drop_later(&self, value: impl Any + Send) {
        self.leftovers.lock().push(Box::new(value));
    }

    pub fn launch<'p>(
        &self,
        command: Command,
        policy: &'p Policy,
        mode: Mode,
        uid: u32,
    ) -> Result<Launch<'p>> {
        let argv: Vec<std::ffi::OsString> = command.argv.into_iter().map(Into::into).collect();
        if argv.is_empty() {
            return Err(Code::BadRequest.error("there is no command to run", "give one after `--`"));
        }
        let [stdin, stdout, stderr] = command.stdio.map(|stream| self.stream(stream));
        Ok(Launch {
            policy,
            mode,
            uid,
            argv,
            env: command.env,
            stdio: [stdin?, stdout?, stderr?],
            ttl: None,
        })
    }

    /// Only a pipe will do. Through a socket an agent could send a writable file out of reach of
    /// the fence, and a terminal or a file would give it a hold on the host.
    fn stream(&self, stream: Stream<()>) -> Result<Stream> {
        let is_pipe = |fd: &OwnedFd| {
            fstat(fd).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_fifo())
        };
        match stream {
            Stream::Null => Ok(Stream::Null),
            Stream::Terminal(size) => Ok(Stream::Terminal(size)),
            Stream::Descriptor(()) => {
                self.descriptors.lock().next().filter(is_pipe).map(Stream::Descriptor).ok_or_else(
                    || {
                        Code::BadRequest.error(
                            "a standard stream is missing, or is not a pipe",
                            "send one pipe for each",
                        )
                    },
                )
            }
        }
    }

    /// Stays with `execution` until its command ends, doing as the client says. It is not fenced yet.
    pub fn attend(&self, cx: &Context, execution: &Execution) -> Result<Outcome> {
        let terminal = execution.take_terminal();
        let _ = self.channel.send(&Update::Started, terminal.as_ref().map(AsFd::as_fd).as_slice());
        drop(terminal);
        let mut client = Some(self.channel.as_fd());
        loop {
            if let Some(exit) = execution.wait(client)? {
                if cx.executions().is_closing() {
                    execution.blame(Cause::Shutdown);
                }
                return Ok(execution.outcome(exit));
            }
            // These fences only kill. The one that counts comes afterwards.
            match self.channel.receive() {
                Ok((Control::Signal(number), _)) => execution.signal(number),
                Ok((Control::Stop, _)) => drop(execution.fence(STOP_GRACE)),
                Err(_) => {
                    execution.blame(Cause::ClientGone);
                    drop(execution.fence(Duration::ZERO));
                    client = None;
                }
            }
        }
    }

    /// Sees an execution that holds no lease to its end, and records it.
    pub fn see_through(
        &self,
        cx: &Context,
        started: &Started,
        task: Option<&Task>,
        mode: Mode,
    ) -> Result<Outcome> {
        let outcome = match started {
            Err(not_run) => not_run.clone(),
            Ok(execution) => {
                let outcome = self.attend(cx, execution);
                if let Err(unconfirmed) = execution.fence(Duration::ZERO) {
                    // It could write no task, so none is blocked.
                    tracing::warn!(%mode, %unconfirmed, "a fence was not confirmed");
                }
                outcome?
            }
        };
        cx.store.note(task, cx.stamp(self.uid), &Event::Executed { mode, outcome: &outcome })?;
        Ok(outcome)
    }
}
