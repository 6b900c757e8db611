//! Making a layer of what setup left: its ignored files, and nothing that could change a tree.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use super::capture::candidates::{self, tree};
use super::capture::notices::Notices;
use super::job::{Capture, Harvested, OUT};
use super::objects::{Objects, shown};
use crate::error::{Cannot, Result};

/// What is in these is made from the manifests alone, or is checked by whatever uses it.
const STURDY_FOLDERS: [&str; 2] = ["node_modules", "__pycache__"];
/// These mark such a folder: a Python environment, and Cargo's target folder.
const STURDY_MARKS: [&str; 2] = ["pyvenv.cfg", ".rustc_info.json"];

pub fn run(objects: &Objects, job: &Capture) -> Result<Harvested> {
    let found = candidates::find(objects, job, &mut Notices::new(&job.repository), true)?;
    let (upper, layer) = (Path::new(OUT).join("upper"), Path::new(OUT).join("layer"));
    fs::create_dir_all(tree(&layer, b"")).cannot("create a layer")?;
    for path in &found.ignored {
        take(&tree(&upper, path), &tree(&layer, path))
            .cannot(format_args!("keep {:?}", shown(path)))?;
    }
    let fragile =
        settle(&tree(&layer, b""), false, SystemTime::now()).cannot("read setup's output")?;
    let changed = found.candidates.iter().map(|(path, _)| path).chain(&found.removed);
    Ok(Harvested { fragile, discarded: changed.take(5).map(|path| shown(path)).collect() })
}

fn take(from: &Path, to: &Path) -> io::Result<()> {
    // A folder that setup renamed shows files that are not in the upper.
    let Ok(found) = from.symlink_metadata() else { return Ok(()) };
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    for folder in from.parent().into_iter().chain(found.is_dir().then_some(from)) {
        fs::set_permissions(
            folder,
            Permissions::from_mode(folder.metadata()?.permissions().mode() | 0o700),
        )?;
    }
    fs::rename(from, to)
}

/// Dates no file after `now`, so that every later change is newer. Returns whether any is fragile.
fn settle(folder: &Path, sturdy: bool, now: SystemTime) -> io::Result<bool> {
    let sturdy = sturdy
        || STURDY_FOLDERS.iter().any(|name| folder.ends_with(name))
        || STURDY_MARKS.iter().any(|mark| folder.join(mark).exists());
    let mut fragile = false;
    for entry in fs::read_dir(folder)? {
        let (path, found) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        if found.is_file() && found.modified()? > now {
            File::open(&path)?.set_modified(now)?;
        }
        fragile |= if found.is_dir() { settle(&path, sturdy, now)? } else { !sturdy };
    }
    Ok(fragile)
}
