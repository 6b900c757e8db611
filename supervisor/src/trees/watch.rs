//! What a sandbox needs for its git to ask [`crate::helper::fsmonitor`] what has changed.

use std::path::{Path, PathBuf};

use leasehold_sandbox::{Access, Entry};

use super::bind;
use crate::error::Result;
use crate::executions::{PROGRAM, Root};
use crate::helper::watching::{CHANGES, is_worth_watching};
use crate::names::{Name, ObjectId};
use crate::records::TaskRepository;

pub(super) struct Watch {
    repository: Name,
    base: ObjectId,
    /// The upper, and then the lowers.
    layers: Vec<PathBuf>,
}

/// Git skips an included file that is missing, so only a sandbox with a [`Watch`] has the monitor.
pub(super) fn settings(repository: &Name) -> PathBuf {
    Path::new(CHANGES).join(repository).join("config")
}

impl Watch {
    pub fn new(repository: &TaskRepository, upper: &Path, lowers: &[PathBuf]) -> Option<Self> {
        let is_large = is_worth_watching(&lowers.last()?.join("git/index"));
        (is_large && repository.within.is_none()).then(|| Self {
            repository: repository.name.clone(),
            base: repository.base.tree.clone(),
            layers: [&[upper.to_owned()], lowers].concat(),
        })
    }

    pub fn entries(&self) -> Result<Root> {
        let Self { repository, base, layers } = self;
        let text = format!(
            "[core]\n\tfsmonitor = {PROGRAM} internal fsmonitor {repository} {base}\n\tfsmonitorHookVersion = 2\n"
        );
        let layers = layers.iter().enumerate().map(|(number, layer)| {
            bind(format!("{CHANGES}/{repository}/{number}"), layer, Access::Read)
        });
        layers.chain([Ok((settings(repository), Entry::File(text)))]).collect()
    }
}
