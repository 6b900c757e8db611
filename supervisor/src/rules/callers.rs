//! The callers' table. A request without a row here does not compile.

use crate::error::{Code, Result};
use crate::protocol::Request;

/// Who may make a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Who {
    Root,
}

fn who(request: &Request) -> Who {
    match request {
        // These name host paths, set policy, or concern the whole host.
        Request::Doctor | Request::Shutdown | Request::WorkspaceAdd(_) | Request::Exec { .. } => {
            Who::Root
        }
        // These concern one workspace.
        Request::WorkspaceList
        | Request::TaskNew { .. }
        | Request::Run { .. }
        | Request::Inspect { .. }
        | Request::Freeze { .. }
        | Request::Diff { .. }
        | Request::Review { .. }
        | Request::Verify { .. }
        | Request::Approve { .. }
        | Request::Back { .. }
        | Request::Commit { .. }
        | Request::Recover { .. }
        | Request::Status { .. } => Who::Root,
    }
}

/// `uid` is the kernel's word on the caller, never the caller's own.
pub fn admit(uid: u32, request: &Request) -> Result<()> {
    match who(request) {
        Who::Root if uid == 0 => Ok(()),
        Who::Root => {
            Err(Code::Denied.error("only root may call the supervisor", "run this with sudo"))
        }
    }
}
