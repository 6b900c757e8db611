//! The supervisor's memory. A change and its audit event are one transaction.

mod anchor;
mod chain;
mod check;
mod database;
mod events;
mod evidence;
mod jobs;
mod releases;
mod tasks;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::chain::{Chain, Sealer};
pub use self::database::check_format;
use self::database::{Database, Survives, execute, json};
pub use self::events::{Selection, Stamp, Subject};
pub use self::jobs::JobKey;
use crate::bell::Bell;
use crate::error::{Cannot, Result};
use crate::names::{Digest, Name};
use crate::records::{Configuration, Event, Workspace, digest_of};

pub struct Store {
    /// First, so that it signs the last head while the database is open.
    _sealer: Sealer,
    chain: Arc<Chain>,
    database: Database,
    /// The digest of each workspace's policy, which its entries cite.
    policies: RwLock<HashMap<Name, Digest>>,
    /// Rung after each event.
    pub changed: Bell,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let database = Database::open(folder)?;
        let last = events::last(&database)?;
        let chain = Arc::new(Chain::open(&folder.join("audit"), &database, last)?);
        let _sealer = Sealer::start(Arc::clone(&chain))?;
        Ok(Self { _sealer, chain, database, policies: RwLock::default(), changed: Bell::default() })
    }

    /// Has the workspace's entries cite `policy` from now on.
    pub fn cite(&self, workspace: &Name, policy: Digest) {
        self.policies.write().insert(workspace.clone(), policy);
    }

    /// Holds disk space in reserve again, if a full disk used it up.
    pub fn take_reserve(&self) {
        self.database.take_reserve();
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.database.read("SELECT record FROM settings WHERE name = ?", [name])?.pop())
    }

    pub fn set(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.database.write(Survives::Crash, |db| {
            execute(db, "REPLACE INTO settings VALUES (?, ?)", params![name, json(value)?])
        })
    }

    /// Removes each setting whose name starts with `prefix`.
    pub fn unset(&self, prefix: &str) -> Result<()> {
        self.database.write(Survives::Crash, |db| {
            execute(db, "DELETE FROM settings WHERE instr(name, ?) = 1", [prefix])
        })
    }

    /// One that is damaged is an error in its place.
    pub fn workspaces(&self) -> Result<Vec<Result<Workspace>>> {
        self.database.rows("SELECT name, record FROM workspaces ORDER BY name", [], |row| {
            let (name, record): (String, String) = (row.get(0)?, row.get(1)?);
            Ok(serde_json::from_str(&record).cannot(format_args!("read the workspace {name}")))
        })
    }

    pub fn put_workspace(&self, workspace: &Workspace, stamp: Stamp, event: Event) -> Result<()> {
        let policy = digest_of(&workspace.policy.resolve()?);
        let mut subject = Subject::workspace(&workspace.name).under(policy);
        if matches!(event, Event::WorkspaceAdded | Event::WorkspaceUpdated) {
            subject.configuration = Some(Box::new(Configuration::of(workspace)));
        }
        self.record(stamp, subject, event, |db| {
            let query =
                "INSERT INTO workspaces VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2";
            execute(db, query, params![workspace.name.as_str(), json(workspace)?])
        })
    }
}
