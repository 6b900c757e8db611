//! Reading HEAD and the index from an agent's git directory, and importing the objects they need.
//!
//! Nothing there is trusted. Git is never pointed at it as a repository, so its configuration and
//! hooks are never read; and objects come in as in a fetch, hashed again and checked.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use git2::{Index, ObjectType, Oid};

use crate::error::{Cannot, Error, Result};
use crate::helper::edits::Edits;
use crate::helper::job::{Capture, LIVE, OBJECTS, UPPER};
use crate::helper::objects::{Entry, GIT_DIR, GITLINK, Objects};
use crate::names::ObjectId;

const MAX_REFS_FILE: u64 = 64 << 20;

pub struct History {
    pub head: Option<Oid>,
    /// How the index differs from the base.
    pub staged: Edits,
    /// The paths that the index has in conflict. They count as not staged.
    pub unmerged: Vec<Vec<u8>>,
}

impl History {
    pub fn of_base(job: &Capture) -> Result<Self> {
        let head = job.base.as_ref().map(ObjectId::oid).transpose()?;
        Ok(Self { head, staged: Edits::default(), unmerged: Vec::new() })
    }

    /// `compared` is what [`compare_index`] printed.
    pub fn import(objects: &Objects, job: &Capture, compared: &[u8]) -> Result<Self> {
        let base = Self::of_base(job)?;
        let head = resolve("HEAD", 0)?;
        let mut unmerged = Vec::new();
        let staged = staged(compared, &mut unmerged)?;

        let blobs =
            staged.iter().filter_map(|(_, entry)| entry.filter(|entry| entry.mode != GITLINK));
        let needed: Vec<_> = blobs
            .map(|blob| (blob.id, ObjectType::Blob))
            .chain(head.map(|id| (id, ObjectType::Commit)))
            .collect();
        let odb = objects.odb()?;
        let missing: Vec<_> =
            needed.iter().map(|(id, _)| *id).filter(|id| !odb.exists(*id)).collect();
        if !missing.is_empty() {
            // Leaving the base out means walking its tree, which only a commit calls for.
            transfer(
                objects,
                &missing,
                base.head.filter(|_| head.is_some_and(|head| missing.contains(&head))),
            )?;
        }
        for (id, kind) in needed {
            if odb.read_header(id)?.1 != kind {
                return Err(damaged());
            }
        }

        let (mut edits, mut checked) = (Edits::default(), Index::new()?);
        for (path, entry) in &staged {
            // An index refuses the paths and modes that git would refuse to check out.
            entry.map_or(Ok(()), |entry| checked.add(&entry.in_index(path)))?;
            edits.set(path, *entry);
        }
        Ok(Self { head, staged: edits, unmerged })
    }
}

/// `None` for a branch that has no commit yet.
fn resolve(name: &str, depth: u8) -> Result<Option<Oid>> {
    if depth > 5 || !git2::Reference::is_valid_name(name) {
        return Err(damaged());
    }
    let packed = || {
        let refs = read("packed-refs")?.unwrap_or_default();
        Ok::<_, Error>(
            refs.lines()
                .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned())),
        )
    };
    match read(name)?.map_or_else(packed, |text| Ok(Some(text)))? {
        None if depth == 0 => Err(damaged()),
        None => Ok(None),
        Some(text) => match text.trim().strip_prefix("ref: ") {
            Some(target) => resolve(target, depth + 1),
            None => text.trim().parse::<ObjectId>()?.oid().map(Some),
        },
    }
}

fn read(name: &str) -> Result<Option<String>> {
    let Some(path) = regular_file(name, MAX_REFS_FILE)? else { return Ok(None) };
    Ok(Some(String::from_utf8_lossy(&fs::read(path).cannot("read a ref")?).into_owned()))
}

/// A git that prints how the agent's index differs from the base. `None` if that was never written.
pub fn compare_index(objects: &Objects, job: &Capture) -> Result<Option<Command>> {
    if Path::new(UPPER).join("git/index").symlink_metadata().is_err() {
        return Ok(None);
    }
    // A split index names a second file, which git looks for beside it. Only regular files get there.
    let index = Path::new(GIT_DIR).join("staged");
    symlink(regular_file("index", u64::MAX)?.ok_or_else(damaged)?, &index)
        .cannot("link the index")?;
    for entry in fs::read_dir(agents("")).cannot("list the git directory")?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"sharedindex.")
            && entry.path().is_file()
        {
            symlink(entry.path(), Path::new(GIT_DIR).join(entry.file_name()))
                .cannot("link a shared index")?;
        }
    }
    let mut git = objects.git(&[]);
    git.env("GIT_INDEX_FILE", index).args([
        "diff-index",
        "--cached",
        "-z",
        "--ita-invisible-in-index",
        job.base_tree.as_str(),
    ]);
    Ok(Some(git))
}

