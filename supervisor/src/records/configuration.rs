//! What the record says of a workspace that was added or updated.

use serde::{Deserialize, Serialize};

use super::{Commands, Forge, Grant, Repository, Settings, Workspace, without_credentials};
use crate::names::Digest;

/// Whoever may read the workspace reads this. Its policy's digest is in the entry itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Configuration {
    pub owner: u32,
    pub repositories: Vec<Repository>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forges: Vec<Forge>,
    pub commands: Commands,
    pub settings: Settings,
    pub grants: Vec<Grant>,
    /// Only a digest, as a filter's command may hold its key.
    pub filters: Digest,
    /// Of the adapters that it adds.
    pub agents: Digest,
    pub indexers: Digest,
}

impl Configuration {
    pub fn of(workspace: &Workspace) -> Self {
        let shown = |repository: &Repository| Repository {
            source: without_credentials(&repository.source),
            ..repository.clone()
        };
        Self {
            owner: workspace.owner.uid,
            repositories: workspace.repositories.iter().map(shown).collect(),
            forges: workspace.owner.forges.clone(),
            commands: workspace.commands.clone(),
            settings: workspace.settings.clone(),
            grants: workspace.grants.clone(),
            agents: Digest::of(serde_json::json!(workspace.agents).to_string().as_bytes()),
            indexers: Digest::of(serde_json::json!(workspace.indexers).to_string().as_bytes()),
            filters: Digest::of(serde_json::json!(workspace.filters).to_string().as_bytes()),
        }
    }
}
