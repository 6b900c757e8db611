//! Finding the paths that may differ from the base, at a cost that follows the change.
//!
//! The upper is a list of every touched name, which the kernel keeps and an agent cannot forge.
//! It is complete for a folder that still sits on the base's folder of the same path. One that was
//! made again or renamed does not, and is listed whole.

use std::collections::BTreeMap;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;

use super::notices::Notices;
use crate::error::{Cannot, Code, Result};
use crate::helper::job::{Capture, LIVE, LOWERS, UPPER};
use crate::helper::objects::{Entry, GITLINK, Listing, Objects, as_path, join, shown};
use crate::records::Reason;

/// The kernel takes 4,096 bytes, some of which the folder of a checkout needs.
const MAX_PATH: usize = 4000;
/// Git skips a larger ignore file.
const MAX_IGNORE_FILE: u64 = 100 << 20;

#[derive(Default)]
pub struct Found {
    /// Files and symlinks to hash, each with what the base has there.
    pub candidates: Vec<(Vec<u8>, Option<Entry>)>,
    /// Files and whole folders of the base that are gone.
    pub removed: Vec<Vec<u8>>,
}

pub fn find(objects: &Objects, job: &Capture, notices: &mut Notices) -> Result<Found> {
    let lowers = fs::read_dir(LOWERS)
        .cannot("list the base's layers")?
        .flatten()
        .map(|layer| layer.path())
        .collect();
    let mut walk =
        Walk { objects, job, notices, lowers, ignores: Search::default(), found: Found::default() };
    if tree(UPPER, b"").exists() {
        walk.folder(
            b"",
            Some(Entry::tree(job.base_tree.oid()?)),
            Scope { on_base: true, ignored: false },
        )?;
    }
    Ok(walk.found)
}

struct Walk<'a> {
    objects: &'a Objects,
    job: &'a Capture,
    notices: &'a mut Notices,
    lowers: Vec<PathBuf>,
    /// The ignore files of the folder that is being listed, and of those above it.
    ignores: Search,
    found: Found,
}

#[derive(Clone, Copy)]
struct Scope {
    /// Whatever the upper does not name is as in the base.
    on_base: bool,
    /// Only what the base tracks counts.
    ignored: bool,
}

