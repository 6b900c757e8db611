//! The daemon: accepts connections, and gives each a thread.

mod admission;
mod connection;
mod dispatch;
pub mod host;
mod last_stop;
mod restore;
#[cfg(test)]
pub mod scenarios;
mod start;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

pub use self::restore::restore;
pub use self::start::Log;
use crate::actions::{Context, chores};
use crate::error::{Cannot, Result};
use crate::state_root::StateRoot;

/// Each call holds one. [`admission`] keeps them far below this.
const MAX_THREADS: usize = 16_384;
const CHORES_EVERY: Duration = Duration::from_secs(2);
/// How long a shutdown waits for actions that are not waiting for a sandbox.
const DRAIN: Duration = Duration::from_secs(20);

/// Runs until told to stop. Calls `on_ready` once the socket takes calls.
pub fn serve(root: &StateRoot, log: Log, on_ready: impl FnOnce()) -> Result<()> {
    let (_lock, cx) = start::start(root, log)?;
    let cx = Arc::new(cx);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_THREADS)
        .build();
    let runtime = runtime.cannot("start the runtime")?;
    let served = runtime.block_on(accept(&cx, on_ready)).cannot("serve");
    runtime.shutdown_timeout(Duration::from_millis(100));
    match Arc::try_unwrap(cx) {
        // Ends the launcher, unmounts every task and removes the cgroups.
        Ok(cx) => {
            drop(cx);
            last_stop::end(root);
        }
        Err(cx) => start::abandon(&cx),
    }
    tracing::info!("stopped");
    served
}

async fn accept(cx: &Arc<Context>, on_ready: impl FnOnce()) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let heeds_hangup = !leasehold_sandbox::is_ignored(SignalKind::hangup().as_raw_value());
    let (mut hangup, stop) = (signal(SignalKind::hangup())?, Arc::new(Notify::new()));
    let socket = cx.root.socket();
    // The lock is ours, so any socket is a dead supervisor's.
    let _ = fs::remove_file(&socket);
    let listener = cx.root.with_socket_address(UnixListener::bind)?;
    // Anyone may connect. The kernel says who it is, and the callers' table what they may do.
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o666))?;
    tracing::info!(root = ?cx.root.path(), "serving");
    on_ready();

    let (mut work, mut ticks) = (JoinSet::new(), interval(CHORES_EVERY));
    let admission = Arc::default();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => {
                    if let Some(admitted) = connection::admit(cx, &admission, stream) {
                        let (cx, stop) = (Arc::clone(cx), Arc::clone(&stop));
                        work.spawn_blocking(move || connection::serve(&cx, admitted, &stop));
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection was not accepted");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            _ = ticks.tick() => {
                // With its socket gone, nobody could reach it even to stop it.
                if !socket.exists() {
                    break;
                }
                let cx = Arc::clone(cx);
                work.spawn_blocking(move || chores::do_all(&cx));
            }
            () = stop.notified() => break,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv(), if heeds_hangup => break,
        }
        while work.try_join_next().is_some() {}
    }
    let _ = fs::remove_file(&socket);
    drop(listener);
    drain(cx, work).await;
    Ok(())
}

/// Kills every sandbox, and lets the thread that attends each one fence and record it.
async fn drain(cx: &Context, mut work: JoinSet<()>) {
    let start = Instant::now();
    while start.elapsed() < DRAIN {
        // Again and again, for a sandbox that was just then being started.
        if let Err(error) = cx.close() {
            tracing::error!(%error);
        }
        if let Ok(None) = timeout(Duration::from_millis(50), work.join_next()).await {
            return;
        }
    }
}
