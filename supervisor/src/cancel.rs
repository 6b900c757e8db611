//! Giving up work when the client that it is for has gone, or is dismissed. Otherwise a stalled
//! remote, or a tree that takes for ever to read, would hold a task's turn with nobody to free it.
//!
//! Each call has a thread of its own, so its connection is kept with the thread.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use leasehold_sandbox::Channel;
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;

use crate::bell::Alarm;
use crate::error::{Code, Error, Result};
use crate::records::Cause;

/// Longer than a fence takes to fail.
const TIME_TO_LEAVE: Duration = Duration::from_secs(20);

/// How long a client may take over one message, either way.
pub const STALL: Duration = Duration::from_secs(10);
/// More than any request comes with.
const MOST_DESCRIPTORS: usize = 8;

thread_local! {
    static CLIENT: RefCell<Option<Arc<Line>>> = const { RefCell::new(None) };
}

/// The connection to a client. It says nothing until its command has started, so until then this
/// is readable only once the client has gone or is dismissed.
pub struct Line {
    pub channel: Channel,
    /// Readable once it is dismissed, also after its client has gone.
    pub dismissal: Alarm,
    cause: OnceLock<Cause>,
}

impl Line {
    pub fn new(channel: Channel) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { channel, dismissal: Alarm::new()?, cause: OnceLock::new() }))
    }

    /// Reads a request of at most `most_mib`. `hold` is told its length as that grows, and may refuse.
    pub fn request<T: DeserializeOwned>(
        &self,
        most_mib: usize,
        mut hold: impl FnMut(usize) -> io::Result<()>,
    ) -> Result<(T, Vec<OwnedFd>)> {
        let start = Instant::now();
        let received = self.channel.receive_checked(|so_far| {
            let cause = if so_far.bytes > most_mib << 20 || so_far.descriptors > MOST_DESCRIPTORS {
                format!("it is over {most_mib} MiB or {MOST_DESCRIPTORS} descriptors")
            } else if !so_far.is_whole && start.elapsed() > STALL {
                // The socket's own timeout starts again with each byte.
                return Err(io::ErrorKind::WouldBlock.into());
            } else {
                return hold(so_far.bytes);
            };
            Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause))
        });
        received.map_err(|cause| match cause.kind() {
            io::ErrorKind::QuotaExceeded => Code::Limit
                .error(format_args!("the request is too large: {cause}"), "send less at once"),
            io::ErrorKind::WouldBlock => {
                Code::Limit.error("the request took over 10 seconds to arrive", "send it at once")
            }
            _ => Code::BadRequest.error(
                format_args!("the request is malformed: {cause}"),
                "send one line of JSON, as this version of `leasehold` does",
            ),
        })
    }

    /// To whatever works for it, the client has gone. It can still be sent its reply.
    pub fn dismiss(&self, cause: Cause) {
        let _ = self.cause.set(cause);
        self.dismissal.raise();
        let _ = rustix::net::shutdown(self, rustix::net::Shutdown::Read);
    }

    pub fn dismissed(&self) -> Option<Cause> {
        self.cause.get().copied()
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// The calls that are using something, each with a `T` by which to tell them apart.
pub struct Users<T> {
    present: Mutex<Vec<(Arc<Line>, T)>>,
    left: Condvar,
}

/// Dropping it says that the call is done with what it used.
pub struct Using<T>(Arc<Users<T>>, Arc<Line>);

impl<T> Default for Users<T> {
    fn default() -> Self {
        Self { present: Mutex::default(), left: Condvar::new() }
    }
}

impl<T> Users<T> {
    pub fn enter(self: &Arc<Self>, line: &Arc<Line>, mark: T) -> Using<T> {
        self.present.lock().push((Arc::clone(line), mark));
        Using(Arc::clone(self), Arc::clone(line))
    }

    pub fn len(&self) -> usize {
        self.present.lock().len()
    }

    pub fn is_empty(&self) -> bool {
        self.present.lock().is_empty()
    }

    pub fn any(&self, wanted: impl Fn(&T) -> bool) -> bool {
        self.present.lock().iter().any(|(_, mark)| wanted(mark))
    }

    /// Dismisses those whose mark is `unwanted`, and waits until they have left.
    pub fn dismiss(&self, cause: Cause, unwanted: impl Fn(&T) -> bool) -> Result<()> {
        let mut present = self.present.lock();
        present.iter().filter(|(_, mark)| unwanted(mark)).for_each(|(line, _)| line.dismiss(cause));
        let lingers = |present: &mut Vec<(Arc<Line>, T)>| {
            present.iter().any(|(line, mark)| unwanted(mark) && line.dismissed().is_some())
        };
        if self.left.wait_while_for(&mut present, lingers, TIME_TO_LEAVE).timed_out() {
            return Err(
                Code::Busy.error("a command was stopped, and has not ended yet", "try again")
            );
        }
        Ok(())
    }
}

impl<T> Drop for Using<T> {
    fn drop(&mut self) {
        self.0.present.lock().retain(|(line, _)| !Arc::ptr_eq(line, &self.1));
        self.0.left.notify_all();
    }
}

/// Runs `work` on behalf of `client`.
pub fn for_client<T>(client: Option<Arc<Line>>, work: impl FnOnce() -> T) -> T {
    let outer = CLIENT.replace(client);
    let result = work();
    CLIENT.set(outer);
    result
}

/// The connection for which this thread works.
pub fn client() -> Option<Arc<Line>> {
    CLIENT.with_borrow(Clone::clone)
}

pub fn cancelled() -> Error {
    Code::Unavailable
        .error("it was stopped before it could finish", "see `leasehold status`, and run it again")
}
