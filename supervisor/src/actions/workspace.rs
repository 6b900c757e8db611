//! `workspace add`, `workspace update` and `workspace list`.

use super::spec::resolve;
use super::{Caller, Context, bases, grants};
use crate::error::{Cannot, Code, Result};
use crate::files::{open_to_one_user, remove_tree};
use crate::git::Managed;
use crate::parallel;
use crate::protocol::{RepositoryInfo, WorkspaceInfo, WorkspaceSpec};
use crate::records::{Event, Repository, Workspace, without_credentials};
use crate::rules::callers::Identity;

/// Repeating it changes nothing.
pub fn add(cx: &Context, caller: &Caller, spec: WorkspaceSpec) -> Result<WorkspaceInfo> {
    let shared = cx.shared.get(spec.name.clone());
    let _held = shared.record.lock();
    let known = cx.workspace(&Identity::ROOT, &spec.name).ok().map(|known| known.record.clone());
    let workspace = resolve(cx, caller, spec, known.as_ref())?;
    let name = &workspace.name;
    match known {
        Some(known)
            if known == (Workspace { origin: known.origin.clone(), ..workspace.clone() }) =>
        {
            return Ok(info(caller, known));
        }
        Some(_) => {
            let hint = format_args!(
                "change it with `leasehold workspace update {name}`, or choose another name"
            );
            return Err(Code::Conflict
                .error(format_args!("the workspace {name} exists, with other settings"), hint));
        }
        None if cx.root.tasks(name).exists() => {
            let message = format!(
                "{} holds tasks that the database does not know",
                cx.root.tasks(name).display()
            );
            return Err(
                Code::Conflict.error(message, "restore the database, or choose another name")
            );
        }
        None => {}
    }
    // With no record and no task, this is at most the clones of an attempt that failed.
    let clear = || {
        cx.store.unset(&format!("cache/{name}/"))?;
        remove_tree(&cx.root.git_dirs(name)).cannot("remove a failed clone")
    };
    clear()?;
    register(cx, caller, &workspace, Event::WorkspaceAdded).or_else(|error| clear().and(Err(error)))
}

/// Tasks keep the repositories, bases and setup output that they pinned.
pub fn update(cx: &Context, caller: &Caller, spec: WorkspaceSpec) -> Result<WorkspaceInfo> {
    let shared = cx.shared.get(spec.name.clone());
    let _held = shared.record.lock();
    let known = cx.workspace(&Identity::ROOT, &spec.name)?;
    let (old, new) = (&known.record, resolve(cx, caller, spec, Some(&known.record))?);
    let fetched = parallel::map(&old.repositories, |repository| {
        cx.managed(&old.name, &repository.name)?.kept(bases::UPSTREAM)
    })?;
    let info = register(cx, caller, &new, Event::WorkspaceUpdated).or_else(|error| {
        // Else `--no-fetch` would start a task from a source that was never registered.
        for (repository, commit) in old.repositories.iter().zip(fetched) {
            let lock = shared.repositories.get(repository.name.clone());
            let (_held, managed) = (lock.lock(), cx.managed(&old.name, &repository.name)?);
            match commit {
                Some(commit) => managed.keep(bases::UPSTREAM, &commit)?,
                None => managed.release(bases::UPSTREAM)?,
            }
        }
        admit_owner(cx, old).and(Err(error))
    })?;
    // It may have another owner.
    grants::enforce(cx, &new).map(|()| info)
}

pub fn list(cx: &Context, caller: &Caller) -> Vec<WorkspaceInfo> {
    cx.workspaces(&caller.who)
        .iter()
        .map(|workspace| info(caller, workspace.record.clone()))
        .collect()
}

fn register(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    event: Event,
) -> Result<WorkspaceInfo> {
    admit_owner(cx, workspace)?;
    for repository in &workspace.repositories {
        Managed::create(&cx.root.git_dir(&workspace.name, &repository.name))?;
    }
    let targets = bases::latest(cx, caller, workspace)?;
    if let Some(missing) = workspace
        .repositories
        .iter()
        .find(|repository| !targets.iter().any(|target| target.repository == *repository))
    {
        let path = missing.within().map_or("", |within| &within.path);
        return Err(Code::NotFound.error(
            format_args!("the base has no submodule at {path}"),
            "`git submodule status` lists those that it has",
        ));
    }
    bases::note_differences(caller, workspace, &targets, true);
    if bases::supplied(workspace, &targets).is_ok_and(|supplied| {
        !supplied.0.is_empty() && !workspace.trusted.contains(&supplied.digest())
    }) {
        caller.note("the commands in .leasehold.toml run only once you have approved them: `leasehold trust`");
    }
    cx.save_workspace(workspace.clone(), caller.uid(), event)?;
    Ok(info(caller, workspace.clone()))
}

/// The owner's git borrows the managed objects.
fn admit_owner(cx: &Context, workspace: &Workspace) -> Result<()> {
    open_to_one_user(&cx.root.git_dirs(&workspace.name), workspace.owner.uid)
        .cannot("let the owner read the managed repositories")
}

pub(super) fn info(
    caller: &Caller,
    Workspace {
        name,
        owner,
        repositories,
        membership,
        commands,
        settings,
        grants,
        policy,
        origin,
        ..
    }: Workspace,
) -> WorkspaceInfo {
    let describe = |repository: &Repository| RepositoryInfo {
        name: repository.name.clone(),
        source: without_credentials(&repository.source),
        base: repository.branch().map(str::to_owned),
        within: repository.within().cloned(),
    };
    let (repositories, origin) = (
        repositories.iter().map(describe).collect(),
        if caller.uid() == 0 { origin } else { Default::default() },
    );
    WorkspaceInfo {
        name,
        owner: owner.name,
        forges: owner.forges,
        repositories,
        setup: commands.setup,
        verify: commands.verify,
        membership,
        settings,
        grants,
        policy: (caller.uid() == 0).then_some(policy),
        origin,
    }
}
