//! What `fsck` and `backup` report.

use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FsckInfo {
    /// How many were checked.
    pub tasks: usize,
    /// What was wrong, and no longer is.
    pub repaired: Vec<String>,
    /// What needs a person.
    pub damaged: Vec<Error>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackupInfo {
    pub tasks: usize,
    pub bytes: u64,
}
