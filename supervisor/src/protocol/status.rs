//! A task, as `status` shows it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::names::{Digest, Name, ObjectId};
use crate::records::{
    Approval, Checkpoint, Comment, Feedback, Lease, Outcome, Pass, Pull, Purpose, Stage, Time,
    Verdict, Verified, Wish,
};

/// Some of the fields of [`TaskStatus`].
#[derive(Debug, Serialize, Deserialize)]
pub struct BoardRow {
    pub task: Name,
    pub workspace: Name,
    pub stage: Stage,
    pub title: Option<String>,
    pub lease: Option<LeaseStatus>,
    pub checkpoint: Option<Digested>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Digested {
    pub digest: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskStatus {
    pub task: Name,
    pub workspace: Name,
    #[serde(flatten)]
    pub purpose: Purpose,
    pub stage: Stage,
    /// Why, if the stage is `blocked`.
    pub blocked: Option<String>,
    /// Why setup failed, if it did.
    pub failure: Option<String>,
    /// When it is to be removed, if it was only prepared.
    pub expires: Option<Time>,
    pub lease: Option<LeaseStatus>,
    /// Of the latest lease, ended or not.
    pub generation: u64,
    pub last_run: Option<Outcome>,
    /// Whether its latest writer was told to end its turn for a sync, and so has more to do.
    pub interrupted: bool,
    /// Whether its checkpoint is just its bases, or the one that was last sent back.
    pub unchanged: bool,
    /// Those that have written it.
    pub agents: BTreeSet<Name>,
    /// What its writers have asked for and not yet got.
    pub requests: BTreeMap<Wish, Option<String>>,
    /// Each as `REPO/PATH`, as the sync left them.
    pub conflicts: Vec<String>,
    pub checkpoint: Option<Checkpoint>,

    /// Whether it has a verify command.
    pub verify_required: bool,
    /// Whether a commit would find nothing wanting in the verify.
    pub verify_met: bool,
    /// Whether a verify of it waits for a slot.
    pub verify_queued: bool,
    /// The latest run of the workspace's verify command on this checkpoint.
    pub verify: Option<Verified>,
    /// Why the verify that `done` queued gave no result.
    pub unverified: Option<String>,
    pub failed_rounds: u32,
    pub max_rounds: u32,
    pub pass: Option<Pass>,

    /// The last of `approvals`, once none is missing.
    pub approval: Option<Approval>,
    pub approvals: Vec<Approval>,
    pub approvals_missing: usize,
    pub verdicts: Vec<Verdict>,
    /// How often it was sent back after a verdict of `changes`.
    pub rejections: u32,
    pub comments: Vec<Comment>,
    /// The note in `feedback`.
    pub note: Option<String>,
    pub feedback: Option<Feedback>,

    /// The revision of the workspace's repositories that it has, and the latest.
    pub membership: u64,
    pub workspace_membership: u64,
    pub repositories: Vec<RepositoryStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseStatus {
    #[serde(flatten)]
    pub lease: Lease,
    /// The command's process id on the host.
    pub pid: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RepositoryStatus {
    pub name: Name,
    /// Where every sandbox has its tree.
    pub path: String,
    pub branch: String,
    pub base: Option<ObjectId>,
    /// The latest trusted commit on `branch`.
    pub commit: Option<ObjectId>,
    pub published: Option<ObjectId>,
    pub merged: Option<ObjectId>,
    pub pull: Option<Pull>,
    pub promoted: Vec<String>,
    pub git_dir: String,
}
