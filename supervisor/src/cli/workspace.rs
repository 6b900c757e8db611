//! From arguments and a workspace file to a workspace's spec.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::client::{self, Client};
use super::init::Owner;
use super::settings::SettingsArgs;
use super::{files, forges, index};
use crate::error::{Cannot, Code, Error, Result};
use crate::names::Name;
use crate::protocol::{Reply, RepositorySpec, Request, SubmoduleSpec, WorkspaceSpec};
use crate::records::{Agent, Commands, Filter, MergeMethod, User, Wish};

// The supervisor keeps these, so that `workspace update` can start from them.
#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceArgs {
    pub name: Option<String>,
    /// A repository; REPO defaults to the last part of the path, less `.git`
    #[arg(long, num_args = 1.., value_name = "[REPO=]URL_OR_PATH")]
    repo: Vec<String>,
    /// A submodule to check out [default SOURCE: its folder in the parent's checkout]
    #[arg(long, value_name = "REPO/PATH[=SOURCE]")]
    submodule: Vec<String>,
    /// The branch on which tasks are based [default: each repository's default branch]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The shell command whose ignored output every task starts with
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// A pattern of files that setup reads, beyond the usual manifests and lock files
    #[arg(long, value_name = "PATTERN")]
    setup_input: Vec<String>,
    /// The shell command that must pass before a commit
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// A git filter's driver: KEY is clean, smudge, process or read; `NAME=none` skips the filter
    #[arg(long, value_name = "NAME.KEY=VALUE")]
    filter: Vec<String>,
    /// An index provider: ctags, gitnexus, codebase-memory-mcp or a file; `none` drops earlier ones
    #[arg(long, value_name = "NAME_OR_FILE")]
    index: Vec<PathBuf>,
    /// Who may use it without sudo, and as whom git fetches, signs and pushes [default: whoever ran sudo]
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// A github, gitea or forgejo server that has the repositories; `none` drops earlier ones
    #[arg(long, value_name = "KIND[=URL][,token-file=FILE]")]
    forge: Vec<String>,
    /// A policy file [default: the built-in `default`]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// An adapter for an agent, besides the built-in codex and claude or in place of one
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Take all of this from a TOML file; other arguments override it
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Whoever ran sudo to register it.
    #[arg(skip)]
    invoker: Option<User>,
}

/// Paths in it are relative to the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkspaceFile {
    name: Option<String>,
    #[serde(alias = "repo")]
    repos: Vec<String>,
    submodules: Vec<String>,
    base: Option<String>,
    setup: Option<String>,
    setup_inputs: Vec<String>,
    verify: Option<String>,
    filter: BTreeMap<Name, Filter>,
    agents: Vec<PathBuf>,
    indexes: Vec<PathBuf>,
    owner: Option<String>,
    #[serde(alias = "forge")]
    forges: Vec<String>,
    policy: Option<PathBuf>,
    // As in `SettingsArgs`: `serde(flatten)` would lose the lines of errors.
    verify_slots: Option<u32>,
    max_rounds: Option<u32>,
    approvals: Option<u32>,
    independent_approver: Option<bool>,
    carry_approval: Option<bool>,
    agent_approval: Option<bool>,
    standing: Option<Vec<Wish>>,
    protected_paths: Vec<String>,
    #[serde(deserialize_with = "super::settings::time")]
    retention: Option<std::time::Duration>,
    merge_method: Option<MergeMethod>,
    merge_order: Option<Vec<Name>>,
    release_branch: Option<String>,
    integration: Option<String>,
}

impl WorkspaceArgs {
    pub fn from_file(file: PathBuf) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    pub fn add(self) -> Result<Request> {
        let Owner { uid, gid, name, home, .. } = Owner::from_environment()?;
        Self { invoker: Some(User::new(uid, gid, name, home)), ..self.anchored()? }
            .spec()
            .map(Request::WorkspaceAdd)
    }

