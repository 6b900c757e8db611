//! One action on a task at a time, and what is held in memory for that task between them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use leasehold_sandbox::Unconfirmed;
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::{Context, Registered};
use crate::error::{Code, Error, Result};
use crate::executions::{Console, Execution, Log};
use crate::names::Name;
use crate::records::{Cause, Event, Lease, Task};
use crate::rules::{gates, stages};
use crate::trees::{Frozen, NeverMounted, Opened, Quiescent, Worktree};

/// How long an action waits for the one before it.
const PATIENCE: Duration = Duration::from_mins(1);
/// How long a task stays mounted after its last action. The last unmount syncs the whole
/// filesystem, so a run that had to do one could take seconds.
const KEEP_MOUNTED: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Slot {
    live: Arc<Mutex<Live>>,
    /// Apart from `live`, so that `status` waits for no action.
    pub held: Mutex<Option<Held>>,
    log: OnceLock<Arc<Log>>,
}

/// A lease whose command is running.
#[derive(Clone)]
pub(super) struct Held {
    pub lease: Lease,
    pub writer: Arc<Execution>,
    pub console: Arc<Console>,
}

#[derive(Default)]
pub(super) struct Live {
    pub worktree: Option<Worktree>,
    pub never_mounted: Option<NeverMounted>,
    /// By uid.
    pub opened: BTreeMap<u32, Opened>,
    frozen: Option<Arc<Frozen>>,
    used: Option<Instant>,
}

/// The right to act on a task, which need not exist yet.
pub(super) struct Place {
    slot: Arc<Slot>,
    live: ArcMutexGuard<RawMutex, Live>,
}

/// The right to act on a task, with its record as it stands.
pub(super) struct Turn<'a> {
    pub record: Record<'a>,
    pub live: ArcMutexGuard<RawMutex, Live>,
}

/// A task's record, which only the holder of its turn changes.
pub(super) struct Record<'a> {
    pub task: Task,
    pub slot: Arc<Slot>,
    cx: &'a Context,
    uid: u32,
}

impl Context {
    pub(super) fn slot(&self, workspace: &Name, task: &Name) -> Arc<Slot> {
        self.slots.get((workspace.clone(), task.clone()))
    }

    pub(super) fn log(&self, task: &Task) -> Arc<Log> {
        let open = || Arc::new(Log::new(self.root.task_log(&task.workspace, &task.name)));
        Arc::clone(self.slot(&task.workspace, &task.name).log.get_or_init(open))
    }

    pub(super) fn place(&self, workspace: &Name, task: &Name) -> Result<Place> {
        let slot = self.slot(workspace, task);
        let live = slot.live.try_lock_arc_for(PATIENCE).ok_or_else(|| {
            Code::Busy.error(
                format_args!("another action on {task} is still under way"),
                "try again when it is done",
            )
        })?;
        Ok(Place { slot, live })
    }

    /// Waits for as long as it takes, for what must happen whoever else is acting.
    pub(super) fn place_at_last(&self, workspace: &Name, task: &Name) -> Place {
        let slot = self.slot(workspace, task);
        Place { live: slot.live.lock_arc(), slot }
    }

    pub(super) fn turn(&self, workspace: &Name, name: &Name, uid: u32) -> Result<Turn<'_>> {
        let place = self.place(workspace, name)?;
        Ok(place.with(self, self.task(workspace, name)?, uid))
    }

    /// Unmounts the tasks that nothing has used for a while, and drops their checkpoints' layers.
    pub fn release_idle(&self) {
        self.slots.forget(|slot| slot.live.try_lock().is_some_and(|live| live.used.is_none()));
        for slot in self.slots.all() {
            let Some(mut live) = slot.live.try_lock() else { continue };
            if live.used.is_some_and(|used| used.elapsed() > KEEP_MOUNTED) {
                live.worktree.take_if(|worktree| !worktree.is_in_use());
                live.frozen.take_if(|frozen| Arc::strong_count(frozen) == 1);
            }
        }
    }
}

impl Place {
    pub fn with(self, cx: &Context, task: Task, uid: u32) -> Turn<'_> {
        let Self { slot, mut live } = self;
        live.used = Some(Instant::now());
        Turn { record: Record { task, slot, cx, uid }, live }
    }
}

impl Record<'_> {
    pub fn save(&self, event: &Event<'_>) -> Result<()> {
        self.cx.store.put_task(&self.task, self.cx.stamp(self.uid), event)
    }

    /// Returns the refusal.
    fn block(&mut self, unconfirmed: &Unconfirmed) -> Error {
        let reason = unconfirmed.to_string();
        tracing::warn!(task = %self.task.name, reason, "blocked");
        self.task.blocked = Some(reason.clone());
        // Unrecorded, the task is no less safe: the next action makes the same check.
        self.save(&Event::Blocked { reason: &reason })
            .err()
            .unwrap_or_else(|| stages::blocked(&self.task))
    }
}

impl Live {
    /// Whether any sandbox has the task's worktree or checkpoint.
    pub fn is_in_use(&self) -> bool {
        self.worktree.as_ref().is_some_and(Worktree::is_in_use)
            || self.frozen.as_ref().is_some_and(|frozen| Arc::strong_count(frozen) > 1)
    }

    /// The task's worktree, mounted if it was not. Blocks the task if an older mount may live.
    pub fn mounted(&mut self, record: &mut Record<'_>) -> Result<&mut Worktree> {
        let worktree = match self.worktree.take() {
            Some(worktree) => worktree,
            None => {
                let mounted =
                    record.cx.trees.mount_worktree(&record.task, self.never_mounted.take())?;
                mounted.map_err(|unconfirmed| record.block(&unconfirmed))?
            }
        };
        Ok(self.worktree.insert(worktree))
    }

    /// Fences whatever writer the task has or had, and records the result either way.
    pub fn quiesce(
        &mut self,
        record: &mut Record<'_>,
        cause: Cause,
        grace: Duration,
    ) -> Result<Quiescent<'_>> {
        let worktree = self.mounted(record)?;
        worktree.writer().inspect(|writer| writer.blame(cause));
        let fenced = worktree.fence(grace);
        *record.slot.held.lock() = None;
        let quiet = fenced.map_err(|unconfirmed| record.block(&unconfirmed))?;

        let (task, outcome) = (&mut record.task, quiet.fenced.as_ref());
        if task.lease.take().is_some() | task.blocked.take().is_some() {
            task.last_run = outcome.cloned();
            record.save(&Event::Fenced { generation: record.task.generation, outcome })?;
        }
        Ok(quiet)
    }

    /// The layers of the task's checkpoint, made if they were not.
    pub fn frozen(&mut self, record: &Record<'_>, workspace: &Registered) -> Result<Arc<Frozen>> {
        let checkpoint = gates::checkpoint(&record.task)?;
        let frozen = match self.frozen.take().filter(|frozen| frozen.digest == checkpoint.digest) {
            Some(frozen) => frozen,
            None => {
                Arc::new(record.cx.trees.check_out(&workspace.record, &record.task, checkpoint)?)
            }
        };
        Ok(Arc::clone(self.frozen.insert(frozen)))
    }
}
