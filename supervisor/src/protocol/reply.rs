//! From the supervisor to a front end. `--json` prints what a [`Reply`] holds.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::names::{Digest, Name, ObjectId};
use crate::records::{Approval, Checkpoint, Lease, Notice, Outcome, Repository, Stage};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// What is taking time.
    Progress(String),
    /// The command is running. Its terminal, if it has one, comes with this.
    Started,
    Done(Box<Result<Reply>>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Checks(Vec<Check>),
    Stopped,
    Workspace(WorkspaceInfo),
    Workspaces(Vec<WorkspaceInfo>),
    Task(Box<TaskStatus>),
    Board(Vec<TaskStatus>),
    Checkpoint(Checkpoint),
    /// The patch is a file that comes with this.
    Diff(DiffInfo),
    Outcome(Outcome),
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
    pub repositories: Vec<Repository>,
    pub verify: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskStatus {
    pub task: Name,
    pub workspace: Name,
    pub stage: Stage,
    /// Why, if the stage is `blocked`.
    pub blocked: Option<String>,
    pub lease: Option<LeaseStatus>,
    pub last_run: Option<Outcome>,
    pub checkpoint: Option<Checkpoint>,
    /// Whether a commit needs a passing verify.
    pub verify_required: bool,
    /// The latest run of the workspace's verify command on this checkpoint.
    pub verify: Option<Outcome>,
    pub approval: Option<Approval>,
    pub note: Option<String>,
    pub repositories: Vec<RepositoryStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseStatus {
    #[serde(flatten)]
    pub lease: Lease,
    /// The command's process id on the host.
    pub pid: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RepositoryStatus {
    pub name: Name,
    pub branch: String,
    pub base: Option<ObjectId>,
    /// The latest trusted commit on `branch`.
    pub commit: Option<ObjectId>,
    pub git_dir: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiffInfo {
    /// `None` for the live tree.
    pub checkpoint: Option<Digest>,
    pub provisional: bool,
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
