//! Sandboxes made ahead. Once a launch has taken one, a thread of its own makes the next like it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use leasehold_sandbox::Vacant;
use parking_lot::Mutex;

use super::furnish::{Furnisher, Furnishing, SHELF_LIFE};
use crate::error::{Cannot, Result};

const MOST: usize = 6;
const TIDY_EVERY: Duration = Duration::from_secs(5);

/// Oldest first.
type Ready = Mutex<VecDeque<(Furnishing, Instant, Vacant)>>;

pub struct Spares {
    ready: Arc<Ready>,
    /// Where to ask for one, and who makes them until that closes.
    maker: Option<(SyncSender<Furnishing>, JoinHandle<()>)>,
}

impl Spares {
    pub fn new(furnisher: Arc<Furnisher>) -> Result<Self> {
        let (ready, (ask, asked)) = (Arc::<Ready>::default(), mpsc::sync_channel(MOST));
        let stock = Arc::clone(&ready);
        let thread = thread::Builder::new()
            .name("spares".into())
            .spawn(move || keep(&stock, &furnisher, &asked));
        Ok(Self { ready, maker: Some((ask, thread.cannot("start a thread")?)) })
    }

    pub fn take(&self, furnishing: &Furnishing) -> Option<Vacant> {
        let mut ready = self.ready.lock();
        let place = ready.iter().position(|(kind, ..)| kind == furnishing);
        let found = place.and_then(|place| ready.remove(place));
        drop(ready);
        found.map(|(.., vacant)| vacant).filter(Vacant::is_alive)
    }

    /// If the maker is behind, the next launch makes its own.
    pub fn replace(&self, furnishing: Furnishing) {
        let _ = self.maker.as_ref().map(|(ask, _)| ask.try_send(furnishing));
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        if let Some((ask, thread)) = self.maker.take() {
            drop(ask);
            let _ = thread.join();
        }
    }
}

fn keep(ready: &Ready, furnisher: &Furnisher, asked: &Receiver<Furnishing>) {
    loop {
        match asked.recv_timeout(TIDY_EVERY) {
            Ok(kind) => {
                // A launch would fail in the same way, and report it.
                let made = furnisher.make(&kind).map(|vacant| (kind, Instant::now(), vacant));
                ready.lock().extend(made);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        // Taking one down is slow, so not under the lock.
        std::iter::from_fn(|| take_stale(ready)).for_each(drop);
        furnisher.discard_stale();
    }
}

fn take_stale(ready: &Ready) -> Option<Vacant> {
    let mut ready = ready.lock();
    let is_full = ready.len() > MOST;
    ready.pop_front_if(|(_, made, _)| is_full || made.elapsed() > SHELF_LIFE).map(|(.., it)| it)
}
