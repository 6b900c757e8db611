//! The rules for one writer: when its files are worth a look, and what follows from one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leasehold_policies::Limits;
use leasehold_sandbox::Limit;

use super::gauge::Gauge;
use super::usage::Usage;
use crate::records::Overrun;

/// Less growth than this is never worth a look.
pub const STEP: u64 = 1 << 20;
/// Nor, for the limit, is less than this part of it.
const STEPS_IN_LIMIT: u64 = 256;
/// A file is dated when a write begins, which may be a while before it takes its space.
const LONGEST_WRITE: Duration = Duration::from_secs(1);
/// How often space may go unexplained under half the floor, while a writer runs.
const MOST_DOUBTS: u8 = 3;

/// What some uppers took, and the gauge's growth at the time. It outlasts an execution.
#[derive(Clone, Copy)]
pub struct Account {
    /// `None` until they are measured.
    pub taken: Option<u64>,
    pub growth: u64,
}

pub struct Writer {
    pub uppers: Arc<[PathBuf]>,
    pub account: Account,
    disk: Option<u64>,
    min_free: u64,
    started: Duration,
    /// When the floor last held.
    floor_held_at: Duration,
    /// The gauge's growth then, or at a later look.
    floor_growth: u64,
    pub doubts: u8,
    /// What one frees hides what another takes, so a writer gets a look at this time in any case.
    pub next_look: Instant,
}

impl Writer {
    pub fn new(uppers: Arc<[PathBuf]>, account: Account, limits: &Limits, gauge: &Gauge) -> Self {
        let wait = if account.taken.is_some() { 60 } else { 1 };
        Self {
            disk: limits.disk.filter(|_| !uppers.is_empty()),
            uppers,
            account,
            min_free: limits.min_free.unwrap_or_default(),
            started: gauge.read_at,
            floor_held_at: gauge.read_at,
            floor_growth: gauge.growth,
            doubts: 0,
            next_look: Instant::now() + Duration::from_secs(wait),
        }
    }

    /// How much the filesystem may yet grow before this writer needs a look.
    pub fn headroom(&mut self, gauge: &Gauge) -> u64 {
        // If the clock is set back, what it writes next must still count as written since.
        self.started = self.started.min(gauge.read_at);
        self.floor_held_at = self.floor_held_at.min(gauge.read_at);
        let left = |room: u64, since: u64| room.saturating_sub(gauge.growth.saturating_sub(since));
        let to_floor = if let Some(above) = gauge.free().checked_sub(self.min_free) {
            (self.floor_held_at, self.floor_growth, self.doubts) = (gauge.read_at, gauge.growth, 0);
            above.max(STEP)
        } else {
            left(STEP, self.floor_growth)
        };
        let to_limit = self.disk.map_or(u64::MAX, |limit| {
            let room = limit.saturating_sub(self.account.taken.unwrap_or(limit));
            left(room.max(limit / STEPS_IN_LIMIT).max(STEP), self.account.growth)
        });
        to_floor.min(to_limit)
    }

    /// Holds none of the filesystem's growth up to `growth` against it any more.
    pub fn clear(&mut self, growth: u64, took: Duration) {
        self.account.growth = growth;
        self.floor_growth = self.floor_growth.max(growth);
        self.next_look = Instant::now() + (took * 200).max(Duration::from_mins(1));
    }

    /// For a look to fill in.
    pub fn blank_usage(&self) -> Usage {
        Usage::new(self.started, self.floor_held_at.saturating_sub(LONGEST_WRITE).max(self.started))
    }

    /// Only a writer that adds is stopped, so that one can always be started to delete.
    pub fn judge(&mut self, usage: &Usage, gauge: &Gauge) -> Option<Overrun> {
        let has_grown = self.account.taken.replace(usage.total) < Some(usage.total);
        if let Some(bound) = self.disk.filter(|&limit| usage.total > limit)
            && has_grown
            && usage.since_start.bytes > 0
        {
            return Some(Overrun { limit: Limit::Disk, bound, found: usage.total });
        }
        let free = gauge.free();
        // No look finds what goes to a `write` grant, or to a deleted file that waits in a socket.
        if free < self.min_free / 2 && gauge.growth.saturating_sub(self.floor_growth) >= STEP {
            self.doubts = self.doubts.saturating_add(1);
        }
        let adds = has_grown && usage.since_floor.bytes >= STEP / 2;
        (free < self.min_free && (adds || self.doubts >= MOST_DOUBTS)).then_some(Overrun {
            limit: Limit::MinFree,
            bound: self.min_free,
            found: free,
        })
    }
}
