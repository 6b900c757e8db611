//! Replies as people read them. The result goes to stdout; notes and the next step go to stderr.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use bytesize::ByteSize;
use leasehold_sandbox::Limit;
use serde_json::json;

use super::text::{line, paragraph};
use crate::error::{Cannot, Error, Result};
use crate::protocol::{Check, Reply, TaskStatus, WorkspaceInfo};
use crate::records::{Cause, Ending, Notice, Outcome, Reason, Stage};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Cyan.on_default();

/// More notices of one kind than this are only counted. `--json` has them all.
const MOST_NOTICES: usize = 10;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Returns the exit status.
    pub fn reply(self, reply: &Reply) -> Result<u8> {
        let failed = matches!(reply, Reply::Checks(checks) if checks.iter().any(|check| !check.ok));
        let (value, text, next) = match reply {
            Reply::Checks(checks) => (
                json!({"ok": !failed, "checks": checks}),
                findings(checks),
                (!failed).then(|| "leasehold workspace add NAME --repo PATH".into()),
            ),
            Reply::Stopped => {
                (json!({"running": false}), "the supervisor is stopped\n".into(), None)
            }
            Reply::Workspace(one) => (
                json!(one),
                workspace(one),
                Some(format!("leasehold -w {} run TASK -- CMD", one.name)),
            ),
            Reply::Workspaces(all) => (
                json!(all),
                all.iter().map(workspace).collect(),
                all.is_empty().then(|| "leasehold workspace add NAME --repo PATH".into()),
            ),
            Reply::Task(task) => (json!(task), details(task), Some(next_step(task))),
            Reply::Board(tasks) => (
                json!(tasks),
                board(tasks),
                Some(
                    if tasks.is_empty() {
                        "leasehold run TASK -- CMD"
                    } else {
                        "leasehold status TASK"
                    }
                    .into(),
                ),
            ),
            Reply::Checkpoint(checkpoint) => {
                (json!(checkpoint), format!("{}\n", checkpoint.digest), None)
            }
            Reply::Diff(_) | Reply::Outcome(_) => return Err(super::client::out_of_turn()),
        };
        let printed = if self.json {
            writeln!(io::stdout(), "{value}")
        } else {
            anstream::stdout().write_all(text.as_bytes())
        };
        printed
            .or_else(
                |cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) },
            )
            .cannot("print")?;
        if let Reply::Checkpoint(checkpoint) = reply {
            self.notices(&checkpoint.notices);
        }
        next.inspect(|next| self.next(next));
        Ok(failed.into())
    }

    /// Stdout is the command's, so even JSON goes to stderr. Returns the exit status.
    pub fn outcome(self, outcome: &Outcome, next: Option<String>) -> u8 {
        if self.json {
            let _ = writeln!(io::stderr(), "{}", json!({"outcome": outcome}));
        } else if let Ending::NotRun(reason) = &outcome.ending {
            self.aside(BAD, "error", line(reason));
            self.aside(NOTE, "hint", "a sandbox sees only the host paths that its policy lists");
        } else {
            if let Ending::Fenced(cause) = outcome.ending {
                self.aside(BAD, "fenced", why_fenced(cause));
            }
            outcome
                .limits_hit
                .iter()
                .for_each(|&limit| self.aside(BAD, "limit", limit_hit(limit, outcome)));
            next.filter(|_| io::stderr().is_terminal()).inspect(|next| self.next(next));
        }
        outcome.status
    }

    pub fn error(self, error: &Error) {
        if self.json {
            let _ = writeln!(io::stderr(), "{}", json!({"error": error}));
        }
        self.aside(BAD, "error", paragraph(&error.message));
        self.aside(NOTE, "hint", paragraph(&error.hint));
    }

    pub fn notices(self, notices: &[Notice]) {
        for same in notices.chunk_by(|a, b| a.reason == b.reason) {
            for Notice { repository, path, reason } in same.iter().take(MOST_NOTICES) {
                self.aside(
                    NOTE,
                    "note",
                    format_args!("{repository}/{} {}", line(path), explain(*reason)),
                );
            }
            if let Some(more @ 1..) = same.len().checked_sub(MOST_NOTICES) {
                self.aside(
                    NOTE,
                    "note",
                    format_args!("and {more} more like that, which `--json` lists"),
                );
            }
        }
    }

    pub fn next(self, command: impl Display) {
        self.aside(NOTE, "next", command);
    }

    fn aside(self, style: Style, label: &str, text: impl Display) {
        if !self.json {
            let style = style.bold();
            let _ = anstream::stderr()
                .write_all(format!("{style}{label:>5}:{style:#} {text}\n").as_bytes());
        }
    }
}

