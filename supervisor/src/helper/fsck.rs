//! Checking stored objects and layers, and saving what can be saved of damaged packs.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use git2::{Index, Oid, Repository};

use super::job::{LOWERS, OBJECTS, OUT};
use super::objects::{GIT_DIR, Objects};
use super::repack;
use crate::error::{Cannot, Result};
use crate::git::program::Run;
use crate::names::ObjectId;

/// Returns the damaged files, from the top of the store. What is sound of them goes to new packs.
pub fn salvage(objects: &Objects) -> Result<Vec<String>> {
    let (repository, mut damaged) = (Repository::open_bare(GIT_DIR)?, Vec::new());
    // libgit2 hashes what it reads.
    let odb = repository.odb()?;
    let is_sound = |id: &Oid| odb.read(*id).is_ok();
    for folder in names(OBJECTS.as_ref())?.into_iter().filter(|name| name.len() == 2) {
        for file in names(&Path::new(OBJECTS).join(&folder))? {
            if Oid::from_str(&format!("{folder}{file}")).is_ok_and(|id| !is_sound(&id)) {
                damaged.push(format!("{folder}/{file}"));
            }
        }
    }
    for name in names(&Path::new(OBJECTS).join("pack"))? {
        let id = name.strip_prefix("pack-").and_then(|name| name.strip_suffix(".pack"));
        let Some(id) = id.and_then(|id| id.parse::<ObjectId>().ok()) else { continue };
        let pack = Path::new(OBJECTS).join("pack").join(name);
        if alone(objects)?.args(["index-pack", "--verify"]).arg(&pack).text().is_ok() {
            continue;
        }
        damaged.extend(["idx", "rev"].map(|part| format!("pack/pack-{id}.{part}")));
        if !index_again(objects, &pack)? {
            damaged.push(format!("pack/pack-{id}.pack"));
            let listed = repack::contents(objects, OBJECTS, &id).unwrap_or_default();
            let mut sound = repository.packbuilder()?;
            for id in listed.iter().filter_map(|id| Oid::from_str(id).ok()).filter(is_sound) {
                sound.insert_object(id, None)?;
            }
            if sound.object_count() > 0 {
                sound.write(&Path::new(OUT).join("pack"), 0)?;
            }
        }
    }
    Ok(damaged)
}

/// Puts a copy of the pack in the output with a new index, unless the pack itself is damaged.
fn index_again(objects: &Objects, pack: &Path) -> Result<bool> {
    let copy = Path::new(OUT).join("pack").join(pack.file_name().unwrap_or_default());
    fs::copy(pack, &copy).cannot("copy a pack")?;
    Ok(alone(objects)?.arg("index-pack").arg(copy).text().is_ok())
}

/// Git with no objects, which would otherwise compare a pack's with damaged ones.
fn alone(objects: &Objects) -> Result<Command> {
    fs::create_dir_all("/tmp/none").cannot("create a folder")?;
    let mut git = objects.git(&[]);
    git.env("GIT_OBJECT_DIRECTORY", "/tmp/none");
    Ok(git)
}

/// Those of `wanted` that are missing, or lead to an object that is. History ends at `shallow`.
pub fn incomplete(
    objects: &Objects,
    wanted: Vec<ObjectId>,
    shallow: &[u8],
) -> Result<Vec<ObjectId>> {
    fs::write(Path::new(GIT_DIR).join("shallow"), shallow).cannot("write a list")?;
    let (mut incomplete, mut groups) = (Vec::new(), vec![&wanted[..]]);
    while let Some(group) = groups.pop() {
        let lines: String = group.iter().map(|id| format!("{id}\n")).collect();
        let walk = ["rev-list", "--objects", "--quiet", "--stdin"];
        if objects.git(&[]).args(walk).feed(lines.as_bytes()).is_err() {
            match group.split_at(group.len() / 2) {
                ([], one) => incomplete.extend_from_slice(one),
                halves => groups.extend(<[_; 2]>::from(halves)),
            }
        }
    }
    Ok(incomplete)
}

/// Whether the top layer of [`LOWERS`] has the files and the index of the one in [`OUT`].
pub fn is_same_layer() -> bool {
    let (stored, fresh) = (Path::new(LOWERS).join("0"), PathBuf::from(OUT));
    let entries = |layer: &Path| {
        let index = Index::open(&layer.join("git/index")).ok()?;
        Some(index.iter().map(|entry| (entry.path, entry.mode, entry.id)).collect::<Vec<_>>())
    };
    let is_same = |part: &str| is_same(&stored.join(part), &fresh.join(part)).unwrap_or(false);
    ["tree", "git/HEAD", "git/objects"].into_iter().all(is_same)
        && entries(&stored) == entries(&fresh)
}

fn is_same(one: &Path, other: &Path) -> io::Result<bool> {
    let (found, wanted) = (one.symlink_metadata()?, other.symlink_metadata()?);
    // The mode includes the type.
    if found.permissions() != wanted.permissions() {
        return Ok(false);
    }
    if found.is_dir() {
        let mut same = fs::read_dir(one)?.count() == fs::read_dir(other)?.count();
        for entry in fs::read_dir(other)? {
            let entry = entry?;
            same = same && is_same(&one.join(entry.file_name()), &entry.path())?;
        }
        Ok(same)
    } else if found.is_file() {
        Ok(found.len() == wanted.len() && has_same_bytes(File::open(one)?, File::open(other)?)?)
    } else {
        Ok(one.read_link().ok() == other.read_link().ok())
    }
}

fn has_same_bytes(one: File, mut other: File) -> io::Result<bool> {
    let (mut one, mut theirs) = (BufReader::new(one), Vec::new());
    while let ours @ [_, ..] = one.fill_buf()? {
        theirs.resize(ours.len(), 0);
        io::Read::read_exact(&mut other, &mut theirs)?;
        if ours != theirs {
            return Ok(false);
        }
        one.consume(theirs.len());
    }
    Ok(true)
}

fn names(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).cannot("list the objects")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}
