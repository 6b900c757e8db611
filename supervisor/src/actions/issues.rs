//! A task's issue on the forge: reading one, and creating one.

use super::remotes::Remotes;
use super::turn::Record;
use super::{Caller, Context};
use crate::error::{Code, Result};
use crate::forge::Place;
use crate::forge::job::{self, Ask};
use crate::records::{Event, Issue, Purpose, Task, Wish, Workspace};
use crate::rules::{postings, texts};

/// `purpose`, with its issue's text if it has no requirements, and its title if it has none either.
pub(super) fn read(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    purpose: Purpose,
) -> Result<Purpose> {
    let (Some(issue), None) = (&purpose.issue, &purpose.requirements) else { return Ok(purpose) };
    let found = fetch(&Remotes::new(cx, caller, workspace), issue).map_err(|error| {
        let hint = format!("{}; `--requirements` links it without reading it", error.hint);
        error.with_hint(hint)
    });
    let Some(job::Issue { title, body, .. }) = found? else { return Ok(purpose) };
    let some = |text: &str, most| Some(texts::clipped(text, most)).filter(|it| !it.is_empty());
    let title = some(&title.replace('\n', " "), texts::MAX_TITLE);
    Ok(purpose.or(&Purpose {
        title,
        requirements: some(&body, texts::MAX_REQUIREMENTS),
        issue: None,
    }))
}

/// `None` if it is on no known forge.
pub(super) fn fetch(remotes: &Remotes<'_>, issue: &Issue) -> Result<Option<job::Issue>> {
    let Remotes { caller, workspace, .. } = *remotes;
    let Some((place, is_own)) = locate(remotes, issue)? else {
        caller.note(format_args!("{issue} is on no known forge, so it is linked and not read"));
        return Ok(None);
    };
    if !is_own && !may_reach_outside(remotes) {
        return Err(Code::Denied.error(
            format_args!(
                "only the owner may have {issue} read, as it is outside {}",
                workspace.name
            ),
            "name an issue of one of its repositories",
        ));
    }
    caller.progress(format_args!("reading {issue}"));
    let found = remotes.forge()?.ask(&place, Ask::Issue { number: issue.number });
    found.map(Some).map_err(|error| error.about(issue))
}

/// Makes `issue` the task's, in place of any that it has or is to get.
pub(super) fn link(remotes: &Remotes<'_>, task: &mut Task, issue: Issue) -> Result<()> {
    if task.purpose.issue.as_ref() != Some(&issue) {
        let may_close = may_reach_outside(remotes)
            || remotes.caller.agent.is_none()
                && locate(remotes, &issue)?.is_some_and(|(_, is_own)| is_own);
        (task.delivery.issue_stays_open, task.delivery.new_issue) = (!may_close, None);
        task.purpose.issue = Some(issue);
        task.requests.remove(&Wish::Issue);
    }
    Ok(())
}

/// The owner's token reads, and closes, the issues of more than this workspace's repositories.
fn may_reach_outside(Remotes { caller, workspace, .. }: &Remotes<'_>) -> bool {
    caller.agent.is_none() && caller.who.stands_for(0, workspace)
}

/// Its repository on the forge, and whether that is one of the workspace's. Any other is taken to
/// be on the forge of the first of those.
fn locate(remotes: &Remotes<'_>, issue: &Issue) -> Result<Option<(Place, bool)>> {
    if let Ok(name) = issue.repository.parse() {
        return Ok(remotes.find(&name)?.map(|remote| (remote.place, true)));
    }
    let mut elsewhere = None;
    for repository in &remotes.workspace.repositories {
        let Some(remote) = remotes.find(&repository.name)? else { continue };
        if remote.place.repository.eq_ignore_ascii_case(&issue.repository) {
            return Ok(Some((remote.place, true)));
        }
        elsewhere = elsewhere.or(Place::on(&remote.place.forge, &issue.repository));
    }
    Ok(elsewhere.map(|place| (place, false)))
}

/// Creates the issue that the journal asks for, if any. Returns the task's, as a forge writes it.
pub(super) fn settle(
    remotes: &Remotes<'_>,
    record: &mut Record<'_>,
    subject: &str,
) -> Result<Option<String>> {
    if let Some(name) = record.task.delivery.new_issue.take() {
        remotes.caller.progress(format_args!("opening an issue in {name}"));
        let ask = Ask::OpenIssue {
            text: postings::issue(&record.task, subject),
            since: record.task.delivery.since,
        };
        let made = remotes.of(&name).and_then(|it| remotes.forge()?.ask(&it.place, ask));
        let job::Issue { number, .. } = made.map_err(|error| {
            // After a plain refusal, a later `publish` can do without one.
            let may_exist = matches!(error.code, Code::Unavailable | Code::Limit | Code::Failed);
            record.task.delivery.new_issue = may_exist.then(|| name.clone());
            error.about(&name)
        })?;
        let issue = Issue { repository: name.to_string(), number };
        record.task.purpose.issue = Some(issue.clone());
        record.task.requests.remove(&Wish::Issue);
        record.save(Event::IssueOpened { issue })?;
    }
    let Some(issue) = &record.task.purpose.issue else { return Ok(None) };
    Ok(locate(remotes, issue)?.map(|(place, _)| format!("{}#{}", place.repository, issue.number)))
}