/// The entries that differ, but for the paths that go to `unmerged`.
fn staged(output: &[u8], unmerged: &mut Vec<Vec<u8>>) -> Result<Vec<(Vec<u8>, Option<Entry>)>> {
    let (mut fields, mut staged) = (output.split(|&byte| byte == 0), Vec::new());
    while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
        let entry = match String::from_utf8_lossy(change).split(' ').collect::<Vec<_>>()[..] {
            [.., "U"] => {
                unmerged.push(path.to_vec());
                continue;
            }
            [.., "D"] => None,
            [_, mode, _, id, _] => Some(Entry {
                mode: u32::from_str_radix(mode, 8).cannot("read a mode")?,
                id: Oid::from_str(id)?,
            }),
            _ => return Err(damaged()),
        };
        // libgit2's index takes an empty name, which no tree can hold.
        if path.len() > 4096 || path.split(|&byte| byte == b'/').any(<[u8]>::is_empty) {
            return Err(damaged());
        }
        staged.push((path.to_vec(), entry));
    }
    Ok(staged)
}

/// Copies `wanted`, and what they reach beyond `base`, into a pack of the helper's own.
fn transfer(objects: &Objects, wanted: &[Oid], base: Option<Oid>) -> Result<()> {
    // Caches that the agent could have forged, and that git would believe.
    let mut sender = objects.git(&[
        "core.commitGraph=false",
        "core.multiPackIndex=false",
        "pack.useBitmaps=false",
    ]);
    sender
        .env("GIT_OBJECT_DIRECTORY", borrow_objects()?)
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OBJECTS);
    sender.args(["pack-objects", "--quiet", "--revs", "--local", "--window=0", "--stdout"]);
    let mut sender = sender
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .cannot("run git")?;

    let lines: String = wanted
        .iter()
        .map(|id| format!("{id}\n"))
        .chain(base.map(|id| format!("^{id}\n")))
        .collect();
    let asked = sender.stdin.take().map(|mut stdin| stdin.write_all(lines.as_bytes()));
    let pack = sender.stdout.take().map_or_else(Stdio::null, Stdio::from);
    let received = objects
        .git(&[])
        .args(["index-pack", "--stdin", "--strict"])
        .stdin(pack)
        .output()
        .cannot("run git")?;
    let sent = sender.wait().cannot("wait for git")?;
    (matches!(asked, Some(Ok(()))) && sent.success() && received.status.success())
        .then_some(())
        .ok_or_else(damaged)
}

/// An object directory with the agent's objects, and not its list of other places to look.
fn borrow_objects() -> Result<PathBuf> {
    let borrowed = PathBuf::from("/tmp/borrowed");
    fs::create_dir(&borrowed).cannot("create a folder")?;
    for folder in fs::read_dir(agents("objects")).cannot("list the agent's objects")?.flatten() {
        if folder.file_name() != "info" && folder.path().is_dir() {
            // Git would wait for ever on a FIFO.
            let mut files =
                fs::read_dir(folder.path()).cannot("list the agent's objects")?.flatten();
            if files.any(|file| !file.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir()))
            {
                return Err(damaged());
            }
            symlink(folder.path(), borrowed.join(folder.file_name()))
                .cannot("link the agent's objects")?;
        }
    }
    Ok(borrowed)
}

/// `None` if nothing, or a folder, has that name.
fn regular_file(name: &str, max_size: u64) -> Result<Option<PathBuf>> {
    let path = agents(name);
    match path.symlink_metadata() {
        Ok(found) if found.is_file() && found.len() <= max_size => Ok(Some(path)),
        Ok(found) if !found.is_dir() => Err(damaged()),
        _ => Ok(None),
    }
}

fn agents(name: &str) -> PathBuf {
    Path::new(LIVE).join("git").join(name)
}

fn damaged() -> Error {
    Error::failed("the agent's git directory is damaged")
}
