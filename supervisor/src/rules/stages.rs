//! The stage machine. The diagram in `docs/lifecycle.md` is drawn from this table.

use super::refusals;
use crate::error::Result;
use crate::records::Stage::{self, *};
use crate::records::Task;

/// What can be asked of a task or happen to it, as far as its stage has a say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Provision,
    FailSetup,
    /// `run`, `renew`, `promote` and `task edit`.
    Write,
    Stop,
    /// `inspect`.
    Look,
    Diff,
    Freeze,
    Done,
    /// The queued verify passed, or was cut short.
    EndRound,
    FailRound,
    FailLastRound,
    Pass,
    /// `review`, `verify` and `open`.
    Examine,
    Comment,
    Approve,
    Back,
    Commit,
    Merge,
    Publish,
    /// A publish has opened them all, or a merge has left some open.
    OpenPullRequests,
    /// A merge that moved no branch, or a publish that failed or only pushed.
    EndDelivery,
    /// Every change has reached its base branch.
    Integrate,
    Sync,
    /// A sync did not merge cleanly.
    MeetConflict,
    Abort,
    Refresh,
    /// A fence was not confirmed.
    Block,
    Recover,
    Shelve,
    Drop,
    Restore,
    /// `restore --checkpoint`.
    Rewind,
    Archive,
}

/// Where an action leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum To {
    Same,
    Next(Stage),
    /// The stage that it left, or `review` in place of one that rested on an approval or a verify.
    Earlier,
}

/// The only stages with a lease.
pub(super) const WRITABLE: &[Stage] = &[Implementing, Remediating, Conflict];
pub(super) const FROZEN: &[Stage] = &[Verifying, Failed, Review, Approved, Committed, PrOpen];
/// Frozen too, with an effect outside under way.
const DELIVERING: &[Stage] = &[Merging, Publishing];

/// From a stage in any of these lists, this action leads there. Whatever has no row is refused.
pub(super) const TABLE: &[(&[&[Stage]], Action, To)] = {
    use Action::*;
    use To::*;
    &[
        (&[&[Provisioning]], Provision, Next(Implementing)),
        (&[&[Provisioning]], FailSetup, Next(Failed)),
        // Writing.
        (&[WRITABLE], Write, Same),
        (&[WRITABLE, FROZEN, DELIVERING, &[Integrated, Paused, Dropped]], Stop, Same),
        (&[WRITABLE, FROZEN, DELIVERING, &[Integrated, Paused, Dropped]], Look, Same),
        (&[WRITABLE, FROZEN, DELIVERING, &[Integrated, Paused, Dropped, Archived]], Diff, Same),
        (&[WRITABLE], Freeze, Next(Review)),
        (&[FROZEN, DELIVERING], Freeze, Same),
        // Verifying.
        (&[WRITABLE, &[Review]], Done, Next(Verifying)),
        (&[&[Verifying]], Done, Same),
        (&[&[Verifying]], EndRound, Next(Review)),
        (&[&[Verifying]], FailRound, Next(Remediating)),
        (&[&[Verifying]], FailLastRound, Next(Failed)),
        (&[&[Failed]], Pass, Next(Review)),
        // Reviewing.
        (&[FROZEN, DELIVERING, &[Integrated]], Examine, Same),
        (&[FROZEN, DELIVERING], Comment, Same),
        (&[&[Review]], Approve, Next(Approved)),
        (&[&[Approved, Committed, PrOpen]], Approve, Same),
        (&[FROZEN, DELIVERING], Back, Next(Remediating)),
        // Delivering.
        (&[&[Approved]], Commit, Next(Committed)),
        (&[&[Committed, PrOpen]], Commit, Same),
        (&[&[Committed, PrOpen]], Merge, Next(Merging)),
        (&[&[Merging, Integrated]], Merge, Same),
        (&[&[Committed]], Publish, Next(Publishing)),
        (&[&[Publishing, PrOpen]], Publish, Same),
        (&[DELIVERING], OpenPullRequests, Next(PrOpen)),
        (&[&[PrOpen]], OpenPullRequests, Same),
        (&[DELIVERING], EndDelivery, Next(Committed)),
        (&[&[Committed, Merging, PrOpen]], Integrate, Next(Integrated)),
        // Changing what it rests on.
        (&[&[Implementing, Remediating]], Sync, Same),
        (&[&[Conflict]], Sync, Next(Remediating)),
        (&[FROZEN, DELIVERING], Sync, Next(Review)),
        (&[WRITABLE, FROZEN, DELIVERING], MeetConflict, Next(Conflict)),
        (&[&[Conflict]], Abort, Earlier),
        (&[&[Implementing, Remediating]], Refresh, Same),
        (&[FROZEN], Refresh, Next(Review)),
        // Stopping, and going on.
        (&[WRITABLE, FROZEN], Block, Next(Blocked)),
        (&[&[Blocked]], Recover, Earlier),
        (&[WRITABLE, FROZEN], Shelve, Next(Paused)),
        (&[&[Paused]], Shelve, Same),
        (&[WRITABLE, FROZEN, &[Provisioning, Paused]], Drop, Next(Dropped)),
        (&[&[Dropped]], Drop, Same),
        (&[&[Paused, Dropped, Archived]], Restore, Earlier),
        (&[WRITABLE, FROZEN, &[Paused, Dropped, Archived]], Rewind, Next(Review)),
        (&[&[Integrated, Dropped]], Archive, Next(Archived)),
    ]
};

/// The stage that `task` is in after `action`, or why it cannot take it.
pub fn next(task: &Task, action: Action) -> Result<Stage> {
    if task.failure.is_some() && action != Action::Drop {
        return Err(refusals::setup_failed(task));
    }
    // What was integrated is never reopened, so it cannot be delivered twice.
    let reopens = matches!(action, Action::Restore | Action::Rewind);
    let from =
        task.left.filter(|&left| reopens && left == Integrated).unwrap_or(task.shown_stage());
    let row = TABLE
        .iter()
        .find(|(lists, by, _)| *by == action && lists.iter().any(|stages| stages.contains(&from)));
    Ok(match row.ok_or_else(|| refusals::wrong_stage(task, from, action))? {
        (.., To::Same) => from,
        (.., To::Next(stage)) => *stage,
        (_, Action::Recover, To::Earlier) => task.stage,
        (_, Action::Abort, To::Earlier) => reopened(
            task.conflict
                .as_ref()
                .map(|it| it.left)
                .map(|left| if left == Conflict { Remediating } else { left }),
        ),
        (.., To::Earlier) => reopened(task.left),
    })
}

fn reopened(left: Option<Stage>) -> Stage {
    match left.unwrap_or(Implementing) {
        Verifying | Approved | Committed | Merging | Publishing | PrOpen => Review,
        stage => stage,
    }
}

pub fn is_writable(stage: Stage) -> bool {
    WRITABLE.contains(&stage)
}
