//! Replies as people read them. The result goes to stdout; notes and the next step go to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::Style;
use serde::Serialize;
use serde_json::json;

use super::audit::describe_denials;
use super::describe::{self, explain, limit_hit, why_fenced};
use super::text::{BAD, NOTE, line, paragraph};
use crate::error::{Cannot, Error, Result};
use crate::protocol::{Intact, Reply};
use crate::records::{Ending, Notice, Outcome, Verified};

const FIRST_STEP: &str = "leasehold init, in a repository";
/// More notices of one kind than this are only counted. `--json` has them all.
const MOST_NOTICES: usize = 10;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// `notes` are those that have not been shown. Returns the exit status.
    pub fn reply(self, reply: &Reply, notes: Vec<String>) -> Result<u8> {
        let failed = match reply {
            Reply::Checks(checks) => checks.iter().any(|check| !check.ok),
            Reply::Verified(verified) => !verified.passed(),
            Reply::Index(report) => report.has_failed(),
            _ => false,
        };
        let (text, next) = if self.json {
            (as_json(reply, failed, notes)? + "\n", None)
        } else {
            in_words(reply, failed)?
        };
        printed(if self.json {
            io::stdout().write_all(text.as_bytes())
        } else {
            anstream::stdout().write_all(text.as_bytes())
        })?;
        if let Reply::Checkpoint(checkpoint) = reply {
            self.notices(&checkpoint.notices);
        }
        next.inspect(|next| self.next(next));
        Ok(failed.into())
    }

    /// For a result that no supervisor gave: `value` as JSON, or else `text`.
    pub fn result(self, value: &impl Serialize, text: &str) -> Result<()> {
        printed(if self.json {
            writeln!(io::stdout(), "{}", json!(value))
        } else {
            anstream::stdout().write_all(text.as_bytes())
        })
    }

    /// Stdout is the command's, so even JSON goes to stderr. Returns the exit status.
    pub fn outcome(self, outcome: &Outcome, next: Option<String>) -> u8 {
        if self.json {
            let _ = writeln!(io::stderr(), "{}", json!({"outcome": outcome}));
        } else if let Ending::NotRun(reason) = &outcome.ending {
            self.aside(BAD, "error", line(reason));
            self.aside(NOTE, "hint", "a sandbox sees only the host paths that its policy lists");
        } else if let Ending::SetupFailed(why) = &outcome.ending {
            self.aside(BAD, "error", paragraph(why));
            self.aside(NOTE, "hint", "setup or what it reads has changed, so setup ran again");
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

    pub fn note(self, text: impl Display) {
        self.aside(NOTE, "note", text);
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

pub fn as_json(reply: &Reply, failed: bool, notes: Vec<String>) -> Result<String> {
    let mut value = match reply {
        Reply::Checks(checks) => json!({"ok": !failed, "checks": checks}),
        Reply::Stopped => json!({"running": false}),
        Reply::Text(text) => json!({"text": text}),
        Reply::Opened(path) => json!({"path": path}),
        // It can be long, and has no place for notes.
        Reply::Board(tasks) => return serde_json::to_string(tasks).cannot("print"),
        // The rest print what they hold.
        _ => json!(reply)
            .as_object_mut()
            .and_then(|it| Some(it.values_mut().next()?.take()))
            .ok_or_else(formless)?,
    };
    if let Some(object) = value.as_object_mut().filter(|_| !notes.is_empty()) {
        object.insert("notes".into(), json!(notes));
    }
    Ok(value.to_string())
}

/// With the next step.
fn in_words(reply: &Reply, failed: bool) -> Result<(String, Option<String>)> {
    let step = |command: &str, wanted: bool| wanted.then(|| command.to_owned());
    Ok(match reply {
        Reply::Checks(checks) => (describe::findings(checks), step(FIRST_STEP, !failed)),
        Reply::Stopped => ("the supervisor is stopped\n".into(), None),
        Reply::Workspace(one) => {
            (describe::workspace(one), Some(format!("leasehold -w {} run TASK -- CMD", one.name)))
        }
        Reply::Workspaces(all) => {
            (all.iter().map(describe::workspace).collect(), step(FIRST_STEP, all.is_empty()))
        }
        Reply::Trust(info) => (describe::trust(info), None),
        Reply::Task(task) => (describe::details(task), describe::next_step(task)),
        Reply::Board(tasks) => {
            let next = if tasks.is_empty() {
                "leasehold run TASK -- CMD"
            } else {
                "leasehold status TASK"
            };
            (describe::board(tasks), Some(next.into()))
        }
        Reply::Agents(names) => (names.iter().map(|name| format!("{name}\n")).collect(), None),
        Reply::Text(text) => (lines(text), None),
        Reply::Verified(Verified { outcome, output }) => {
            (format!("{}verify {}\n", lines(output), describe::verdict(outcome)), None)
        }
        Reply::Index(report) => (describe::indexes(report), None),
        Reply::Log(entries) => (describe::log(entries), None),
        Reply::Comment(comment) => (format!("comment {}\n", describe::comment(comment)), None),
        Reply::Checkpoint(checkpoint) => (format!("{}\n", checkpoint.digest), None),
        Reply::Opened(path) => (format!("{}\n", line(path)), None),
        Reply::Release(release) => (describe::release(release), None),
        Reply::Cleanup(info) => (describe::cleanup(info), step("leasehold cleanup", info.dry_run)),
        Reply::Denials(denials) => (describe_denials(denials), None),
        Reply::Key(key) => (key.pem.clone(), None),
        Reply::Head(head) => (head.line(), None),
        Reply::Intact(Intact { from, id, hash }) => {
            let count = id.saturating_sub(*from);
            (format!("intact: {count} entries, up to entry {id}, {hash}\n"), None)
        }
        Reply::Fsck(_)
        | Reply::Backup(_)
        | Reply::Job(_)
        | Reply::Diff(_)
        | Reply::Outcome(_)
        | Reply::Logged
        | Reply::Offered(_) => {
            return Err(formless());
        }
    })
}

/// As the result of an MCP tool: a text as it is, and all else as JSON.
pub fn for_a_model(reply: &Reply) -> Result<String> {
    if let Reply::Text(text) = reply { Ok(text.clone()) } else { as_json(reply, false, Vec::new()) }
}

fn lines(text: &str) -> String {
    text.lines().map(|text| line(text) + "\n").collect()
}

fn formless() -> Error {
    Error::failed("this reply has no form of its own")
}

/// A reader that has gone, such as `head`, is no failure.
pub fn printed(result: io::Result<()>) -> Result<()> {
    result
        .or_else(
            |cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) },
        )
        .cannot("print")
}
