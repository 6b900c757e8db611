//! `backup`: one moment of the state root, as a tar archive, while the supervisor goes on.
//!
//! That moment is the copy of the database. Each task's turn is held from before it until the task's
//! files are archived. Objects and layers never change, so they need only stay until their turn.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::turn::{Manner, Place};
use super::{Caller, Context, Registered};
use crate::cancel;
use crate::error::{Cannot, Code, Result};
use crate::files::archive::{Archive, Changes};
use crate::files::remove_tree;
use crate::git::Managed;
use crate::names::Name;
use crate::protocol::BackupInfo;
use crate::records::{Accounts, Grantee};
use crate::rules::callers::Identity;

/// How often it starts again because a task or a workspace was added meanwhile.
const ATTEMPTS: usize = 20;

/// By workspace and task.
type Turns = BTreeMap<(Name, Name), Place>;

pub fn backup(cx: &Context, caller: &Caller) -> Result<BackupInfo> {
    let file = caller.descriptors.lock().next().map(File::from);
    let file = file.filter(|file| file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0));
    let mut archive = Archive(file.ok_or_else(|| {
        Code::BadRequest.error("no empty file came with the request", "use `leasehold backup FILE`")
    })?);
    let (root, workspaces, own) =
        (cx.root.path(), cx.workspaces(&Identity::ROOT), cx.trees.scratch()?);
    let shared: Vec<_> =
        workspaces.iter().map(|it| cx.shared.get(it.record.name.clone())).collect();
    let _layers_stay: Vec<_> = shared.iter().map(|shared| shared.layers.read()).collect();
    let within = |path: PathBuf| path.strip_prefix(root).map(Path::to_owned).unwrap_or_default();

    // Before the database, so that the signed head names no entry that the copy lacks.
    cx.store.head()?;
    archive.add(root, &["state/audit".into()], &[], Changes::Harmless)?;
    let turns = copy_database(cx, caller, &workspaces, &own.path().join("state"))?;
    let (tasks, accounts) = (turns.len(), accounts(cx, &workspaces)?);
    let objects = ["git/*/*/objects", "git/*/*/lfs", "git/*/*/worktrees", "git/*/*.afresh"];
    archive.add(root, &["git".into(), "config".into()], &objects, Changes::Harmless)?;

    // Writers first, as a lease cannot be renewed or stopped while its task is held.
    let mut turns = Vec::from_iter(turns);
    turns.sort_by_cached_key(|(_, place)| place.slot.held.lock().is_none());
    for ((workspace, name), place) in turns {
        caller.progress(format_args!("copying {name}"));
        let writer = place.slot.held.lock().as_ref().map(|held| Arc::clone(&held.writer));
        let _paused = writer.as_ref().map(|writer| writer.pause()).transpose()?;
        let folder = [within(cx.root.task(&workspace, &name))];
        archive.add(root, &folder, &["state/tasks/*/*/[!@]*/work/*"], Changes::Fail)?;
        if caller.is_done_with(cx) {
            return Err(cancel::cancelled());
        }
    }

    caller.progress("copying the objects and layers");
    for workspace in &workspaces {
        for git_dir in cx.trees.git_dirs(&workspace.record.name) {
            let _packs_stay = Managed::open(&git_dir)?.hold_packs()?;
            let parts = ["objects", "lfs"].map(|part| within(git_dir.join(part)));
            archive.add(root, &parts, &[], Changes::Harmless)?;
        }
    }
    archive.add(root, &["state/layers".into(), "state/logs".into()], &[], Changes::Harmless)?;
    fs::write(own.path().join(Accounts::FILE), serde_json::json!(accounts).to_string())
        .cannot("list the users")?;
    archive.add(own.path(), &["state".into(), Accounts::FILE.into()], &[], Changes::Fail)?;
    Ok(BackupInfo { tasks, bytes: archive.finish()? })
}

/// Into `folder`, with the turn of every task that the copy has.
fn copy_database(
    cx: &Context,
    caller: &Caller,
    workspaces: &[Arc<Registered>],
    folder: &Path,
) -> Result<Turns> {
    let (mut turns, mut is_copied) = (Turns::new(), false);
    for _ in 0..ATTEMPTS {
        let held = turns.len();
        for workspace in workspaces.iter().map(|it| &it.record.name) {
            for task in cx.store.summaries(workspace)? {
                if let Entry::Vacant(entry) = turns.entry((workspace.clone(), task.name.clone())) {
                    entry.insert(wait_for_turn(cx, caller, workspace, &task.name)?);
                }
            }
        }
        if cx.workspaces(&Identity::ROOT).len() != workspaces.len() {
            break;
        }
        if is_copied && turns.len() == held {
            return Ok(turns);
        }
        remove_tree(folder)
            .and_then(|()| DirBuilder::new().mode(0o700).create(folder))
            .cannot("create a folder")?;
        cx.store.copy_to(folder)?;
        is_copied = true;
    }
    Err(Code::Busy
        .error("tasks or workspaces were added faster than they could be held still", "try again"))
}

fn wait_for_turn(cx: &Context, caller: &Caller, workspace: &Name, task: &Name) -> Result<Place> {
    loop {
        match cx.place(caller, workspace, task, Manner::Passing) {
            Err(error) if error.code == Code::Busy => {
                caller.progress(format_args!("waiting for {task}"))
            }
            place => return place,
        }
    }
}

/// Everyone whom the records give a right, or bar from one.
fn accounts(cx: &Context, workspaces: &[Arc<Registered>]) -> Result<Accounts> {
    let mut accounts = Accounts::default();
    for Registered { record, .. } in workspaces.iter().map(Arc::as_ref) {
        let tasks = cx.store.tasks(&record.name, |_| true)?.into_iter().flatten();
        let users =
            tasks.flat_map(|task| task.approvals.into_iter().map(|it| it.uid).chain(task.writers));
        let users = users.chain([record.owner.uid]).map(Grantee::User);
        users.chain(record.grants.iter().map(|grant| grant.to)).for_each(|who| accounts.add(who));
    }
    Ok(accounts)
}
