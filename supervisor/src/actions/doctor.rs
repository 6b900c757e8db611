//! The part of `doctor` that takes a running supervisor.

use bytesize::ByteSize;

use super::{Context, exec};
use crate::error::{Cannot, Code, Result};
use crate::git::program;
use crate::helper::job::{Job, Order};
use crate::protocol::Check;

/// Debian 12's, the oldest that is tested.
const OLDEST_GIT: [u32; 2] = [2, 39];
const LOW_SPACE: u64 = 64 << 20;

pub fn doctor(cx: &Context) -> Vec<Check> {
    let running = format!("process {}, log in {}", std::process::id(), cx.root.log().display());
    vec![
        Check::new("supervisor", Ok(running)),
        Check::new("state root", space(cx)),
        Check::new("sandbox", git_in_a_sandbox(cx)),
    ]
}

fn space(cx: &Context) -> Result<String> {
    let disk = rustix::fs::statvfs(cx.root.path()).cannot("measure the free space")?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let found =
        format!("{} takes overlays, and has {} free", cx.root.path().display(), ByteSize(free));
    if free < LOW_SPACE {
        Err(Code::Limit.error(found, "free some space there"))
    } else {
        Ok(found)
    }
}

fn git_in_a_sandbox(cx: &Context) -> Result<String> {
    let version: String = cx.executions().helper(
        exec::uid(cx)?,
        &Order { settings: Vec::new(), job: Job::GitVersion },
        Vec::new(),
        None,
    )?;
    if !program::is_at_least(&version, OLDEST_GIT) {
        return Err(Code::Unsupported
            .error(format_args!("{version} is too old"), "install git 2.39 or later under /usr"));
    }
    Ok(format!("runs {version}"))
}
