//! Taking times.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use leasehold_tests::Run;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Prepares, times and checks one operation, in the round that it is given.
pub type Contestant<'a> = &'a dyn Fn(usize) -> Duration;

/// Makes Ctrl-C a panic, so that supervisors are stopped and files removed on the way out.
pub fn unwind_on_interrupt() {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED)).expect("a signal handler");
    }
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if INTERRUPTED.load(Ordering::Relaxed) { eprintln!("interrupted") } else { report(panic) }
    }));
}

/// Runs the commands in turn; each must succeed. Returns the time, and what the last one printed.
pub fn time(commands: impl IntoIterator<Item = Command>) -> (Duration, String) {
    assert!(!INTERRUPTED.load(Ordering::Relaxed));
    let mut commands: Vec<_> = commands.into_iter().collect();
    let mut printed = String::new();
    let start = Instant::now();
    for command in &mut commands {
        printed = command.ok();
    }
    (start.elapsed(), printed)
}

/// As [`time`], but nobody pays for writing out what was prepared, or what another left dirty.
pub fn time_synced(commands: impl IntoIterator<Item = Command>) -> (Duration, String) {
    rustix::fs::sync();
    time(commands)
}

/// Each contestant's median. They take turns with no pause, and a different one starts each round.
/// Round 0 only warms the caches.
pub fn race<const N: usize>(rounds: usize, contestants: [Contestant<'_>; N]) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for turn in 0..N {
            let who = (round + turn) % N;
            let sample = contestants[who](round);
            if round > 0 {
                samples[who].push(sample);
            }
        }
    }
    samples.map(median)
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2
}
