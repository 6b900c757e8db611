//! Carrying out an order, on any forge. Each looks before it acts, so it can be repeated.

use hyper::Method;
use serde_json::{Map, Value, json};

use super::api::Repository;
use super::failure::{Attempt, Failure};
use super::wire;
use crate::error::{Code, Error};
use crate::forge::job::{Ask, Issue, Merge, OWN_STATUS, Status, Text};
use crate::names::ObjectId;
use crate::records::{CheckState, ForgeCheck, PullState, Time, rfc3339};

/// Ends Leasehold's part of a description. What people write below it is kept.
const END: &str = "<!-- leasehold: end -->";
/// By which this host's clock may be ahead of the forge's.
const SKEW: Time = 24 * 60 * 60;

pub fn carry_out(repository: Repository<'_>, ask: &Ask) -> Attempt<Value> {
    Ok(match ask {
        Ask::Issue { number } => json!(issue(repository.get(&format!("issues/{number}"))?)?),
        Ask::OpenIssue { text, since } => json!(issue(open_issue(repository, text, *since)?)?),
        Ask::Pull { number } => json!(pull(repository, *number)?.found()),
        Ask::OpenPull { head, base, text } => {
            json!(open_pull(repository, head, base, text)?.found())
        }
        Ask::Describe { number, base, text, retitle } => {
            json!(describe(repository, *number, base, text, *retitle)?)
        }
        Ask::Close { number } => json!(close(repository, *number)?),
        Ask::Checks { commit } => json!(checks(repository, commit)?),
        Ask::Remarks { number } => json!(repository.dialect.remarks(repository, *number)?),
        Ask::Report { commit, statuses } => json!(report(repository, commit, statuses)?),
        Ask::Merge(order) => json!(merge(repository, order)?),
    })
}

fn issue(wire::Issue { number, title, body, pull_request }: wire::Issue) -> Attempt<Issue> {
    if pull_request.is_some() {
        let message = format_args!("#{number} is a pull request");
        return Err(Failure::Final(Code::BadRequest.error(message, "name an issue")));
    }
    Ok(Issue { number, title, body: body.unwrap_or_default() })
}

/// By listing, as a forge's search lags. Someone may have copied the marker, so the oldest counts.
fn open_issue(repository: Repository<'_>, text: &Text, since: Time) -> Attempt<wire::Issue> {
    let since = rfc3339(since.saturating_sub(SKEW));
    let recent = repository.list::<wire::Issue>(&format!("issues?state=all&since={since}"), "")?;
    let own =
        recent.into_iter().filter(|it| it.pull_request.is_none() && is_marked(&it.body, text));
    match own.min_by_key(|it| it.number) {
        Some(made) => Ok(made),
        None => {
            repository.create("issues", &json!({"title": text.title, "body": spliced(text, "")}))
        }
    }
}

fn pull(repository: Repository<'_>, number: u64) -> Attempt<wire::Pull> {
    repository.get(&format!("pulls/{number}"))
}

fn open_pull(
    repository: Repository<'_>,
    head: &str,
    base: &str,
    text: &Text,
) -> Attempt<wire::Pull> {
    let find = || -> Attempt<_> {
        let is_open = |it: &wire::Pull| it.state() == PullState::Open;
        let all = repository.dialect.pulls(repository, head, base)?.into_iter();
        let own = all.filter(|it| it.is_from(head) && it.base.branch == base);
        Ok(own.filter(|it| is_open(it) || is_marked(&it.body, text)).max_by_key(is_open))
    };
    if let Some(made) = find()? {
        return Ok(made);
    }
    let new = json!({"head": head, "base": base, "title": text.title, "body": spliced(text, "")});
    match repository.create("pulls", &new) {
        // As a duplicate, if an earlier request has only now been carried out.
        Err(refused @ Failure::Refused(..)) => find()?.ok_or(refused),
        made => made,
    }
}

fn describe(
    repository: Repository<'_>,
    number: u64,
    base: &str,
    text: &Text,
    retitle: bool,
) -> Attempt<()> {
    let pull = pull(repository, number)?;
    // An edit in a browser changes the line endings.
    let body = pull.body.unwrap_or_default().replace("\r\n", "\n");
    let title = if retitle { &text.title } else { &pull.title };
    let fields = [
        ("title", &*pull.title, title.trim()),
        ("body", body.trim_end(), &spliced(text, &body)),
        ("base", &pull.base.branch, base),
    ];
    let changed = fields.into_iter().filter(|(_, old, new)| old != new);
    let changed: Map<_, _> = changed.map(|(name, _, new)| (name.into(), new.into())).collect();
    if changed.is_empty() {
        return Ok(());
    }
    repository.change(&Method::PATCH, &format!("pulls/{number}"), &changed.into())
}

