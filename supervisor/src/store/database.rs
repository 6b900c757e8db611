//! The SQLite connection: its format, its transactions, and the disk space held for it.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::files::Reserve;

/// Of the whole state root. It rises with any change that an older Leasehold would misread.
const FORMAT: u32 = 2;
const BTRFS: rustix::fs::FsWord = 0x9123_683e;
pub const FILE: &str = "leasehold.db";

pub struct Database {
    connection: Mutex<Connection>,
    path: PathBuf,
    /// Given up when the disk is full, so that fences and their results can still be recorded.
    reserve: Reserve,
}

/// What a transaction must survive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Survives {
    /// A crash of the supervisor. Enough for what a power cut ends anyway, such as a lease.
    Crash,
    PowerCut,
}

/// Refuses a database of another format. Unlike SQLite, which would recover its log, this writes
/// nothing. So a change of format must reach the main file before anything relies on it.
pub fn check_format(folder: &Path) -> Result<()> {
    // <https://sqlite.org/fileformat2.html#the_database_header>
    let (path, mut header) = (folder.join(FILE), [0; 64]);
    match (File::open(&path).and_then(|file| file.read_exact_at(&mut header, 0)), header) {
        (Ok(()), [.., a, b, c, d]) if header.starts_with(b"SQLite format 3\0") => {
            expect_format(&path, u32::from_be_bytes([a, b, c, d]))
        }
        // Opening it says what is wrong.
        _ => Ok(()),
    }
}

fn expect_format(path: &Path, format: u32) -> Result<()> {
    if [0, FORMAT].contains(&format) {
        return Ok(());
    }
    Err(Code::Unsupported.error(
        format_args!(
            "{} has format {format}, and this Leasehold knows only {FORMAT}",
            path.display()
        ),
        "use the Leasehold that wrote it, or set another LEASEHOLD_ROOT",
    ))
}

/// SQLite maps the index of its log into memory, from a file. On btrfs even an overwrite takes
/// space, and with none left that is a `SIGBUS`. So there the index stays on the heap, at the price
/// that no other process can open the database meanwhile.
fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let disk = rustix::fs::statfs(path.parent().unwrap_or(path));
    let vfs = if disk.is_ok_and(|disk| disk.f_type == BTRFS) { "unix-excl" } else { "unix" };
    Connection::open_with_flags_and_vfs(path, flags, vfs)
}

pub fn damaged(message: impl Display) -> Error {
    Code::Damaged.error(
        message,
        "run `leasehold fsck`; if that cannot mend it, restore a backup into another \
         LEASEHOLD_ROOT, and copy newer work from state/tasks of this one",
    )
}

/// Tells damage from other failures.
fn cannot(what: impl Display) -> impl Fn(rusqlite::Error) -> Error {
    move |cause| match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            damaged(format_args!("cannot {what}: {cause}"))
        }
        _ => Error::failed(format_args!("cannot {what}: {cause}")),
    }
}

impl Database {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let opening = &cannot(format!("open {}", path.display()));
        let connection = connect(&path, OpenFlags::default()).map_err(opening)?;
        let format = connection.pragma_query_value(None, "user_version", |row| row.get(0));
        let format = format.map_err(opening)?;
        expect_format(&path, format)?;
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
            .map_err(opening)?;
        let reserve = Reserve::new(folder.join("reserve"), 0);
        let database = Self { connection: Mutex::new(connection), path, reserve };
        if format == 0 {
            database
                .write(Survives::PowerCut, |db| db.execute_batch(include_str!("schema.sql")))?;
        }
        database.take_reserve();
        Ok(database)
    }

    /// The write-ahead log. Once it is synced, every transaction so far survives a power cut.
    pub fn journal(&self) -> PathBuf {
        self.path.with_extension("db-wal")
    }

    /// Does nothing while the disk is too full.
    pub fn take_reserve(&self) {
        self.reserve.take();
    }

    pub fn write(
        &self,
        survives: Survives,
        mut work: impl FnMut(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let mut connection = self.connection.lock();
        let mut attempt = || {
            let level = if survives == Survives::PowerCut { "FULL" } else { "NORMAL" };
            connection.pragma_update(None, "synchronous", level)?;
            let transaction = connection.transaction()?;
            work(&transaction)?;
            transaction.commit()
        };
        let full = |error: &rusqlite::Error| {
            matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
            )
        };
        match attempt() {
            Err(error) if full(&error) && self.reserve.give_up() => attempt(),
            result => result,
        }
        .map_err(cannot("write to the database"))
    }

    pub fn rows<T>(
        &self,
        query: &str,
        params: impl Params,
        each: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection.lock();
        let statement = connection.prepare_cached(query);
        let rows: rusqlite::Result<_> =
            statement.and_then(|mut statement| statement.query_map(params, each)?.collect());
        rows.map_err(cannot("read the database"))
    }

    /// Reads one snapshot, row by row, on a connection of its own, so that it holds up no other call.
    pub fn scan(
        &self,
        query: &str,
        params: impl Params,
        mut each: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let reading = &cannot("read the database");
        let connection = connect(&self.path, flags).map_err(reading)?;
        // In KiB: the record's index has a page in use for each task that is active at one time.
        connection.pragma_update(None, "cache_size", -8192).map_err(reading)?;
        let mut statement = connection.prepare(query).map_err(reading)?;
        let mut rows = statement.query(params).map_err(reading)?;
        while let Some(row) = rows.next().map_err(reading)? {
            each(row)?;
        }
        Ok(())
    }

    /// The records in the first column of the result.
    pub fn read<T: DeserializeOwned>(&self, query: &str, params: impl Params) -> Result<Vec<T>> {
        let texts: Vec<String> = self.rows(query, params, |row| row.get(0))?;
        texts
            .iter()
            .map(|text| {
                serde_json::from_str(text)
                    .map_err(|cause| damaged(format_args!("a record is damaged: {cause}")))
            })
            .collect()
    }
}

pub fn execute(db: &Connection, query: &str, params: impl Params) -> rusqlite::Result<()> {
    db.prepare_cached(query)?.execute(params).map(drop)
}

pub fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
