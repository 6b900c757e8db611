//! What callers do to a task, and a random choice of that.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::model::{Content, Files, Model, SHARED, Stage, Task};

/// Each is its uid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Caller {
    Root = 0,
    Maintainer = 61_001,
    Writer,
    Reviewer,
    Observer,
}

pub const USERS: [Caller; 4] =
    [Caller::Maintainer, Caller::Writer, Caller::Reviewer, Caller::Observer];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Register,
    Grant(Caller),
    Revoke(Caller),
    /// Someone else commits these files to the base branch.
    Upstream(Files),
    New,
    Write {
        files: Files,
        takeover: bool,
    },
    /// Starts a writer that stays, with a process that has left its session.
    Hold {
        takeover: bool,
    },
    Stop,
    Freeze,
    /// And waits for the round to end.
    Done,
    Verify,
    Pass,
    /// The checkpoint that had this content.
    Approve(Content),
    Back,
    /// With a message that no other has.
    Commit(u32),
    Publish,
    Merge,
    Sync,
    Abort,
    Shelve,
    Drop,
    Restore,
    Rewind(Content),
    Remove,
}

impl Caller {
    pub fn may(self, action: &Action) -> bool {
        use Action::*;
        let roles: &[Self] = match action {
            Register | Grant(_) | Revoke(_) | Upstream(_) => return self == Self::Root,
            Pass | Commit(_) | Publish | Merge | Remove => &[],
            Approve(_) | Back => &[Self::Reviewer],
            Verify => &[Self::Writer, Self::Reviewer],
            _ => &[Self::Writer],
        };
        matches!(self, Self::Root | Self::Maintainer) || roles.contains(&self)
    }
}

/// The files of the `n`th write: a new one, an ignored one, and one that verify likes if `is_sound`.
pub fn write(n: u32, is_sound: bool, takeover: bool) -> Action {
    let shared = format!("{}-{n}", if is_sound { "good" } else { "bad" });
    let own =
        [format!("own-{}", n % 5), format!("{}.log", n % 3)].map(|name| (name, n.to_string()));
    Action::Write { files: own.into_iter().chain([(SHARED.into(), shared)]).collect(), takeover }
}

pub fn upstream(n: u32, clashes: bool) -> Action {
    let name = if clashes { SHARED.into() } else { format!("theirs-{}", n % 3) };
    Action::Upstream([(name, format!("theirs-{n}"))].into())
}

/// Half the time a step towards a merge, so that every stage is reached; otherwise anything, by
/// anyone. `frozen` is what the task's checkpoints have held. `n` is new each time.
pub fn choose(rng: &mut Rng, model: &Model, frozen: &[Content], n: u32) -> (Caller, Action) {
    let action = match &model.task {
        None => Action::New,
        Some(task) if rng.bool() => onward(rng, task, n),
        Some(task) => any(rng, model, task, frozen, n),
    };
    let is_anyone = rng.u8(..8) == 0;
    let callers: Vec<_> = USERS.into_iter().filter(|it| is_anyone || it.may(&action)).collect();
    match action {
        Action::Grant(_) | Action::Revoke(_) | Action::Upstream(_) => (Caller::Root, action),
        _ => (callers[rng.usize(..callers.len())], action),
    }
}

fn onward(rng: &mut Rng, task: &Task, n: u32) -> Action {
    match task.stage {
        Stage::Conflict if rng.u8(..3) == 0 => Action::Abort,
        _ if !task.has_checkpoint() && task.stage < Stage::Paused => match rng.u8(..3) {
            _ if task.content.own.is_empty() || task.is_unresolved() => {
                write(n, rng.u8(..4) > 0, true)
            }
            0 => Action::Freeze,
            _ => Action::Done,
        },
        Stage::Failed => Action::Pass,
        Stage::Review => Action::Approve(task.content.clone()),
        Stage::Approved if !task.is_verified() => Action::Verify,
        Stage::Approved => Action::Commit(n),
        Stage::Committed | Stage::Merging => Action::Merge,
        Stage::Paused | Stage::Dropped => Action::Restore,
        _ => Action::Remove,
    }
}

fn any(rng: &mut Rng, model: &Model, task: &Task, frozen: &[Content], n: u32) -> Action {
    let earlier = rng.choice(frozen).cloned();
    match (rng.u8(..24), earlier) {
        (0 | 1, _) => write(n, rng.bool(), rng.bool()),
        (2 | 3, _) => Action::Hold { takeover: rng.bool() },
        (4 | 5, _) => upstream(n, rng.u8(..3) == 0),
        (6 | 7, _) => Action::Sync,
        (8, _) => Action::Stop,
        (9, _) => Action::Freeze,
        (10, _) => Action::Done,
        (11, _) => Action::Verify,
        (12, Some(content)) => Action::Approve(content),
        (13, Some(content)) => Action::Rewind(content),
        (14, _) => Action::Back,
        (15, _) => Action::Commit(n),
        (16, _) if !task.has_gone_back => Action::Publish,
        (17, _) => Action::Merge,
        (18, _) => Action::Shelve,
        (19, _) => Action::Drop,
        (20, _) if model.granted.contains(&Caller::Writer) && rng.bool() => {
            Action::Revoke(Caller::Writer)
        }
        (20, _) => Action::Grant(Caller::Writer),
        (21, _) if rng.bool() => Action::Remove,
        _ => rng.choice([Action::New, Action::Pass, Action::Abort, Action::Restore]).expect("one"),
    }
}
