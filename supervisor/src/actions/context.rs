//! All that actions share.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use leasehold_policies::{Mode, Narrowing, Policy};
use parking_lot::{Mutex, RwLock};

use super::following::Followed;
use super::landed::Watch;
use super::live::Slot;
use super::queue::Queue;
use crate::bell::Alarm;
use crate::cancel::Users;
use crate::error::{Code, Result};
use crate::executions::{Executions, Witness};
use crate::git::{Managed, Transport};
use crate::names::{Digest, Name};
use crate::records::{Event, Task, Time, Workspace, digest_of};
use crate::rules::callers::{Identity, Right};
use crate::state_root::StateRoot;
use crate::store::{Stamp, Store, Subject};
use crate::trees::Trees;

/// All that actions know of the time, so that a test can set it.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

pub struct Context {
    /// By workspace and task. First, so that its sandboxes and mounts go before what made them.
    pub(super) slots: Table<(Name, Name), Slot>,
    pub(super) shared: Table<Name, Shared>,
    workspaces: RwLock<BTreeMap<Name, Arc<Registered>>>,
    /// By uid and agent: held while that login is refreshed.
    pub(super) logins: Table<(u32, Name), Mutex<()>>,
    pub(super) verifies: Arc<Queue>,
    /// Raised for good at a shutdown.
    pub(super) closing: Alarm,
    pub(super) default_policy: (Policy, Digest),
    pub(super) transport: Transport,
    clock: Clock,
    pub root: StateRoot,
    pub store: Arc<Store>,
    pub trees: Trees,
}

/// A workspace, with its policy resolved.
#[derive(Clone)]
pub struct Registered {
    pub record: Workspace,
    pub policy: Policy,
}

impl Registered {
    /// With the policy that the task's bases leave.
    pub(super) fn for_task(&self, task: &Task) -> Cow<'_, Self> {
        self.narrowed(&task.narrowings)
    }

    pub(super) fn narrowed(&self, narrowings: &[Narrowing]) -> Cow<'_, Self> {
        if narrowings.is_empty() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Self { record: self.record.clone(), policy: self.policy.narrowed(narrowings) })
    }

    pub fn policy_digest(&self) -> Digest {
        digest_of(&self.policy)
    }
}

/// What the tasks of one workspace share.
#[derive(Default)]
pub(super) struct Shared {
    /// Held to change the workspace's record.
    pub record: Mutex<()>,
    /// Held to fetch into a repository, or check it out.
    pub repositories: Table<Name, Mutex<()>>,
    /// By uid and idempotency key: held while that job runs.
    pub jobs: Table<(u32, String), Mutex<()>>,
    /// Held while setup runs.
    pub setup: Mutex<()>,
    /// Read while layers are on their way into a record, and written to reclaim any.
    pub layers: RwLock<()>,
    /// Whether layers were reclaimed since any could last have fallen out of use.
    pub is_tidy: AtomicBool,
    /// When its retention setting was last applied.
    pub swept: AtomicU64,
    pub watch: Mutex<Watch>,
    pub followed: Mutex<Followed>,
    /// Held while a release is made.
    pub release: Mutex<()>,
    /// The calls that are under way, each with the right that it took.
    pub calls: Arc<Users<(Identity, Right)>>,
}

/// A value for each key, made on first use.
pub(super) struct Table<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> Table<K, V> {
    pub fn get(&self, key: K) -> Arc<V> {
        Arc::clone(self.0.lock().entry(key).or_default())
    }

    /// Removes the values that nobody holds, if `is_blank` says that a new one would do as well.
    pub fn forget(&self, is_blank: impl Fn(&V) -> bool) {
        self.0.lock().retain(|_, value| Arc::strong_count(value) > 1 || !is_blank(value));
    }

    pub fn peek(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).cloned()
    }

    pub fn all(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<V>> {
        self.0
            .lock()
            .iter()
            .filter(|(key, _)| wanted(key))
            .map(|(_, value)| Arc::clone(value))
            .collect()
    }
}

