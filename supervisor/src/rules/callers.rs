//! The callers' table. A request without a row here does not compile, and `docs/callers.md` prints it.

use crate::error::{Code, Error, Result};
use crate::protocol::{Port, Request};
use crate::records::{Grantee, Role, Workspace};

/// A caller, as the kernel reported them. Nobody names themselves.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub uid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    /// All that both writers and reviewers do: to run a command with the policy's grants.
    Verify,
    Review,
    Commit,
    Publish,
    Merge,
    Release,
    Manage,
    /// To name host paths, set policy, or act on the whole host. Only root has it.
    Administer,
}

/// A workspace's owner has every role.
pub(super) const ROLES: [(Role, &[Right]); 7] = {
    use Right::*;
    [
        (Role::Observer, &[Read]),
        (Role::Writer, &[Read, Write, Verify]),
        (Role::Reviewer, &[Read, Verify, Review]),
        (Role::Publisher, &[Read, Commit, Publish]),
        (Role::Merger, &[Read, Commit, Merge]),
        (Role::Releaser, &[Read, Release]),
        (Role::Maintainer, &[Read, Write, Verify, Review, Commit, Publish, Merge, Manage]),
    ]
};

macro_rules! table {
    ($($right:ident: $($request:ident $command:literal),+;)+) => {
        #[cfg(test)]
        pub(super) const COMMANDS: &[(Right, &[&str])] = &[$((Right::$right, &[$($command),+])),+];

        /// The right that `request` takes, and its command.
        pub fn row(request: &Request) -> (Right, &'static str) {
            match request {
                $($(Request::$request { .. } => (Right::$right, $command),)+)+
            }
        }
    };
}

table! {
    Read: WorkspaceList "workspace list", Status "status", Log "log", Events "events",
        Wait "wait", Logs "logs", Diff "diff", Open "open", Close "close",
        Feedback "feedback", Agents "agents", Index "index", Why "why", AuditLog "audit log", AuditKey "audit key";
    Write: TaskNew "task new", TaskPrepare "task prepare", TaskEdit "task edit",
        TaskRefresh "task refresh", Run "run", Attach "attach", Stop "stop", Renew "renew",
        Promote "promote", Freeze "freeze", Done "done", Sync "sync", Abort "abort",
        Shelve "shelve", Drop "drop", Restore "restore", Recover "recover";
    Verify: Inspect "inspect", Verify "verify", Login "login", Logout "login --remove",
        JobSubmit "job submit";
    Review: Review "review", Comment "comment", Uncomment "uncomment", Approve "approve",
        Back "back";
    Commit: Commit "commit";
    Publish: Publish "publish";
    Merge: Merge "merge";
    Release: Release "release";
    Manage: Pass "pass", Decline "decline", Trust "trust", Cleanup "cleanup";
    Administer: Doctor "doctor", Shutdown "shutdown", Exec "exec", WorkspaceAdd "workspace add",
        WorkspaceUpdate "workspace update", WorkspaceGrant "workspace grant",
        WorkspaceRevoke "workspace revoke", AuditHead "audit head", AuditVerify "audit verify",
        Fsck "fsck", Backup "backup";
}

impl Identity {
    pub const ROOT: Self = Self { uid: 0, groups: Vec::new() };

    /// To someone without [`Right::Read`], the workspace does not exist.
    pub fn has(&self, right: Right, workspace: &Workspace) -> bool {
        let holds = |role: &Role| {
            let mut grants = workspace.grants.iter().filter(|grant| self.is(grant.to));
            self.uid == workspace.owner.uid || grants.any(|grant| grant.roles.contains(role))
        };
        self.uid == 0 || ROLES.iter().any(|(role, rights)| rights.contains(&right) && holds(role))
    }

    /// Whether they may take over what `uid` made or started.
    pub fn stands_for(&self, uid: u32, workspace: &Workspace) -> bool {
        [0, uid, workspace.owner.uid].contains(&self.uid)
    }

    fn is(&self, grantee: Grantee) -> bool {
        match grantee {
            Grantee::User(uid) => uid == self.uid,
            Grantee::Group(gid) => self.groups.contains(&gid),
        }
    }
}

pub fn lacks(uid: u32, right: Right, command: &str) -> Error {
    let Some((role, _)) = ROLES.iter().find(|(_, rights)| rights.contains(&right)) else {
        return Code::Denied.error("only root may do that", "run this with sudo");
    };
    Code::Denied.error(
        format_args!("uid {uid} has no role that allows `{command}`"),
        format_args!("root can add one: `leasehold workspace grant NAME --user {uid} --role {role}`, with the roles that you have"),
    )
}

/// For a caller who may use no workspace.
pub fn stranger(uid: u32) -> Error {
    Code::Denied.error(
        format_args!("uid {uid} has no workspace"),
        "ask root for a grant, run this with sudo, or `sudo leasehold init` in your repository",
    )
}

/// The supervisor binds a port as root, but only where the caller could.
pub fn may_listen(uid: u32, port: Port) -> Result<()> {
    // Those are its desk, its proxy and its credential routes, and every local user could reach them.
    if port.sandbox < 1024 {
        return Err(Code::Denied.error(
            "no server in a sandbox can listen on a port below 1024",
            "have it use a higher one",
        ));
    }
    if uid == 0 || port.host >= 1024 {
        return Ok(());
    }
    Err(Code::Denied.error(
        "only root may listen on a port below 1024",
        format_args!("use another: `--port 8080:{}`", port.sandbox),
    ))
}
