//! One connection: find out who is calling, read the call, run its action, reply.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use leasehold_sandbox::Channel;
use tokio::sync::Notify;

use super::dispatch::dispatch;
use crate::actions::{Caller, Context};
use crate::cancel;
use crate::error::{Code, Error};
use crate::protocol::{Call, Update};
use crate::rules::callers;

/// How long a client may take over one message, either way.
const STALL: Duration = Duration::from_secs(10);

pub fn serve(cx: &Context, stream: UnixStream, stop: &Notify) {
    let Ok(uid) = prepare(&stream) else { return };
    let channel = Arc::new(Channel::from(stream));
    // A stranger's request is not even read.
    let is_stranger = uid != 0 && cx.workspaces(uid).is_empty();
    let received = if is_stranger {
        Err(callers::stranger(uid))
    } else {
        channel.receive::<Call>().map_err(malformed)
    };
    let (call, descriptors) = received.map_or_else(
        |error| (Err(error), Vec::new()),
        |(call, descriptors)| (Ok(call), descriptors),
    );
    let (mut caller, mut attached) = (Caller::new(uid, &channel, descriptors), Vec::new());
    let result = call.and_then(|mut call| {
        (caller.env, caller.interactive) = (mem::take(&mut call.env), call.interactive);
        cancel::for_client(Some(Arc::clone(&channel)), || {
            dispatch(cx, &caller, call, stop, &mut attached)
        })
    });
    match &result {
        Err(error) if error.code == Code::Failed => {
            tracing::warn!(uid, error = ?error.message, "failed")
        }
        Err(error) => tracing::debug!(uid, error = ?error.message, "refused"),
        Ok(_) => {}
    }
    caller.tell(&Update::Done(Box::new(result)), attached);
    cx.executions().restock();
}

/// Returns the caller's uid.
fn prepare(stream: &UnixStream) -> io::Result<u32> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(STALL))?;
    stream.set_write_timeout(Some(STALL))?;
    Ok(rustix::net::sockopt::socket_peercred(stream)?.uid.as_raw())
}

fn malformed(cause: io::Error) -> Error {
    Code::BadRequest.error(
        format_args!("the request is malformed: {cause}"),
        "send one line of JSON, as this version of `leasehold` does",
    )
}