impl Context {
    pub fn new(root: StateRoot, store: Store, trees: Trees, clock: Clock) -> Result<Self> {
        let default = leasehold_policies::Sources::default().resolve()?;
        let digest = digest_of(&default);
        let cx = Self {
            slots: Table::default(),
            shared: Table::default(),
            workspaces: RwLock::default(),
            logins: Table::default(),
            verifies: Arc::default(),
            closing: Alarm::new()?,
            default_policy: (default, digest),
            transport: Transport::new(&root)?,
            clock,
            root,
            store: Arc::new(store),
            trees,
        };
        for record in cx.store.workspaces()? {
            if let Err(error) = record.and_then(|record| cx.remember(record)) {
                tracing::error!(%error, "a workspace is left out");
            }
        }
        Ok(cx)
    }

    /// Kills every execution, starts no more, and ends every wait.
    pub fn close(&self) -> Result<()> {
        let closed = self.executions().close();
        self.closing.raise();
        closed
    }

    pub fn executions(&self) -> &Executions {
        &self.trees.executions
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    pub fn stamp(&self, uid: u32) -> Stamp {
        Stamp { uid, at: self.now() }
    }

    /// Records the denials of a sandbox that `uid` started.
    pub(super) fn witness(&self, subject: Subject, mode: Mode, uid: u32) -> Witness {
        let (store, clock) = (Arc::clone(&self.store), Arc::clone(&self.clock));
        // The sandbox keeps its policy when the workspace gets another.
        let subject = store.pin(subject);
        Arc::new(move |denial| {
            let _ = store.note(
                Stamp { uid, at: clock() },
                subject.clone(),
                Event::Denied { mode, denial },
            );
        })
    }

    pub fn managed(&self, workspace: &Name, repository: &Name) -> Result<Managed> {
        Managed::open(&self.root.git_dir(workspace, repository))
    }

    /// The caller holds the lock on its record.
    pub(super) fn save_workspace(&self, record: Workspace, uid: u32, event: Event) -> Result<()> {
        self.store.put_workspace(&record, self.stamp(uid), event)?;
        self.remember(record)
    }

    fn remember(&self, record: Workspace) -> Result<()> {
        let workspace = Registered { policy: record.policy.resolve()?, record };
        self.store.cite(&workspace.record.name, workspace.policy_digest());
        self.workspaces.write().insert(workspace.record.name.clone(), Arc::new(workspace));
        Ok(())
    }

    /// Those that `who` may see.
    pub fn workspaces(&self, who: &Identity) -> Vec<Arc<Registered>> {
        self.workspaces
            .read()
            .values()
            .filter(|workspace| who.has(Right::Read, &workspace.record))
            .cloned()
            .collect()
    }

    pub fn workspace(&self, who: &Identity, name: &Name) -> Result<Arc<Registered>> {
        let found = self
            .workspaces
            .read()
            .get(name)
            .filter(|workspace| who.has(Right::Read, &workspace.record))
            .cloned();
        found.ok_or_else(|| {
            Code::NotFound.error(
                format_args!("there is no workspace {name}"),
                "`leasehold workspace list` shows those that exist",
            )
        })
    }

    /// The workspace that was named, else the one whose source holds one of `folders`, else the only one.
    pub fn pick_workspace(
        &self,
        who: &Identity,
        named: Option<&Name>,
        folders: &[String],
    ) -> Result<Arc<Registered>> {
        if let Some(name) = named {
            return self.workspace(who, name);
        }
        let mut candidates = self.workspaces(who);
        // Of nested sources, the innermost is the repository that the folder is in.
        let depth = |workspace: &Arc<Registered>| {
            let sources = workspace.record.repositories.iter().map(|repository| &repository.source);
            sources
                .filter(|source| folders.iter().any(|folder| Path::new(folder).starts_with(source)))
                .map(String::len)
                .max()
        };
        let deepest = candidates.iter().map(depth).max();
        candidates.retain(|workspace| Some(depth(workspace)) == deepest);
        match &candidates[..] {
            [only] => Ok(Arc::clone(only)),
            [] => Err(Code::NotFound.error(
                "there is no workspace yet",
                "run `leasehold init` in your repository, or use `leasehold workspace add`",
            )),
            several => {
                let names: Vec<_> = several
                    .iter()
                    .take(8)
                    .map(|workspace| workspace.record.name.as_str())
                    .collect();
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
