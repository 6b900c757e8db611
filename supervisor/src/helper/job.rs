//! What the supervisor asks of a helper, and where in its sandbox a helper finds things.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leasehold_policies::Narrowing;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::names::{Name, ObjectId};
use crate::records::{Commands, LayerKind, Notice, Snapshot, Time};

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
/// A job's bundle, the git directory that it is fetched into, and its files.
pub const BUNDLE: &str = "/bundle/file";
pub const BUNDLE_GIT: &str = "/bundle/git";
pub const BUNDLE_TREE: &str = "/bundle/tree";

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
    /// Reports the `ObjectId` of the working content, and keeps nothing.
    LiveTree(Capture),
    /// Reports a `Vec<Notice>`.
    Diff(Diff),
    /// Moves the ignored files of `OUT/upper` to the layer `OUT/layer`. Reports a [`Harvested`].
    Harvest(Capture),
    /// Points these submodules of the tree at these commits, and reports the new tree.
    Relink(ObjectId, Vec<(String, ObjectId)>),
    /// Reports a [`Rebased`].
    Rebase(Rebase),
    /// Reports the `Vec<String>` of files that have to be promoted.
    Refill(Refill),
    /// Reports the tree's instructions for agents, as pairs of name and text.
    Guides(ObjectId),
    /// Checks this ref of [`BUNDLE`] out, and reports its commit.
    Unbundle(String),
    /// Prints the patch from that commit to [`BUNDLE_TREE`].
    BundlePatch,
    /// Reports a `bool`.
    Landed(Landed),
    /// Writes the objects of these packs to one in `OUT/pack`, and reports its id.
    Repack(Vec<ObjectId>),
    /// Reports the damaged files of [`OBJECTS`], and writes what is sound in them to `OUT/pack`.
    Salvage,
    /// Reports those of these objects that are not whole, given this `shallow` file.
    Incomplete(Vec<ObjectId>, Vec<u8>),
    /// Reports whether the top of [`LOWERS`] is as the layer in [`OUT`].
    IsSameLayer,
    /// Reports the length of this file in the first of these trees that has it: an `Option<u64>`.
    Lines(Vec<ObjectId>, String),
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
    pub supplied: Option<Result<(Commands, Narrowing)>>,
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
    pub protected: Protected,
    /// The tree as a sync left it, if that conflicted.
    pub conflicted: Option<ObjectId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Captured {
    pub snapshot: Snapshot,
    /// A commit that reaches every object of the snapshot.
    pub anchor: ObjectId,
    pub notices: Vec<Notice>,
    /// The first [`MOST_CONFLICTS`] of the files in conflict.
    pub unresolved: Vec<String>,
}

pub const MOST_CONFLICTS: usize = 100;

impl Captured {
    /// Each as `REPO/PATH`.
    pub fn conflicts(&self) -> impl Iterator<Item = String> {
        self.unresolved.iter().map(|path| format!("{}/{path}", self.snapshot.name))
    }
}

/// Merge `base` into a snapshot. The new objects go to `OUT/pack`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rebase {
    pub snapshot: Snapshot,
    /// The tree from which both have changed.
    pub ancestor: ObjectId,
    pub base: Option<ObjectId>,
    pub base_tree: ObjectId,
    /// A tree to merge in place of the base, which then is the one that the snapshot has.
    pub theirs: Option<ObjectId>,
    pub protected: Protected,
    pub at: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rebased {
    pub captured: Captured,
    /// The conflicts, for [`Refill`]. `None` if it merged cleanly.
    pub unmerged: Option<Vec<Vec<u8>>>,
    /// Whether it changes the same files as before, from and to the same content.
    pub same_change: bool,
}

/// Write into [`OUT`] an upper that shows a snapshot. Print the paths in [`UPPER`], the upper
/// before it, that are not in the snapshot that was taken of that.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refill {
    pub checkout: Checkout,
    pub origin: Origin,
    /// The tree of the snapshot of [`UPPER`]. `None` if there is no such upper.
    pub old_tree: Option<ObjectId>,
}

/// How the snapshot of a [`Refill`] came about.
#[derive(Debug, Serialize, Deserialize)]
pub enum Origin {
    /// From the old upper's, with these conflicts. See [`Rebased::unmerged`].
    Merged(Vec<Vec<u8>>),
    /// It is an earlier one, which had these paths in conflict, and is to be shown exactly.
    Restored(Vec<String>),
}

/// Goes before a printed path that is to be set aside, wherever it would fit.
pub const ASIDE: &[u8] = b"/";

/// A question about the change that `commit` makes to `base`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Landed {
    pub base: Option<ObjectId>,
    pub base_tree: ObjectId,
    pub commit: ObjectId,
    pub question: Question,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// Whether this commit or one before it holds the change.
    IsIn(ObjectId),
    /// Whether this commit is the change and no more, on the base or on a later commit.
    IsAllOf(ObjectId),
    /// Of a branch that descends from the change: whether that came in with no commit on top of it.
    CameAlone(ObjectId),
}

/// The paths whose change gets a notice.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Protected {
    pub patterns: Vec<String>,
    /// Whether every folder of the base is searched for protected symlinks, and not just its top
    /// and its protected folders. That costs a walk of the tree.
    pub search_all: bool,
}

impl Protected {
    pub fn by(settings: &crate::records::Settings) -> Self {
        Self {
            patterns: settings.protected_paths.clone(),
            search_all: settings.protection().is_some(),
        }
    }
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
