//! From a front end to the supervisor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use leasehold_policies::Sources;
use serde::{Deserialize, Serialize};

use super::{Command, EntryFilter, LeaseTerms, WorkspaceSpec};
use crate::audit::Envelope;
use crate::names::{Digest, Name};
use crate::records::{Grantee, Issue, Purpose, Role, Stage};

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub version: u32,
    /// The workspace that the caller named.
    pub workspace: Option<Name>,
    /// The caller's working folder, and the checkout that it is a linked worktree of. They pick the
    /// workspace if none is named.
    #[serde(default)]
    pub folders: Vec<String>,
    /// The caller's environment. A policy picks from it, and the owner's git may run in it.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Whether a person is watching.
    #[serde(default)]
    pub interactive: bool,
    /// Whether a coordinating agent makes it, for the caller. Saying so gains no right.
    #[serde(default)]
    pub by_agent: bool,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Doctor,
    Shutdown,
    Fsck,
    /// Into the empty file that comes with this.
    Backup,
    WorkspaceAdd(Box<WorkspaceSpec>),
    WorkspaceUpdate(Box<WorkspaceSpec>),
    WorkspaceList,
    /// The names of the workspace's adapters.
    Agents,
    /// `command` names the agent.
    Login {
        command: Command,
    },
    Logout {
        agent: Name,
    },
    /// `roles` replace those that `to` had.
    WorkspaceGrant {
        name: Name,
        to: Grantee,
        roles: BTreeSet<Role>,
    },
    WorkspaceRevoke {
        name: Name,
        from: Grantee,
    },
    /// Shows the commands that the bases supply, or approves those with this digest.
    Trust {
        digest: Option<Digest>,
    },
    TaskNew(NewTask),
    TaskPrepare(NewTask),
    /// Changes the parts that `purpose` has.
    TaskEdit {
        task: Name,
        purpose: Purpose,
    },
    TaskRefresh {
        task: Name,
        grace: Duration,
    },
    Run {
        task: Name,
        lease: LeaseTerms,
        command: Command,
    },
    Attach {
        task: Name,
    },
    Logs {
        task: Name,
        follow: bool,
    },
    Stop {
        task: Name,
        grace: Duration,
    },
    Renew {
        task: Name,
        ttl: Duration,
    },
    Promote {
        task: Name,
        path: String,
    },
    Inspect {
        task: Name,
        command: Command,
    },
    Freeze {
        task: Name,
        grace: Duration,
    },
    Done {
        task: Name,
        grace: Duration,
    },
    Pass {
        task: Name,
        reason: Option<String>,
    },
    Diff {
        task: Name,
        since: Option<Digest>,
        binary: bool,
    },
    Index {
        task: Name,
        order: super::IndexOrder,
    },
    Comment {
        task: Name,
        comment: NewComment,
    },
    Uncomment {
        task: Name,
        id: u32,
    },
    Review {
        task: Name,
        command: Command,
    },
    /// With an empty `argv`, runs the workspace's verify command.
    Verify {
        task: Name,
        command: Command,
    },
    Approve {
        task: Name,
        digest: Digest,
    },
    Back {
        task: Name,
        note: Option<String>,
    },
    Open {
        task: Name,
    },
    Close {
        task: Name,
    },
    Commit {
        task: Name,
        message: String,
    },
    Publish {
        task: Name,
        how: Publication,
    },
    /// Asks the forge about the task's pull requests now.
    Feedback {
        task: Name,
    },
    Release,
    Drop {
        task: Name,
    },
    Sync {
        task: Name,
        fetch: bool,
        grace: Duration,
    },
    Abort {
        task: Name,
        grace: Duration,
    },
    /// Turns down all that the task's writers have asked for.
    Decline {
        task: Name,
    },
    Merge {
        task: Name,
    },
    Shelve {
        task: Name,
        grace: Duration,
    },
    Restore {
        task: Name,
        checkpoint: Option<Digest>,
    },
    /// `force` names tasks to delete, work and all.
    Cleanup {
        dry_run: bool,
        force: Vec<Name>,
    },
    Recover {
        task: Name,
    },
    /// The board has archived tasks only with `all`.
    Status {
        task: Option<Name>,
        #[serde(default)]
        all: bool,
    },
    Log {
        task: Name,
    },
    /// Those after the one numbered `after`, as lines of JSON in a pipe.
    Events {
        task: Option<Name>,
        after: u64,
        follow: bool,
    },
    Wait {
        task: Name,
        stages: Vec<Stage>,
        timeout: Option<Duration>,
    },
    Why {
        task: Name,
    },
    /// As lines of JSON in a pipe. With `signed`, the whole of the record ends in its head.
    AuditLog {
        filter: EntryFilter,
        signed: bool,
    },
    /// Checks the entries after `from`, against `heads` and the supervisor's own.
    AuditVerify {
        from: Option<Envelope>,
        heads: Vec<Envelope>,
    },
    /// A bundle is a file that comes with this.
    JobSubmit(Box<super::Job>),
    AuditHead,
    AuditKey,
    Exec {
        policy: Sources,
        command: Command,
    },
}

/// What a task must be like when its turn is taken. Any mismatch refuses the action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expected {
    /// Of the latest lease, which must not have ended.
    pub lease: Option<u64>,
    /// Of the latest lease, ended or not.
    pub generation: Option<u64>,
    pub checkpoint: Option<Digest>,
    pub membership: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    pub task: Name,
    pub fetch: bool,
    /// An issue's repository may be empty, where the workspace has only one.
    #[serde(default)]
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewComment {
    /// The checkpoint that the commenter read, which must be the current one.
    pub digest: Option<Digest>,
    pub path: String,
    pub line: u64,
    pub text: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Publication {
    /// Only push, to each source.
    pub no_pr: bool,
    /// To link, as in [`NewTask`].
    pub issue: Option<Issue>,
    /// Create one, if the task has none.
    pub new_issue: bool,
    /// Where. `None` for the repository that is merged first.
    pub issue_in: Option<Name>,
}
