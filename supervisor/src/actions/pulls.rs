//! Following a task's pull requests: their state, checks and remarks come in, and statuses go out.

use super::remotes::Remotes;
use super::turn::{Manner, Record};
use super::{Caller, Context, Registered, landed, verify};
use crate::error::{Code, Result};
use crate::forge::job::{Ask, Found, Remark};
use crate::names::{Digest, Name};
use crate::records::{Comment, Event, ForgeCheck, Pull, PullState, Stage, Task, TaskRepository};
use crate::rules::gates::Verification;
use crate::rules::stages::{self, Action};
use crate::rules::{postings, texts};

const MOST_CHECKS: usize = 200;
/// Of a name or a path from the forge.
const MAX_NAME: usize = 1 << 10;

/// `feedback`: what the watch does, now, and with the caller's environment.
pub fn feedback(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
) -> Result<Task> {
    let mut turn = cx.turn(caller, &workspace.record.name, name, Manner::Passing)?;
    if turn.record.task.repositories.iter().all(|it| it.pull.is_none()) {
        return Err(Code::NotFound.error(
            format_args!("{name} has no pull request"),
            format_args!("once it is committed, `leasehold publish {name}` opens them"),
        ));
    }
    follow(caller, workspace, &mut turn.record).map(|()| turn.record.task)
}

pub(super) fn follow(
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
) -> Result<()> {
    if !record.task.has_open_pull() {
        return integrate_if_merged(record);
    }
    let remotes = Remotes::new(record.cx, caller, &workspace.record);
    look(&remotes, record)?;
    integrate_if_merged(record)?;
    report(&remotes, record, &verify::verification(record.cx, workspace, &record.task)?)?;
    if record.task.checkpoint.is_none() {
        return Ok(());
    }
    open(&record.task).into_iter().try_for_each(|(name, pull)| {
        listen(&remotes, record, &name, pull).map_err(|error| error.about(name))
    })
}

/// For an action that must work while the forge is down. Returns whether it answered.
pub(super) fn try_to_follow(
    caller: &Caller,
    workspace: &Registered,
    record: &mut Record<'_>,
) -> bool {
    let failure = follow(caller, workspace, record).err();
    failure
        .inspect(|error| {
            caller.note(format_args!(
                "the pull requests' comments and statuses may be behind: {error}"
            ))
        })
        .is_none()
}

pub(super) fn open(task: &Task) -> Vec<(Name, Pull)> {
    let each = task.repositories.iter().map(|it| Some((it.name.clone(), it.pull.clone()?)));
    each.flatten().filter(|(_, pull)| pull.is_open()).collect()
}

/// Records where each open one is now, and what is merged.
pub(super) fn look(remotes: &Remotes<'_>, record: &mut Record<'_>) -> Result<()> {
    for (name, pull) in open(&record.task) {
        let place = remotes.of(&name)?.place;
        // Its number means nothing in a repository that the source has been changed to.
        let (state, head) = if place.repository.eq_ignore_ascii_case(&pull.repository) {
            let found = remotes.forge()?.ask(&place, Ask::Pull { number: pull.number });
            let Found { state, head, base, .. } = found.map_err(|error| error.about(&name))?;
            // Merged into some other branch, the change is still to be delivered.
            let is_astray = state == PullState::Merged
                && record.task.repository(&name).is_none_or(|it| it.base_branch != Some(base));
            (if is_astray { PullState::Closed } else { state }, head)
        } else {
            (PullState::Closed, pull.head.clone())
        };
        record.note_pull(&name, Pull { state, head, ..pull })?;
    }
    Ok(())
}

pub(super) fn integrate_if_merged(record: &mut Record<'_>) -> Result<()> {
    let task = &record.task;
    let is_merged = stages::next(task, Action::Integrate).is_ok()
        && task.repositories.iter().any(TaskRepository::is_merged)
        && landed::pending(record.cx, task)?.is_empty();
    if is_merged { record.integrate() } else { Ok(()) }
}

