//! `fsck`: checking the state root, and making again whatever follows from something else.
//!
//! It deletes no work. What it cannot mend it reports, with the way on.

mod layers;
mod objects;
pub(super) mod worktree;

use std::fmt::Display;

use self::layers::Layers;
use super::turn::{Manner, Turn};
use super::{Caller, Context, audit};
use crate::error::{Cannot, Code, Error, Result};
use crate::files::open_to_one_user;
use crate::names::Name;
use crate::protocol::FsckInfo;
use crate::records::{Checkpoint, Workspace};
use crate::rules::callers::Identity;

/// What was done about one thing.
type Repairs = Vec<String>;

pub fn fsck(cx: &Context, caller: &Caller) -> Result<FsckInfo> {
    let mut info = FsckInfo::default();
    caller.progress("checking the database");
    info.check("the database", |repairs| {
        repairs.extend(cx.store.mend_indexes()?.then(|| "rebuilt its indexes".into()));
        repairs.extend(cx.store.mend_settings()?.then(|| "dropped an unreadable cache".into()));
        cx.store.workspaces()?.into_iter().try_for_each(|record| record.map(drop))
    });
    info.check("the audit record", |_| audit::verify(cx, caller, None, &[]).map(drop));
    for workspace in cx.workspaces(&Identity::ROOT) {
        check_workspace(cx, caller, &workspace.record, &mut info)?;
    }
    for (workspace, name) in cx.trees.task_folders() {
        // Its record is written first and removed last, so the order of these two matters.
        let is_unknown = matches!(cx.store.task(&workspace, &name), Ok(None));
        if is_unknown && cx.trees.is_written(&workspace, &name) {
            info.damaged.push(Code::Damaged.error(
                format_args!("state/tasks/{workspace}/{name} holds work, and belongs to no task"),
                "the database may be an older copy: take what you need from there, and remove it",
            ));
        }
    }
    Ok(info)
}

fn check_workspace(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    info: &mut FsckInfo,
) -> Result<()> {
    let (name, shared) = (&workspace.name, cx.shared.get(workspace.name.clone()));
    let _layers_stay = shared.layers.read();
    caller.progress(format_args!("checking {name}"));
    open_to_one_user(&cx.root.git_dirs(name), workspace.owner.uid).cannot("admit the owner")?;
    for repository in &workspace.repositories {
        info.check(format_args!("{name}/{}", repository.name), |repairs| {
            objects::mend(cx, caller, workspace, repository, repairs)
        });
    }
    let mut layers = Layers::new(cx, caller, workspace);
    info.check(name, |repairs| layers.mend_cached(repairs));
    for task in cx.store.summaries(name)? {
        if caller.is_done_with(cx) {
            return Err(crate::cancel::cancelled());
        }
        info.tasks += 1;
        info.check(format_args!("{name}/{}", task.name), |repairs| {
            check_task(cx, caller, workspace, &task.name, (&mut layers, repairs))
        });
    }
    // Last, since a frozen task's worktree may have supplied what its checkpoint lacked.
    info.damaged.extend(objects::losses(cx, workspace).unwrap_or_else(|error| vec![error]));
    Ok(())
}

fn check_task(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    name: &Name,
    (layers, repairs): (&mut Layers<'_>, &mut Repairs),
) -> Result<()> {
    let mut turn = match cx.turn(caller, &workspace.name, name, Manner::Passing) {
        Err(removed) if removed.code == Code::NotFound => return Ok(()),
        turn => turn?,
    };
    let Turn { record, .. } = &turn;
    repairs.extend(cx.store.mend_summary(&record.task)?.then(|| "corrected the board".into()));
    let is_altered = |it: &Checkpoint| {
        Checkpoint::new(it.repositories.clone(), it.membership, Vec::new()).digest != it.digest
    };
    let altered = cx.store.checkpoints(&record.task)?.into_iter().find(is_altered);
    // Even on a layer that could not be checked, the worktree may supply what a checkpoint lacks.
    let layers = layers.mend_task(&mut turn, repairs);
    layers.and(worktree::mend(workspace, &mut turn, repairs))?;
    altered.map_or(Ok(()), |checkpoint| {
        Err(Code::Damaged.error(
            format_args!("the record of its checkpoint {} is damaged", checkpoint.digest.short()),
            "it cannot be restored, and the task can go on without it",
        ))
    })
}

impl FsckInfo {
    /// One thing that fails holds up no other.
    fn check(&mut self, subject: impl Display, check: impl FnOnce(&mut Repairs) -> Result<()>) {
        let mut repairs = Repairs::new();
        self.damaged.extend(check(&mut repairs).err().map(|error: Error| error.about(&subject)));
        self.repaired.extend(repairs.iter().map(|repair| format!("{subject}: {repair}")));
    }
}
