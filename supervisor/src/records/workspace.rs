//! Workspaces: what an operator registered.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use leasehold_policies::Sources;
use serde::{Deserialize, Serialize};

use super::{Agent, Forge, Grant, MergeMethod, Wish};
use crate::error::{Code, Result};
use crate::names::{Digest, Name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub name: Name,
    /// The host uid of its sandboxes, which owns its layers and nothing else.
    pub uid: u32,
    /// Who may use it besides root, and as whom git reads its sources, signs and pushes.
    pub owner: User,
    /// By name, and then the submodules, each after its parent.
    pub repositories: Vec<Repository>,
    /// The revision of `repositories`, which rises when one is added, removed or given another base branch.
    pub membership: u64,
    pub commands: Commands,
    pub settings: Settings,
    pub grants: Vec<Grant>,
    /// Adapters besides the built-in ones, or in their place.
    pub agents: Vec<Agent>,
    pub filters: BTreeMap<Name, Filter>,
    #[serde(default)]
    pub indexers: Vec<super::Indexer>,
    pub policy: Sources,
    /// The digests of the [`Supplied`] commands that a person has approved.
    pub trusted: Vec<Digest>,
    /// The arguments that registered it, for `workspace update` to read their files again.
    pub origin: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    pub home: PathBuf,
    /// Where they sign in, as a workspace's owner.
    #[serde(default)]
    pub forges: Vec<Forge>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub name: Name,
    /// A URL, or an absolute path.
    pub source: String,
    pub follows: Follows,
    /// The filters that the source's own git runs. `None` if it is no checkout, so cannot say.
    pub source_filters: Option<Vec<String>>,
}

/// What decides a repository's base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Follows {
    Branch(String),
    /// The commit that its parent pins.
    Submodule(Placement),
}

/// Where a submodule is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub parent: Name,
    pub path: String,
}

/// How its tasks move on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How many runs of the verify command each repository has at once.
    pub verify_slots: u32,
    /// After so many failed verifies in a row, a task stops for a person.
    pub max_rounds: u32,
    /// How many people must approve a checkpoint.
    pub approvals: u32,
    /// Whether whoever ran a writer of a task is barred from approving it.
    pub independent_approver: bool,
    /// Whether an approval outlasts a sync that leaves the task's change as it was.
    pub carry_approval: bool,
    /// Whether the verdict of an agent that did not write a task counts as an approval.
    pub agent_approval: bool,
    /// The requests of a writer that are carried out with no person's say.
    pub standing: Vec<Wish>,
    /// Patterns, as in a `.gitignore`, of files whose change only a person's own approval lets by.
    pub protected_paths: Vec<String>,
    /// How long a task that has ended keeps its worktree.
    pub retention: Duration,
    #[serde(default)]
    pub merge_method: MergeMethod,
    /// The repositories whose pull requests are merged first.
    #[serde(default)]
    pub merge_order: Vec<Name>,
    /// Where `release` proposes the base branches to go.
    pub release_branch: Option<String>,
    /// The shell command that a release must pass, in place of the verify command.
    pub integration: Option<String>,
}

/// Files that tell an agent, a CI system or Leasehold what to run or whom to ask.
const PROTECTED: &str = ".leasehold.toml .worktreeinclude \
    AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md .agents .claude .codex .cursor .cursorrules \
    GEMINI.md .gemini .mcp.json .devcontainer .husky .lfsconfig \
    .github .gitea .forgejo .gitlab .gitlab-ci.yml .ci .circleci .buildkite .travis.yml .drone.yml \
    .woodpecker* Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml CODEOWNERS";

impl Settings {
    /// Names the protected paths, if a checkpoint can get by without a person's own approval.
    pub fn protection(&self) -> Option<Digest> {
        let is_needed = self.agent_approval || self.carry_approval;
        is_needed.then(|| Digest::of(self.protected_paths.join("\n").as_bytes()))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            verify_slots: 2,
            max_rounds: 3,
            approvals: 1,
            independent_approver: false,
            carry_approval: false,
            agent_approval: false,
            standing: Vec::new(),
            protected_paths: PROTECTED.split_whitespace().map(str::to_owned).collect(),
            retention: Duration::from_hours(7 * 24),
            merge_method: MergeMethod::default(),
            merge_order: Vec::new(),
            release_branch: None,
            integration: None,
        }
    }
}

/// Shell commands, from the operator or from a repository's `.leasehold.toml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    pub setup: Option<String>,
    /// Patterns of the files that setup reads, beyond the usual manifests and lock files.
    #[serde(default)]
    pub setup_inputs: Vec<String>,
    pub verify: Option<String>,
}

/// The commands of each repository that has a `.leasehold.toml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supplied(pub BTreeMap<Name, Commands>);

/// A git filter driver. With no command, files pass through as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub clean: Option<String>,
    pub smudge: Option<String>,
    pub process: Option<String>,
    /// Host paths that the driver needs, such as its key. No agent sees them.
    pub read: Vec<PathBuf>,
}

impl User {
    pub fn new(uid: u32, gid: u32, name: String, home: PathBuf) -> Self {
        Self { uid, gid, name, home, forges: Vec::new() }
    }
}

impl Workspace {
    pub fn repository(&self, name: &Name) -> Result<&Repository> {
        self.repositories.iter().find(|repository| repository.name == *name).ok_or_else(|| {
            Code::NotFound.error(
                format_args!("{name} is no longer part of {}", self.name),
                "add it again with `leasehold workspace update`, or let the task go on without it: `leasehold task refresh TASK`",
            )
        })
    }
}

impl Repository {
    pub fn branch(&self) -> Option<&str> {
        match &self.follows {
            Follows::Branch(branch) => Some(branch),
            Follows::Submodule(_) => None,
        }
    }

    pub fn within(&self) -> Option<&Placement> {
        match &self.follows {
            Follows::Branch(_) => None,
            Follows::Submodule(placement) => Some(placement),
        }
    }
}

impl Supplied {
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::json!(self).to_string().as_bytes())
    }
}

/// A source as it may be shown: without the user name and password that a URL may hold.
pub fn without_credentials(source: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = source.split_once("://") else {
        return source.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", authority.rfind('@').and_then(|at| rest.get(at + 1..)).unwrap_or(rest))
}