/// Gives the commit in each open one the statuses that are true of it now.
pub(super) fn report(
    remotes: &Remotes<'_>,
    record: &mut Record<'_>,
    verification: &Verification,
) -> Result<()> {
    for (name, Pull { pushed: commit, .. }) in open(&record.task) {
        let task = &record.task;
        let is_current =
            task.repository(&name).is_some_and(|it| it.commit.as_ref() == Some(&commit));
        let statuses = postings::statuses(remotes.workspace, task, verification, is_current);
        let digest = Digest::of(serde_json::json!([commit, statuses]).to_string().as_bytes());
        if task.delivery.reported.get(&name) != Some(&digest) {
            // If this is cut short, whatever is wanted next is sent, even if it is what was there.
            record.task.delivery.reported.remove(&name);
            record.save(Event::Reporting { repository: name.clone(), commit: commit.clone() })?;
            let report = Ask::Report { commit: commit.clone(), statuses };
            remotes
                .forge()?
                .tell(&remotes.of(&name)?.place, report)
                .map_err(|it| it.about(&name))?;
            record.task.delivery.reported.insert(name.clone(), digest);
            record.save(Event::Reported { repository: name, commit })?;
        }
    }
    Ok(())
}

/// Takes in its checks, and as comments the new remarks of the repository's people. Those wait
/// while the task has no checkpoint, or has all the comments that a round can hold.
fn listen(remotes: &Remotes<'_>, record: &mut Record<'_>, name: &Name, pull: Pull) -> Result<()> {
    let (forge, place) = (remotes.forge()?, remotes.of(name)?.place);
    let mut checks: Vec<ForgeCheck> =
        forge.ask(&place, Ask::Checks { commit: pull.head.clone() })?;
    checks.truncate(MOST_CHECKS);
    checks.iter_mut().for_each(|check| check.name = texts::clipped(&check.name, MAX_NAME));
    let remarks: Vec<Remark> = forge.ask(&place, Ask::Remarks { number: pull.number })?;
    let (heard, unheard): (Vec<_>, Vec<_>) = remarks.into_iter().partition(|it| it.is_member);
    let reference = pull.reference();
    record.note_pull(name, Pull { checks, strangers: unheard.len(), ..pull })?;

    for Remark { id, author, path, line, text, .. } in heard {
        let task = &mut record.task;
        let has_room = task.comments.len() < texts::MAX_COMMENTS
            && stages::next(task, Action::Comment).is_ok();
        let Some(checkpoint) = task.checkpoint.as_ref().filter(|_| has_room) else { break };
        if !task.delivery.heard.insert(format!("{reference} {id}")) {
            continue;
        }
        task.comment_id = task.comment_id.saturating_add(1);
        let comment = Comment {
            id: task.comment_id,
            digest: checkpoint.digest.clone(),
            repository: name.clone(),
            path: texts::clipped(&path, MAX_NAME),
            line,
            text: texts::clipped(&text, texts::MAX_COMMENT),
            uid: remotes.workspace.owner.uid,
            agent: None,
            author: Some(texts::clipped(&author, MAX_NAME)),
        };
        task.comments.push(comment.clone());
        record.save(Event::Commented { comment })?;
    }
    Ok(())
}

impl Record<'_> {
    /// Saves it if it has changed, after any merge that it tells of.
    pub(super) fn note_pull(&mut self, name: &Name, pull: Pull) -> Result<()> {
        let Some(known) = self.task.repository(name).filter(|it| it.pull.as_ref() != Some(&pull))
        else {
            return Ok(());
        };
        if pull.state == PullState::Merged {
            // It may have been merged before the latest push, or with someone's commits on top.
            let is_ours = self
                .cx
                .managed(&self.task.workspace, name)?
                .holds(known.commit.as_ref(), &pull.head);
            let merged = if is_ours { &pull.head } else { &pull.pushed };
            if known.merged.as_ref() != Some(merged) {
                self.note_merged(name, merged, self.task.stage != Stage::Merging)?;
            }
        }
        self.task.repository_mut(name).into_iter().for_each(|it| it.pull = Some(pull.clone()));
        self.save(Event::Pull { repository: name.clone(), pull })
    }
}
