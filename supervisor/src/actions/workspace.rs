//! `workspace add` and `workspace list`.

use std::ops::Range;

use super::{Caller, Context};
use crate::error::{Cannot, Code, Result};
use crate::git::{Managed, Source};
use crate::parallel;
use crate::protocol::{RepositorySpec, WorkspaceInfo, WorkspaceSpec};
use crate::records::{Event, Repository, Workspace, without_credentials};
use crate::trees::remove_tree;

/// Above the uids that systemd gives to containers, and below those that are negative to some programs.
const SANDBOX_UIDS: Range<u32> = 0x7000_0000..0x7ffe_0000;
const MAX_REPOSITORIES: usize = 64;

/// Repeating it changes nothing.
pub fn add(cx: &Context, caller: &Caller<'_>, mut spec: WorkspaceSpec) -> Result<WorkspaceInfo> {
    spec.repositories.sort_by(|a, b| a.name.cmp(&b.name));
    check(&spec)?;
    cx.executions().check(&spec.policy.resolve()?)?;
    let program = cx.root.program();
    let repositories =
        parallel::map(&spec.repositories, |RepositorySpec { name, source, base }| {
            let base =
                Source { location: source, program: &program }.base_branch(base.as_deref())?;
            Ok(Repository { name: name.clone(), source: source.clone(), base })
        })?;

    let lock = cx.locks.get((spec.name.clone(), None));
    let _held = lock.lock();
    let known = cx.store.workspace(&spec.name)?;
    let uid = known.as_ref().map_or_else(|| unused_uid(cx), |known| Ok(known.uid))?;
    let workspace =
        Workspace { name: spec.name, uid, repositories, verify: spec.verify, policy: spec.policy };
    match known {
        None => register(cx, caller, &workspace)?,
        Some(known) if known == workspace => {}
        Some(known) => {
            let message = format_args!("the workspace {} exists, with other settings", known.name);
            return Err(Code::Conflict.error(message, "choose another name"));
        }
    }
    Ok(info(workspace))
}

pub fn list(cx: &Context) -> Result<Vec<WorkspaceInfo>> {
    Ok(cx.store.workspaces()?.into_iter().map(info).collect())
}

fn check(spec: &WorkspaceSpec) -> Result<()> {
    let refuse = |message: &str, hint: &str| Err(Code::BadRequest.error(message, hint));
    if !(1..=MAX_REPOSITORIES).contains(&spec.repositories.len()) {
        return refuse("a workspace has from 1 to 64 repositories", "name each with `--repo`");
    }
    if let Some([twin, _]) = spec.repositories.array_windows().find(|[a, b]| a.name == b.name) {
        return refuse(
            &format!("two repositories are called {}", twin.name),
            "rename one: `--repo NAME=SOURCE`",
        );
    }
    if spec
        .verify
        .as_ref()
        .is_some_and(|command| command.trim().is_empty() || command.contains('\0'))
    {
        return refuse(
            "the verify command is empty, or holds a NUL",
            "give a shell command, or leave it out",
        );
    }
    Ok(())
}

fn register(cx: &Context, caller: &Caller<'_>, workspace: &Workspace) -> Result<()> {
    let (folder, program) = (cx.root.workspace(&workspace.name), cx.root.program());
    if folder.join("tasks").exists() {
        let message =
            format_args!("{} holds tasks that the database does not know", folder.display());
        return Err(Code::Conflict.error(message, "restore the database, or choose another name"));
    }
    // With no record and no task, this is at most the clones of an attempt that failed.
    let clear = || remove_tree(&folder).cannot(format_args!("remove {}", folder.display()));
    clear()?;
    let cloned = parallel::map(&workspace.repositories, |Repository { name, source, base }| {
        let managed = Managed::create(&cx.root.git_dir(&workspace.name, name))?;
        managed.fetch(&Source { location: source, program: &program }, base, || {
            caller.progress(format_args!("cloning {name}"))
        })
    });
    let recorded = cloned.and_then(|_| {
        cx.store.put_workspace(workspace, cx.stamp(caller.uid), &Event::WorkspaceAdded)
    });
    recorded.or_else(|error| clear().and(Err(error)))
}

/// Drawn at random, so that two state roots on one host are unlikely to share one.
pub(super) fn unused_uid(cx: &Context) -> Result<u32> {
    let taken: Vec<_> = cx.store.workspaces()?.iter().map(|workspace| workspace.uid).collect();
    loop {
        let mut random = [0; 4];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
            .cannot("draw a uid")?;
        let uid = SANDBOX_UIDS.start
            + u32::from_ne_bytes(random) % (SANDBOX_UIDS.end - SANDBOX_UIDS.start);
        if !taken.contains(&uid) && !matches!(nix::unistd::User::from_uid(uid.into()), Ok(Some(_)))
        {
            return Ok(uid);
        }
    }
}

fn info(Workspace { name, mut repositories, verify, .. }: Workspace) -> WorkspaceInfo {
    for repository in &mut repositories {
        repository.source = without_credentials(&repository.source);
    }
    WorkspaceInfo { name, repositories, verify }
}
