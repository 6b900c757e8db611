//! Tasks, and the bases that they pin.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Outcome, Placement, Repository, Supplied, Time};
use crate::names::{Digest, Name, ObjectId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub workspace: Name,
    pub name: Name,
    pub stage: Stage,
    /// Why the last fence was not confirmed. `stage` is where the task goes on from afterwards.
    pub blocked: Option<String>,
    /// The membership that the task pinned, in the workspace's order.
    pub repositories: Vec<TaskRepository>,
    /// The commands that the bases supply.
    pub supplied: Supplied,
    /// What made the setup layers in `repositories`.
    pub setup: Option<Setup>,
    /// Why the stage is `failed`.
    pub failure: Option<String>,
    /// Of the latest lease.
    pub generation: u64,
    /// Set before a writer starts, and cleared only by a confirmed fence.
    pub lease: Option<Lease>,
    pub last_run: Option<Outcome>,
    /// Set while the task is frozen.
    pub checkpoint: Option<Checkpoint>,
    /// Of this freeze.
    pub approval: Option<Approval>,
    /// What `back` left for the next writer.
    pub note: Option<String>,
    /// The intent of a `commit` that is under way: where each branch is to go.
    pub committing: Vec<(Name, ObjectId)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRepository {
    pub name: Name,
    pub within: Option<Placement>,
    pub base: Base,
    /// Ignored files and folders that checkpoints take all the same.
    pub promoted: Vec<String>,
    /// The latest trusted commit on the task's branch.
    pub commit: Option<ObjectId>,
    /// The latest of those that was pushed.
    pub published: Option<ObjectId>,
}

/// A commit, checked out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// `None` in a repository with no commits yet.
    pub commit: Option<ObjectId>,
    pub tree: ObjectId,
    /// The names of the filters that its attributes use.
    pub filters: Vec<String>,
    /// The layers that show it, from top to bottom. They never change under an upper.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// Its folder among the repository's layers, or the whole path of one that is not stored.
    pub name: String,
    pub kind: LayerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerKind {
    /// Tracked files.
    Checkout,
    /// The ignored files that setup made. `fragile` if some may outlive a source that is removed.
    Setup { fragile: bool },
    /// The ignored files that `.worktreeinclude` brought from the owner's checkout.
    Included,
}

/// A setup command, with the patterns of the files on which its output depends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub script: String,
    pub inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Provisioning,
    Implementing,
    Remediating,
    Review,
    Approved,
    Committed,
    /// Setup failed, so there is no worktree.
    Failed,
    Dropped,
    /// Only ever shown: see [`Task::blocked`].
    Blocked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub generation: u64,
    /// The name of the program that holds it.
    pub holder: String,
    pub started: Time,
    pub expires: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub digest: Digest,
    pub uid: u32,
    pub at: Time,
}

impl Task {
    pub fn new(workspace: &Name, name: &Name) -> Self {
        Self {
            workspace: workspace.clone(),
            name: name.clone(),
            stage: Stage::Provisioning,
            blocked: None,
            repositories: Vec::new(),
            supplied: Supplied::default(),
            setup: None,
            failure: None,
            generation: 0,
            lease: None,
            last_run: None,
            checkpoint: None,
            approval: None,
            note: None,
            committing: Vec::new(),
        }
    }

    pub fn branch(&self) -> String {
        format!("agent/{}", self.name)
    }

    /// Where `repository` is, from the folder that holds the trees.
    pub fn place_of(&self, repository: &TaskRepository) -> PathBuf {
        let nested = repository.within.as_ref().and_then(|Placement { parent, path }| {
            Some(
                self.place_of(self.repositories.iter().find(|outer| outer.name == *parent)?)
                    .join(path),
            )
        });
        nested.unwrap_or_else(|| repository.name.as_str().into())
    }

    /// The innermost repository that holds `path`, and the rest of it.
    pub fn locate<'a>(&self, path: &'a Path) -> Option<(&TaskRepository, &'a Path)> {
        self.repositories.iter().rev().find_map(|repository| {
            Some((repository, path.strip_prefix(self.place_of(repository)).ok()?))
        })
    }

    pub fn shown_stage(&self) -> Stage {
        if self.blocked.is_some() { Stage::Blocked } else { self.stage }
    }
}

impl Base {
    /// See [`LayerKind::Setup`].
    pub fn is_fragile(&self) -> bool {
        self.layers.iter().any(|layer| layer.kind == LayerKind::Setup { fragile: true })
    }
}

impl TaskRepository {
    pub fn new(repository: &Repository, base: Base) -> Self {
        let (name, within) = (repository.name.clone(), repository.within().cloned());
        Self { name, within, base, promoted: Vec::new(), commit: None, published: None }
    }

    /// Where the task's branch is.
    pub fn tip(&self) -> Option<&ObjectId> {
        self.commit.as_ref().or(self.base.commit.as_ref())
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
