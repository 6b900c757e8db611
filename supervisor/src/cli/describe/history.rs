//! Events in words.

use super::task::{comment, judged, verdict};
use super::{grant, grantee, time, user, why_fenced};
use crate::cli::text::{BOLD, line};
use crate::names::{Name, ObjectId};
use crate::records::{Checkpoint, Ending, Entry, Event, Outcome};

/// A line of `events`, or with `workspaces` of `audit log`.
pub fn event(entry: &Entry, workspaces: bool) -> String {
    let Entry { id, at, uid, workspace, task, stage, event, .. } = entry;
    let names = workspace.iter().filter(|_| workspaces).chain(task).map(Name::as_str);
    let task = match names.collect::<Vec<_>>().join("/") {
        place if place.is_empty() => place,
        place => format!("{BOLD}{place}{BOLD:#} "),
    };
    let stage = stage.map(|stage| format!(" [{stage}]")).unwrap_or_default();
    format!("{id:>4}  {}  {}: {task}{}{stage}\n", time(*at), user(*uid), words(event))
}

/// Each checkpoint, with what was said and done about it beneath.
pub fn log(entries: &[Entry]) -> String {
    let each = entries.iter().map(|Entry { at, uid, event, .. }| {
        let heading = match event {
            Event::Rewound { digest } => format!("{BOLD}{digest}{BOLD:#}\n"),
            _ => event.checkpoint().map(heading).unwrap_or_default(),
        };
        format!("{heading}  {}  {}: {}\n", time(*at), user(*uid), words(event))
    });
    if entries.is_empty() { "no checkpoints\n".into() } else { each.collect() }
}

fn heading(checkpoint: &Checkpoint) -> String {
    let bases = checkpoint
        .repositories
        .iter()
        .map(|it| format!("{} {}", it.name, it.base.as_ref().map_or("empty", ObjectId::short)));
    format!("{BOLD}{}{BOLD:#} on {}\n", checkpoint.digest, bases.collect::<Vec<_>>().join(", "))
}

