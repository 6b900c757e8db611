//! What the supervisor asks of a helper, and where in its sandbox a helper finds things.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::names::{Name, ObjectId};
use crate::records::{Commands, LayerKind, Notice, Snapshot};

/// Holds the managed repository's `objects` and `lfs`, read-only.
pub const STORE: &str = "/store";
pub const OBJECTS: &str = "/store/objects";
/// The only writable folder that outlives the helper.
pub const OUT: &str = "/out";
/// A task's overlay, read-only. Like every layer it holds `tree` and `git`.
pub const LIVE: &str = "/live";
/// That overlay's upper, read-only.
pub const UPPER: &str = "/upper";
/// Holds the base's layers, read-only, numbered from 0 at the top.
pub const LOWERS: &str = "/lowers";

/// The folders in [`LOWERS`], from the top.
pub fn lowers() -> impl Iterator<Item = PathBuf> {
    (0..)
        .map(|number| Path::new(LOWERS).join(number.to_string()))
        .take_while(|layer| layer.exists())
}

/// The index that shows through those. `None` if there are no layers yet.
pub fn base_index() -> Option<PathBuf> {
    lowers().map(|layer| layer.join("git/index")).find(|index| index.exists())
}

/// What a helper reads from its stdin.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// Git's filter drivers, as `KEY=VALUE`.
    pub settings: Vec<String>,
    pub job: Job,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// Reports a `String`.
    GitVersion,
    /// Brings a survey up to date with this tree, and reports it.
    Survey(Survey, ObjectId),
    /// Reports a [`CheckedOut`].
    Checkout(Checkout),
    /// Reports a [`Captured`].
    Capture(Capture),
    /// Reports a `Vec<Notice>`.
    Diff(Diff),
    /// Moves the ignored files of `OUT/upper` to the layer `OUT/layer`. Reports a [`Harvested`].
    Harvest(Capture),
    /// Points these submodules of the tree at these commits, and reports the new tree.
    Relink(ObjectId, Vec<(String, ObjectId)>),
}

/// What the supervisor needs to know of a base's tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub tree: ObjectId,
    /// The filters that each `.gitattributes` names.
    pub filters: BTreeMap<String, Vec<String>>,
    /// The commit of each submodule.
    pub submodules: BTreeMap<String, ObjectId>,
    /// From `.leasehold.toml`.
    pub supplied: Option<Result<Commands>>,
}

impl Default for Survey {
    fn default() -> Self {
        Self {
            tree: ObjectId::empty_tree(),
            filters: BTreeMap::new(),
            submodules: BTreeMap::new(),
            supplied: None,
        }
    }
}

/// Write into [`OUT`] the layer that turns the tree `from`, which [`LOWERS`] show, into `to`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub from: ObjectId,
    pub to: ObjectId,
    /// The tree that the layer's index is to hold.
    pub index: ObjectId,
    /// Write nothing if more files than this differ.
    pub max_files: Option<usize>,
    /// Patterns of the files on which setup's output depends.
    pub inputs: Vec<String>,
    /// Whether that output also depends on no file being removed.
    pub fragile: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckedOut {
    pub written: bool,
    /// Whether setup's output for `from` is of no use for `to`.
    pub outdates_setup: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Harvested {
    /// See [`LayerKind::Setup`].
    pub fragile: bool,
    /// Some of what setup changed that is not ignored, and so is not kept.
    pub discarded: Vec<String>,
}

/// Record what [`LIVE`] holds. The new objects go to `OUT/pack`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub repository: Name,
    pub base: Option<ObjectId>,
    pub base_tree: ObjectId,
    /// Of each of [`LOWERS`].
    pub layers: Vec<LayerKind>,
    pub promoted: Vec<String>,
    /// The paths of the submodules that are captured apart.
    pub submodules: Vec<String>,
    pub max_file_size: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Captured {
    pub snapshot: Snapshot,
    /// A commit that reaches every object of the snapshot.
    pub anchor: ObjectId,
    pub notices: Vec<Notice>,
}

/// Print a patch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diff {
    pub from: ObjectId,
    pub to: DiffTarget,
    /// Goes before each path.
    pub prefix: String,
    pub binary: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum DiffTarget {
    Tree(ObjectId),
    Live(Capture),
}
