//! Making a new state root of a backup, before any supervisor runs there.

use std::fs::{self, File};
use std::path::Path;

use super::{host, start};
use crate::error::{Cannot, Code, Result};
use crate::files::{archive, open_to_one_user};
use crate::records::{Accounts, Event, Stage, Workspace};
use crate::state_root::StateRoot;
use crate::store::{self, Stamp, Store};

/// Returns what it had to change for this host.
pub fn restore(root: &StateRoot, backup: &Path) -> Result<Vec<String>> {
    host::requirements().into_iter().try_for_each(|(_, found)| found.map(drop))?;
    let backup = backup.canonicalize().map_err(|cause| {
        Code::NotFound.error(format_args!("{}: {cause}", backup.display()), "name a backup's file")
    })?;
    let mut present = fs::read_dir(root.path()).into_iter().flatten().flatten();
    if present.any(|entry| entry.file_name() != "lost+found") {
        return Err(Code::Conflict.error(
            format_args!("{} is not empty", root.path().display()),
            "nothing was changed: set LEASEHOLD_ROOT to a new folder",
        ));
    }
    rustix::process::umask(0o022.into());
    let (root, lock) = start::claim(root)?;
    // Without its mark, no supervisor takes a root that is only half restored.
    fs::remove_file(root.mark()).and_then(|()| lock.sync_all()).cannot("unmark the state root")?;
    let notes = unpack(&root, &backup).map_err(|error| match error.code {
        Code::Unsupported => error,
        _ => error.with_hint(format_args!("remove {}, and try again", root.path().display())),
    })?;
    rustix::fs::syncfs(&lock).cannot("sync the state root")?;
    File::create(root.mark()).and_then(|_| lock.sync_all()).cannot("mark the state root")?;
    Ok(notes)
}

fn unpack(root: &StateRoot, backup: &Path) -> Result<Vec<String>> {
    let incomplete = |cause: String| {
        Code::Damaged.error(format_args!("{} is not a whole backup: {cause}", backup.display()), "")
    };
    let is_partial = archive::unpack(backup, root.path()).map_err(|error| match error.code {
        Code::Failed => incomplete(error.message),
        _ => error,
    })?;
    store::check_format(&root.state())?;
    let list = root.path().join(Accounts::FILE);
    let accounts = fs::read(&list).ok().and_then(|text| serde_json::from_slice(&text).ok());
    let accounts = accounts.ok_or_else(|| incomplete("its end is missing".into()))?;
    fs::remove_file(list).cannot("remove the list of users")?;

    let (store, mut notes) = (Store::open(&root.state())?, Vec::new());
    notes.extend(is_partial.then(|| "left out the files whose paths are over 4,096 bytes".into()));
    // `fsck` reports those that are damaged.
    for workspace in store.workspaces()?.into_iter().flatten() {
        let workspace = renumber(root, &store, &accounts, workspace, &mut notes)?;
        // A folder of other users' would otherwise be open to whoever has the old owner's uid.
        open_to_one_user(&root.git_dirs(&workspace.name), workspace.owner.uid)
            .cannot("admit the owner")?;
    }
    Ok(notes)
}

/// Gives each right to whoever has its holder's name here, and else to nobody.
fn renumber(
    root: &StateRoot,
    store: &Store,
    accounts: &Accounts,
    old: Workspace,
    notes: &mut Vec<String>,
) -> Result<Workspace> {
    let (mut new, stamp) = (old.clone(), Stamp { uid: 0, at: start::now() });
    relocate(root, &mut new);
    new.owner = accounts.owner_here(&old.owner);
    if new.owner.uid != old.owner.uid {
        let (name, owner) = (&old.name, &new.owner);
        notes.push(format!(
            "{name} was uid {}'s, and is now {}'s, uid {}",
            old.owner.uid, owner.name, owner.uid
        ));
    }
    new.grants.retain_mut(|grant| {
        let here = accounts.here(grant.to).inspect(|here| grant.to = *here);
        let unknown = || {
            format!(
                "{} lost a grant, as this host lacks its holder: {}",
                old.name,
                serde_json::json!(grant)
            )
        };
        notes.extend(here.is_none().then(unknown));
        here.is_some()
    });
    if new != old {
        store.put_workspace(&new, stamp, Event::WorkspaceUpdated)?;
    }
    for mut task in store.tasks(&new.name, |_| true)?.into_iter().flatten() {
        let before = (task.writers.clone(), task.approvals.len());
        task.writers = task.writers.iter().filter_map(|&uid| accounts.uid_here(uid)).collect();
        // Under a new number, one person could give a second approval.
        if task.stage == Stage::Review {
            task.approvals.retain(|approval| accounts.uid_here(approval.uid) == Some(approval.uid));
        }
        if before != (task.writers.clone(), task.approvals.len()) {
            store.put_task(&task, stamp, Event::Repaired)?;
        }
    }
    Ok(new)
}

/// Has `workspace update` read the files that `init` wrote in this root, and not in the old one.
fn relocate(root: &StateRoot, workspace: &mut Workspace) {
    let folder = Path::new("config").join(&workspace.name);
    for value in workspace.origin.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        let old = Path::new(value.as_str().unwrap_or_default());
        let within = folder.join(old.file_name().unwrap_or_default());
        let new = root.path().join(&within);
        if old.ends_with(within) && new.is_file() {
            *value = new.to_string_lossy().into();
        }
    }
}