    /// Submodules, patterns and filters add to those that were given before. The rest replace them.
    pub fn update(self, client: &Client) -> Result<Request> {
        let (Reply::Workspaces(all), _) = client.call(Request::WorkspaceList)? else {
            return Err(client::out_of_turn());
        };
        let wanted = self.name.clone().or(client.workspace.as_ref().map(Name::to_string));
        let here = std::env::current_dir().unwrap_or_default();
        let found = all.iter().find(|known| {
            let holds_here =
                || known.repositories.iter().any(|repository| here.starts_with(&repository.source));
            wanted
                .as_ref()
                .map_or_else(|| all.len() == 1 || holds_here(), |name| name == known.name.as_str())
        });
        let known = found.ok_or_else(|| {
            Code::NotFound
                .error("name a workspace that exists", "`leasehold workspace list` shows them")
        })?;
        let old: Self = serde_json::from_value(known.origin.clone())
            .map_err(|_| Code::Denied.error("only root may do that", "run this with sudo"))?;
        let new = self.anchored()?;
        let merged = Self {
            name: Some(known.name.to_string()),
            repo: if new.repo.is_empty() { old.repo } else { new.repo },
            submodule: [old.submodule, new.submodule].concat(),
            base: new.base.or(old.base),
            setup: new.setup.or(old.setup),
            setup_input: [old.setup_input, new.setup_input].concat(),
            verify: new.verify.or(old.verify),
            filter: [old.filter, new.filter].concat(),
            index: [old.index, new.index].concat(),
            owner: new.owner.or(old.owner),
            forge: [old.forge, new.forge].concat(),
            policy: new.policy.or(old.policy),
            agent: [old.agent, new.agent].concat(),
            settings: new.settings.over(old.settings),
            file: new.file.or(old.file),
            invoker: old.invoker,
        };
        merged.spec().map(Request::WorkspaceUpdate)
    }

    /// The same, with no path that depends on the current folder.
    fn anchored(mut self) -> Result<Self> {
        for text in &mut self.repo {
            let RepositorySpec { name, source, .. } = repository(text, Path::new(""), None)?;
            *text = format!("{name}={source}");
        }
        for text in &mut self.submodule {
            if let SubmoduleSpec { path, source: Some(source) } = submodule(text, Path::new(""))? {
                *text = format!("{path}={source}");
            }
        }
        self.agent.iter_mut().for_each(|path| *path = files::absolute_file(path));
        self.forge.iter_mut().for_each(|text| *text = forges::anchored(text));
        self.index.iter_mut().for_each(|path| *path = index::absolute(path));
        let [policy, file] =
            [&self.policy, &self.file].map(|path| path.as_deref().map(files::absolute));
        Ok(Self { policy, file, ..self })
    }

    fn spec(self) -> Result<Box<WorkspaceSpec>> {
        let origin = serde_json::to_value(&self).cannot("keep these arguments")?;
        let mut file: WorkspaceFile =
            self.file.as_deref().map(files::toml).transpose()?.unwrap_or_default();
        let beside = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let name = self.name.or(file.name).ok_or_else(|| {
            Code::BadRequest.error(
                "the workspace has no name",
                "give one after `workspace add`, or as `name` in the file",
            )
        })?;
        let (repos, base) =
            (if self.repo.is_empty() { file.repos } else { self.repo }, self.base.or(file.base));
        let mut submodules = BTreeMap::new();
        for text in file.submodules.iter().chain(&self.submodule) {
            let spec = submodule(text, beside)?;
            submodules.insert(spec.path.clone(), spec);
        }
        self.filter.iter().try_for_each(|text| add_filter(&mut file.filter, text))?;
        let mut agents = BTreeMap::new();
        for path in file.agents.iter().map(|path| beside.join(path)).chain(self.agent) {
            let agent: Agent = files::extended(&path, &crate::rules::agents::BUILT_IN)?;
            agents.insert(agent.name.clone(), agent);
        }
        let in_file = SettingsArgs {
            verify_slots: file.verify_slots,
            max_rounds: file.max_rounds,
            approvals: file.approvals,
            independent_approver: file.independent_approver,
            carry_approval: file.carry_approval,
            agent_approval: file.agent_approval,
            standing: file.standing,
            protected_path: file.protected_paths,
            retention: file.retention,
            merge_method: file.merge_method,
            merge_order: file.merge_order,
            release_branch: file.release_branch,
            integration: file.integration,
        };
        let policy = self.policy.or(file.policy.map(|path| files::beside(beside, path)));
        let policy = files::policy(policy.as_deref())?;
        let forges = forges::forges(&[file.forges, self.forge].concat(), beside, &policy)?;
        Ok(Box::new(WorkspaceSpec {
            name: name.parse()?,
            repositories: repos
                .iter()
                .map(|text| repository(text, beside, base.clone()))
                .collect::<Result<_>>()?,
            submodules: submodules.into_values().collect(),
            owner: User { forges, ..user(self.owner.or(file.owner), self.invoker)? },
            commands: Commands {
                setup: self.setup.or(file.setup),
                setup_inputs: [file.setup_inputs, self.setup_input].concat(),
                verify: self.verify.or(file.verify),
            },
            settings: self.settings.over(in_file).or_default(),
            agents: agents.into_values().collect(),
            filters: file.filter,
            indexers: index::indexers(beside, &[file.indexes, self.index].concat())?,
            policy,
            origin,
        }))
    }
}

