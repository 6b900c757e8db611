//! Tar archives that keep all that an upper means: owners, times, holes, and overlayfs's marks.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::error::{Cannot, Error, Result};

/// The other `trusted.overlay.*` attributes name inodes of this filesystem.
const OPTIONS: [&str; 5] = [
    "--numeric-owner",
    "--xattrs",
    "--xattrs-include=trusted.overlay.opaque",
    "--xattrs-include=trusted.overlay.redirect",
    "--xattrs-include=user.*",
];
/// Two blocks of zeros end an archive.
const END: i64 = 1024;

/// One that is being written. It is whole only once it is finished.
pub struct Archive(pub File);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Changes {
    /// Fail if a file changes or goes while it is read.
    Fail,
    Harmless,
}

impl Archive {
    /// Adds those of `paths` that exist in `folder`, less what matches the patterns in `without`.
    pub fn add(
        &mut self,
        folder: &Path,
        paths: &[PathBuf],
        without: &[&str],
        changes: Changes,
    ) -> Result<()> {
        let paths: Vec<_> = paths.iter().filter(|path| folder.join(path).exists()).collect();
        if paths.is_empty() {
            return Ok(());
        }
        let mut tar = tar(folder);
        tar.args(["--create", "--format=posix", "--sparse", "--blocking-factor=1", "--file=-"]);
        tar.args(["--warning=no-file-ignored", "--anchored", "--no-wildcards-match-slash"]);
        tar.args(without.iter().map(|pattern| format!("--exclude={pattern}")))
            .arg("--")
            .args(paths);
        judge(&output(tar.stdout(self.0.try_clone().cannot("share the backup")?))?, changes)?;
        let length = self.0.seek(SeekFrom::End(-END));
        length.and_then(|length| self.0.set_len(length)).cannot("write the backup")
    }

    /// Returns its length.
    pub fn finish(mut self) -> Result<u64> {
        let length = self.0.stream_position().cannot("write the backup")? + END.cast_unsigned();
        self.0.set_len(length).and_then(|()| self.0.sync_all()).cannot("write the backup")?;
        Ok(length)
    }
}

/// `archive` is a whole path, and may be compressed. Returns whether it left out any file for the
/// length of its path: an agent can make one, and that must not cost everything else.
pub fn unpack(archive: &Path, into: &Path) -> Result<bool> {
    let ran = output(tar(into).args(["--extract", "--same-permissions", "--file"]).arg(archive))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let errors: Vec<_> = said.lines().filter(|line| !line.ends_with("previous errors")).collect();
    if !errors.is_empty() && errors.iter().all(|line| line.ends_with("File name too long")) {
        return Ok(true);
    }
    judge(&ran, Changes::Fail).map(|()| false)
}

fn tar(folder: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.env_clear().env("PATH", "/usr/bin:/bin").current_dir(folder).args(OPTIONS);
    tar.stdin(Stdio::null());
    leasehold_sandbox::run_as(&mut tar, 0, 0, &[]);
    tar
}

fn output(tar: &mut Command) -> Result<Output> {
    tar.output().cannot("run tar").map_err(|error| error.with_hint("install GNU tar"))
}

fn judge(ran: &Output, changes: Changes) -> Result<()> {
    if ran.status.success() || ran.status.code() == Some(1) && changes == Changes::Harmless {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&ran.stderr);
    let lines: Vec<String> =
        said.lines().take(3).map(|line| line.chars().take(300).collect()).collect();
    Err(Error::failed(format_args!("{}\n{}", lines.join("\n"), ran.status)))
}
