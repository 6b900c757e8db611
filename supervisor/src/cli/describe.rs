//! Replies in words.

use std::fmt::{Display, Write as _};

use anstyle::Style;
use bytesize::ByteSize;
use leasehold_sandbox::Limit;

use super::text::{BAD, BOLD, GOOD, NOTE, line, paragraph};
use crate::protocol::{Check, CleanupInfo, TaskStatus, TrustInfo, WorkspaceInfo};
use crate::records::{Cause, Outcome, Reason, Stage};

pub fn findings(checks: &[Check]) -> String {
    let finding = |Check { name, ok, detail, hint }: &Check| {
        let (style, mark) = if *ok { (GOOD, "ok") } else { (BAD, "FAIL") };
        let hint = hint
            .as_ref()
            .map(|hint| format!("     {NOTE}fix:{NOTE:#} {}\n", line(hint)))
            .unwrap_or_default();
        format!("{style}{mark:4}{style:#} {name:10}  {}\n{hint}", paragraph(detail))
    };
    checks.iter().map(finding).collect()
}

pub fn workspace(workspace: &WorkspaceInfo) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", workspace.name);
    row(&mut text, "owner", line(&workspace.owner));
    for repository in &workspace.repositories {
        let within = repository
            .within
            .as_ref()
            .map(|within| format!("{} of {}", within.path, within.parent));
        let follows = repository.base.clone().or(within).unwrap_or_default();
        row(
            &mut text,
            &repository.name,
            format_args!("{} ({})", line(&repository.source), line(&follows)),
        );
    }
    workspace.setup.as_ref().inspect(|command| row(&mut text, "setup", line(command)));
    workspace.verify.as_ref().inspect(|command| row(&mut text, "verify", line(command)));
    text
}

pub fn board(tasks: &[TaskStatus]) -> String {
    let several = tasks.array_windows().any(|[a, b]| a.workspace != b.workspace);
    let name = |task: &TaskStatus| {
        if several { format!("{}/{}", task.workspace, task.task) } else { task.task.to_string() }
    };
    let width = tasks.iter().map(|task| name(task).len()).max().unwrap_or_default();
    let entry = |task: &TaskStatus| {
        let writer = task.lease.as_ref().map(|held| line(&held.lease.holder));
        let detail =
            writer.or(task.checkpoint.as_ref().map(|checkpoint| checkpoint.digest.short().into()));
        let style = stage_style(task.stage);
        let text = format!(
            "{:width$}  {style}{:12}{style:#}  {}",
            name(task),
            task.stage.to_string(),
            detail.unwrap_or_default()
        );
        text.trim_end().to_owned() + "\n"
    };
    if tasks.is_empty() { "no tasks\n".into() } else { tasks.iter().map(entry).collect() }
}

pub fn details(task: &TaskStatus) -> String {
    let style = stage_style(task.stage);
    let mut text =
        format!("{BOLD}{}{BOLD:#} is {style}{}{style:#}\n", task.task, stage_words(task.stage));
    task.blocked.as_ref().inspect(|reason| row(&mut text, "because", line(reason)));
    task.failure.as_ref().inspect(|why| row(&mut text, "because", paragraph(why)));
    if let Some(held) = &task.lease {
        let until = humantime::format_rfc3339_seconds(
            std::time::UNIX_EPOCH + std::time::Duration::from_secs(held.lease.expires),
        );
        row(
            &mut text,
            "writer",
            format_args!(
                "`{}` (lease {}, until {until})",
                line(&held.lease.holder),
                held.lease.generation
            ),
        );
    }
    task.checkpoint.as_ref().inspect(|checkpoint| row(&mut text, "checkpoint", &checkpoint.digest));
    match task.verify.as_ref().map(|outcome| outcome.status) {
        Some(0) => row(&mut text, "verify", format_args!("{GOOD}passed{GOOD:#}")),
        Some(status) => {
            row(&mut text, "verify", format_args!("{BAD}failed{BAD:#} with status {status}"))
        }
        None => {}
    }
    task.note.as_ref().inspect(|note| row(&mut text, "note", line(note)));
    for repository in &task.repositories {
        let base = repository.base.as_ref().map_or("no commit", |base| base.short());
        let commit =
            repository.commit.as_ref().map(|commit| format!(", committed as {}", commit.short()));
        row(
            &mut text,
            &repository.name,
            format_args!("{} from {base}{}", repository.branch, commit.unwrap_or_default()),
        );
        repository.promoted.iter().for_each(|path| {
            row(&mut text, "promoted", format_args!("{}/{}", repository.name, line(path)))
        });
    }
    text
}

fn row(text: &mut String, label: impl Display, value: impl Display) {
    let _ = writeln!(text, "  {label:10}  {value}");
}

