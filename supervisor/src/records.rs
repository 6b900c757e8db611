//! What the supervisor remembers. These types are the stored format.

use std::fmt;

use leasehold_policies::Sources;
use leasehold_sandbox::{Enforcement, Limit};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::names::{Digest, Name, ObjectId};

/// Seconds since 1970.
pub type Time = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub name: Name,
    /// The host uid of its sandboxes, which owns its layers and nothing else.
    pub uid: u32,
    /// Sorted by name.
    pub repositories: Vec<Repository>,
    pub verify: Option<String>,
    pub policy: Sources,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub name: Name,
    /// A URL, or an absolute path.
    pub source: String,
    /// The branch of the source on which tasks are based.
    pub base: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub workspace: Name,
    pub name: Name,
    pub stage: Stage,
    /// Why the last fence was not confirmed. `stage` is where the task goes on from afterwards.
    pub blocked: Option<String>,
    /// The membership that the task pinned, sorted by name.
    pub repositories: Vec<TaskRepository>,
    /// Of the latest lease.
    pub generation: u64,
    /// Set before a writer starts, and cleared only by a confirmed fence.
    pub lease: Option<Lease>,
    pub last_run: Option<Outcome>,
    /// Set while the task is frozen.
    pub checkpoint: Option<Checkpoint>,
    /// Of this freeze.
    pub approval: Option<Approval>,
    /// What `back` left for the next writer.
    pub note: Option<String>,
    /// The intent of a `commit` that is under way: where each branch is to go.
    pub committing: Vec<(Name, ObjectId)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRepository {
    pub name: Name,
    pub base: Base,
    /// The latest trusted commit on the task's branch.
    pub commit: Option<ObjectId>,
}

/// A commit, checked out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// `None` in a repository with no commits yet.
    pub commit: Option<ObjectId>,
    pub tree: ObjectId,
    /// The layers that show it, from top to bottom. They never change under an upper.
    pub layers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Provisioning,
    Implementing,
    Remediating,
    Review,
    Approved,
    Committed,
    /// Only ever shown: see [`Task::blocked`].
    Blocked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub generation: u64,
    /// The name of the program that holds it.
    pub holder: String,
    pub started: Time,
    pub expires: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub digest: Digest,
    pub repositories: Vec<Snapshot>,
    /// What a reviewer would not expect from the live tree. Not part of the digest.
    pub notices: Vec<Notice>,
}

/// One repository's part of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: Name,
    pub base: Option<ObjectId>,
    /// The agent's HEAD.
    pub head: Option<ObjectId>,
    /// What the agent had staged, as a tree.
    pub index: ObjectId,
    /// The working content: what is reviewed, tested and committed.
    pub tree: ObjectId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub repository: Name,
    /// Bytes that are not UTF-8 are written as `\xNN`.
    pub path: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Left out: a `.gitignore` says so.
    Ignored,
    /// Left out: a FIFO or a socket.
    Special,
    /// Left out: git stores no such name.
    RefusedName,
    /// Left out: written into a submodule that is not checked out.
    InSubmodule,
    /// Taken, as plain files and without its history.
    NestedRepository,
    /// The agent's HEAD or index is damaged, so the base's is recorded in its place.
    UnreadableHistory,
    /// More notices were left out than are listed.
    More,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub digest: Digest,
    pub uid: u32,
    pub at: Time,
}

/// How an execution ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// What a shell would put in `$?`.
    pub status: u8,
    pub ending: Ending,
    /// The limits that it ran into.
    pub limits_hit: Vec<Limit>,
    /// `None` if it never ran.
    pub enforced: Option<Enforcement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited,
    Signalled,
    TimedOut,
    Fenced(Cause),
    /// The command was not found, or could not be executed, for this reason.
    NotRun(String),
}

/// What ended an execution that did not end by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Takeover,
    Freeze,
    ClientGone,
    Shutdown,
    Recovery,
}

/// An entry of the audit record. It is stored in one transaction with the change that it tells of.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    WorkspaceAdded,
    TaskIntended,
    TaskCreated,
    LeaseGranted { lease: &'a Lease },
    Fenced { generation: u64, outcome: Option<&'a Outcome> },
    Blocked { reason: &'a str },
    Executed { mode: leasehold_policies::Mode, outcome: &'a Outcome },
    Frozen { checkpoint: &'a Checkpoint },
    Verified { digest: &'a Digest, outcome: &'a Outcome },
    Approved { digest: &'a Digest },
    SentBack { note: Option<&'a str> },
    CommitIntended { commits: &'a [(Name, ObjectId)] },
    Committed,
}

impl Task {
    pub fn new(workspace: &Name, name: &Name) -> Self {
        Self {
            workspace: workspace.clone(),
            name: name.clone(),
            stage: Stage::Provisioning,
            blocked: None,
            repositories: Vec::new(),
            generation: 0,
            lease: None,
            last_run: None,
            checkpoint: None,
            approval: None,
            note: None,
            committing: Vec::new(),
        }
    }

    pub fn branch(&self) -> String {
        format!("agent/{}", self.name)
    }

    pub fn shown_stage(&self) -> Stage {
        if self.blocked.is_some() { Stage::Blocked } else { self.stage }
    }
}

impl TaskRepository {
    /// Where the task's branch is.
    pub fn tip(&self) -> Option<&ObjectId> {
        self.commit.as_ref().or(self.base.commit.as_ref())
    }
}

impl Checkpoint {
    /// The digest is of one line per repository, so it covers the membership too.
    pub fn new(repositories: Vec<Snapshot>, notices: Vec<Notice>) -> Self {
        let mut text = String::from("leasehold checkpoint 1\n");
        for Snapshot { name, base, head, index, tree } in &repositories {
            let [base, head] = [base, head].map(|id| id.as_ref().map_or("-", ObjectId::as_str));
            text += &format!("{name} {base} {head} {index} {tree}\n");
        }
        Self { digest: Digest::of(text.as_bytes()), repositories, notices }
    }

    pub fn snapshot(&self, repository: &Name) -> Result<&Snapshot> {
        let snapshot = self.repositories.iter().find(|snapshot| snapshot.name == *repository);
        snapshot.ok_or_else(|| {
            Error::failed(format_args!("the checkpoint's record lacks {repository}"))
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A source as it may be shown: without the user name and password that a URL may hold.
pub fn without_credentials(source: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = source.split_once("://") else {
        return source.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", authority.rfind('@').and_then(|at| rest.get(at + 1..)).unwrap_or(rest))
}
