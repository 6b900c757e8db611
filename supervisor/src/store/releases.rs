//! Each workspace's latest release. The audit record has the earlier ones.

use rusqlite::params;

use super::database::{execute, json};
use super::{Stamp, Store, Subject};
use crate::error::Result;
use crate::names::Name;
use crate::records::{Event, Release};

impl Store {
    pub fn release(&self, workspace: &Name) -> Result<Option<Release>> {
        self.setting(&key(workspace))
    }

    pub fn put_release(
        &self,
        workspace: &Name,
        release: &Release,
        stamp: Stamp,
        event: Event,
    ) -> Result<()> {
        self.record(stamp, Subject::workspace(workspace), event, |db| {
            execute(
                db,
                "REPLACE INTO settings VALUES (?, ?)",
                params![key(workspace), json(release)?],
            )
        })
    }
}

fn key(workspace: &Name) -> String {
    format!("release/{workspace}")
}
