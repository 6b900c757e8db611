//! The board, and one task.

use std::fmt::Write as _;

use anstyle::Style;

use super::{delivery, row, time, user};
use crate::cli::text::{BAD, BOLD, GOOD, NOTE, line};
use crate::names::Name;
use crate::protocol::{BoardRow, RepositoryStatus, TaskStatus};
use crate::records::{Comment, Decision, Ending, Outcome, Reason, Stage, Verdict, Verified};

/// Of a long text, `status` shows so many lines. `--json` has it all.
const SOME_LINES: usize = 12;

pub fn board(tasks: &[BoardRow]) -> String {
    let several = tasks.array_windows().any(|[a, b]| a.workspace != b.workspace);
    let name = |task: &BoardRow| {
        if several { format!("{}/{}", task.workspace, task.task) } else { task.task.to_string() }
    };
    let width = tasks.iter().map(|task| name(task).len()).max().unwrap_or_default();
    let mut text = String::from(if tasks.is_empty() { "no tasks\n" } else { "" });
    for task in tasks {
        let writer = task.lease.as_ref().map(|held| line(&held.lease.holder));
        let detail = writer
            .as_deref()
            .or(task.checkpoint.as_ref().map(|it| it.digest.short()))
            .unwrap_or_default();
        let (style, title) =
            (style(task.stage), task.title.as_deref().map(line).unwrap_or_default());
        let _ = write!(
            text,
            "{:width$}  {style}{:12}{style:#}  {detail:12}  {title}",
            name(task),
            task.stage.to_string()
        );
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

pub fn details(task: &TaskStatus) -> String {
    let (style, stage) = (style(task.stage), task.stage);
    let is = if matches!(stage, Stage::Review | Stage::Conflict) { "is in" } else { "is" };
    let mut text = format!("{BOLD}{}{BOLD:#} {is} {style}{stage}{style:#}\n", task.task);
    task.purpose.title.as_ref().inspect(|title| row(&mut text, "title", line(title)));
    task.purpose.issue.as_ref().inspect(|issue| row(&mut text, "issue", issue));
    task.purpose
        .requirements
        .as_ref()
        .inspect(|body| block(&mut text, "to do", body.lines().take(SOME_LINES)));
    task.blocked.as_ref().inspect(|reason| row(&mut text, "because", line(reason)));
    task.failure.as_ref().inspect(|why| block(&mut text, "because", why.lines()));
    task.expires.inspect(|&end| {
        row(&mut text, "prepared", format_args!("until {}, unless something starts", time(end)))
    });
    if let Some(held) = &task.lease {
        let (holder, generation) = (line(&held.lease.holder), held.lease.generation);
        row(
            &mut text,
            "writer",
            format_args!("`{holder}` (lease {generation}, until {})", time(held.lease.expires)),
        );
    }
    let was_stopped = |run: &&Outcome| run.status != 0 && !run.limits_hit.is_empty();
    task.last_run
        .as_ref()
        .filter(was_stopped)
        .inspect(|run| row(&mut text, "last run", run.failure()));
    for (what, words) in &task.requests {
        row(
            &mut text,
            "asks for",
            format_args!(
                "{what}{}",
                words.as_ref().map(|words| format!(": {}", line(words))).unwrap_or_default()
            ),
        );
    }
    task.conflicts.iter().for_each(|path| row(&mut text, "conflict", line(path)));
    evidence(&mut text, task);
    task.repositories
        .iter()
        .for_each(|repository| tree(&mut text, repository, task.expires.is_some()));
    delivery::progress(&mut text, task);
    if task.membership != task.workspace_membership && task.stage != Stage::Integrated {
        row(
            &mut text,
            "workspace",
            format_args!(
                "has other repositories or base branches now: `leasehold task refresh {}`",
                task.task
            ),
        );
    }
    text
}

fn evidence(text: &mut String, task: &TaskStatus) {
    if let Some(checkpoint) = &task.checkpoint {
        row(text, "checkpoint", &checkpoint.digest);
        for notice in checkpoint.notices.iter().filter(|notice| notice.reason == Reason::Protected)
        {
            row(text, "protected", format_args!("{}/{}", notice.repository, line(&notice.path)));
        }
    }
    let feedback = task.feedback.as_ref();
    match task.verify.as_ref().or(feedback.and_then(|it| it.verify.as_ref())) {
        _ if task.verify_queued => row(text, "verify", "waits for a slot"),
        _ if task.stage == Stage::Verifying => row(text, "verify", "is running"),
        Some(verified @ Verified { outcome, output }) => {
            row(text, "verify", verdict(outcome));
            let end: Vec<_> =
                output.lines().rev().take(SOME_LINES).filter(|_| !verified.passed()).collect();
            block(text, "", end.into_iter().rev());
        }
        None => drop(task.unverified.as_ref().inspect(|why| {
            row(text, "verify", format_args!("{BAD}not verified{BAD:#}: {}", line(why)))
        })),
    }
    if task.failed_rounds > 0 {
        row(
            text,
            "rounds",
            format_args!("{} of {} have failed", task.failed_rounds, task.max_rounds),
        );
    }
    if let Some(pass) = &task.pass {
        let reason =
            pass.reason.as_ref().map(|reason| format!(": {}", line(reason))).unwrap_or_default();
        row(text, "let by", format_args!("{}{reason}", user(pass.uid)));
    }
    task.verdicts.iter().for_each(|verdict| row(text, "verdict", judged(verdict)));
    for approval in &task.approvals {
        let carried = approval
            .carried_from
            .as_ref()
            .map(|seen| format!(", carried over from {}", seen.short()));
        row(
            text,
            "approved",
            format_args!(
                "by {}{}",
                on_behalf(approval.agent.as_ref(), approval.uid),
                carried.unwrap_or_default()
            ),
        );
    }
    if !task.approvals.is_empty() && task.approvals_missing > 0 {
        row(text, "", format_args!("{} more must approve", task.approvals_missing));
    }
    task.note.as_ref().inspect(|note| block(text, "note", note.lines()));
    for it in task.comments.iter().chain(feedback.iter().flat_map(|it| &it.comments)) {
        let is_old = task.checkpoint.as_ref().is_some_and(|current| current.digest != it.digest);
        row(
            text,
            "comment",
            format_args!(
                "{}{}",
                comment(it),
                if is_old { " (on an earlier checkpoint)" } else { "" }
            ),
        );
    }
}

fn tree(text: &mut String, repository: &RepositoryStatus, with_path: bool) {
    let RepositoryStatus { name, path, branch, base, commit, .. } = repository;
    let mut said =
        format!("{branch} from {}", base.as_ref().map_or("no commit", |base| base.short()));
    if let Some(id) = commit {
        let [merged, pushed] = [&repository.merged, &repository.published].map(|it| it == commit);
        let fate = if merged {
            " and merged"
        } else if pushed {
            " and pushed"
        } else {
            ""
        };
        said += &format!(", committed as {}{fate}", id.short());
    }
    if with_path {
        said += &format!(", at {}", line(path));
    }
    row(text, name, said);
    repository.pull.as_ref().inspect(|pull| delivery::pull(text, pull));
    repository
        .promoted
        .iter()
        .for_each(|path| row(text, "promoted", format_args!("{name}/{}", line(path))));
}

/// Each line after the first has a bar for a label, so that none can pass for a row of ours.
fn block<'a>(text: &mut String, label: &str, lines: impl Iterator<Item = &'a str>) {
    for (number, content) in lines.enumerate() {
        row(
            text,
            if number == 0 && !label.is_empty() { label } else { "         |" },
            line(content),
        );
    }
}

pub fn comment(comment: &Comment) -> String {
    format!("{} on {}: {}", comment.id, line(&comment.place()), line(&comment.text))
}

pub(super) fn judged(Verdict { decision, summary, agent, uid, .. }: &Verdict) -> String {
    let says = if *decision == Decision::Approve { "approves" } else { "asks for changes" };
    format!("{} {says}: {}", on_behalf(agent.as_ref(), *uid), line(summary))
}

fn on_behalf(agent: Option<&Name>, uid: u32) -> String {
    agent.map_or_else(|| user(uid), |agent| format!("the agent {agent} (for {})", user(uid)))
}

pub fn verdict(outcome: &Outcome) -> String {
    match outcome.status {
        0 => format!("{GOOD}passed{GOOD:#}"),
        _ if outcome.ending == Ending::TimedOut => format!("{BAD}ran out of time{BAD:#}"),
        status => format!("{BAD}failed{BAD:#} with status {status}"),
    }
}

pub fn next_step(task: &TaskStatus) -> Option<String> {
    let digest =
        task.checkpoint.as_ref().map(|checkpoint| checkpoint.digest.short()).unwrap_or_default();
    let has_commit = task.repositories.iter().any(|repository| repository.commit.is_some());
    let step = match task.stage {
        Stage::Provisioning => "leasehold task new TASK",
        Stage::Failed if task.failure.is_some() => "leasehold task new TASK",
        Stage::Failed => "leasehold back TASK, or leasehold pass TASK",
        Stage::Blocked => "leasehold recover TASK",
        Stage::Paused => "leasehold restore TASK",
        Stage::Dropped => "leasehold restore TASK, or leasehold cleanup",
        _ if task.lease.is_some() => "leasehold logs -f TASK, or leasehold attach TASK",
        Stage::Conflict => "leasehold run TASK -- CMD to resolve them, or leasehold abort TASK",
        Stage::Implementing if task.last_run.is_some() && task.verify_required => {
            "leasehold done TASK"
        }
        Stage::Implementing if task.last_run.is_some() => "leasehold freeze TASK",
        Stage::Implementing | Stage::Remediating => "leasehold run TASK -- CMD",
        Stage::Verifying => "leasehold wait TASK --stage review,remediating,failed",
        Stage::Review | Stage::Approved if !task.verify_met && task.verify.is_some() => {
            "leasehold back TASK"
        }
        Stage::Review | Stage::Approved if !task.verify_met => "leasehold verify TASK",
        Stage::Review if task.verdicts.iter().any(|it| it.decision == Decision::Changes) => {
            "leasehold back TASK"
        }
        Stage::Review => &format!("leasehold approve TASK --checkpoint {digest}"),
        Stage::Approved => "leasehold commit TASK -m MESSAGE",
        Stage::Committed if !has_commit => {
            "nothing changed, so there is no commit: leasehold back TASK"
        }
        Stage::Committed if task.repositories.iter().any(|it| it.pull.is_some()) => {
            "leasehold publish TASK"
        }
        Stage::Committed if task.repositories.iter().any(|it| it.published != it.commit) => {
            "leasehold merge TASK, or leasehold publish TASK"
        }
        Stage::Committed | Stage::Merging => "leasehold merge TASK",
        Stage::Publishing => "leasehold wait TASK --stage committed,pr-open",
        Stage::PrOpen => delivery::next_step(task),
        Stage::Integrated | Stage::Archived => return None,
    };
    Some(step.replace("TASK", task.task.as_str()))
}

fn style(stage: Stage) -> Style {
    match stage {
        Stage::Blocked | Stage::Failed | Stage::Conflict => BAD,
        Stage::Approved | Stage::Committed | Stage::Integrated => GOOD,
        _ => NOTE,
    }
}
