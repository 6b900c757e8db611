//! The steps of a `publish` with pull requests.

use super::remotes::Remotes;
use super::turn::Record;
use super::{following, issues, landed, publish, pulls};
use crate::error::{Code, Result};
use crate::forge::job::Ask;
use crate::names::Name;
use crate::records::{Pull, PullState, Route, Task, TaskRepository};
use crate::rules::gates::Verification;
use crate::rules::postings::Proposal;

/// Leaves one open pull request in each repository whose change is not merged, at its commit.
pub(super) fn propose(
    remotes: &Remotes<'_>,
    record: &mut Record<'_>,
    verification: &Verification,
) -> Result<()> {
    let Remotes { cx, caller, workspace, .. } = *remotes;
    following::start(cx, &record.task);
    pulls::look(remotes, record)?;
    let pending = landed::pending(cx, &record.task)?;
    let is_pending = |name: &Name| pending.iter().any(|it| it.name == *name);
    pending.iter().try_for_each(|it| check_base(remotes, it))?;
    close_emptied(remotes, record, is_pending)?;

    let subject = subject(remotes, &record.task, &pending)?;
    let issue = issues::settle(remotes, record, &subject)?;
    publish::push(remotes, record, Route::Pulls, |it| it.within.is_some() || is_pending(&it.name))?;

    let is_listed =
        |it: &&TaskRepository| is_pending(&it.name) || it.is_merged() && it.pull.is_some();
    let order = remotes.in_merge_order(
        record.task.repositories.iter().filter(is_listed).map(|it| it.name.clone()),
    );
    let text = |task: &Task, name: &Name| {
        let (subject, issue, order) = (&*subject, issue.as_deref(), &*order);
        Proposal { workspace, task, verification, subject, issue, order }.text(name)
    };
    let mut open = Vec::new();
    for TaskRepository { name, base_branch, commit, pull, .. } in
        order.iter().filter_map(|name| pending.iter().find(|it| it.name == *name))
    {
        let (Some(base), Some(commit)) = (base_branch.clone(), commit) else { continue };
        let remote = remotes.of(name)?;
        let pull = match pull.clone().filter(Pull::is_open) {
            Some(pull) if pull.pushed == *commit => pull,
            Some(pull) => {
                Pull { head: commit.clone(), pushed: commit.clone(), checks: Vec::new(), ..pull }
            }
            None => {
                if pull.as_ref().is_some_and(|it| it.state == PullState::Merged) {
                    caller.note(format_args!(
                        "{name}: if the merged pull request was squashed or rebased, the new one repeats it until `leasehold sync {}`",
                        record.task.name
                    ));
                }
                caller.progress(format_args!("opening a pull request in {name}"));
                let (head, text) = (record.task.branch(), text(&record.task, name));
                let found = remotes
                    .forge()?
                    .ask(&remote.place, Ask::OpenPull { head, base: base.clone(), text });
                remote.pull(found.map_err(|error| error.about(name))?, commit)
            }
        };
        open.extend(pull.is_open().then_some((name, remote, base, pull.number)));
        record.note_pull(name, pull)?;
    }

    // Only now is each one's number known to the others.
    let mut title = None;
    for (name, remote, base, number) in open {
        let text = text(&record.task, name);
        // Until the task's own title changes, one that a person gave stays.
        let retitle = record.task.delivery.title.as_ref().is_some_and(|it| *it != text.title);
        title = Some(text.title.clone());
        let described =
            remotes.forge()?.tell(&remote.place, Ask::Describe { number, base, text, retitle });
        described.map_err(|error| error.about(name))?;
    }
    record.task.delivery.title = title;
    pulls::report(remotes, record, verification)
}

/// A checkout's base branch may have commits that the forge lacks. Nobody reviewed those here.
fn check_base(
    remotes: &Remotes<'_>,
    TaskRepository { name, base, base_branch, .. }: &TaskRepository,
) -> Result<()> {
    let (remote, source) = (remotes.of(name)?, &remotes.workspace.repository(name)?.source);
    let Some(branch) = base_branch.as_ref().filter(|_| remote.location != *source) else {
        return Ok(());
    };
    let tip = remotes.fetch(name, &remote.location, branch)?;
    if remotes
        .cx
        .managed(&remotes.workspace.name, name)?
        .contains(tip.as_ref(), base.commit.as_ref())?
    {
        return Ok(());
    }
    Err(Code::Conflict.error(
        format_args!("{name}: the task rests on commits that {branch} of {} lacks", remote.place),
        format_args!("a pull request would publish those too: push {branch} from {source} first"),
    ))
}

/// Where a later round took the change back, an open pull request would still deliver it.
fn close_emptied(
    remotes: &Remotes<'_>,
    record: &mut Record<'_>,
    is_pending: impl Fn(&Name) -> bool,
) -> Result<()> {
    let emptied = pulls::open(&record.task).into_iter().filter(|(name, _)| !is_pending(name));
    let emptied: Vec<_> = emptied.collect();
    for (name, Pull { number, .. }) in &emptied {
        let closed =
            remotes.forge()?.tell(&remotes.of(name)?.place, Ask::Close { number: *number });
        closed.map_err(|error| error.about(name))?;
    }
    if emptied.is_empty() { Ok(()) } else { pulls::look(remotes, record) }
}

/// The title for a task that has none: the one that it was given before, or its commit's subject.
fn subject(remotes: &Remotes<'_>, task: &Task, pending: &[TaskRepository]) -> Result<String> {
    let commit = pending.iter().find_map(|it| Some((&it.name, it.commit.as_ref()?)));
    let (None, Some((name, commit))) = (&task.delivery.title, commit) else {
        return Ok(task.delivery.title.clone().unwrap_or_else(|| task.name.to_string()));
    };
    let text = remotes.cx.managed(&task.workspace, name)?.commit_text(commit)?;
    let text = String::from_utf8_lossy(&text);
    Ok(text.split_once("\n\n").map_or(task.name.as_str(), |(_, message)| message).into())
}
