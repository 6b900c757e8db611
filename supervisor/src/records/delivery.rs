//! Forges, and what has been delivered to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Time, Verified};
use crate::names::{Digest, Name, ObjectId};

/// A server that has pull requests, and how a workspace's owner signs in to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forge {
    pub kind: ForgeKind,
    /// Where its web pages are, with no `/` at the end.
    pub url: String,
    /// Only the owner's processes open it.
    pub token_file: Option<PathBuf>,
    /// What SSH remotes call it, if not by the host in `url`.
    pub ssh_host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    /// Forgejo too.
    Gitea,
}

/// How a forge is asked to merge. Each forge knows them by these names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    #[default]
    Merge,
    Squash,
    Rebase,
}

/// A task's journal of what `publish` has set out to do, and has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    /// Set before the first push.
    pub route: Option<Route>,
    /// Random, and shown to nobody. The markers in its issue and pull requests come from it.
    pub seed: String,
    /// When that was drawn.
    pub since: Time,
    /// The repository in which its issue is to be made, and may have been.
    pub new_issue: Option<Name>,
    /// Whether its issue was chosen by someone who may not have a merge close it.
    pub issue_stays_open: bool,
    /// The title that its pull requests were last given.
    pub title: Option<String>,
    /// Of the commit statuses that each repository was last given.
    pub reported: BTreeMap<Name, Digest>,
    /// The remarks that have become comments.
    pub heard: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// To each source.
    Branches,
    /// To each forge.
    Pulls,
}

/// A pull request, as it was last seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    /// The forge's `OWNER/NAME`.
    pub repository: String,
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub head: ObjectId,
    /// The latest commit that Leasehold pushed to it.
    pub pushed: ObjectId,
    /// Those of `head`, less Leasehold's own.
    pub checks: Vec<ForgeCheck>,
    /// How many remarks were left out, as their authors are not the repository's people.
    pub strangers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgeCheck {
    pub name: String,
    pub state: CheckState,
}

/// Each forge knows them by these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Success,
    Pending,
    Failure,
}

/// A workspace's latest release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    /// Of `revisions`.
    pub digest: Digest,
    pub revisions: Vec<(Name, ObjectId)>,
    /// The branch that they are to be merged into.
    pub into: String,
    /// Of the commands that `tested` rests on.
    pub recipe: Digest,
    pub tested: Option<Verified>,
    pub pulls: BTreeMap<Name, Pull>,
    /// Whether it passed, and some of its pull requests may be missing.
    pub is_under_way: bool,
}

impl Forge {
    pub const GITHUB: &str = "https://github.com";
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    /// As forges write a reference to it.
    pub fn reference(&self) -> String {
        format!("{}#{}", self.repository, self.number)
    }
}

impl fmt::Display for PullState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
