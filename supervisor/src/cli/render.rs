//! Replies as people read them. The result goes to stdout; notes and the next step go to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::Style;
use serde_json::json;

use super::describe::{self, explain, limit_hit, why_fenced};
use super::text::{BAD, NOTE, line, paragraph};
use crate::error::{Cannot, Error, Result};
use crate::protocol::Reply;
use crate::records::{Ending, Notice, Outcome};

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
        let failed = matches!(reply, Reply::Checks(checks) if checks.iter().any(|check| !check.ok));
        let step = |command: &str| Some(command.to_owned());
        let (mut value, text, next) = match reply {
            Reply::Checks(checks) => (
                json!({"ok": !failed, "checks": checks}),
                describe::findings(checks),
                step(FIRST_STEP).filter(|_| !failed),
            ),
            Reply::Stopped => {
                (json!({"running": false}), "the supervisor is stopped\n".into(), None)
            }
            Reply::Workspace(one) => (
                json!(one),
                describe::workspace(one),
                Some(format!("leasehold -w {} run TASK -- CMD", one.name)),
            ),
            Reply::Workspaces(all) => (
                json!(all),
                all.iter().map(describe::workspace).collect(),
                step(FIRST_STEP).filter(|_| all.is_empty()),
            ),
            Reply::Trust(info) => (json!(info), describe::trust(info), None),
            Reply::Task(task) => (json!(task), describe::details(task), describe::next_step(task)),
            Reply::Board(tasks) => (
                json!(tasks),
                describe::board(tasks),
                step(if tasks.is_empty() {
                    "leasehold run TASK -- CMD"
                } else {
                    "leasehold status TASK"
                }),
            ),
            Reply::Checkpoint(checkpoint) => {
                (json!(checkpoint), format!("{}\n", checkpoint.digest), None)
            }
            Reply::Opened(path) => (json!({"path": path}), format!("{}\n", line(path)), None),
            Reply::Cleanup(info) => (
                json!(info),
                describe::cleanup(info),
                step("leasehold cleanup").filter(|_| info.dry_run),
            ),
            Reply::Diff(_) | Reply::Outcome(_) | Reply::Logged => {
                return Err(Error::failed("this reply has no form of its own"));
            }
        };
        if let Some(object) = value.as_object_mut().filter(|_| !notes.is_empty()) {
            object.insert("notes".into(), json!(notes));
        }
        printed(if self.json {
            writeln!(io::stdout(), "{value}")
        } else {
            anstream::stdout().write_all(text.as_bytes())
        })?;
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
        } else if let Ending::SetupFailed(why) = &outcome.ending {
            self.aside(BAD, "error", paragraph(why));
            self.aside(
                NOTE,
                "hint",
                "setup or what it reads has changed, so setup ran again, with no network",
            );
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

/// A reader that has gone, such as `head`, is no failure.
pub fn printed(result: io::Result<()>) -> Result<()> {
    result
        .or_else(
            |cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) },
        )
        .cannot("print")
}
