//! From a front end to the supervisor.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use leasehold_policies::Sources;
use leasehold_sandbox::Stream;
use serde::{Deserialize, Serialize};

use crate::names::{Digest, Name};

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub version: u32,
    /// The workspace that the caller named.
    pub workspace: Option<Name>,
    /// The caller's working folder, which picks the workspace if none is named.
    pub folder: Option<String>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Doctor,
    Shutdown,
    WorkspaceAdd(WorkspaceSpec),
    WorkspaceList,
    TaskNew {
        task: Name,
        fetch: bool,
    },
    Run {
        task: Name,
        lease: LeaseTerms,
        command: Command,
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
    Commit {
        task: Name,
        message: String,
        author: Option<Identity>,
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
    pub verify: Option<String>,
    pub policy: Sources,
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
pub struct LeaseTerms {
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
    /// The caller's environment. The policy picks from it.
    pub env: BTreeMap<String, String>,
    /// Each `Descriptor` is a pipe that comes with the call.
    pub stdio: [Stream<()>; 3],
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub email: String,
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
