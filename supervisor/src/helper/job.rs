//! What the supervisor asks of a helper, and where in its sandbox a helper finds things.

use serde::{Deserialize, Serialize};

use crate::names::{Name, ObjectId};
use crate::records::{Notice, Snapshot};

/// The managed repository's objects, read-only.
pub const OBJECTS: &str = "/objects";
/// The only writable folder that outlives the helper.
pub const OUT: &str = "/out";
/// A task's overlay, read-only. Like every layer it holds `tree` and `git`.
pub const LIVE: &str = "/live";
/// That overlay's upper, read-only.
pub const UPPER: &str = "/upper";
/// Holds the base's layers, read-only, numbered from 0 at the top.
pub const LOWERS: &str = "/lowers";

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// Reports a `String`.
    GitVersion,
    /// Reports whether it wrote the layer.
    Checkout(Checkout),
    /// Reports a [`Captured`].
    Capture(Capture),
    /// Reports a `Vec<Notice>`.
    Diff(Diff),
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
}

/// Record what [`LIVE`] holds. The new objects go to `OUT/pack`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub repository: Name,
    pub base: Option<ObjectId>,
    pub base_tree: ObjectId,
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
