//! Finding the paths that may differ from the base, at a cost that follows the change.
//!
//! The upper is a list of every touched name, which the kernel keeps and an agent cannot forge.
//! It is complete for a folder that still sits on the base's folder of the same path. One that was
//! made again or renamed does not, and is listed whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use gix_ignore::Search;
use rustix::fs::OFlags;

use super::limits;
use super::notices::Notices;
use crate::error::{Cannot, Result};
use crate::files::open_beneath;
use crate::helper::hidden::MAX_IGNORE_FILE;
use crate::helper::job::{Capture, LIVE, LOWERS, UPPER};
use crate::helper::objects::{Entry, GITLINK, Listing, Objects, as_path, join, shown};
use crate::patterns;
use crate::records::{LayerKind, Reason};

#[derive(Default)]
pub struct Found {
    /// Files and symlinks to hash, each with what the base has there.
    pub candidates: Vec<(Vec<u8>, Option<Entry>)>,
    /// Files and whole folders of the base that are gone.
    pub removed: Vec<Vec<u8>>,
    /// Files and whole folders that are ignored, if they were asked for.
    pub ignored: Vec<Vec<u8>>,
}

pub fn find(
    objects: &Objects,
    job: &Capture,
    notices: &mut Notices,
    list_ignored: bool,
) -> Result<Found> {
    let lowers = |wanted: fn(LayerKind) -> bool| -> Vec<PathBuf> {
        let numbers = job.layers.iter().enumerate().filter(|(_, kind)| wanted(**kind));
        numbers.map(|(number, _)| Path::new(LOWERS).join(number.to_string())).collect()
    };
    let mut walk = Walk {
        objects,
        job,
        notices,
        list_ignored,
        lowers: lowers(|_| true),
        setup: lowers(|kind| matches!(kind, LayerKind::Setup { .. })),
        included: BTreeSet::new(),
        included_inodes: BTreeSet::new(),
        ignores: Search::default(),
        found: Found::default(),
        growth: 0,
    };
    for layer in lowers(|kind| kind == LayerKind::Included) {
        walk.learn_included(&layer, b"").cannot("list the included files")?;
    }
    let scope = Scope { on_base: true, new_rules: false, ignored: false, promoted: false };
    walk.folder(b"", Some(Entry::tree(job.base_tree.oid()?)), scope)?;
    Ok(walk.found)
}

struct Walk<'a> {
    objects: &'a Objects,
    job: &'a Capture,
    notices: &'a mut Notices,
    list_ignored: bool,
    /// All of the base's layers, and the one that holds setup's output.
    lowers: Vec<PathBuf>,
    setup: Vec<PathBuf>,
    /// The files that `.worktreeinclude` brought.
    included: BTreeSet<Vec<u8>>,
    included_inodes: BTreeSet<u64>,
    /// The ignore files of the folder that is being listed, and of those above it.
    ignores: Search,
    found: Found,
    /// By how many bytes the candidates so far are larger than in the base.
    growth: u64,
}

/// What holds for a folder, and for all that is beneath it.
#[derive(Clone, Copy)]
struct Scope {
    /// Whatever the upper does not name is as in the base.
    on_base: bool,
    /// An ignore file was touched, so setup's output may no longer be ignored.
    new_rules: bool,
    /// Only what is tracked or promoted counts.
    ignored: bool,
    /// Everything counts.
    promoted: bool,
}

