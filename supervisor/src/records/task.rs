//! Tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use leasehold_policies::Narrowing;
use serde::{Deserialize, Serialize};

use super::{
    Approval, Base, Checkpoint, Comment, Conflict, Delivery, Feedback, Outcome, Pass, Placement,
    Pull, Repository, Setup, Stage, Supplied, Time, Verdict, Wish, Workspace,
};
use crate::names::{Name, ObjectId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub workspace: Name,
    pub name: Name,
    pub purpose: Purpose,

    pub stage: Stage,
    /// Why the last fence was not confirmed. `stage` is where the task goes on from afterwards.
    pub blocked: Option<String>,
    /// Why setup failed. Such a task has nothing but this record.
    pub failure: Option<String>,
    /// The stage that it had before it was paused, dropped or archived.
    pub left: Option<Stage>,
    /// When a task that was only prepared is to be removed.
    pub expires: Option<Time>,
    /// When it was integrated or dropped.
    pub ended: Option<Time>,

    /// The revision of the workspace's membership that `repositories` pins.
    pub membership: u64,
    /// In the workspace's order.
    pub repositories: Vec<TaskRepository>,
    /// The commands in the bases' `.leasehold.toml` files, and what those take from the policy.
    pub supplied: Supplied,
    pub narrowings: Vec<Narrowing>,
    /// What made the setup layers in `repositories`.
    pub setup: Option<Setup>,

    /// Of the latest lease.
    pub generation: u64,
    /// Set before a writer starts, and cleared only by a confirmed fence.
    pub lease: Option<Lease>,
    pub last_run: Option<Outcome>,
    /// Everyone who ran a writer, or typed into one.
    pub writers: BTreeSet<u32>,
    /// The agents that have written it.
    pub agents: BTreeSet<Name>,
    /// What its writers have asked for and not yet got, each with their words.
    pub requests: BTreeMap<Wish, Option<String>>,
    /// What reviewers said in the latest rounds before `feedback`, oldest first.
    pub earlier: Vec<Feedback>,
    /// The latest lease whose writer was told to end its turn for a sync.
    pub interrupted: Option<u64>,
    /// How often it was sent back after a verdict of `changes`.
    pub rejections: u32,
    /// What the last round left for the next writer.
    pub feedback: Option<Feedback>,
    pub conflict: Option<Conflict>,

    /// Set while the task is frozen.
    pub checkpoint: Option<Checkpoint>,
    /// Of this freeze, one for each approver.
    pub approvals: Vec<Approval>,
    /// Of this freeze, one for each reviewer.
    pub verdicts: Vec<Verdict>,
    /// Of this freeze.
    pub pass: Option<Pass>,
    /// Why this freeze's queued verify gave no result.
    pub unverified: Option<String>,
    /// Those that no writer has been handed yet.
    pub comments: Vec<Comment>,
    /// Of the latest comment.
    pub comment_id: u32,
    /// How many queued verifies in a row have failed.
    pub failed_rounds: u32,

    /// The intent of a `commit` that is under way: where each branch is to go.
    pub committing: Vec<(Name, ObjectId)>,
    /// The intent of a rebuild that is under way: `repositories` as they were before it.
    pub rebuilding: Option<Vec<TaskRepository>>,
    #[serde(default)]
    pub delivery: Delivery,
}