/// From `[REPO=]URL_OR_PATH`.
fn repository(text: &str, folder: &Path, base: Option<String>) -> Result<RepositorySpec> {
    let named = text.split_once('=').filter(|(name, _)| !name.contains(['/', ':']));
    let source = source(named.map_or(text, |(_, location)| location), folder)?;
    let last = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let name = match named {
        Some((name, _)) => name.parse()?,
        None => last.trim_end_matches(".git").parse().map_err(|error: Error| {
            error.with_hint("give the repository a name of letters, digits, `.`, `_` and `-`: `--repo NAME=SOURCE`")
        })?,
    };
    Ok(RepositorySpec { name, source, base })
}

/// From `REPO/PATH[=SOURCE]`.
fn submodule(text: &str, folder: &Path) -> Result<SubmoduleSpec> {
    let (path, location) =
        text.split_once('=').map_or((text, None), |(path, location)| (path, Some(location)));
    Ok(SubmoduleSpec {
        path: path.trim_end_matches('/').to_owned(),
        source: location.map(|location| source(location, folder)).transpose()?,
    })
}

fn source(location: &str, folder: &Path) -> Result<String> {
    match folder.join(location.strip_prefix("file://").unwrap_or(location)).canonicalize() {
        Ok(path) => Ok(path.to_string_lossy().trim_end_matches("/.git").to_owned()),
        Err(_) if location.contains(':') => Ok(location.to_owned()),
        Err(cause) => Err(Code::NotFound.error(
            format_args!("cannot find the repository {location}: {cause}"),
            "give the path of a git repository, or its URL",
        )),
    }
}

/// From `NAME.KEY=VALUE` or `NAME=none`.
fn add_filter(filters: &mut BTreeMap<Name, Filter>, text: &str) -> Result<()> {
    let malformed = || {
        let hint = "write `NAME.clean=CMD`, `NAME.smudge=CMD`, `NAME.process=CMD`, `NAME.read=PATH` or `NAME=none`";
        Code::BadRequest.error(format_args!("cannot read `--filter {text}`"), hint)
    };
    let (left, value) = text.split_once('=').ok_or_else(malformed)?;
    if value == "none" {
        filters.insert(left.parse()?, Filter::default());
        return Ok(());
    }
    let (name, key) = left.rsplit_once('.').ok_or_else(malformed)?;
    let filter = filters.entry(name.parse()?).or_default();
    match key {
        "clean" => filter.clean = Some(value.into()),
        "smudge" => filter.smudge = Some(value.into()),
        "process" => filter.process = Some(value.into()),
        "read" => filter.read.push(value.into()),
        _ => return Err(malformed()),
    }
    Ok(())
}

/// The user with this name or uid, or else `invoker`.
fn user(named: Option<String>, invoker: Option<User>) -> Result<User> {
    let uid =
        named.as_ref().and_then(|named| named.parse::<u32>().ok()).filter(|&uid| uid != u32::MAX);
    if let Some(invoker) = invoker.filter(|invoker| {
        named.as_ref().is_none_or(|named| *named == invoker.name) || uid == Some(invoker.uid)
    }) {
        return Ok(invoker);
    }
    let named = named.unwrap_or_default();
    let listed = uid.map_or_else(
        || nix::unistd::User::from_name(&named),
        |uid| nix::unistd::User::from_uid(uid.into()),
    );
    match (listed.ok().flatten(), uid) {
        (Some(user), _) => Ok(User::new(user.uid.into(), user.gid.into(), user.name, user.dir)),
        (None, Some(uid)) => Ok(User::new(uid, uid, named, "/nonexistent".into())),
        (None, None) => Err(Code::NotFound
            .error(format_args!("there is no user {named:?}"), "give a user's name, or a uid")),
    }
}
