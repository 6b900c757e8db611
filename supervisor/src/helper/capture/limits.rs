//! What a capture refuses, before it reads anything.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::candidates::tree;
use crate::error::{Code, Result};
use crate::helper::job::LIVE;
use crate::helper::objects::{join, shown};

/// The kernel takes 4,096 bytes, some of which the folder of a checkout needs.
const MAX_PATH: usize = 4000;
const MAX_FILES: usize = 500_000;
/// One checkpoint may add so many times the largest file, and at least so many bytes. Sparse files
/// cost an agent nothing, and would fill the store.
const FILES_AT_THE_LIMIT: u64 = 8;
const MIN_GROWTH: u64 = 4 << 30;

/// Git and Git LFS open whatever has these names, and would wait for ever on a FIFO.
pub fn refuse_special_settings(folder: &[u8]) -> Result<()> {
    let paths = [&b".gitattributes"[..], b".lfsconfig"].map(|name| join(folder, name));
    match paths
        .iter()
        .find(|path| tree(LIVE, path).metadata().is_ok_and(|found| found.file_type().is_fifo()))
    {
        Some(path) => Err(Code::BadRequest
            .error(format_args!("{:?} is a FIFO", shown(path)), "remove it in a `run`")),
        None => Ok(()),
    }
}

pub fn check_length(path: &[u8]) -> Result<()> {
    if path.len() <= MAX_PATH {
        return Ok(());
    }
    let start: String = shown(path).chars().take(60).collect();
    Err(Code::Limit.error(
        format_args!("a path that starts {start:?} is over the limit of {MAX_PATH} bytes"),
        "nothing was deleted: shorten, remove or ignore it in a `run`",
    ))
}

pub fn check_count(changed: usize) -> Result<()> {
    (changed <= MAX_FILES).then_some(()).ok_or_else(|| {
        Code::Limit.error(
            "the change is over the limit of 500,000 files",
            "nothing was deleted: remove or ignore some in a `run`",
        )
    })
}

/// Returns `growth` with this file's added. A file that was already over the limit in the base may
/// stay so.
pub fn check_size(path: &[u8], limit: u64, lowers: &[PathBuf], growth: u64) -> Result<u64> {
    let size = |layer: &Path| tree(layer, path).symlink_metadata().map_or(0, |found| found.len());
    let (found, before) =
        (size(LIVE.as_ref()), lowers.iter().map(|lower| size(lower)).max().unwrap_or(0));
    let (growth, most) = (
        growth.saturating_add(found.saturating_sub(before)),
        limit.saturating_mul(FILES_AT_THE_LIMIT).max(MIN_GROWTH),
    );
    let message = if found > limit && before <= limit {
        format!(
            "{:?} is {}, over the limit of {} for one file",
            shown(path),
            ByteSize(found),
            ByteSize(limit)
        )
    } else if growth > most {
        format!(
            "with {:?} the change is over the limit of {} of new content",
            shown(path),
            ByteSize(most)
        )
    } else {
        return Ok(growth);
    };
    Err(Code::Limit.error(message, "nothing was deleted: remove or ignore it in a `run`, or raise `limits.file_size` in the policy and `workspace update`"))
}
