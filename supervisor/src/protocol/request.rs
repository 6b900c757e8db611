//! From a front end to the supervisor.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use leasehold_policies::Sources;
use leasehold_sandbox::Stream;
use serde::{Deserialize, Serialize};

use crate::names::{Digest, Name};
use crate::records::{Commands, Filter, User};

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
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Doctor,
    Shutdown,
    WorkspaceAdd(Box<WorkspaceSpec>),
    WorkspaceUpdate(Box<WorkspaceSpec>),
    WorkspaceList,
    /// Shows the commands that the bases supply, or approves those with this digest.
    Trust {
        digest: Option<Digest>,
    },
    TaskNew {
        task: Name,
        fetch: bool,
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
    Diff {
        task: Name,
        binary: bool,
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
    },
    Drop {
        task: Name,
    },
    Restore {
        task: Name,
    },
    /// `force` names dropped tasks to delete, work and all.
    Cleanup {
        dry_run: bool,
        force: Vec<Name>,
    },
    Recover {
        task: Name,
    },
    Status {
        task: Option<Name>,
    },
    Exec {
        policy: Sources,
        command: Command,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceSpec {
    pub name: Name,
    pub repositories: Vec<RepositorySpec>,
    pub submodules: Vec<SubmoduleSpec>,
    pub owner: User,
    pub commands: Commands,
    pub filters: BTreeMap<Name, Filter>,
    pub policy: Sources,
    /// Kept for the front end: see [`crate::records::Workspace::origin`].
    pub origin: serde_json::Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RepositorySpec {
    pub name: Name,
    /// A URL, or an absolute path.
    pub source: String,
    /// `None` for the source's default branch.
    pub base: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SubmoduleSpec {
    /// `REPO/PATH`.
    pub path: String,
    /// `None` for the folder that it has in its parent's checkout.
    pub source: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeaseTerms {
    /// The lease outlives the connection.
    pub detach: bool,
    pub ttl: Duration,
    /// Fence the holder, if there is one.
    pub takeover: bool,
    /// How long the holder has, after `SIGTERM`.
    pub grace: Duration,
}

/// A command to run in a sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<Argument>,
    #[serde(default)]
    pub ports: Vec<Port>,
    /// Each `Descriptor` is a pipe that comes with the call.
    pub stdio: [Stream<()>; 3],
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    Text(String),
    Bytes(Vec<u8>),
}

/// A port of the host's loopback that leads to one of the sandbox's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Port {
    pub host: u16,
    pub sandbox: u16,
}

/// While a command runs.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Pass this signal on to it.
    Signal(i32),
    /// End it: `SIGTERM`, a moment's grace, then the fence.
    Stop,
}

impl From<OsString> for Argument {
    fn from(argument: OsString) -> Self {
        argument.into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }
}

impl From<Argument> for OsString {
    fn from(argument: Argument) -> Self {
        match argument {
            Argument::Text(text) => text.into(),
            Argument::Bytes(bytes) => Self::from_vec(bytes),
        }
    }
}
