//! What the supervisor and [`super::fsmonitor`] agree on.

use std::path::Path;

/// Every sandbox has its trees here, so that build output is valid in every view. So has the helper
/// that makes a full checkout.
pub const TREES: &str = "/workspace";
/// Has a folder for each watched repository, with git's settings as `config`, and the layers of its
/// worktree, read-only and numbered from the upper at 0.
pub const CHANGES: &str = "/run/leasehold/changes";

/// That of about a thousand files. With fewer, git is quicker to look than to ask.
const SMALL_INDEX: u64 = 100 << 10;

pub fn is_worth_watching(index: &Path) -> bool {
    index.metadata().is_ok_and(|index| index.len() > SMALL_INDEX)
}
