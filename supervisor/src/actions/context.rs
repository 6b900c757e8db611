//! All that actions share.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold_policies::Policy;
use parking_lot::Mutex;

use super::turn::Slot;
use crate::error::{Code, Result};
use crate::executions::Executions;
use crate::git::Managed;
use crate::names::Name;
use crate::records::{Task, Time, Workspace};
use crate::state_root::StateRoot;
use crate::store::{Stamp, Store};
use crate::trees::Trees;

pub struct Context {
    /// By workspace and task. First, so that its sandboxes and mounts go before what made them.
    pub(super) slots: Table<(Name, Name), Slot>,
    /// Held for shared administration: by workspace and repository, or for a whole workspace.
    pub(super) locks: Table<(Name, Option<Name>), Mutex<()>>,
    workspaces: Mutex<HashMap<Name, Arc<Registered>>>,
    pub(super) default_policy: Policy,
    pub root: StateRoot,
    pub store: Store,
    pub trees: Trees,
}

/// A workspace, with its policy resolved.
pub struct Registered {
    pub record: Workspace,
    pub policy: Policy,
}

/// A value for each key, made on first use.
pub(super) struct Table<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K: Eq + Hash, V: Default> Table<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, key: K) -> Arc<V> {
        Arc::clone(self.0.lock().entry(key).or_default())
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        self.0.lock().values().cloned().collect()
    }
}

impl Context {
    pub fn new(root: StateRoot, store: Store, trees: Trees) -> Result<Self> {
        let default_policy = leasehold_policies::Sources::default().resolve()?;
        Ok(Self {
            slots: Table::new(),
            locks: Table::new(),
            workspaces: Mutex::default(),
            default_policy,
            root,
            store,
            trees,
        })
    }

    pub fn executions(&self) -> &Executions {
        &self.trees.executions
    }

    pub fn now(&self) -> Time {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
    }

    pub fn stamp(&self, uid: u32) -> Stamp {
        Stamp { uid, at: self.now() }
    }

    pub fn managed(&self, workspace: &Name, repository: &Name) -> Result<Managed> {
        Managed::open(&self.root.git_dir(workspace, repository))
    }

    pub fn workspace(&self, name: &Name) -> Result<Arc<Registered>> {
        let mut known = self.workspaces.lock();
        if let Some(workspace) = known.get(name) {
            return Ok(Arc::clone(workspace));
        }
        let record = self.store.workspace(name)?.ok_or_else(|| {
            Code::NotFound.error(
                format_args!("there is no workspace {name}"),
                "`leasehold workspace list` shows those that exist",
            )
        })?;
        let workspace = Arc::new(Registered { policy: record.policy.resolve()?, record });
        known.insert(name.clone(), Arc::clone(&workspace));
        Ok(workspace)
    }

    /// The workspace that was named, else the one whose source holds `folder`, else the only one.
    pub fn pick_workspace(
        &self,
        named: Option<&Name>,
        folder: Option<&str>,
    ) -> Result<Arc<Registered>> {
        if let Some(name) = named {
            return self.workspace(name);
        }
        let mut candidates = self.store.workspaces()?;
        // Of nested sources, the innermost is the repository that the folder is in.
        let depth = |workspace: &Workspace| {
            let sources = workspace.repositories.iter().map(|repository| &repository.source);
            sources
                .filter(|source| folder.is_some_and(|folder| Path::new(folder).starts_with(source)))
                .map(String::len)
                .max()
        };
        let deepest = candidates.iter().map(depth).max();
        candidates.retain(|workspace| Some(depth(workspace)) == deepest);
        match &candidates[..] {
            [only] => self.workspace(&only.name),
            [] => Err(Code::NotFound.error(
                "there is no workspace yet",
                "register one: `leasehold workspace add NAME --repo PATH`",
            )),
            several => {
                let names: Vec<_> =
                    several.iter().take(8).map(|workspace| workspace.name.as_str()).collect();
                Err(Code::BadRequest.error(
                    "there are several workspaces",
                    format_args!("pick one with `-w NAME`: {}", names.join(", ")),
                ))
            }
        }
    }

    pub fn task(&self, workspace: &Name, name: &Name) -> Result<Task> {
        self.store.task(workspace, name)?.ok_or_else(|| {
            Code::NotFound.error(
                format_args!("there is no task {name} in the workspace {workspace}"),
                format_args!("`leasehold status` lists the tasks, and `leasehold task new {name}` creates this one"),
            )
        })
    }
}
