//! What people and tests have said about a checkpoint.

use serde::{Deserialize, Serialize};

use super::{Outcome, Time};
use crate::names::{Digest, Name};

/// A run of the workspace's verify command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verified {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The end of what it printed.
    pub output: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub digest: Digest,
    pub uid: u32,
    pub at: Time,
    /// The checkpoint that the approver saw, if a sync carried the approval over from it.
    pub carried_from: Option<Digest>,
    /// The agent whose verdict it is, in a review that `uid` started. `None` for a person's own.
    pub agent: Option<Name>,
}

/// A person's decision that a checkpoint may go on although its verify failed. It approves nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    pub digest: Digest,
    pub uid: u32,
    pub at: Time,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comment {
    pub id: u32,
    /// The checkpoint whose line it is.
    pub digest: Digest,
    pub repository: Name,
    /// Empty, and 0, for a remark on a whole pull request.
    pub path: String,
    pub line: u64,
    pub text: String,
    pub uid: u32,
    pub agent: Option<Name>,
    /// Who wrote it on the forge, if it came from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

/// Why a checkpoint was sent back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feedback {
    pub digest: Digest,
    pub note: Option<String>,
    pub comments: Vec<Comment>,
    pub verify: Option<Verified>,
}

impl Comment {
    /// What it is on. Any text from outside in this is escaped.
    pub fn place(&self) -> String {
        let Self { repository, path, line, author, .. } = self;
        let by =
            author.as_ref().map(|who| format!(", by {}", who.escape_debug())).unwrap_or_default();
        match (path.escape_debug(), line) {
            _ if path.is_empty() => format!("the pull request of {repository}{by}"),
            (path, 0) => format!("{repository}/{path}{by}"),
            (path, line) => format!("{repository}/{path}:{line}{by}"),
        }
    }
}

impl Verified {
    pub fn passed(&self) -> bool {
        self.outcome.status == 0
    }
}
