//! From the supervisor to a front end. `--json` prints what a [`Reply`] holds.

use serde::{Deserialize, Serialize};

use super::{BoardRow, Denials, Intact, KeyInfo, TaskStatus};
use crate::audit::Envelope;
use crate::error::Result;
use crate::names::{Digest, Name};
use crate::records::{
    Checkpoint, Comment, Entry, Grant, Notice, Outcome, Placement, Settings, Supplied, Verified,
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// What is taking time.
    Progress(String),
    /// Something that the caller would not expect, and that stops nothing.
    Note(String),
    /// The command is running. If it has a terminal, that comes with this, and then a descriptor
    /// from which to read its output. For `logs` and `events`, only the second does.
    Started,
    Done(Box<Result<Reply>>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Checks(Vec<Check>),
    Stopped,
    Fsck(super::FsckInfo),
    Backup(super::BackupInfo),
    Workspace(Box<WorkspaceInfo>),
    Workspaces(Vec<WorkspaceInfo>),
    Trust(TrustInfo),
    Task(Box<TaskStatus>),
    Board(Vec<BoardRow>),
    Log(Vec<Entry>),
    Comment(Comment),
    Agents(Vec<Name>),
    /// The errands that a sandbox may ask.
    Offered(Vec<String>),
    Verified(Verified),
    /// It may be an agent's.
    Text(String),
    Checkpoint(Checkpoint),
    /// The patch is a file that comes with this.
    Diff(DiffInfo),
    Index(super::IndexReport),
    Outcome(Outcome),
    Job(Box<super::JobResult>),
    /// The output or the events have been sent.
    Logged,
    /// A folder of the host.
    Opened(String),
    Release(Box<crate::records::Release>),
    Cleanup(CleanupInfo),
    Denials(Denials),
    Key(KeyInfo),
    Head(Envelope),
    Intact(Intact),
}

/// One finding of `doctor`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub hint: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceInfo {
    pub name: Name,
    pub owner: String,
    pub repositories: Vec<RepositoryInfo>,
    pub forges: Vec<crate::records::Forge>,
    pub setup: Option<String>,
    pub verify: Option<String>,
    /// The revision of `repositories`.
    pub membership: u64,
    pub settings: Settings,
    pub grants: Vec<Grant>,
    /// As it was read at `workspace add` or `update`. Only for root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<leasehold_policies::Sources>,
    /// Only for root.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub origin: serde_json::Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RepositoryInfo {
    pub name: Name,
    pub source: String,
    /// The base branch. A submodule has `within` instead.
    pub base: Option<String>,
    pub within: Option<Placement>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TrustInfo {
    pub commands: Supplied,
    /// `None` if there are no commands.
    pub hash: Option<Digest>,
    pub trusted: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CleanupInfo {
    pub dry_run: bool,
    pub removed: Vec<Name>,
    pub archived: Vec<Name>,
    /// The tasks that stay, each with the reason.
    pub kept: Vec<(Name, String)>,
    pub layers_removed: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DiffInfo {
    /// `None` for the base.
    pub since: Option<Digest>,
    /// `None` for the live tree.
    pub checkpoint: Option<Digest>,
    pub provisional: bool,
    /// Whether a commit would be refused for want of a passing verify.
    pub needs_verify: bool,
    pub in_review: bool,
    pub notices: Vec<Notice>,
}

impl Check {
    pub fn new(name: &str, result: Result<String>) -> Self {
        let (name, ok) = (name.to_owned(), result.is_ok());
        match result {
            Ok(detail) => Self { name, ok, detail, hint: None },
            Err(error) => Self { name, ok, detail: error.message, hint: Some(error.hint) },
        }
    }
}
