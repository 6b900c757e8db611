//! The supervisor's memory. A change and its audit event are one transaction.

mod database;

use std::path::Path;

use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::database::{Database, Survives};
use crate::error::Result;
use crate::names::{Digest, Name};
use crate::records::{Event, Outcome, Task, Time, Workspace};

pub struct Store(Database);

/// Who caused an event, and when.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub uid: u32,
    pub at: Time,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        Database::open(folder).map(Self)
    }

    /// Holds disk space in reserve again, if a full disk used it up.
    pub fn take_reserve(&self) {
        self.0.take_reserve();
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.0.read("SELECT record FROM settings WHERE name = ?", [name])?.pop())
    }

    pub fn set(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.0.write(Survives::Crash, |db| {
            execute(db, "REPLACE INTO settings VALUES (?, ?)", params![name, json(value)?])
        })
    }

    /// Removes each setting whose name starts with `prefix`.
    pub fn unset(&self, prefix: &str) -> Result<()> {
        self.0.write(Survives::Crash, |db| {
            execute(db, "DELETE FROM settings WHERE instr(name, ?) = 1", [prefix])
        })
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.0.read("SELECT record FROM workspaces ORDER BY name", [])
    }

    pub fn put_workspace(
        &self,
        workspace: &Workspace,
        stamp: Stamp,
        event: &Event<'_>,
    ) -> Result<()> {
        self.record(stamp, Some(&workspace.name), None, event, |db| {
            let query =
                "INSERT INTO workspaces VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2";
            execute(db, query, params![workspace.name.as_str(), json(workspace)?])
        })
    }

    pub fn tasks(&self, workspace: &Name) -> Result<Vec<Task>> {
        self.0.read(
            "SELECT record FROM tasks WHERE workspace = ? ORDER BY name",
            [workspace.as_str()],
        )
    }

    pub fn task(&self, workspace: &Name, name: &Name) -> Result<Option<Task>> {
        let query = "SELECT record FROM tasks WHERE workspace = ? AND name = ?";
        Ok(self.0.read(query, [workspace.as_str(), name.as_str()])?.pop())
    }

    pub fn put_task(&self, task: &Task, stamp: Stamp, event: &Event<'_>) -> Result<()> {
        self.record(stamp, Some(&task.workspace), Some(&task.name), event, |db| {
            let query =
                "INSERT INTO tasks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3";
            execute(db, query, params![task.workspace.as_str(), task.name.as_str(), json(task)?])
        })
    }

    pub fn remove_task(&self, task: &Task, stamp: Stamp) -> Result<()> {
        self.record(stamp, Some(&task.workspace), Some(&task.name), &Event::Removed, |db| {
            let key = [task.workspace.as_str(), task.name.as_str()];
            execute(db, "DELETE FROM verifies WHERE workspace = ? AND task = ?", key)?;
            execute(db, "DELETE FROM tasks WHERE workspace = ? AND name = ?", key)
        })
    }

    /// The latest run of the verify command `script` on the task's checkpoint.
    pub fn verified(&self, task: &Task, script: &str) -> Result<Option<Outcome>> {
        let Some(checkpoint) = &task.checkpoint else { return Ok(None) };
        let query = "SELECT record FROM verifies WHERE workspace = ? AND task = ? AND digest = ? AND script = ?";
        Ok(self
            .0
            .read(
                query,
                [task.workspace.as_str(), task.name.as_str(), checkpoint.digest.as_str(), script],
            )?
            .pop())
    }

    pub fn put_verified(
        &self,
        task: &Task,
        stamp: Stamp,
        digest: &Digest,
        script: &str,
        outcome: &Outcome,
    ) -> Result<()> {
        self.record(
            stamp,
            Some(&task.workspace),
            Some(&task.name),
            &Event::Verified { digest, outcome },
            |db| {
                let row = params![
                    task.workspace.as_str(),
                    task.name.as_str(),
                    digest.as_str(),
                    script,
                    json(outcome)?
                ];
                execute(db, "REPLACE INTO verifies VALUES (?, ?, ?, ?, ?)", row)
            },
        )
    }

    /// Records an event that changes no state.
    pub fn note(&self, task: Option<&Task>, stamp: Stamp, event: &Event<'_>) -> Result<()> {
        self.record(
            stamp,
            task.map(|task| &task.workspace),
            task.map(|task| &task.name),
            event,
            |_| Ok(()),
        )
    }

    fn record(
        &self,
        stamp: Stamp,
        workspace: Option<&Name>,
        task: Option<&Name>,
        event: &Event<'_>,
        change: impl Fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let survives = match event {
            // After a power cut no execution is left, and start-up finishes a creation again.
            Event::LeaseGranted { .. }
            | Event::LeaseRenewed { .. }
            | Event::Fenced { .. }
            | Event::Executed { .. }
            | Event::TaskCreated => Survives::Crash,
            _ => Survives::PowerCut,
        };
        let (workspace, task) = (workspace.map(Name::as_str), task.map(Name::as_str));
        self.0.write(survives, |db| {
            change(db)?;
            let row = params![stamp.at.cast_signed(), stamp.uid, workspace, task, json(event)?];
            execute(db, "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", row)
        })
    }
}

fn execute(db: &Connection, query: &str, params: impl rusqlite::Params) -> rusqlite::Result<()> {
    db.prepare_cached(query)?.execute(params).map(drop)
}

fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
