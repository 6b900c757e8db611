//! Each caller's share of the supervisor, so that none can starve another of threads, memory or
//! time. Whoever is past theirs is refused at once.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Code, Result};

/// Calls at once, for a user and for root. A running command is one.
const MOST_CALLS: usize = 1024;
const MOST_OF_ROOT: usize = 4096;
/// Once the supervisor has so many in all, a user can have only a few.
const CROWD: usize = 4096;
const FEW: usize = 16;
/// Of all the requests that a user has under way.
const MOST_BYTES: usize = 64 << 20;
/// What a call takes from a user's allowance, and how much of that they can save up.
const COST: Duration = Duration::from_millis(1);
const SAVINGS: Duration = Duration::from_secs(4);
/// A call that is denied goes on the record, so it costs more.
const COST_OF_DENIAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Admission(Mutex<HashMap<u32, Share>>);

struct Share {
    calls: usize,
    bytes: usize,
    /// When their calls so far are paid for.
    paid_at: Instant,
}

/// One call's part of a share. Dropping it gives that back.
pub struct Seat {
    admission: Arc<Admission>,
    uid: u32,
    bytes: usize,
}

impl Admission {
    pub fn admit(self: &Arc<Self>, uid: u32, now: Instant) -> Result<Seat> {
        let mut shares = self.0.lock();
        shares.retain(|_, share| share.calls > 0 || share.paid_at > now);
        let most = match shares.values().map(|share| share.calls).sum() {
            _ if uid == 0 => MOST_OF_ROOT,
            ..CROWD => MOST_CALLS,
            _ => FEW,
        };
        let share = shares.entry(uid).or_insert(Share { calls: 0, bytes: 0, paid_at: now });
        if share.calls >= most {
            return Err(Code::Limit.error(
                format_args!("uid {uid} is at the limit of {most} calls at once"),
                "let some of those commands end, and try again",
            ));
        }
        if uid != 0 && share.paid_at >= now + SAVINGS {
            return Err(Code::Limit.error(
                format_args!("uid {uid} is over the limit of 1,000 calls a second, or 50 denied"),
                "call less often: `leasehold wait` and `events --follow` need no polling",
            ));
        }
        (share.calls, share.paid_at) = (share.calls + 1, share.paid_at.max(now) + COST);
        Ok(Seat { admission: Arc::clone(self), uid, bytes: 0 })
    }
}

impl Seat {
    /// Its request has grown to `bytes`.
    pub fn hold(&mut self, bytes: usize) -> io::Result<()> {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let all = self.with_share(|share| {
            share.bytes = share.bytes - before + bytes;
            share.bytes
        });
        if self.uid != 0 && all > Some(MOST_BYTES) {
            let cause = "with the caller's other requests it is over 64 MiB";
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause));
        }
        Ok(())
    }

    pub fn pay_for_denial(&self) {
        self.with_share(|share| share.paid_at += COST_OF_DENIAL);
    }

    fn with_share<T>(&self, change: impl FnOnce(&mut Share) -> T) -> Option<T> {
        self.admission.0.lock().get_mut(&self.uid).map(change)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.with_share(|it| (it.calls, it.bytes) = (it.calls - 1, it.bytes - self.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_who_calls_too_often_is_refused_for_a_while_and_nobody_else_is() {
        let (admission, now) = (Arc::new(Admission::default()), Instant::now());
        let admitted = |uid, now| (0..9000).filter(|_| admission.admit(uid, now).is_ok()).count();
        assert_eq!([admitted(1, now), admitted(2, now), admitted(0, now)], [4000, 4000, 9000]);
        assert_eq!(admitted(1, now + Duration::from_secs(1)), 1000);

        let denied = |_: &u32| admission.admit(3, now).map(|seat| seat.pay_for_denial()).is_ok();
        assert_eq!((0..9000).filter(denied).count(), 191);
    }

    #[test]
    fn a_crowd_leaves_room_for_root_and_for_one_more_user() {
        let (admission, now) = (Arc::new(Admission::default()), Instant::now());
        let fill = |uid| std::iter::from_fn(|| admission.admit(uid, now).ok()).collect::<Vec<_>>();
        let seats = [1, 2, 3, 4, 5, 0].map(fill);
        assert_eq!(seats.each_ref().map(Vec::len), [1024, 1024, 1024, 1024, 16, 4096]);
        drop(seats);
        assert_eq!(fill(5).len(), 1024);
    }
}
