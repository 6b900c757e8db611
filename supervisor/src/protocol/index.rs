//! Questions to a task's code indexes, and their answers.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::names::{Digest, Name, ObjectId};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexOrder {
    pub verb: IndexVerb,
    /// `None` for all of them, or for the first that has a query.
    pub provider: Option<Name>,
    /// `None` for all of the task's.
    pub repository: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum IndexVerb {
    Status,
    Update,
    Query { name: Name, words: Vec<String> },
}

// Part of an order, as it is typed on the host or in a sandbox.
#[derive(Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct IndexScope {
    /// Only this provider [default: all, or the first that has the query]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Only this repository
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IndexReport {
    /// One for each provider and repository.
    pub indexes: Vec<IndexInfo>,
    /// Only from `status`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<QueryInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IndexInfo {
    pub provider: Name,
    pub repository: Name,
    /// `None` if nothing is built yet.
    pub revision: Option<Revision>,
    /// Whether the task held just that content once the answer was ready.
    pub fresh: bool,
    /// Why it is stale, and what to do about that.
    pub advice: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

/// The content from which an index was built.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// `None` for the base itself.
    pub checkpoint: Option<Digest>,
    pub base: Option<ObjectId>,
    pub tree: ObjectId,
}

/// What a provider printed about files that an agent wrote, so no more than text.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    pub truncated: bool,
    /// How the query ended, if it failed.
    pub failure: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueryInfo {
    pub provider: Name,
    pub name: Name,
    pub about: String,
}

impl IndexScope {
    pub fn order(self, verb: IndexVerb) -> Result<IndexOrder> {
        let named = |name: Option<String>| name.map(|name| name.parse()).transpose();
        Ok(IndexOrder {
            verb,
            provider: named(self.provider)?,
            repository: named(self.repository)?,
        })
    }
}

impl IndexReport {
    /// Whether a query failed in every repository. Some providers fail where they find nothing.
    pub fn has_failed(&self) -> bool {
        self.indexes.iter().all(|it| it.answer.as_ref().is_some_and(|it| it.failure.is_some()))
    }
}
