//! From what root asked for to a workspace's record.

use std::ops::Range;
use std::path::Path;

use super::{Caller, Context};
use crate::error::{Code, Result};
use crate::git::{AsUser, Source};
use crate::names::Name;
use crate::parallel;
use crate::protocol::{RepositorySpec, SubmoduleSpec, WorkspaceSpec};
use crate::records::{Filter, Follows, Placement, Repository, Settings, Workspace};
use crate::rules::callers::Identity;

/// Above the uids that systemd gives to containers, and below those that are negative to some programs.
const SANDBOX_UIDS: Range<u32> = 0x7000_0000..0x7ffe_0000;
const MAX_REPOSITORIES: usize = 64;

/// Checks `spec`, and asks its sources for what it leaves open.
pub(super) fn resolve(
    cx: &Context,
    caller: &Caller,
    mut spec: WorkspaceSpec,
    known: Option<&Workspace>,
) -> Result<Workspace> {
    check(&spec)?;
    cx.executions().check(&spec.policy.resolve()?)?;
    let owner = caller.git_as(&spec.owner);
    spec.repositories.sort_by(|a, b| a.name.cmp(&b.name));
    let mut repositories =
        parallel::map(&spec.repositories, |RepositorySpec { name, source: location, base }| {
            let source = Source::new(location, &owner);
            source.check_format()?;
            // The default branch was settled at registration, whatever is checked out today.
            let same = known.and_then(|known| {
                known.repositories.iter().find(|old| (&old.name, &old.source) == (name, location))
            });
            let follows = Follows::Branch(
                source.base_branch(base.as_deref().or(same.and_then(Repository::branch)))?,
            );
            Ok(Repository {
                name: name.clone(),
                source: location.clone(),
                follows,
                source_filters: source.checkout().map(|checkout| checkout.filters()),
            })
        })?;
    check_release_branch(&spec.settings, &repositories)?;
    spec.submodules.sort_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)));
    let mut places: Vec<_> =
        repositories.iter().map(|repository| repository.name.to_string()).collect();
    for wanted in &spec.submodules {
        repositories.push(submodule(wanted, places.iter().zip(&repositories), &owner)?);
        places.push(wanted.path.clone());
    }
    let mut names = std::collections::BTreeSet::new();
    if let Some(twin) = repositories.iter().find(|repository| !names.insert(&repository.name)) {
        return Err(Code::BadRequest.error(
            format_args!("two repositories are called {}", twin.name),
            "rename one: `--repo NAME=SOURCE`",
        ));
    }

    let WorkspaceSpec { name, owner, commands, settings, agents, filters, policy, origin, .. } =
        spec;
    let uid = known.map_or_else(|| unused_uid(cx), |known| Ok(known.uid))?;
    let (trusted, grants) =
        known.map(|known| (known.trusted.clone(), known.grants.clone())).unwrap_or_default();
    let membership = known.map_or(1, |known| {
        let [old, new] = [&known.repositories, &repositories]
            .map(|all| all.iter().map(|it| (&it.name, it.branch())));
        known.membership + u64::from(old.ne(new))
    });
    Ok(Workspace {
        name,
        uid,
        owner,
        repositories,
        membership,
        commands,
        settings,
        grants,
        agents,
        filters,
        indexers: spec.indexers,
        policy,
        trusted,
        origin,
    })
}

