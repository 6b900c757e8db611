//! The stage table, against the one that scripts depend on.

use super::task;
use crate::error::Code;
use crate::records::Stage::{self, *};
use crate::records::Task;
use crate::rules::stages::{Action, next};

const ALL: [Stage; 17] = [
    Provisioning,
    Implementing,
    Remediating,
    Conflict,
    Verifying,
    Failed,
    Review,
    Approved,
    Committed,
    Merging,
    Publishing,
    PrOpen,
    Integrated,
    Blocked,
    Paused,
    Dropped,
    Archived,
];

/// Every change of stage that each action can make.
const MOVES: &[(Action, &str, Stage)] = &[
    (Action::Provision, "provisioning", Implementing),
    (Action::FailSetup, "provisioning", Failed),
    (Action::Freeze, "implementing remediating conflict", Review),
    (Action::Done, "implementing remediating conflict review", Verifying),
    (Action::EndRound, "verifying", Review),
    (Action::FailRound, "verifying", Remediating),
    (Action::FailLastRound, "verifying", Failed),
    (Action::Pass, "failed", Review),
    (Action::Approve, "review", Approved),
    (Action::Commit, "approved", Committed),
    (Action::Merge, "committed pr-open", Merging),
    (Action::Publish, "committed", Publishing),
    (Action::OpenPullRequests, "merging publishing", PrOpen),
    (Action::Integrate, "committed merging pr-open", Integrated),
    (
        Action::Back,
        "verifying failed review approved committed merging publishing pr-open",
        Remediating,
    ),
    (Action::Sync, "verifying failed approved committed merging publishing pr-open", Review),
    (Action::Sync, "conflict", Remediating),
    (
        Action::Shelve,
        "implementing remediating conflict verifying failed review approved committed pr-open",
        Paused,
    ),
    (
        Action::Drop,
        "provisioning implementing remediating conflict verifying failed review approved committed pr-open paused",
        Dropped,
    ),
    (Action::Archive, "integrated dropped", Archived),
];

#[test]
fn each_action_makes_just_the_moves_that_are_promised() {
    for (&(action, ..), from) in MOVES.iter().flat_map(|row| ALL.map(|from| (row, from))) {
        let promised = MOVES.iter().find(|(by, stages, _)| {
            *by == action && stages.split(' ').any(|stage| stage == from.to_string())
        });
        let moved = next(&task(from), action).ok().filter(|&to| to != from);
        assert_eq!(moved, promised.map(|row| row.2), "{action:?} from {from}");
    }
}

#[test]
fn only_three_stages_have_a_lease() {
    let writable = ALL.into_iter().filter(|&stage| next(&task(stage), Action::Write).is_ok());
    assert_eq!(writable.collect::<Vec<_>>(), [Implementing, Remediating, Conflict]);
}

#[test]
fn restore_never_returns_to_a_stage_that_rested_on_an_approval_or_a_running_verify() {
    let restored = |stage, left| next(&Task { left: Some(left), ..task(stage) }, Action::Restore);
    for stage in [Paused, Dropped, Archived] {
        for left in [Verifying, Review, Approved, Committed, PrOpen] {
            assert_eq!(restored(stage, left), Ok(Review));
        }
        for left in [Implementing, Remediating, Conflict, Failed] {
            assert_eq!(restored(stage, left), Ok(left));
        }
    }
    assert_eq!(restored(Archived, Integrated).unwrap_err().code, Code::Conflict);
}

#[test]
fn a_blocked_task_takes_nothing_but_recover() {
    let blocked = Task { blocked: Some("why".into()), ..task(Remediating) };
    for &(action, ..) in MOVES {
        assert_eq!(next(&blocked, action).unwrap_err().code, Code::Blocked);
    }
    assert_eq!(next(&blocked, Action::Recover), Ok(Remediating));
}

#[test]
fn a_failed_setup_cannot_be_passed_on_to_review() {
    let failed = Task { failure: Some("why".into()), ..task(Failed) };
    assert_eq!(next(&failed, Action::Pass).unwrap_err().code, Code::SetupFailed);
}

#[test]
fn a_refusal_has_the_code_that_scripts_expect() {
    for (stage, action, code) in [
        (Review, Action::Write, Code::Frozen),
        (Verifying, Action::Write, Code::Frozen),
        (Implementing, Action::Approve, Code::NotFrozen),
        (Verifying, Action::Approve, Code::GateUnmet),
        (Failed, Action::Approve, Code::GateUnmet),
        (Review, Action::Commit, Code::GateUnmet),
        (Approved, Action::Merge, Code::GateUnmet),
        (Merging, Action::Drop, Code::Busy),
        (Integrated, Action::Back, Code::Conflict),
    ] {
        assert_eq!(next(&task(stage), action).unwrap_err().code, code, "{action:?} from {stage}");
    }
}
