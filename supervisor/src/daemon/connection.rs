//! One connection: find out who is calling, read the call, run its action, reply.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use leasehold_sandbox::Channel;
use tokio::sync::Notify;

use super::admission::{Admission, Seat};
use super::dispatch::dispatch;
use crate::actions::{Caller, Context};
use crate::cancel::{self, Line, STALL};
use crate::error::Code;
use crate::protocol::{Call, Update};
use crate::rules::agents;
use crate::rules::callers::{self, Identity};

const MAX_REQUEST_MIB: usize = 16;

/// A connection that is worth a thread.
pub struct Connection {
    stream: UnixStream,
    who: Identity,
    seat: Seat,
}

/// Never waits, so whoever is turned away holds up nobody. Their request is not even read.
pub fn admit(cx: &Context, admission: &Arc<Admission>, stream: UnixStream) -> Option<Connection> {
    let who = identify(&stream).ok()?;
    let is_stranger = who.uid != 0 && cx.workspaces(&who).is_empty();
    let seat = if is_stranger {
        Err(callers::stranger(who.uid))
    } else {
        admission.admit(who.uid, Instant::now())
    };
    match seat {
        Ok(seat) => Some(Connection { stream, who, seat }),
        Err(refusal) => {
            let _ = Channel::from(stream).send(&Update::Done(Box::new(Err(refusal))), &[]);
            None
        }
    }
}

pub fn serve(cx: &Context, Connection { stream, who, mut seat }: Connection, stop: &Notify) {
    let Ok(()) = be_patient(&stream) else { return };
    let (uid, Ok(line)) = (who.uid, Line::new(stream.into())) else { return };
    let received = line.request::<Call>(MAX_REQUEST_MIB, |bytes| seat.hold(bytes));
    let (call, descriptors) = received.map_or_else(
        |error| (Err(error), Vec::new()),
        |(call, descriptors)| (Ok(call), descriptors),
    );
    let (mut caller, mut attached) = (Caller::new(who, Arc::clone(&line), descriptors), Vec::new());
    let result = call.and_then(|mut call| {
        (caller.env, caller.interactive) = (mem::take(&mut call.env), call.interactive);
        caller.agent = call.by_agent.then(|| agents::COORDINATOR.parse()).transpose()?;
        cancel::for_client(Some(line), || dispatch(cx, &caller, call, stop, &mut attached))
    });
    if let Err(error) = &result {
        cx.root.room().give_up_if_full();
        match error.code {
            Code::Failed => tracing::warn!(uid, error = ?error.message, "failed"),
            _ => tracing::debug!(uid, error = ?error.message, "refused"),
        }
        if error.code == Code::Denied {
            seat.pay_for_denial();
        }
    }
    caller.tell(&Update::Done(Box::new(result)), attached);
    caller.finish(cx);
}

fn be_patient(stream: &UnixStream) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(STALL))?;
    stream.set_write_timeout(Some(STALL))
}

fn identify(stream: &UnixStream) -> io::Result<Identity> {
    let peer = rustix::net::sockopt::socket_peercred(stream)?;
    let mut groups = leasehold_sandbox::peer_groups(stream.as_fd())?;
    groups.push(peer.gid.as_raw());
    Ok(Identity { uid: peer.uid.as_raw(), groups })
}
