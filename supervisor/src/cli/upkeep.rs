//! `fsck` and `backup`.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::Subcommand;

use super::client::{self, Client, Heard};
use super::describe;
use super::text::line;
use crate::daemon;
use crate::error::{Cannot, Code, Result};
use crate::protocol::{Check, Reply, Request};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum UpkeepCommand {
    /// Check the state root, and make again whatever is only a cache
    Fsck,
    /// Write a consistent copy of the state root to a new file
    Backup {
        file: PathBuf,
        /// Instead, make a new state root of that file, and check it
        #[arg(long)]
        restore: bool,
    },
}

/// Returns the exit status.
pub fn run(client: &Client, command: UpkeepCommand) -> Result<u8> {
    match command {
        UpkeepCommand::Fsck => fsck(client, Vec::new()),
        UpkeepCommand::Backup { file, restore: true } => {
            fsck(client, daemon::restore(&client.root, &file)?)
        }
        UpkeepCommand::Backup { file, .. } => backup(client, &file).map(|()| 0),
    }
}

fn fsck(client: &Client, earlier: Vec<String>) -> Result<u8> {
    let (Reply::Fsck(mut info), _) = client.call(Request::Fsck)? else {
        return Err(client::out_of_turn());
    };
    info.repaired.splice(..0, earlier);
    let repaired = info.repaired.iter().map(|repair| Check::new("repaired", Ok(repair.clone())));
    let damaged = info.damaged.iter().map(|error| Check::new("damaged", Err(error.clone())));
    let all = Check::new("checked", Ok(format!("{} tasks", info.tasks)));
    let findings: Vec<_> = repaired.chain(damaged).chain([all]).collect();
    client.output.result(&info, &describe::findings(&findings))?;
    Ok(u8::from(!info.damaged.is_empty()))
}

/// The file gets its name only once it is whole, and only its owner can read it.
fn backup(client: &Client, path: &Path) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Err(Code::Denied.error("only root may do that", "run this with sudo"));
    }
    let (shown, whole) = (path.display(), std::path::absolute(path).cannot("find the folder")?);
    if path.symlink_metadata().is_ok() {
        return Err(Code::Conflict.error(format_args!("{shown} exists"), "name a new file"));
    }
    let folder = whole.parent().unwrap_or(&whole);
    let file = tempfile::Builder::new().prefix(".leasehold-backup-").tempfile_in(folder);
    let file = file.map_err(|cause| {
        Code::BadRequest.error(format_args!("cannot write {shown}: {cause}"), "name another place")
    })?;
    let channel = client.open(Request::Backup, &[file.as_fd()])?;
    let Heard::Done(Reply::Backup(info), _) = client.hear(&channel, || Ok(()))? else {
        return Err(client::out_of_turn());
    };
    file.persist_noclobber(path).cannot(format_args!("create {shown}"))?;
    std::fs::File::open(folder).and_then(|folder| folder.sync_all()).cannot("sync the backup")?;
    let text =
        format!("{}: {} tasks, {}\n", line(&shown.to_string()), info.tasks, ByteSize(info.bytes));
    client.output.result(&info, &text)
}