fn close(repository: Repository<'_>, number: u64) -> Attempt<()> {
    if pull(repository, number)?.state() != PullState::Open {
        return Ok(());
    }
    repository.change(&Method::PATCH, &format!("pulls/{number}"), &json!({"state": "closed"}))
}

/// The latest of each context.
fn statuses(repository: Repository<'_>, commit: &ObjectId) -> Attempt<Vec<wire::Status>> {
    repository.list(&format!("commits/{commit}/status"), "/statuses")
}

fn checks(repository: Repository<'_>, commit: &ObjectId) -> Attempt<Vec<ForgeCheck>> {
    let others =
        statuses(repository, commit)?.into_iter().filter(|it| !it.context.starts_with(OWN_STATUS));
    let mut all = repository.dialect.runs(repository, commit)?;
    all.extend(others.map(|it| ForgeCheck { state: it.state(), name: it.context }));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

fn report(repository: Repository<'_>, commit: &ObjectId, wanted: &[Status]) -> Attempt<()> {
    let present = statuses(repository, commit)?;
    let is_missing = |Status { context, state, description }: &&Status| {
        let wanted = (context, *state, Some(description));
        !present.iter().any(|it| (&it.context, it.state(), it.description.as_ref()) == wanted)
    };
    wanted.iter().filter(is_missing).try_for_each(|status| {
        repository.change(&Method::POST, &format!("statuses/{commit}"), &json!(status))
    })
}

fn merge(repository: Repository<'_>, order: &Merge) -> Attempt<()> {
    let found = pull(repository, order.number)?;
    let refusal = |why: &str| unmergeable(&found, why);
    let refuse = |why: &str| Err(Failure::Final(refusal(why)));
    match found.state() {
        // A forge takes a moment to see a push.
        _ if found.head.sha != order.head => {
            let why = format!("is at {}, which was not reviewed", found.head.sha.short());
            return Err(Failure::Unsettled(refusal(&why)));
        }
        _ if found.base.branch != order.base => return refuse("is for another base branch now"),
        PullState::Merged => return Ok(()),
        PullState::Closed => return refuse("is closed"),
        PullState::Open if found.draft => return refuse("is a draft"),
        PullState::Open => {}
    }
    let checks = checks(repository, &order.head)?;
    for (state, is) in
        [(CheckState::Failure, "has failed"), (CheckState::Pending, "is waiting for")]
    {
        if let Some(check) = checks.iter().find(|check| check.state == state) {
            return refuse(&format!("{is} the check {:.100?}", check.name));
        }
    }
    repository.dialect.check_mergeable(&found)?;
    if order.dry_run {
        return Ok(());
    }
    let (method, body) = repository.dialect.merge(order);
    match repository.change(&method, &format!("pulls/{}/merge", order.number), &body) {
        Err(Failure::Refused(status, said)) if matches!(status.as_u16(), 405 | 409) => {
            // A request that was given up may be merging it, or have done so since the look.
            let may_pass =
                ["try again", "in progress"].iter().any(|it| said.to_lowercase().contains(it))
                    || pull(repository, order.number)?.state() == PullState::Merged;
            let error = refusal(&format!("was not merged: {said}"));
            Err(if may_pass { Failure::Unsettled(error) } else { Failure::Final(error) })
        }
        merged => merged,
    }
}

pub fn unmergeable(pull: &wire::Pull, why: &str) -> Error {
    Code::GateUnmet.error(
        format_args!("pull request #{} {why}", pull.number),
        "settle that on the forge, or in another round after `leasehold sync TASK` or `leasehold back TASK`; then merge again",
    )
}

fn first_line(text: &Text) -> String {
    format!("<!-- leasehold: {} -->", text.marker)
}

fn is_marked(body: &Option<String>, text: &Text) -> bool {
    body.as_ref().is_some_and(|body| body.starts_with(&first_line(text)))
}

/// `body`, with `text` in place of Leasehold's part, or else above it.
fn spliced(text: &Text, body: &str) -> String {
    let (above, rest) = body.split_at(body.find("<!-- leasehold: ").unwrap_or_default());
    let below = rest.split_once(END).map_or(rest, |(_, below)| below).trim();
    let whole =
        format!("{above}{}\n{}\n\n{END}\n\n{below}", first_line(text), text.body.trim_end());
    whole.trim_end().into()
}