fn words(event: &Event) -> String {
    let because = |text: &Option<String>| {
        text.as_ref().map(|text| format!(": {}", line(text))).unwrap_or_default()
    };
    match event {
        Event::WorkspaceAdded => "registered the workspace".into(),
        Event::WorkspaceUpdated => "updated the workspace".into(),
        Event::Trusted { commands } => format!("approved the commands {}", commands.short()),
        Event::Granted { grant: granted } => format!("granted {}", grant(granted)),
        Event::Revoked { from } => format!("revoked the grant of {}", grantee(*from)),
        Event::JobSubmitted { key, .. } => format!("submitted the job {}", line(key)),
        Event::Refused { command } => format!("was refused `{}`", line(command)),

        Event::TaskIntended => "being created".into(),
        Event::TaskCreated => "created".into(),
        Event::SetupFailed => "setup failed".into(),
        Event::Described { .. } => "title, requirements or issue changed".into(),
        Event::Claimed => "no longer expires".into(),

        Event::LeaseGranted { lease } => {
            format!("lease {} to `{}`", lease.generation, line(&lease.holder))
        }
        Event::LeaseRenewed { lease } => {
            format!("lease {} renewed until {}", lease.generation, time(lease.expires))
        }
        Event::Requested { what, text } => format!("the writer asked for {what}{}", because(text)),
        Event::Declined => "a request was closed".into(),
        Event::LoginChanged { agent } => format!("changed their login for {agent}"),
        Event::Attached => "attached to the writer".into(),
        Event::Fenced { generation, outcome } => {
            format!(
                "lease {generation} fenced{}",
                outcome.as_ref().map(|it| format!(": {}", ending(it))).unwrap_or_default()
            )
        }
        Event::Blocked { reason } => format!("a fence was not confirmed: {}", line(reason)),
        Event::Executed { mode, outcome } => {
            format!("ran a sandbox in the mode {mode}: {}", ending(outcome))
        }
        Event::Denied { mode, denial } => {
            format!("denied in the mode {mode}: {}", line(&denial.attempt.to_string()))
        }
        Event::Promoted { repository, path } => format!("promoted {repository}/{}", line(path)),

        Event::Frozen { checkpoint } => format!("frozen as {}", checkpoint.digest.short()),
        Event::VerifyQueued => "verify queued".into(),
        Event::Verified { digest, outcome } => {
            format!("verify of {} {}", digest.short(), verdict(outcome))
        }
        Event::RoundEnded { unverified: None } => "round ended".into(),
        Event::RoundEnded { unverified } => format!("not verified{}", because(unverified)),
        Event::Passed { pass } => format!(
            "let {} by without a passing verify{}",
            pass.digest.short(),
            because(&pass.reason)
        ),
        Event::Commented { comment: it } => format!("comment {}", comment(it)),
        Event::Uncommented { comment } => format!("removed comment {comment}"),
        Event::Judged { verdict } => judged(verdict),
        Event::Approved { digest, agent: None } => format!("approved {}", digest.short()),
        Event::Approved { digest, agent: Some(agent) } => {
            format!("approved {} by the verdict of {agent}", digest.short())
        }
        Event::SentBack { note } => format!("sent back{}", because(note)),

        Event::Preserved { checkpoint } => {
            format!("kept the work as {}", checkpoint.digest.short())
        }
        Event::Synced { checkpoint, carried } => {
            let with = match (&checkpoint.conflict, carried.is_empty()) {
                (Some(_), _) => ", with conflicts",
                (None, false) => ", and carried the approval over",
                (None, true) => "",
            };
            format!("synced to {}{with}", checkpoint.digest.short())
        }
        Event::TakenIn { checkpoint, commits: theirs } => {
            format!("took in {} as {}", commits(theirs), checkpoint.digest.short())
        }
        Event::Refreshed { checkpoint } => format!("refreshed to {}", checkpoint.digest.short()),
        Event::Rewound { digest } => format!("went back to {}", digest.short()),
        Event::Repaired => "repaired".into(),
        Event::Rebuilt => "worktree rebuilt".into(),

        Event::CommitIntended { .. } => "committing".into(),
        Event::Committed { commits } if commits.is_empty() => "committed, with nothing new".into(),
        Event::Committed { commits: made } => format!("committed {}", commits(made)),
        Event::PublishIntended => "publishing".into(),
        Event::Published { repository, commit: id } => format!("pushed {}", commit(repository, id)),
        Event::IssueOpened { issue } => format!("opened the issue {issue}"),
        Event::Pull { pull, .. } => {
            format!("{} is {} at {}", line(&pull.url), pull.state, pull.head.short())
        }
        Event::Reporting { repository, commit: id } => {
            format!("setting the statuses of {}", commit(repository, id))
        }
        Event::Reported { repository, commit: id } => {
            format!("set the statuses of {}", commit(repository, id))
        }
        Event::MergeIntended => "merging".into(),
        Event::Merged { repository, commit: id, by_hand: false } => {
            format!("merged {}", commit(repository, id))
        }
        Event::Merged { repository, commit: id, .. } => {
            format!("found {} merged", commit(repository, id))
        }
        Event::DeliveryEnded => "delivery ended".into(),
        Event::Integrated => "integrated".into(),

        Event::ReleaseIntended { digest, revisions } => {
            format!("releasing {} as {}", commits(revisions), digest.short())
        }
        Event::ReleaseTested { digest, outcome } => {
            format!("integration of {} {}", digest.short(), verdict(outcome))
        }
        Event::ReleaseEnded { digest } => format!("release of {} ended", digest.short()),

        Event::Shelved => "shelved".into(),
        Event::Dropped => "dropped".into(),
        Event::Restored => "restored".into(),
        Event::Archived => "archived".into(),
        Event::Removed => "removed".into(),
    }
}

fn commit(repository: &Name, id: &ObjectId) -> String {
    format!("{repository} {}", id.short())
}

fn commits(all: &[(Name, ObjectId)]) -> String {
    all.iter().map(|(name, id)| commit(name, id)).collect::<Vec<_>>().join(", ")
}

fn ending(outcome: &Outcome) -> String {
    match outcome.ending {
        Ending::Fenced(cause) => why_fenced(cause).to_owned(),
        _ if !outcome.limits_hit.is_empty() && outcome.status != 0 => outcome.failure(),
        _ => format!("status {}", outcome.status),
    }
}