pub fn next_step(task: &TaskStatus) -> Option<String> {
    let (name, verified) = (&task.task, task.verify.as_ref().map(|outcome| outcome.status == 0));
    let digest =
        task.checkpoint.as_ref().map(|checkpoint| checkpoint.digest.short()).unwrap_or_default();
    let commits = || task.repositories.iter().filter(|repository| repository.commit.is_some());
    Some(match task.stage {
        Stage::Provisioning | Stage::Failed => format!("leasehold task new {name}"),
        Stage::Blocked => format!("leasehold recover {name}"),
        Stage::Dropped => format!("leasehold restore {name}, or leasehold cleanup"),
        Stage::Implementing | Stage::Remediating if task.lease.is_some() => {
            format!("leasehold logs -f {name}, or leasehold attach {name}")
        }
        Stage::Implementing if task.last_run.is_some() => format!("leasehold freeze {name}"),
        Stage::Implementing | Stage::Remediating => format!("leasehold run {name} -- CMD"),
        Stage::Review | Stage::Approved if verified == Some(false) => {
            format!("leasehold back {name}")
        }
        Stage::Review | Stage::Approved if verified.is_none() && task.verify_required => {
            format!("leasehold verify {name}")
        }
        Stage::Review => format!("leasehold approve {name} --checkpoint {digest}"),
        Stage::Approved => format!("leasehold commit {name} -m MESSAGE"),
        Stage::Committed if commits().count() == 0 => {
            format!("nothing changed, so there is no commit: leasehold back {name}")
        }
        Stage::Committed
            if commits().any(|repository| repository.published != repository.commit) =>
        {
            format!("leasehold publish {name} --no-pr")
        }
        Stage::Committed => format!("git merge {}, in the source", commits().next()?.branch),
    })
}

fn stage_words(stage: Stage) -> String {
    if stage == Stage::Review { "in review".into() } else { stage.to_string() }
}

fn stage_style(stage: Stage) -> Style {
    match stage {
        Stage::Blocked | Stage::Failed => BAD,
        Stage::Approved | Stage::Committed => GOOD,
        _ => NOTE,
    }
}

pub fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::Ignored => "is left out: it is ignored",
        Reason::Included => "is left out: it came through .worktreeinclude",
        Reason::Special => "is left out: it is a FIFO or a socket",
        Reason::RefusedName => "is left out: git stores no such name",
        Reason::InSubmodule => "is a submodule: the files in it are left out, and kept in the task",
        Reason::NestedRepository => {
            "is a nested repository: its files are taken, and not its history"
        }
        Reason::UnreadableHistory => {
            "is damaged: the files are taken, and not the agent's commits or index"
        }
        Reason::More => " has more that is left out than is listed",
    }
}

pub fn why_fenced(cause: Cause) -> &'static str {
    match cause {
        Cause::Takeover => "another writer took the task over",
        Cause::Freeze => "the task was frozen",
        Cause::Stop => "it was stopped",
        Cause::Drop => "the task was dropped",
        Cause::Suspect => "it may have held a file of the last writer's open",
        Cause::ClientGone => "its client went away",
        Cause::Shutdown => "the supervisor was stopped",
        Cause::Recovery => "the task was recovered",
    }
}

pub fn limit_hit(limit: Limit, outcome: &Outcome) -> String {
    let limits = outcome.enforced.map(|enforced| enforced.limits).unwrap_or_default();
    match limit {
        Limit::Memory => format!(
            "a process was killed at the memory limit of {}",
            ByteSize(limits.memory.unwrap_or_default())
        ),
        Limit::Pids => format!(
            "a new process was refused at the pids limit of {}",
            limits.pids.unwrap_or_default()
        ),
        Limit::Cpu => format!(
            "the command was slowed to the cpu limit of {} cores",
            limits.cpus.unwrap_or_default()
        ),
        Limit::Time => format!(
            "the command was fenced at the time limit of {}",
            humantime::format_duration(limits.time.unwrap_or_default())
        ),
    }
}

pub fn trust(info: &TrustInfo) -> String {
    let Some(hash) = &info.hash else {
        return "the bases supply no commands that this workspace would run\n".into();
    };
    let mut text = String::new();
    for (repository, commands) in &info.commands.0 {
        text += &format!("{BOLD}{repository}/.leasehold.toml{BOLD:#}\n");
        let inputs = commands.setup_inputs.iter().map(|pattern| ("input", pattern));
        let all = commands
            .setup
            .iter()
            .map(|script| ("setup", script))
            .chain(inputs)
            .chain(commands.verify.iter().map(|script| ("verify", script)));
        all.for_each(|(label, value)| row(&mut text, label, script(value)));
    }
    let (style, state) = if info.trusted { (GOOD, "approved") } else { (BAD, "not approved") };
    text + &format!("{hash} is {style}{state}{style:#}\n")
}

/// A shell takes a space that is not ASCII for part of a word, so it must not pass for one.
fn script(text: &str) -> String {
    let spell = |c: char| {
        if c.is_whitespace() && !c.is_ascii() { c.escape_default().to_string() } else { c.into() }
    };
    line(text).chars().map(spell).collect()
}

pub fn cleanup(info: &CleanupInfo) -> String {
    let (mut text, removed) =
        (String::new(), if info.dry_run { "would remove" } else { "removed" });
    info.removed.iter().for_each(|task| text += &format!("{removed} {task}\n"));
    info.kept.iter().for_each(|(task, why)| text += &format!("kept {task}: {why}\n"));
    text + &format!("{removed} {} unused layers\n", info.layers_removed)
}
