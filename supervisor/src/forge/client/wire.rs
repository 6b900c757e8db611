//! As much of the forges' replies as is read. GitHub and Gitea name most of it alike.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::forge::job::{Found, Remark};
use crate::names::ObjectId;
use crate::records::{CheckState, PullState};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    /// To both forges, a pull request is an issue too.
    pub pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
    html_url: String,
    state: String,
    merged_at: Option<IgnoredAny>,
    pub title: String,
    pub body: Option<String>,
    pub head: Head,
    pub base: Base,
    #[serde(default)]
    pub draft: bool,
    pub mergeable: Option<bool>,
    /// Only on GitHub.
    pub mergeable_state: Option<String>,
}

#[derive(Deserialize)]
pub struct Head {
    /// Gitea changes `ref` once the branch is deleted. GitHub has `OWNER:` before this.
    label: String,
    pub sha: ObjectId,
    repo: Option<Identified>,
}

#[derive(Deserialize)]
pub struct Base {
    #[serde(rename = "ref")]
    pub branch: String,
    repo: Identified,
}

#[derive(PartialEq, Deserialize)]
struct Identified {
    id: u64,
}

#[derive(Deserialize)]
pub struct Status {
    pub context: String,
    #[serde(alias = "status")]
    state: String,
    pub description: Option<String>,
}

/// A review, or a comment on a pull request or on one of its lines.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub user: Option<User>,
    body: Option<String>,
    path: Option<String>,
    /// Of a review.
    state: Option<String>,
    /// Only on GitHub.
    pub author_association: Option<String>,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    /// Lines on Gitea, and places in the diff on GitHub.
    pub position: Option<u64>,
    pub original_position: Option<u64>,
    /// Of a review on Gitea.
    pub comments_count: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
pub struct User {
    login: String,
}

impl Pull {
    pub fn state(&self) -> PullState {
        match (&self.merged_at, self.state.as_str()) {
            (Some(_), _) => PullState::Merged,
            (None, "open") => PullState::Open,
            _ => PullState::Closed,
        }
    }

    /// Anyone can open one from a fork's branch of the same name.
    pub fn is_from(&self, branch: &str) -> bool {
        self.head.repo.as_ref() == Some(&self.base.repo)
            && self.head.label.rsplit(':').next() == Some(branch)
    }

    pub fn found(self) -> Found {
        let (state, Self { number, html_url: url, head, base, .. }) = (self.state(), self);
        Found { number, url, state, head: head.sha, base: base.branch }
    }
}

impl Status {
    pub fn state(&self) -> CheckState {
        match self.state.as_str() {
            "success" | "skipped" => CheckState::Success,
            "pending" => CheckState::Pending,
            _ => CheckState::Failure,
        }
    }
}

impl Comment {
    /// Its author has not sent it yet.
    pub fn is_draft(&self) -> bool {
        self.state.as_deref() == Some("PENDING")
    }

    /// `None` if it says nothing. Ids are unique only within a `kind`.
    pub fn remark(self, kind: &str, line: Option<u64>, is_member: bool) -> Option<Remark> {
        let objects =
            matches!(self.state.as_deref(), Some("CHANGES_REQUESTED" | "REQUEST_CHANGES"));
        let (is_sent, said) = (!self.is_draft(), self.body.filter(|body| !body.trim().is_empty()));
        Some(Remark {
            text: said.or(objects.then(|| "Changes are requested.".into())).filter(|_| is_sent)?,
            id: format!("{kind}-{}", self.id),
            author: self.user?.login,
            is_member,
            path: self.path.unwrap_or_default(),
            line: line.unwrap_or_default(),
        })
    }
}

/// As one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
