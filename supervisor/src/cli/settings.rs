//! A workspace's [`Settings`], as arguments and as keys of its file.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::args::duration;
use crate::names::Name;
use crate::records::{MergeMethod, Settings, Wish};

#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsArgs {
    /// How many verifies run at once in each repository [default: 2]
    #[arg(long, value_name = "N")]
    pub verify_slots: Option<u32>,
    /// Stop a task for a person after so many failed verifies in a row [default: 3]
    #[arg(long, value_name = "N")]
    pub max_rounds: Option<u32>,
    /// How many people must approve a checkpoint [default: 1]
    #[arg(long, value_name = "N")]
    pub approvals: Option<u32>,
    /// Bar whoever ran a task's writer from approving it
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub independent_approver: Option<bool>,
    /// Keep an approval over a sync in which the base touched none of the task's paths
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub carry_approval: Option<bool>,
    /// Count the verdict of an agent that did not write the task as an approval
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub agent_approval: Option<bool>,
    /// The requests of a writer that are carried out unasked
    #[arg(long, num_args = 0..=1, value_delimiter = ',', value_name = "REQUEST")]
    pub standing: Option<Vec<Wish>>,
    /// A pattern of files to protect besides the usual ones, or with `!` to exempt
    #[arg(long, value_name = "PATTERN")]
    pub protected_path: Vec<String>,
    /// How long a task that has ended keeps its worktree [default: 7d]
    #[arg(long, value_parser = duration, value_name = "TIME")]
    pub retention: Option<Duration>,
    /// How the forge is to merge pull requests [default: merge]
    #[arg(long, value_name = "METHOD")]
    pub merge_method: Option<MergeMethod>,
    /// The repositories whose pull requests are merged first [default: by name]
    #[arg(long, num_args = 0..=1, value_delimiter = ',', value_parser = name, value_name = "REPO")]
    pub merge_order: Option<Vec<Name>>,
    /// The branch to which `release` proposes the base branches
    #[arg(long, value_name = "BRANCH")]
    pub release_branch: Option<String>,
    /// The shell command that must pass before a release [default: the verify command]
    #[arg(long, value_name = "CMD")]
    pub integration: Option<String>,
}

impl SettingsArgs {
    /// Patterns add to the `earlier` ones. The rest replace them.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            verify_slots: self.verify_slots.or(earlier.verify_slots),
            max_rounds: self.max_rounds.or(earlier.max_rounds),
            approvals: self.approvals.or(earlier.approvals),
            independent_approver: self.independent_approver.or(earlier.independent_approver),
            carry_approval: self.carry_approval.or(earlier.carry_approval),
            agent_approval: self.agent_approval.or(earlier.agent_approval),
            standing: self.standing.or(earlier.standing),
            protected_path: [earlier.protected_path, self.protected_path].concat(),
            retention: self.retention.or(earlier.retention),
            merge_method: self.merge_method.or(earlier.merge_method),
            merge_order: self.merge_order.or(earlier.merge_order),
            release_branch: self.release_branch.or(earlier.release_branch),
            integration: self.integration.or(earlier.integration),
        }
    }

    pub fn or_default(self) -> Settings {
        let usual = Settings::default();
        // As a pattern, `./infra` would match nothing.
        let own = self
            .protected_path
            .into_iter()
            .map(|it| it.strip_prefix("./").map(|rest| format!("/{rest}")).unwrap_or(it));
        Settings {
            verify_slots: self.verify_slots.unwrap_or(usual.verify_slots),
            max_rounds: self.max_rounds.unwrap_or(usual.max_rounds),
            approvals: self.approvals.unwrap_or(usual.approvals),
            independent_approver: self.independent_approver.unwrap_or(usual.independent_approver),
            carry_approval: self.carry_approval.unwrap_or(usual.carry_approval),
            agent_approval: self.agent_approval.unwrap_or(usual.agent_approval),
            standing: self.standing.unwrap_or(usual.standing),
            protected_paths: usual.protected_paths.into_iter().chain(own).collect(),
            retention: self.retention.unwrap_or(usual.retention),
            merge_method: self.merge_method.unwrap_or_default(),
            merge_order: self.merge_order.unwrap_or_default(),
            release_branch: self.release_branch,
            integration: self.integration,
        }
    }
}

fn name(text: &str) -> Result<Name, String> {
    text.trim().parse().map_err(|error: crate::error::Error| error.message)
}

/// For a time in a file.
pub fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(&String::deserialize(from)?).map(Some).map_err(serde::de::Error::custom)
}
