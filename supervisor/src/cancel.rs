//! Giving up on a child process when the client that it works for has gone. Otherwise a stalled
//! remote, or a tree that takes for ever to read, would hold a task's turn with nobody to free it.
//!
//! Each call has a thread of its own, so its connection is kept with the thread.

use std::cell::RefCell;
use std::sync::Arc;

use leasehold_sandbox::Channel;

use crate::error::{Code, Error};

thread_local! {
    static CLIENT: RefCell<Option<Arc<Channel>>> = const { RefCell::new(None) };
}

/// Runs `work` on behalf of `client`.
pub fn for_client<T>(client: Option<Arc<Channel>>, work: impl FnOnce() -> T) -> T {
    let outer = CLIENT.replace(client);
    let result = work();
    CLIENT.set(outer);
    result
}

/// The connection for which this thread works. A client says nothing until its command has
/// started, so until then this is readable only once it has gone.
pub fn client() -> Option<Arc<Channel>> {
    CLIENT.with_borrow(Clone::clone)
}

pub fn cancelled() -> Error {
    Code::Unavailable.error("the client went away", "run it again")
}
