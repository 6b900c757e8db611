//! The one error type: a code for scripts, and a cause and a next step for people.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    LeaseHeld,
    Frozen,
    NotFrozen,
    Blocked,
    StaleCheckpoint,
    GateUnmet,
    Conflict,
    Busy,
    Denied,
    NotFound,
    BadRequest,
    Limit,
    /// Nobody has approved the commands that a repository supplies.
    Untrusted,
    SetupFailed,
    /// A stored record, layer or object is not as it was written.
    Damaged,
    /// The host lacks something that a promise needs.
    Unsupported,
    /// The supervisor cannot be reached, or is stopping.
    Unavailable,
    /// The system, git or the database failed.
    Failed,
}

impl Code {
    pub fn error(self, message: impl Display, hint: impl Display) -> Error {
        Error { code: self, message: message.to_string(), hint: hint.to_string() }
    }
}

impl Error {
    pub fn failed(message: impl Display) -> Self {
        let message = message.to_string();
        // Git and SQLite say so only in words.
        if ["No space left on device", "disk is full"].iter().any(|it| message.contains(it)) {
            return Code::Limit.error(
                message,
                "no work was lost: free space or inodes there, as by deleting files in a `run` or \
                 by `leasehold cleanup`, and try again",
            );
        }
        Code::Failed.error(
            message,
            "`leasehold doctor` checks the host and says where the log is; `leasehold fsck` checks the state root",
        )
    }

    pub fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: hint.to_string(), ..self }
    }

    /// Says which of several things this is about.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<leasehold_sandbox::Error> for Error {
    fn from(error: leasehold_sandbox::Error) -> Self {
        let failed = Self::failed(&error);
        Self { code: if error.is_unfenced() { Code::Blocked } else { failed.code }, ..failed }
    }
}

impl From<leasehold_policies::Error> for Error {
    fn from(error: leasehold_policies::Error) -> Self {
        Code::BadRequest.error(error.message, error.hint)
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::failed(format_args!("git: {}", error.message()))
    }
}

/// Turns another library's failure into ours.
pub trait Cannot<T> {
    /// `what` names the attempt, in words that follow "cannot".
    fn cannot(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Cannot<T> for Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format_args!("cannot {what}: {cause}")))
    }
}