/// What a task is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    pub title: Option<String>,
    pub requirements: Option<String>,
    pub issue: Option<Issue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issue {
    /// One of the workspace's, or a forge's `OWNER/NAME`.
    pub repository: String,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRepository {
    pub name: Name,
    pub within: Option<Placement>,
    /// The base branch, into which it is to be merged. A submodule has none.
    pub base_branch: Option<String>,
    pub base: Base,
    /// The number of its upper. Other layers always come with another upper.
    pub upper: u64,
    /// Ignored files and folders that checkpoints take all the same.
    pub promoted: Vec<String>,
    /// The latest trusted commit on the task's branch.
    pub commit: Option<ObjectId>,
    /// The base at the time of that commit.
    pub committed_on: Option<ObjectId>,
    /// The latest of those commits that was pushed.
    pub published: Option<ObjectId>,
    /// The latest of those commits whose change reached the base branch.
    pub merged: Option<ObjectId>,
    /// Someone else's commit on the published branch, which the task holds and no commit does yet.
    pub theirs: Option<ObjectId>,
    /// The latest.
    pub pull: Option<Pull>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub generation: u64,
    /// The name of the program that holds it.
    pub holder: String,
    /// Who started it.
    pub uid: u32,
    pub started: Time,
    pub expires: Time,
}

/// As much of a task as the board shows, which is stored apart from its record.
#[derive(Debug)]
pub struct Summary {
    pub name: Name,
    pub stage: Stage,
    pub title: Option<String>,
    pub digest: Option<crate::names::Digest>,
    pub expires: Option<Time>,
}

impl Task {
    pub fn new(workspace: &Workspace, name: &Name) -> Self {
        Self {
            workspace: workspace.name.clone(),
            name: name.clone(),
            purpose: Purpose::default(),
            stage: Stage::Provisioning,
            blocked: None,
            failure: None,
            left: None,
            expires: None,
            ended: None,
            membership: workspace.membership,
            repositories: Vec::new(),
            supplied: Supplied::default(),
            setup: None,
            generation: 0,
            lease: None,
            last_run: None,
            writers: BTreeSet::new(),
            narrowings: Vec::new(),
            agents: BTreeSet::new(),
            requests: BTreeMap::new(),
            earlier: Vec::new(),
            interrupted: None,
            rejections: 0,
            verdicts: Vec::new(),
            feedback: None,
            conflict: None,
            checkpoint: None,
            approvals: Vec::new(),
            pass: None,
            unverified: None,
            comments: Vec::new(),
            comment_id: 0,
            failed_rounds: 0,
            committing: Vec::new(),
            rebuilding: None,
            delivery: Delivery::default(),
        }
    }

    pub fn branch(&self) -> String {
        Self::branch_of(&self.name)
    }

    pub fn branch_of(name: &Name) -> String {
        format!("agent/{name}")
    }

    pub fn repository(&self, name: &Name) -> Option<&TaskRepository> {
        self.repositories.iter().find(|repository| repository.name == *name)
    }

    pub fn repository_mut(&mut self, name: &Name) -> Option<&mut TaskRepository> {
        self.repositories.iter_mut().find(|repository| repository.name == *name)
    }

    /// Where `repository` is, from the folder that holds the trees.
    pub fn place_of(&self, repository: &TaskRepository) -> PathBuf {
        let nested = repository.within.as_ref().and_then(|Placement { parent, path }| {
            Some(self.place_of(self.repository(parent)?).join(path))
        });
        nested.unwrap_or_else(|| repository.name.as_str().into())
    }

    /// The innermost repository that holds `path`, and the rest of it.
    pub fn locate<'a>(&self, path: &'a Path) -> Option<(&TaskRepository, &'a Path)> {
        self.repositories.iter().rev().find_map(|repository| {
            Some((repository, path.strip_prefix(self.place_of(repository)).ok()?))
        })
    }

    /// Whether it is frozen as its bases are, or as it was when it was last sent back.
    pub fn is_unchanged(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| {
            let is_base = |it: &TaskRepository| {
                checkpoint.snapshot(&it.name).is_ok_and(|part| part.tree == it.base.tree)
            };
            self.repositories.iter().all(is_base)
                || self.earlier.last().is_some_and(|it| it.digest == checkpoint.digest)
        })
    }

    pub fn has_open_pull(&self) -> bool {
        self.repositories.iter().any(|it| it.pull.as_ref().is_some_and(Pull::is_open))
    }

    pub fn shown_stage(&self) -> Stage {
        if self.blocked.is_some() { Stage::Blocked } else { self.stage }
    }

    /// Moves to `stage` with a new freeze, or with none. What belonged to the last freeze goes for
    /// good: it does not return when the same content does.
    pub fn refreeze(&mut self, stage: Stage, checkpoint: Option<Checkpoint>) {
        (self.stage, self.checkpoint, self.expires) = (stage, checkpoint, None);
        (self.approvals, self.pass, self.unverified) = (Vec::new(), None, None);
        self.verdicts.clear();
    }
}

impl Purpose {
    /// This, with `other` for what it leaves out.
    pub fn or(self, other: &Self) -> Self {
        let Self { title, requirements, issue } = other.clone();
        Self {
            title: self.title.or(title),
            requirements: self.requirements.or(requirements),
            issue: self.issue.or(issue),
        }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repository, self.number)
    }
}

impl TaskRepository {
    pub fn new(repository: &Repository, base: Base) -> Self {
        Self {
            name: repository.name.clone(),
            within: repository.within().cloned(),
            base_branch: repository.branch().map(str::to_owned),
            base,
            upper: 0,
            promoted: Vec::new(),
            commit: None,
            committed_on: None,
            published: None,
            merged: None,
            theirs: None,
            pull: None,
        }
    }

    /// Whether `repository` is this one, and still follows the same branch.
    pub fn is_for(&self, repository: &Repository) -> bool {
        (&self.name, self.base_branch.as_deref()) == (&repository.name, repository.branch())
    }

    /// Where the task's branch is.
    pub fn tip(&self) -> Option<&ObjectId> {
        self.commit.as_ref().or(self.base.commit.as_ref())
    }

    pub fn is_merged(&self) -> bool {
        self.commit.is_some() && self.merged == self.commit
    }
}