fn check(spec: &WorkspaceSpec) -> Result<()> {
    let refuse = |message: &str, hint: &str| Err(Code::BadRequest.error(message, hint));
    if spec.repositories.is_empty()
        || spec.repositories.len() + spec.submodules.len() > MAX_REPOSITORIES
    {
        return refuse("a workspace has from 1 to 64 repositories", "name each with `--repo`");
    }
    if [&spec.commands.setup, &spec.commands.verify, &spec.settings.integration]
        .into_iter()
        .flatten()
        .any(|command| command.trim().is_empty() || command.contains('\0'))
    {
        return refuse(
            "a setup, verify or integration command is empty, or holds a NUL",
            "give a shell command, or leave it out",
        );
    }
    let Settings { verify_slots, max_rounds, approvals, .. } = spec.settings;
    if [verify_slots, max_rounds, approvals].contains(&0) {
        return refuse(
            "verify_slots, max_rounds and approvals cannot be 0",
            "give 1 or more, or leave it out",
        );
    }
    let matches_nothing = |pattern: &&String| {
        pattern.split('/').any(|name| [".", ".."].contains(&name))
            || pattern.rfind('[') > pattern.rfind(']')
    };
    if let Some(pattern) = spec.settings.protected_paths.iter().find(matches_nothing) {
        return refuse(
            &format!("the protected path {pattern:?} would match nothing"),
            "write it as in a .gitignore, from the top of a repository, such as /infra or *.tf",
        );
    }
    let is_listed = |name: &&Name| spec.repositories.iter().any(|it| it.name == **name);
    if let Some(name) = spec.settings.merge_order.iter().find(|name| !is_listed(name)) {
        return refuse(
            &format!("the merge order has {name}, which is none of the repositories"),
            "list their names, as in `--merge-order lib,app`",
        );
    }
    let stores_as_is = |filter: &Filter| filter.clean.is_none() && filter.process.is_none();
    if let Some((name, _)) = spec
        .filters
        .iter()
        .find(|(_, filter)| **filter != Filter::default() && stores_as_is(filter))
    {
        return refuse(
            &format!("the filter {name} has no clean command, so it would store files as they are"),
            &format!("add `--filter {name}.clean=CMD`, which is `cat` if that is what you want"),
        );
    }
    if let Some(path) = spec
        .filters
        .values()
        .flat_map(|filter| &filter.read)
        .find(|path| path.canonicalize().ok().as_ref() != Some(path))
    {
        return refuse(
            &format!("a filter is to read {}, which is missing or not a real path", path.display()),
            "give the full path, through no symlink",
        );
    }
    Ok(())
}

fn check_release_branch(settings: &Settings, repositories: &[Repository]) -> Result<()> {
    let Some(branch) = settings.release_branch.as_deref() else { return Ok(()) };
    let is_base = repositories.iter().any(|repository| repository.branch() == Some(branch));
    if is_base || !git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) {
        return Err(Code::BadRequest.error(
            format_args!("the release branch {branch:?} is a base branch, or no branch's name"),
            "tasks go to one and releases to another, as with `--base develop --release-branch master`",
        ));
    }
    Ok(())
}

/// `above` has the repositories so far, each with its `REPO/PATH`.
fn submodule<'a>(
    wanted: &SubmoduleSpec,
    above: impl Iterator<Item = (&'a String, &'a Repository)>,
    owner: &AsUser,
) -> Result<Repository> {
    let refuse = |why: &str| {
        Code::BadRequest.error(
            format_args!("the submodule {} {why}", wanted.path),
            "name it as `--submodule REPO/PATH=SOURCE`",
        )
    };
    let inside = above.filter_map(|(place, parent)| {
        Some((parent, wanted.path.strip_prefix(place.as_str())?.strip_prefix('/')?))
    });
    let (parent, path) = inside
        .min_by_key(|(_, path)| path.len())
        .ok_or_else(|| refuse("is in none of the repositories"))?;
    let in_checkout = || {
        Some(format!("{}/{path}", parent.source))
            .filter(|folder| Path::new(folder).join(".git").exists())
    };
    let location = wanted
        .source
        .clone()
        .or_else(in_checkout)
        .ok_or_else(|| refuse("is not checked out in its parent's source"))?;
    let words: Vec<_> = wanted
        .path
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    Ok(Repository {
        name: words.join("-").chars().take(64).collect::<String>().parse()?,
        source_filters: Source::new(&location, owner).checkout().map(|checkout| checkout.filters()),
        source: location,
        follows: Follows::Submodule(Placement {
            parent: parent.name.clone(),
            path: path.to_owned(),
        }),
    })
}

/// Drawn at random, so that two state roots on one host are unlikely to share one.
pub(super) fn unused_uid(cx: &Context) -> Result<u32> {
    loop {
        let uid =
            SANDBOX_UIDS.start + super::random()? as u32 % (SANDBOX_UIDS.end - SANDBOX_UIDS.start);
        let is_taken =
            cx.workspaces(&Identity::ROOT).iter().any(|workspace| workspace.record.uid == uid);
        if !is_taken && !matches!(nix::unistd::User::from_uid(uid.into()), Ok(Some(_))) {
            return Ok(uid);
        }
    }
}
