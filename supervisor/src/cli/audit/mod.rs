//! `audit`, `attest` and `why`. What checks a file or a commit needs no root and no supervisor.

mod attest;
mod export;
mod filter;
mod why;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::Subcommand;

pub use self::why::describe as describe_denials;
use super::client::Client;
use super::history::{self, Form};
use super::render;
use crate::audit::{Envelope, PublicKey};
use crate::error::{Code, Error, Result};
use crate::protocol::{Reply, Request};

/// Of a file that holds a key or a head.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum RecordCommand {
    /// Read, export and check the hash-chained record
    #[command(subcommand)]
    Audit(Box<AuditCommand>),
    /// Check who approved a commit, in any clone
    #[command(subcommand)]
    Attest(Box<attest::AttestCommand>),
    /// List what a task's sandboxes were denied, each with the line that would allow it
    Why { task: String },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AuditCommand {
    /// Print the entries of every workspace that you can read, or of the one that -w names
    Log {
        #[command(flatten)]
        filter: filter::FilterArgs,
        /// Print JSON Lines; root's, with no filter, end in a signed head
        #[arg(long, conflicts_with = "json")]
        jsonl: bool,
    },
    /// Find an edited, removed or reordered entry, or a cut tail; exit 1 if there is one
    Verify {
        /// Check this export of `audit log --jsonl`, and not the supervisor's database
        #[arg(long, requires = "key")]
        file: Option<PathBuf>,
        /// What `audit key` printed
        #[arg(long, requires = "file", value_name = "FILE")]
        key: Option<PathBuf>,
        /// What `audit head` printed at some time; the record must still hold it
        #[arg(long, value_name = "FILE")]
        head: Vec<PathBuf>,
        /// Check only the entries after this head
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Print a signed head of the record, to keep elsewhere
    Head,
    /// Print the public key that checks heads and commits, as PEM
    Key,
}

/// Returns the exit status.
pub fn run(client: &Client, command: RecordCommand) -> Result<u8> {
    match command {
        RecordCommand::Audit(command) => audit(client, *command),
        RecordCommand::Attest(command) => attest::run(client.output, *command).map(|()| 0),
        RecordCommand::Why { task } => client.ask(Request::Why { task: task.parse()? }),
    }
}

fn audit(client: &Client, command: AuditCommand) -> Result<u8> {
    match command {
        AuditCommand::Key => client.ask(Request::AuditKey),
        AuditCommand::Head => client.ask(Request::AuditHead),
        AuditCommand::Log { filter, jsonl } => {
            let form = match (jsonl, client.output.json) {
                (true, _) => Form::Lines,
                (_, true) => Form::Array,
                _ => Form::Words { workspaces: true },
            };
            client.stream(Request::AuditLog { filter: filter.resolve()?, signed: jsonl }, |lines| {
                render::printed(history::print(BufReader::new(lines), form))
            })
        }
        AuditCommand::Verify { file, key, head, from } => {
            let from = from.as_deref().map(read_head).transpose()?;
            let heads = head.iter().map(|path| read_head(path)).collect::<Result<Vec<_>>>()?;
            let Some((file, key)) = file.zip(key) else {
                return client.ask(Request::AuditVerify { from, heads });
            };
            client.show(&Reply::Intact(export::verify(&file, &read_key(&key)?, from, &heads)?))
        }
    }
}

fn read_key(path: &Path) -> Result<PublicKey> {
    read(path, "`leasehold audit key`", PublicKey::from_pem)
}

fn read_head(path: &Path) -> Result<Envelope> {
    read(path, "`leasehold audit head`", |text| serde_json::from_slice(text).ok())
}

/// A small file that holds the output of `command`.
fn read<T>(path: &Path, command: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T> {
    let mut text = Vec::new();
    let parsed = File::open(path)
        .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text))
        .and_then(|_| parse(&text).ok_or_else(|| io::Error::other("it holds something else")));
    parsed.map_err(|cause| unreadable(path, command, cause))
}

fn unreadable(path: &Path, command: &str, cause: impl Display) -> Error {
    Code::BadRequest.error(
        format_args!("cannot read {}: {cause}", path.display()),
        format_args!("name a file that holds the output of {command}"),
    )
}