impl Walk<'_> {
    fn folder(&mut self, path: &[u8], base: Option<Entry>, mut scope: Scope) -> Result<()> {
        let touched = |name: &[u8]| kind(&tree(UPPER, &join(path, name))).is_some();
        // Other attributes can give the same bytes another blob.
        scope.on_base &= !touched(b".gitattributes");
        scope.new_rules |= touched(b".gitignore");
        limits::refuse_special_settings(path)?;
        let base = self.objects.list(base)?;
        let depth = self.ignores.patterns.len();
        self.read_ignore_file(path, &base)?;
        let names = self.names(path, &base, scope);
        for (name, kind) in names.cannot(format_args!("list {:?}", shown(path)))? {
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

    /// The names in `folder` that may differ from `base`, each with what it is now.
    fn names(
        &self,
        folder: &[u8],
        base: &Listing,
        scope: Scope,
    ) -> io::Result<BTreeMap<Vec<u8>, Option<FileType>>> {
        let place = tree(if scope.on_base { UPPER } else { LIVE }, folder);
        let mut names = BTreeMap::new();
        // However many files an ignored folder holds, only the tracked ones are looked at.
        if !scope.ignored || self.list_ignored {
            names.extend(list(&place)?);
        }
        let mut more: Vec<_> = self.promoted_within(folder).collect();
        let touched = |name: &&Vec<u8>| {
            !scope.on_base || scope.ignored && kind(&place.join(as_path(name))).is_some()
        };
        more.extend(base.keys().filter(touched).cloned());
        for layer in
            self.setup.iter().filter(|_| scope.on_base && scope.new_rules && !scope.ignored)
        {
            more.extend(list(&tree(layer, folder))?.into_iter().map(|(name, _)| name));
        }
        for name in more {
            names.entry(name).or_insert_with_key(|name| kind(&tree(LIVE, &join(folder, name))));
        }
        Ok(names)
    }

    fn entry(
        &mut self,
        path: Vec<u8>,
        kind: Option<FileType>,
        base: Option<Entry>,
        mut scope: Scope,
    ) -> Result<()> {
        let (is_folder, is_file) = kind
            .map_or((false, false), |kind| (kind.is_dir(), kind.is_file() || kind.is_symlink()));
        if is_folder && base.is_some_and(|base| base.mode == GITLINK) {
            self.submodule(&path);
            return Ok(());
        }
        let tracked = base.filter(|base| if base.is_tree() { is_folder } else { is_file });
        if base != tracked {
            self.found.removed.push(path.clone());
        }
        if kind.is_none() {
            return Ok(());
        }

        scope.promoted |= self.job.promoted.iter().any(|promoted| promoted.as_bytes() == path);
        let was_ignored = scope.ignored;
        scope.ignored =
            !scope.promoted && (was_ignored || patterns::lists(&self.ignores, &path, is_folder));
        let wanted = tracked.is_some() || is_folder && self.promoted_within(&path).next().is_some();
        if scope.ignored && (!wanted || is_folder && !was_ignored) {
            self.notices.add(&path, Reason::Ignored);
        }
        if scope.ignored && !wanted {
            // What has taken a tracked name would hide the tracked content from every view above it.
            self.found.ignored.extend((self.list_ignored && base.is_none()).then_some(path));
            return Ok(());
        }

        limits::check_length(&path)?;
        if is_folder {
            scope.on_base &=
                tracked.is_some() && !scope.promoted && shows_through(&path, &self.lowers);
            return self.folder(&path, tracked, scope);
        }
        if !is_file {
            self.notices.add(&path, Reason::Special);
        } else if self.is_included(&path) {
            self.notices.add(&path, Reason::Included);
        } else {
            if let Some(limit) = self.job.max_file_size {
                self.growth = limits::check_size(&path, limit, &self.lowers, self.growth)?;
            }
            self.found.candidates.push((path, tracked));
            limits::check_count(self.found.candidates.len())?;
        }
        Ok(())
    }

    fn submodule(&mut self, path: &[u8]) {
        let is_registered =
            self.job.submodules.iter().any(|registered| registered.as_bytes() == path);
        if !is_registered
            && fs::read_dir(tree(LIVE, path)).is_ok_and(|mut inside| inside.next().is_some())
        {
            self.notices.add(path, Reason::InSubmodule);
        }
    }

    /// The names in `folder` that are promoted, or lead to something that is.
    fn promoted_within(&self, folder: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let rest = self
            .job
            .promoted
            .iter()
            .filter_map(move |path| Path::new(path).strip_prefix(as_path(folder)).ok());
        rest.filter_map(|rest| Some(rest.iter().next()?.to_owned().into_vec()))
    }

    /// Whether the file has the name of one that `.worktreeinclude` brought, or is one that was
    /// moved: an overlay keeps a file's inode number.
    fn is_included(&self, path: &[u8]) -> bool {
        let inode = || tree(LIVE, path).symlink_metadata().map_or(0, |found| found.ino());
        !self.included.is_empty()
            && (self.included.contains(path) || self.included_inodes.contains(&inode()))
    }

    fn learn_included(&mut self, layer: &Path, folder: &[u8]) -> io::Result<()> {
        for (name, kind) in list(&tree(layer, folder))? {
            let path = join(folder, &name);
            if kind.is_some_and(|kind| kind.is_dir()) {
                self.learn_included(layer, &path)?;
            } else {
                self.included_inodes.insert(tree(layer, &path).symlink_metadata()?.ino());
                self.included.insert(path);
            }
        }
        Ok(())
    }

    fn read_ignore_file(&mut self, folder: &[u8], base: &Listing) -> Result<()> {
        let (path, depth) = (join(folder, b".gitignore"), self.ignores.patterns.len());
        let (file, root) = (tree(LIVE, &path), tree(LIVE, b""));
        let failure = format!("read {:?}", shown(&path));
        // Setup's output goes by the rules that tasks will have: the base's, and those that are kept.
        let tracked = base.get(&b".gitignore"[..]).filter(|_| self.list_ignored);
        let is_readable =
            |found: fs::Metadata| found.is_file() && found.len() <= MAX_IGNORE_FILE as u64;
        let rules = match tracked {
            Some(entry) if !entry.is_regular() => None,
            Some(entry) => self.objects.read(entry.id, MAX_IGNORE_FILE)?,
            None if !file.symlink_metadata().is_ok_and(is_readable) => None,
            None => Some(fs::read(&file).cannot(&failure)?),
        };
        let Some(rules) = rules else { return Ok(()) };
        let added = self.ignores.add_patterns_buffer(&rules, file, Some(&root), Default::default());
        added.cannot(&failure)?;
        if self.list_ignored && tracked.is_none() && !patterns::lists(&self.ignores, &path, false) {
            self.ignores.patterns.truncate(depth);
        }
        Ok(())
    }
}

/// Each name in `folder` with its kind, or `None` for one that the upper says was removed.
pub fn list(folder: &Path) -> io::Result<Vec<(Vec<u8>, Option<FileType>)>> {
    let entries = match fs::read_dir(folder) {
        Err(cause)
            if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    // The mark of a removal is a device, which an agent cannot make.
    let describe = |entry: fs::DirEntry| {
        Ok((
            entry.file_name().into_vec(),
            Some(entry.file_type()?).filter(|kind| !kind.is_char_device()),
        ))
    };
    entries.map(|entry| describe(entry?)).collect()
}

/// Whether what is at `path` is, or was copied up from, what one of `lowers` has at that very path.
/// An overlay gives a file or folder the inode number of the lower one that it sits on, if any.
pub fn shows_through(path: &[u8], lowers: &[PathBuf]) -> bool {
    let inode = |layer: &Path| {
        let found =
            open_beneath(fs::File::open(tree(layer, b"")).ok()?, as_path(path), OFlags::PATH);
        Some(rustix::fs::fstat(found.ok()?).ok()?.st_ino)
    };
    inode(LIVE.as_ref()).is_some_and(|live| lowers.iter().any(|lower| inode(lower) == Some(live)))
}

pub fn tree(layer: impl AsRef<Path>, path: &[u8]) -> PathBuf {
    layer.as_ref().join("tree").join(as_path(path))
}

pub fn kind(path: &Path) -> Option<FileType> {
    path.symlink_metadata().ok().map(|found| found.file_type())
}
