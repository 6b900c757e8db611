//! `leasehold internal ROLE`: the parts that this program plays for the supervisor.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::error::{Cannot, Result};
use crate::{egress, forge, git, helper};

/// `None` if the arguments name no such role.
pub fn main(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, internal, role, rest @ ..] = arguments else { return None };
    let result: Result<()> = match (internal.to_str()?, role.to_str()?, rest) {
        ("internal", "launcher", []) => {
            leasehold_sandbox::serve_launches().cannot("serve launches")
        }
        ("internal", "helper", []) => helper::main(),
        ("internal", "proxy", []) => egress::proxy::main(),
        ("internal", "forge", []) => forge::client::main(),
        ("internal", "upload-pack", [path]) => {
            Err(git::serve_upload_pack(Path::new(path))).cannot("run git upload-pack")
        }
        ("internal", "fsmonitor", [repository, base, _version, token]) => {
            helper::fsmonitor::answer(Path::new(repository), base, token)
        }
        _ => return None,
    };
    Some(result.map_or_else(
        |error| {
            super::Output { json: false }.error(&error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}
