//! The callers' table. A request without a row here does not compile.

use crate::error::{Code, Error, Result};
use crate::protocol::{Port, Request};
use crate::records::Workspace;

/// Who may make a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Who {
    Root,
    /// Root, and for each workspace its owner.
    Owner,
}

fn who(request: &Request) -> Who {
    use Request::*;
    match request {
        // These name host paths, set policy, or concern the whole host.
        Doctor | Shutdown | WorkspaceAdd(_) | WorkspaceUpdate(_) | Exec { .. } => Who::Root,
        WorkspaceList | Trust { .. } | Status { .. } | Cleanup { .. } => Who::Owner,
        TaskNew { .. } | Drop { .. } | Restore { .. } | Recover { .. } => Who::Owner,
        Run { .. } | Attach { .. } | Logs { .. } | Stop { .. } | Renew { .. } | Promote { .. } => {
            Who::Owner
        }
        Inspect { .. } | Freeze { .. } | Diff { .. } | Review { .. } | Verify { .. } => Who::Owner,
        Open { .. }
        | Close { .. }
        | Approve { .. }
        | Back { .. }
        | Commit { .. }
        | Publish { .. } => Who::Owner,
    }
}

/// `uid` is the kernel's word on the caller, never the caller's own.
pub fn admit(uid: u32, request: &Request) -> Result<()> {
    if uid == 0 || who(request) == Who::Owner {
        return Ok(());
    }
    Err(Code::Denied.error("only root may do that", "run this with sudo"))
}

/// To anyone else, the workspace does not exist.
pub fn may_use(uid: u32, workspace: &Workspace) -> bool {
    uid == 0 || uid == workspace.owner.uid
}

/// For a caller who may use no workspace.
pub fn stranger(uid: u32) -> Error {
    Code::Denied.error(
        format_args!("uid {uid} owns no workspace"),
        "run this with sudo, or `sudo leasehold init` in your repository",
    )
}

/// The supervisor binds a port as root, but only where the caller could.
pub fn may_listen(uid: u32, port: Port) -> Result<()> {
    if uid == 0 || port.host >= 1024 {
        return Ok(());
    }
    Err(Code::Denied.error(
        "only root may listen on a port below 1024",
        format_args!("use another: `--port 8080:{}`", port.sandbox),
    ))
}
