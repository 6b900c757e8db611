//! A task's issue on the forge: reading one, and creating one.

use super::remotes::Remotes;
use super::turn::Record;
use super::{Caller, Context};
use crate::error::{Code, Result};
use crate::forge::Place;
use crate::forge::job::{self, Ask};
use crate::records::{Event, Issue, Purpose, Wish, Workspace};
use crate::rules::{postings, texts};

/// `purpose`, with its issue's text if it has no requirements, and its title if it has none either.
pub(super) fn read(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    purpose: Purpose,
) -> Result<Purpose> {
    let (Some(issue), None) = (&purpose.issue, &purpose.requirements) else { return Ok(purpose) };
    let remotes = Remotes::new(cx, caller, workspace);
    let Some((place, is_own)) = locate(&remotes, issue)? else {
        caller.note(format_args!("{issue} is on no known forge, so it is linked and not read"));
        return Ok(purpose);
    };
    let instead = "`--requirements` links it without reading it";
    // The owner's token reads more than this workspace's repositories.
    if !is_own && (caller.agent.is_some() || !caller.who.stands_for(0, workspace)) {
        let message = format_args!(
            "only the owner may have {issue} read, as it is outside {}",
            workspace.name
        );
        return Err(Code::Denied.error(message, instead));
    }
    caller.progress(format_args!("reading {issue}"));
    let found = remotes.forge()?.ask(&place, Ask::Issue { number: issue.number });
    let job::Issue { title, body, .. } = found.map_err(|error| {
        let hint = format!("{}; {instead}", error.hint);
        error.about(issue).with_hint(hint)
    })?;
    let some = |text: &str, most| Some(texts::clipped(text, most)).filter(|it| !it.is_empty());
    let title = some(&title.replace('\n', " "), texts::MAX_TITLE);
    Ok(purpose.or(&Purpose {
        title,
        requirements: some(&body, texts::MAX_REQUIREMENTS),
        issue: None,
    }))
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
