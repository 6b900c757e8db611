//! Copying the objects of several packs into one. What reaches them has no say, so none is pruned.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use super::job::{OBJECTS, OUT};
use super::objects::Objects;
use crate::error::{Cannot, Error, Result};
use crate::git::program::Run;
use crate::names::ObjectId;

/// Returns the new pack's id.
pub fn run(objects: &Objects, packs: &[ObjectId]) -> Result<ObjectId> {
    let mut wanted = BTreeSet::new();
    for id in packs {
        wanted.append(&mut contents(objects, OBJECTS, id)?);
    }
    let input: String = wanted.iter().map(|id| format!("{id}\n")).collect();
    let mut git = objects.git(&[]);
    // The deltas that exist are kept.
    git.args(["pack-objects", "--quiet", "--window=0", "--delta-base-offset"]);
    let merged = git.arg(Path::new(OUT).join("pack/pack")).feed(input.as_bytes())?;
    let merged = String::from_utf8_lossy(&merged).trim().parse()?;
    if contents(objects, OUT, &merged)? != wanted {
        return Err(Error::failed("a merged pack lacks some of its objects"));
    }
    Ok(merged)
}

pub fn contents(objects: &Objects, folder: &str, pack: &ObjectId) -> Result<BTreeSet<String>> {
    let index =
        File::open(format!("{folder}/pack/pack-{pack}.idx")).cannot("open a pack's index")?;
    let listed = objects.git(&[]).arg("show-index").stdin(index).output().cannot("run git")?;
    if !listed.status.success() {
        return Err(Error::failed(format_args!("the index of the pack {pack} is damaged")));
    }
    let lines = String::from_utf8_lossy(&listed.stdout);
    Ok(lines.lines().filter_map(|line| line.split(' ').nth(1)).map(str::to_owned).collect())
}
