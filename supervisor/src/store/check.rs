//! Checking the database, making its caches again, and copying it.

use std::path::Path;

use rusqlite::params;

use super::Store;
use super::database::{FILE, Survives, damaged, execute};
use crate::error::{Cannot, Result};
use crate::records::{Task, Time};

impl Store {
    /// True if its indexes had to be made again.
    pub fn mend_indexes(&self) -> Result<bool> {
        let check = || {
            self.database.scan("PRAGMA integrity_check(1)", [], |row| {
                match row.get::<_, String>(0).cannot("check the database")?.as_str() {
                    "ok" => Ok(()),
                    fault => Err(damaged(format_args!("the database is damaged: {fault}"))),
                }
            })
        };
        check().map(|()| false).or_else(|fault| {
            let again = self.database.write(Survives::PowerCut, |db| db.execute_batch("REINDEX"));
            again.and_then(|()| check()).map(|()| true).map_err(|_| fault)
        })
    }

    /// These settings are worked out again when they are missing. True if any was unreadable.
    pub fn mend_settings(&self) -> Result<bool> {
        let query = "DELETE FROM settings WHERE (name GLOB 'cache/*' OR name GLOB 'setup/*') \
                     AND NOT json_valid(record)";
        self.changes(query, params![])
    }

    /// For the holder of its turn. True if the board's copies differed from its record.
    pub fn mend_summary(&self, task: &Task) -> Result<bool> {
        let query = "UPDATE tasks SET (stage, title, digest, expires) = (?3, ?4, ?5, ?6) \
                     WHERE workspace = ?1 AND name = ?2 \
                     AND (stage, title, digest, expires) IS NOT (?3, ?4, ?5, ?6)";
        let (workspace, name) = (task.workspace.as_str(), task.name.as_str());
        let digest = task.checkpoint.as_ref().map(|checkpoint| checkpoint.digest.as_str());
        let (stage, expires) =
            (task.shown_stage().to_string(), task.expires.map(Time::cast_signed));
        self.changes(query, params![workspace, name, stage, task.purpose.title, digest, expires])
    }

    /// Writes one moment of it into `folder`, and holds up no other call meanwhile.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        let path = path.as_os_str().as_encoded_bytes();
        self.database.scan("VACUUM INTO CAST(? AS TEXT)", [path], |_| Ok(()))
    }

    fn changes(&self, query: &str, params: &[&dyn rusqlite::ToSql]) -> Result<bool> {
        let mut changed = false;
        self.database
            .write(Survives::Crash, |db| {
                execute(db, query, params).map(|()| changed = db.changes() > 0)
            })
            .map(|()| changed)
    }
}
