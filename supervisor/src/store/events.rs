//! The `events` table.

use rusqlite::{Connection, Row, ToSql, params, params_from_iter};

use super::Store;
use super::database::{Database, Survives, execute, json};
use crate::audit::chain::{Head, link};
use crate::error::{Cannot, Result};
use crate::names::{Digest, Name};
use crate::records::{Configuration, Entry, Event, Stage, Task, Time};

/// The most entries that one read returns.
const PAGE: u32 = 1000;

/// Who caused an event, and when.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub uid: u32,
    pub at: Time,
}

/// What an event is about.
#[derive(Clone, Default)]
pub struct Subject {
    workspace: Option<Name>,
    task: Option<Name>,
    pub(super) stage: Option<Stage>,
    /// In place of the workspace's present one.
    policy: Option<Digest>,
    pub(super) configuration: Option<Box<Configuration>>,
}

/// An entry as it is stored, which is the text that was hashed.
pub struct Line {
    pub id: u64,
    pub text: String,
    tag: Vec<u8>,
}

/// The entries of a workspace, or of one of its tasks.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub workspace: &'a Name,
    pub task: Option<&'a Name>,
}

impl Subject {
    pub fn workspace(name: &Name) -> Self {
        Self { workspace: Some(name.clone()), ..Self::default() }
    }

    pub fn task(task: &Task) -> Self {
        Self::named(&task.workspace, &task.name)
    }

    pub fn named(workspace: &Name, task: &Name) -> Self {
        Self { task: Some(task.clone()), ..Self::workspace(workspace) }
    }

    pub fn under(self, policy: Digest) -> Self {
        Self { policy: Some(policy), ..self }
    }
}

impl Line {
    pub fn entry(&self) -> Result<Entry> {
        serde_json::from_str(&self.text).cannot(format_args!("read entry {}", self.id))
    }
}

impl Store {
    /// Records an event that changes no state.
    pub fn note(&self, stamp: Stamp, subject: Subject, event: Event) -> Result<()> {
        self.record(stamp, subject, event, |_| Ok(()))
    }

    /// The next entries after the one numbered `after`. Empty only if there are no more.
    pub fn entries(&self, selection: Selection<'_>, after: u64) -> Result<Vec<Entry>> {
        // With the row's id, so that a reader moves on even if the record's was changed.
        let entry = |line: &Line| line.entry().map(|entry| Entry { id: line.id, ..entry });
        self.lines(Some(selection), after)?.iter().map(entry).collect()
    }

    /// The same, unparsed. With no selection, those of the whole host.
    pub fn lines(&self, selection: Option<Selection<'_>>, after: u64) -> Result<Vec<Line>> {
        let (condition, names) = match selection {
            Some(Selection { workspace, task: Some(task) }) => {
                ("workspace = ? AND task = ? AND", vec![workspace.as_str(), task.as_str()])
            }
            Some(Selection { workspace, .. }) => ("+workspace = ? AND", vec![workspace.as_str()]),
            None => ("", Vec::new()),
        };
        let query = format!(
            "SELECT id, record, tag FROM events WHERE {condition} id > ? ORDER BY id LIMIT {PAGE}"
        );
        let after = after.cast_signed();
        let values = names.iter().map(|name| name as &dyn ToSql).chain([&after as &dyn ToSql]);
        self.database.rows(&query, params_from_iter(values), |row: &Row<'_>| {
            let id = row.get::<_, i64>(0)?.cast_unsigned();
            Ok(Line { id, text: row.get(1)?, tag: row.get(2)? })
        })
    }

    /// Whether `line` is one that a supervisor of this state root wrote.
    pub fn has_written(&self, line: &Line) -> bool {
        self.key().has_tagged(line.text.as_bytes(), &line.tag)
    }

    /// The number of the latest entry, or 0.
    pub fn last_entry(&self) -> Result<u64> {
        last(&self.database)
    }

    /// `subject`, with the policy that holds for it now.
    pub fn pin(&self, subject: Subject) -> Subject {
        let present = || self.policies.read().get(subject.workspace.as_ref()?).cloned();
        Subject { policy: subject.policy.clone().or_else(present), ..subject }
    }

    pub(super) fn record(
        &self,
        Stamp { uid, at }: Stamp,
        subject: Subject,
        event: Event,
        change: impl Fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let survives = match event {
            // After a power cut no execution is left, and start-up finishes these steps again.
            Event::LeaseGranted { .. }
            | Event::LeaseRenewed { .. }
            | Event::Fenced { .. }
            | Event::Executed { .. }
            | Event::Denied { .. }
            | Event::Refused { .. }
            | Event::Claimed
            | Event::TaskCreated
            | Event::Preserved { .. }
            | Event::Rebuilt
            | Event::Published { .. }
            | Event::Reported { .. }
            | Event::DeliveryEnded
            | Event::Merged { .. } => Survives::Crash,
            _ => Survives::PowerCut,
        };
        let Subject { workspace, task, stage, policy, configuration } = self.pin(subject);
        let mut tip = self.chain.tip.lock();
        let (prev, mut new) = (tip.hash.clone(), tip.clone());
        let mut entry =
            Entry { id: 0, at, uid, workspace, task, stage, policy, event, configuration, prev };
        self.database.write(survives, |db| {
            change(db)?;
            // It never fills the gap of a removed row, and steps over one that someone else added.
            let last = db.prepare_cached(LAST)?.query_row([], |row| row.get::<_, i64>(0))?;
            let id = last.max(tip.id.cast_signed()).saturating_add(1);
            entry.id = id.cast_unsigned();
            let (line, hash) = link(&json(&entry)?);
            new = Head { id: entry.id, hash };
            let [workspace, task] =
                [&entry.workspace, &entry.task].map(|name| name.as_ref().map(Name::as_str));
            let tag = self.key().tag(line.as_bytes());
            let row = params![id, workspace, task, line, tag.as_ref()];
            execute(db, "INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
        })?;
        tip.clone_from(&new);
        drop(tip);
        if survives == Survives::PowerCut
            && let Err(error) = self.chain.anchor.advance(&new)
        {
            // The change has been made, so the call succeeds. The sealer tries again.
            tracing::error!(%error, "the record's head was not signed");
        }
        self.changed.ring();
        Ok(())
    }
}

pub(super) fn last(database: &Database) -> Result<u64> {
    let last = database.rows(LAST, [], |row| row.get::<_, i64>(0))?.pop();
    Ok(last.unwrap_or_default().max(0).cast_unsigned())
}

const LAST: &str = "SELECT coalesce(max(id), 0) FROM events";
