//! Staying with a sandboxed command until it ends.

use std::ffi::OsString;
use std::os::fd::AsFd;

use leasehold_sandbox::Channel;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};

use super::client::{self, Client, Heard};
use super::stdio::{Relays, Wiring};
use crate::error::{Cannot, Result};
use crate::protocol::{Command, Control, Reply, Request};
use crate::records::Outcome;

const HANDLED: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGWINCH,
];

pub fn run(
    client: &Client,
    argv: Vec<OsString>,
    request: &dyn Fn(Command) -> Result<Request>,
) -> Result<Outcome> {
    let (mut wiring, stdio) = Wiring::plan().cannot("connect the standard streams")?;
    let env = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let request = request(Command {
        argv: argv.into_iter().map(Into::into).collect(),
        env: env.collect(),
        stdio,
    })?;
    let channel = client.connect()?;
    client.send(&channel, request, &wiring.theirs.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    wiring.theirs.clear();

    let mut heard = client::hear(&channel)?;
    if let Heard::Started(terminal) = heard {
        // Before any thread starts, so that each inherits the mask.
        let handled = SigSet::from_iter(HANDLED);
        let signals = handled
            .thread_block()
            .and_then(|()| SignalFd::with_flags(&handled, SfdFlags::SFD_CLOEXEC));
        let relays = wiring.start(terminal).cannot("copy the standard streams")?;
        let forwarded = signals.and_then(|signals| forward_signals(&channel, &signals, &relays));
        let ended = forwarded.cannot("watch for signals").and_then(|()| client::hear(&channel));
        // With the connection closed no sandbox is left to hold the pipes open.
        drop(channel);
        let _ = handled.thread_unblock();
        relays.finish();
        heard = ended?;
    }
    match heard {
        Heard::Done(Reply::Outcome(outcome), _) => Ok(outcome),
        _ => Err(client::out_of_turn()),
    }
}

/// Until the supervisor has something to say.
fn forward_signals(channel: &Channel, signals: &SignalFd, relays: &Relays) -> nix::Result<()> {
    loop {
        let mut ready = [PollFd::new(channel, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        let polled = rustix::io::retry_on_intr(|| poll(&mut ready, None));
        if polled.is_err() || !ready[0].revents().is_empty() {
            return Ok(());
        }
        let Some(received) = signals.read_signal()? else { continue };
        let control = match Signal::try_from(received.ssi_signo.cast_signed())? {
            Signal::SIGWINCH => {
                relays.resize();
                continue;
            }
            Signal::SIGTERM | Signal::SIGHUP => Control::Stop,
            signal => Control::Signal(signal as i32),
        };
        // If the supervisor is gone, the next poll says so.
        let _ = channel.send(&control, &[]);
    }
}
