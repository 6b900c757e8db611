//! The managed repositories. What came from a source can be fetched again.

use std::collections::BTreeSet;

use super::Repairs;
use crate::actions::bases::UPSTREAM;
use crate::actions::{Caller, Context};
use crate::error::{Code, Error, Result};
use crate::git::{Managed, Source};
use crate::names::{Name, ObjectId};
use crate::records::{Repository, Task, Workspace};

pub fn mend(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    repository: &Repository,
    repairs: &mut Repairs,
) -> Result<()> {
    let name = &repository.name;
    Managed::create(&cx.root.git_dir(&workspace.name, name))?;
    for file in cx.trees.salvage(workspace, name)? {
        repairs.push(format!("set the damaged objects/{file} aside, and kept what was sound"));
    }
    // That may have held the empty tree.
    let managed = Managed::create(&cx.root.git_dir(&workspace.name, name))?;
    for object in managed.set_damaged_lfs_objects_aside()? {
        repairs.push(format!("set the damaged {} aside", object.display()));
    }

    let upstream = managed.kept(UPSTREAM)?;
    let tasks = cx.store.tasks(&workspace.name, |_| true)?.into_iter().flatten();
    let bases = tasks.filter_map(|task| task.repository(name)?.base.commit.clone());
    let bases: BTreeSet<_> = bases.chain(upstream).collect();
    let Some(lacking) = cx.trees.incomplete(workspace, name, Vec::from_iter(bases))?.pop() else {
        return Ok(());
    };
    let wanted = repository.branch().map_or(lacking.to_string(), |it| format!("refs/heads/{it}"));
    let (owner, shared) = (caller.git_as(&workspace.owner), cx.shared.get(workspace.name.clone()));
    let lock = shared.repositories.get(name.clone());
    let _no_fetch = lock.lock();
    cx.transport.fetch_afresh(
        &managed,
        &Source::new(&repository.source, &owner),
        &owner,
        &wanted,
    )?;
    repairs.push("fetched its history again".into());
    Ok(())
}

/// An error for each task that needs an object that is gone.
pub fn losses(cx: &Context, workspace: &Workspace) -> Result<Vec<Error>> {
    let tasks: Vec<_> = cx.store.tasks(&workspace.name, |_| true)?.into_iter().flatten().collect();
    let mut losses = Vec::new();
    for Repository { name, .. } in &workspace.repositories {
        let needs: Vec<_> = tasks.iter().map(|task| (&task.name, needs(cx, task, name))).collect();
        let all: BTreeSet<_> =
            needs.iter().flat_map(|(_, needs)| needs).map(|it| it.0.clone()).collect();
        let incomplete = cx.trees.incomplete(workspace, name, Vec::from_iter(all))?;
        for (task, needs) in needs {
            let lost = needs.into_iter().filter(|(id, _)| incomplete.contains(id));
            let lost = Vec::from_iter(lost.map(|(_, what)| what).collect::<BTreeSet<_>>());
            losses.extend((!lost.is_empty()).then(|| {
                Code::Damaged.error(
                    format_args!(
                        "{}/{task}: objects of {} are missing from {name}",
                        workspace.name,
                        lost.join(", ")
                    ),
                    "its worktree is untouched, and needs no earlier checkpoint. For the rest, \
                     restore a backup, or copy its files to a new task",
                )
            }));
        }
    }
    Ok(losses)
}

/// Each with what it is part of.
fn needs(cx: &Context, task: &Task, repository: &Name) -> Vec<(ObjectId, String)> {
    let mut needs = Vec::new();
    if let Some(pinned) = task.repository(repository) {
        needs.extend(pinned.base.commit.clone().map(|id| (id, "its base".to_owned())));
        needs.extend(pinned.commit.clone().map(|id| (id, "its commit".to_owned())));
    }
    // A record that cannot be read has been reported.
    for checkpoint in cx.store.checkpoints(task).unwrap_or_default() {
        let Ok(it) = checkpoint.snapshot(repository) else { continue };
        let ids = it.base.iter().chain(&it.head).chain([&it.index, &it.tree]);
        needs.extend(
            ids.map(|id| (id.clone(), format!("the checkpoint {}", checkpoint.digest.short()))),
        );
    }
    needs
}
