//! What passes between the supervisor and the forge's client. Every order can be given again: the
//! client looks for its result before it acts.

use serde::{Deserialize, Serialize};

use super::Place;
use crate::error::Result;
use crate::names::ObjectId;
use crate::records::{CheckState, MergeMethod, PullState, Time};

/// What the names of Leasehold's own commit statuses start with.
pub const OWN_STATUS: &str = "leasehold/";

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub place: Place,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// Answered by an [`Issue`].
    Issue {
        number: u64,
    },
    /// The same. It was not made before `since`.
    OpenIssue {
        text: Text,
        since: Time,
    },
    /// Answered by a [`Found`].
    Pull {
        number: u64,
    },
    /// The same. One that a person has open for this branch is taken over.
    OpenPull {
        head: String,
        base: String,
        text: Text,
    },
    /// Replaces Leasehold's part of the description, and with `retitle` the title.
    Describe {
        number: u64,
        base: String,
        text: Text,
        retitle: bool,
    },
    Close {
        number: u64,
    },
    /// Answered by a list of [`crate::records::ForgeCheck`].
    Checks {
        commit: ObjectId,
    },
    /// Answered by a list of [`Remark`].
    Remarks {
        number: u64,
    },
    Report {
        commit: ObjectId,
        statuses: Vec<Status>,
    },
    Merge(Merge),
}

#[derive(Serialize, Deserialize)]
pub enum Said {
    /// What it is waiting for.
    Waiting(String),
    Done(Result<serde_json::Value>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Text {
    /// Goes on the first line, where no other text can be.
    pub marker: String,
    pub title: String,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub context: String,
    pub state: CheckState,
    pub description: String,
}

#[derive(Serialize, Deserialize)]
pub struct Merge {
    pub number: u64,
    /// It is refused at any other head, and into any other base.
    pub head: ObjectId,
    pub base: String,
    pub method: MergeMethod,
    /// Only find out whether it would be refused.
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
}

/// A pull request.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub head: ObjectId,
    pub base: String,
}

/// A comment on a pull request, or the text of a review.
#[derive(Serialize, Deserialize)]
pub struct Remark {
    /// Among those of its pull request.
    pub id: String,
    pub author: String,
    /// Whether the author is one of the repository's people. Anyone can comment in a public one.
    pub is_member: bool,
    /// Empty, and 0, where it has none.
    pub path: String,
    pub line: u64,
    pub text: String,
}