fn findings(checks: &[Check]) -> String {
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

fn workspace(workspace: &WorkspaceInfo) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", workspace.name);
    for repository in &workspace.repositories {
        row(
            &mut text,
            &repository.name,
            format_args!("{} ({})", line(&repository.source), line(&repository.base)),
        );
    }
    workspace.verify.as_ref().inspect(|command| row(&mut text, "verify", line(command)));
    text
}

fn board(tasks: &[TaskStatus]) -> String {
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

fn details(task: &TaskStatus) -> String {
    let style = stage_style(task.stage);
    let mut text =
        format!("{BOLD}{}{BOLD:#} is {style}{}{style:#}\n", task.task, stage_words(task.stage));
    task.blocked.as_ref().inspect(|reason| row(&mut text, "because", line(reason)));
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
    }
    text
}

fn row(text: &mut String, label: impl Display, value: impl Display) {
    let _ = writeln!(text, "  {label:10}  {value}");
}

fn next_step(task: &TaskStatus) -> String {
    let (name, verified) = (&task.task, task.verify.as_ref().map(|outcome| outcome.status == 0));
    let digest =
        task.checkpoint.as_ref().map(|checkpoint| checkpoint.digest.short()).unwrap_or_default();
    match task.stage {
        Stage::Provisioning => format!("leasehold task new {name}"),
        Stage::Blocked => format!("leasehold recover {name}"),
        Stage::Implementing if task.lease.is_some() || task.last_run.is_some() => {
            format!("leasehold freeze {name}")
        }
        Stage::Implementing | Stage::Remediating => format!("leasehold run {name} -- CMD"),
        Stage::Review | Stage::Approved if verified == Some(false) => {
            format!("leasehold back {name}")
        }
        Stage::Review | Stage::Approved if verified.is_none() && task.verify_required => {
            format!("leasehold verify {name}")
        }
        Stage::Review => format!("leasehold approve {name} --checkpoint {digest}"),
        Stage::Approved => format!("leasehold commit {name} -m MESSAGE"),
        Stage::Committed => {
            match task.repositories.iter().find(|repository| repository.commit.is_some()) {
                Some(changed) => format!(
                    "git fetch {} {branch}:{branch}",
                    line(&changed.git_dir),
                    branch = changed.branch
                ),
                None => format!("nothing changed, so there is no commit: leasehold back {name}"),
            }
        }
    }
}

fn stage_words(stage: Stage) -> String {
    if stage == Stage::Review { "in review".into() } else { stage.to_string() }
}

fn stage_style(stage: Stage) -> Style {
    match stage {
        Stage::Blocked => BAD,
        Stage::Approved | Stage::Committed => GOOD,
        _ => NOTE,
    }
}

fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::Ignored => "is left out: it is ignored",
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

fn why_fenced(cause: Cause) -> &'static str {
    match cause {
        Cause::Takeover => "another writer took the task over",
        Cause::Freeze => "the task was frozen",
        Cause::ClientGone => "its client went away",
        Cause::Shutdown => "the supervisor was stopped",
        Cause::Recovery => "the task was recovered",
    }
}

fn limit_hit(limit: Limit, outcome: &Outcome) -> String {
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