impl Walk<'_> {
    fn folder(&mut self, path: &[u8], base: Option<Entry>, mut scope: Scope) -> Result<()> {
        let listing = || format!("list {:?}", shown(path));
        // Other attributes can give the same bytes another blob.
        scope.on_base &= kind(&tree(UPPER, &join(path, b".gitattributes"))).is_none();
        refuse_special_attributes(path)?;
        let base = self.objects.list(base)?;
        let names = names(path, &base, scope).cannot(listing())?;

        let depth = self.ignores.patterns.len();
        self.read_ignore_file(path).cannot(listing())?;
        for (name, kind) in names {
            match &name[..] {
                b".git" if !path.is_empty() && kind.is_some() => {
                    self.notices.add(path, Reason::NestedRepository)
                }
                b".git" => {}
                _ => self.entry(join(path, &name), kind, base.get(&name).copied(), scope)?,
            }
        }
        self.ignores.patterns.truncate(depth);
        Ok(())
    }

    fn entry(
        &mut self,
        path: Vec<u8>,
        kind: Option<FileType>,
        base: Option<Entry>,
        scope: Scope,
    ) -> Result<()> {
        let (is_folder, is_file) = kind
            .map_or((false, false), |kind| (kind.is_dir(), kind.is_file() || kind.is_symlink()));
        if is_folder && base.is_some_and(|base| base.mode == GITLINK) {
            if fs::read_dir(tree(LIVE, &path)).is_ok_and(|mut inside| inside.next().is_some()) {
                self.notices.add(&path, Reason::InSubmodule);
            }
            return Ok(());
        }
        let tracked = base.filter(|base| if base.is_tree() { is_folder } else { is_file });
        if base != tracked {
            self.found.removed.push(path.clone());
        }
        if kind.is_none() {
            return Ok(());
        }

        let ignored = scope.ignored || self.is_ignored(&path, is_folder);
        if ignored && (tracked.is_none() || is_folder && !scope.ignored) {
            self.notices.add(&path, Reason::Ignored);
        }
        if ignored && tracked.is_none() {
            return Ok(());
        }
        check_length(&path)?;
        if is_folder {
            let on_base = scope.on_base && tracked.is_some() && self.sits_on_base(&path);
            return self.folder(&path, tracked, Scope { on_base, ignored });
        }
        if is_file {
            self.check_size(&path)?;
            self.found.candidates.push((path, tracked));
        } else {
            self.notices.add(&path, Reason::Special);
        }
        Ok(())
    }

    /// An overlay gives a folder the inode number of the lower folder that it sits on, if any.
    fn sits_on_base(&self, path: &[u8]) -> bool {
        let inode =
            |layer: &Path| tree(layer, path).symlink_metadata().ok().map(|found| found.ino());
        inode(LIVE.as_ref())
            .is_some_and(|live| self.lowers.iter().any(|lower| inode(lower) == Some(live)))
    }

    fn read_ignore_file(&mut self, folder: &[u8]) -> io::Result<()> {
        let file = tree(LIVE, &join(folder, b".gitignore"));
        if file
            .symlink_metadata()
            .is_ok_and(|found| found.is_file() && found.len() <= MAX_IGNORE_FILE)
        {
            let root = tree(LIVE, b"");
            self.ignores.add_patterns_buffer(
                &fs::read(&file)?,
                file,
                Some(&root),
                Default::default(),
            )?;
        }
        Ok(())
    }

    fn is_ignored(&self, path: &[u8], is_folder: bool) -> bool {
        let rule = self.ignores.pattern_matching_relative_path(
            path.into(),
            Some(is_folder),
            Case::Sensitive,
        );
        rule.is_some_and(|rule| !rule.pattern.is_negative())
    }

    /// A file that was already over the limit in the base may stay so.
    fn check_size(&self, path: &[u8]) -> Result<()> {
        let Some(limit) = self.job.max_file_size else { return Ok(()) };
        let size =
            |layer: &Path| tree(layer, path).symlink_metadata().map_or(0, |found| found.len());
        let found = size(LIVE.as_ref());
        if found <= limit || self.lowers.iter().any(|lower| size(lower) > limit) {
            return Ok(());
        }
        Err(Code::Limit.error(
            format_args!("{:?} is {}, over the limit of {} for one file", shown(path), ByteSize(found), ByteSize(limit)),
            "nothing was deleted: remove or ignore it in a `run`, or raise `limits.file_size` in the policy",
        ))
    }
}

/// The names in `folder` that may differ from `base`, each with what it is now.
fn names(
    folder: &[u8],
    base: &Listing,
    scope: Scope,
) -> io::Result<BTreeMap<Vec<u8>, Option<FileType>>> {
    let place = tree(if scope.on_base { UPPER } else { LIVE }, folder);
    let mut names = BTreeMap::new();
    if !scope.on_base {
        names.extend(base.keys().map(|name| (name.clone(), None)));
    }
    // In the upper, a device stands for a name that was removed. An agent cannot make one.
    let present = |kind: FileType| Some(kind).filter(|kind| !kind.is_char_device());
    if scope.ignored {
        // However many files it holds, look only at those that are tracked.
        names.extend(
            base.keys().filter_map(|name| {
                Some((name.clone(), present(kind(&place.join(as_path(name)))?)))
            }),
        );
    } else {
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            names.insert(entry.file_name().into_vec(), present(entry.file_type()?));
        }
    }
    Ok(names)
}

/// Git opens whatever has this name, and would wait for ever on a FIFO.
fn refuse_special_attributes(folder: &[u8]) -> Result<()> {
    let path = join(folder, b".gitattributes");
    if kind(&tree(LIVE, &path)).is_some_and(|kind| kind.is_fifo()) {
        return Err(Code::BadRequest
            .error(format_args!("{:?} is a FIFO", shown(&path)), "remove it in a `run`"));
    }
    Ok(())
}

fn check_length(path: &[u8]) -> Result<()> {
    if path.len() <= MAX_PATH {
        return Ok(());
    }
    let start: String = shown(path).chars().take(60).collect();
    Err(Code::Limit.error(
        format_args!("a path that starts {start:?} is over the limit of {MAX_PATH} bytes"),
        "nothing was deleted: shorten, remove or ignore it in a `run`",
    ))
}

fn tree(layer: impl AsRef<Path>, path: &[u8]) -> PathBuf {
    layer.as_ref().join("tree").join(as_path(path))
}

fn kind(path: &Path) -> Option<FileType> {
    path.symlink_metadata().ok().map(|found| found.file_type())
}
