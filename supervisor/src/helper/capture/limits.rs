//! What a capture refuses, before it reads anything.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::candidates::{kind, tree};
use crate::error::{Code, Result};
use crate::helper::job::LIVE;
use crate::helper::objects::{join, shown};

/// The kernel takes 4,096 bytes, some of which the folder of a checkout needs.
const MAX_PATH: usize = 4000;

/// Git opens whatever has this name, and would wait for ever on a FIFO.
pub fn refuse_special_attributes(folder: &[u8]) -> Result<()> {
    let path = join(folder, b".gitattributes");
    if kind(&tree(LIVE, &path)).is_some_and(|kind| kind.is_fifo()) {
        return Err(Code::BadRequest
            .error(format_args!("{:?} is a FIFO", shown(&path)), "remove it in a `run`"));
    }
    Ok(())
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

/// A file that was already over the limit in the base may stay so.
pub fn check_size(path: &[u8], limit: u64, lowers: &[PathBuf]) -> Result<()> {
    let size = |layer: &Path| tree(layer, path).symlink_metadata().map_or(0, |found| found.len());
    let found = size(LIVE.as_ref());
    if found <= limit || lowers.iter().any(|lower| size(lower) > limit) {
        return Ok(());
    }
    Err(Code::Limit.error(
        format_args!("{:?} is {}, over the limit of {} for one file", shown(path), ByteSize(found), ByteSize(limit)),
        "nothing was deleted: remove or ignore it in a `run`, or raise `limits.file_size` in the policy and `workspace update`",
    ))
}
