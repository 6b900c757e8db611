//! `serve`, `shutdown` and `doctor`: the commands about the supervisor itself.

use std::fs::File;
use std::io::{self, Write};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{PidfdFlags, pidfd_open};

use super::client::{self, Client};
use crate::daemon::{self, Log, host};
use crate::error::{Cannot, Result};
use crate::protocol::{Check, Reply, Request};
use crate::state_root::StateRoot;

pub fn serve(root: &StateRoot, on_demand: bool) -> Result<()> {
    if !on_demand {
        return daemon::serve(root, Log::Stderr, || {});
    }
    // Out of reach of the starter's terminal and its signals.
    let _ = rustix::process::setsid();
    let report = |started: Result<()>| {
        let _ = writeln!(io::stdout(), "{}", serde_json::json!(started));
        let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    };
    daemon::serve(root, Log::File, || report(Ok(())))
        .inspect_err(|error| report(Err(error.clone())))
}

/// Returns once the supervisor has exited. One that crashed left its socket, and is started again
/// to clear up.
pub fn shutdown(client: &Client) -> Result<()> {
    if matches!(client.root.socket().try_exists(), Ok(false)) {
        return Ok(());
    }
    let watch = client.connect()?;
    let process =
        socket_peercred(&watch).and_then(|peer| pidfd_open(peer.pid, PidfdFlags::empty()));
    drop(watch);
    client.call(Request::Shutdown)?;
    let exited = process.and_then(|process| {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None))
    });
    exited.map(drop).cannot("wait for the supervisor to exit")
}

pub fn doctor(client: &Client) -> Vec<Check> {
    let mut checks: Vec<_> =
        host::requirements().into_iter().map(|(name, found)| Check::new(name, found)).collect();
    if checks.iter().all(|check| check.ok) {
        match client.call(Request::Doctor) {
            Ok((Reply::Checks(more), _)) => checks.extend(more),
            other => checks.push(Check::new(
                "supervisor",
                Err(other.err().unwrap_or_else(client::out_of_turn)),
            )),
        }
    }
    checks
}
