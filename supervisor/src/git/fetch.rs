//! Fetching from a source into its managed repository. Root only receives: whatever reads the source
//! runs as a user who may.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::exchange::Exchange;
use super::program::{self, Run};
use super::{AsUser, Managed, Source, Transport};
use crate::error::{Cannot, Error, Result};
use crate::names::ObjectId;

/// Tells [`serve_upload_pack`] whom to become.
const READER: &str = "LEASEHOLD_READER";
/// Where a fetch puts what it fetched.
const FETCHED: &str = "refs/leasehold/fetched";
const FETCH: [&str; 5] =
    ["fetch", "--quiet", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules"];
const UPLOAD_PACK: &str = r#"--upload-pack="$LEASEHOLD" internal upload-pack"#;
const SETTINGS: [&str; 5] = [
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "core.fsync=all",
    "core.compression=1",
];

impl Transport {
    /// Fetches a ref or a commit, with the tags that point into it, and returns the commit.
    /// The caller holds the repository's lock.
    pub fn fetch(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        owner: &AsUser,
        wanted: &str,
    ) -> Result<ObjectId> {
        let fetched = match source.path() {
            Some(path) => self.fetch_on_this_host(managed, path, &source.user, wanted),
            None => {
                let exchange = Exchange::new(&self.exchanges, managed, owner)?;
                let refspec = format!("+{wanted}:{FETCHED}");
                let fetched =
                    exchange.git().args(FETCH).args(["--", source.location, &refspec]).text();
                fetched
                    .and_then(|_| self.fetch_on_this_host(managed, exchange.path(), owner, FETCHED))
            }
        };
        fetched.map_err(|error| source.unreadable(error))
    }

    fn fetch_on_this_host(
        &self,
        managed: &Managed,
        path: &Path,
        reader: &AsUser,
        wanted: &str,
    ) -> Result<ObjectId> {
        let ask = ["rev-parse", "--is-shallow-repository", "--symbolic-full-name", "--tags"];
        let (answer, ours) = (reader.git(path).args(ask).text()?, managed.packed_tags()?);
        let (mut answers, ours) = (answer.lines(), String::from_utf8_lossy(&ours));
        let ours: BTreeSet<_> = ours.split_whitespace().collect();
        let is_shallow = answers.next() == Some("true");
        if !is_shallow {
            self.fetch_objects(managed, path, reader, wanted)?;
        }
        // Only `git fetch` follows tags, and records where a shallow history ends.
        if is_shallow || answers.any(|tag| !ours.contains(tag)) {
            let (mut git, refspec) =
                (self.receiver(managed, reader), format!("+{wanted}:{FETCHED}"));
            managed.clear_lock(FETCHED);
            git.args(FETCH).arg(UPLOAD_PACK).arg(path).arg(refspec).text()?;
            // Only the tags, which each fetch and each base reads, and which can be thousands.
            // A crash while they were being packed leaves two files in the way.
            managed.clear_lock("packed-refs");
            let _ = fs::remove_file(managed.path().join("packed-refs.new"));
            self.receiver(managed, reader).arg("pack-refs").text()?;
        }
        managed.resolve(FETCHED)?.ok_or_else(nothing)
    }

    /// To check that no object is missing, `git fetch` walks the whole tree of the last base. This
    /// checks only the links of the objects that arrive.
    fn fetch_objects(
        &self,
        managed: &Managed,
        path: &Path,
        reader: &AsUser,
        wanted: &str,
    ) -> Result<()> {
        let mut git = self.receiver(managed, reader);
        git.args(["fetch-pack", "--quiet", "--no-progress", "--thin", "--include-tag"]);
        git.args(["--check-self-contained-and-connected", UPLOAD_PACK]);
        let said = git.arg(path).arg(wanted).text()?;
        let commit = said.lines().find_map(|line| line.strip_suffix(wanted)?.trim().parse().ok());
        managed
            .keep(FETCHED.trim_start_matches("refs/leasehold/"), &commit.ok_or_else(nothing)?)?;
        said.lines().filter_map(|line| line.strip_prefix("keep\t")).try_for_each(|pack| {
            let mark = format!("objects/pack/pack-{}.keep", pack.parse::<ObjectId>()?);
            fs::remove_file(managed.path().join(mark)).cannot("release a pack")
        })
    }

    /// Root's git in the managed repository, whose [`UPLOAD_PACK`] runs as `reader`.
    fn receiver(&self, managed: &Managed, reader: &AsUser) -> Command {
        let mut git = program::bare();
        git.env("GIT_DIR", managed.path()).env("LEASEHOLD", &self.program);
        git.env(READER, serde_json::json!(reader).to_string());
        git.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        leasehold_sandbox::run_as(&mut git, 0, 0, &[]);
        git
    }
}

fn nothing() -> Error {
    Error::failed("git fetched nothing")
}

/// Becomes `git upload-pack`, as the user who may read `path`. Returns only if that fails.
pub fn serve_upload_pack(path: &Path) -> io::Error {
    let reader = match serde_json::from_str::<AsUser>(&std::env::var(READER).unwrap_or_default()) {
        Ok(reader) => reader,
        Err(error) => return error.into(),
    };
    let protocol = std::env::var_os("GIT_PROTOCOL").map(|version| ("GIT_PROTOCOL", version));
    // A partial clone has to fetch what it lacks, as it would for its owner's `git log -p`.
    let mut git = reader.git(path);
    git.envs(protocol).env("GIT_NO_LAZY_FETCH", "0");
    // Over a pipe, a smaller pack is not worth the search. Deltas that exist are still reused.
    git.args(["-c", "pack.window=0", "-c", "pack.compression=1", "upload-pack", "."]).exec()
}
