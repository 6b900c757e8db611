//! The helper's own git directory: empty, with default configuration, borrowing the managed
//! objects. No configuration, hook or exclude file of an agent's is ever part of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use git2::{IndexEntry, IndexTime, ObjectType, Odb, OdbLookupFlags, Oid, Repository};

use super::job::{OBJECTS, OUT};
use super::pack::Pack;
use crate::error::{Cannot, Result};
use crate::git::program;
use crate::records::Time;

pub const GIT_DIR: &str = "/tmp/git";

/// A job reads the folders that changed several times, and libgit2 keeps only small ones.
const LISTINGS_KEPT: usize = 1024;

pub const TREE: u32 = 0o040_000;
pub const GITLINK: u32 = 0o160_000;

/// What a tree or an index has under one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub mode: u32,
    pub id: Oid,
}

/// A tree's entries by name.
pub type Listing = BTreeMap<Vec<u8>, Entry>;

pub struct Objects {
    repository: Repository,
    settings: Vec<String>,
    /// The trees and commits that this has written, until they are packed.
    unpacked: RefCell<BTreeMap<Oid, (ObjectType, Vec<u8>)>>,
    /// Those trees, in which libgit2 cannot look yet.
    written: RefCell<HashMap<Oid, Rc<Listing>>>,
    /// Some of the trees that were read.
    read: RefCell<HashMap<Oid, Rc<Listing>>>,
}

impl Objects {
    /// For a job that makes new objects.
    pub fn open_for_output(settings: Vec<String>) -> Result<Self> {
        fs::create_dir(Path::new(OUT).join("pack")).cannot("create a folder for packs")?;
        Self::open(settings)
    }

    pub fn open(settings: Vec<String>) -> Result<Self> {
        let root = Path::new(GIT_DIR);
        let create = || -> io::Result<()> {
            for folder in ["objects/info", "refs", "info"] {
                fs::create_dir_all(root.join(folder))?;
            }
            // Else `-diff` in a tree's own attributes could hide a change from a reviewer.
            fs::write(root.join("info/attributes"), "* !diff\n")?;
            fs::write(root.join("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(root.join("objects/info/alternates"), OBJECTS)?;
            // Loose objects stay in memory, and go with the sandbox. Packs are the output.
            symlink(Path::new(OUT).join("pack"), root.join("objects/pack"))
        };
        create().cannot("create a git directory")?;
        let (unpacked, written, read) = Default::default();
        Ok(Self { repository: Repository::open_bare(root)?, settings, unpacked, written, read })
    }

    /// Git in this directory. The supervisor syncs what it keeps.
    pub fn git(&self, settings: &[&str]) -> Command {
        let mut git = program::bare();
        git.env("GIT_DIR", GIT_DIR);
        let always = [
            "core.fsync=none",
            "core.compression=1",
            "core.looseCompression=0",
            "pack.writeReverseIndex=false",
        ];
        let all =
            always.iter().chain(settings).copied().chain(self.settings.iter().map(String::as_str));
        git.envs(std::env::vars_os()).args(all.flat_map(|setting| ["-c", setting]));
        git
    }

    /// Puts the new objects in the output, where git also finds them. One pack takes two syncs to
    /// make durable, where loose objects take two each.
    pub fn pack(&self) -> Result<()> {
        let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let (odb, mut loose) = (self.odb()?, Vec::new());
        for folder in inside(&Path::new(GIT_DIR).join("objects"))
            .filter(|folder| folder.file_name().len() == 2)
        {
            let name = |file: fs::DirEntry| {
                format!("{}{}", folder.file_name().display(), file.file_name().display())
            };
            loose.extend(inside(&folder.path()).filter_map(|file| Oid::from_str(&name(file)).ok()));
        }
        // Git writes an object again when it cannot touch the copy that exists.
        let (store, mut own) = (Odb::new()?, self.unpacked.take());
        store.add_disk_alternate(OBJECTS)?;
        let is_new = |id: &Oid| !store.exists_ext(*id, OdbLookupFlags::NO_REFRESH);
        own.retain(|id, _| is_new(id));
        loose.retain(|id| is_new(id) && !own.contains_key(id));
        if own.is_empty() && loose.is_empty() {
            return Ok(());
        }
        let mut pack = Pack::new(&Path::new(OUT).join("pack"), own.len() + loose.len())?;
        own.values().try_for_each(|(kind, content)| pack.add(*kind, content))?;
        for id in loose {
            let object = odb.read(id)?;
            pack.add(object.kind(), object.data())?;
        }
        pack.finish()
    }

    /// The content of a blob, or `None` if it is over `most` bytes.
    pub fn read(&self, id: Oid, most: usize) -> Result<Option<Vec<u8>>> {
        let odb = self.odb()?;
        Ok((odb.read_header(id)?.0 <= most)
            .then(|| odb.read(id))
            .transpose()?
            .map(|blob| blob.data().to_vec()))
    }

    pub fn odb(&self) -> Result<Odb<'_>> {
        Ok(self.repository.odb()?)
    }

    /// The entries of `entry`, which are none unless it is a tree.
    pub fn list(&self, entry: Option<Entry>) -> Result<Rc<Listing>> {
        let Some(Entry { mode: TREE, id }) = entry else { return Ok(Rc::default()) };
        if let Some(known) =
            [&self.written, &self.read].iter().find_map(|it| it.borrow().get(&id).cloned())
        {
            return Ok(known);
        }
        let tree = self.repository.find_tree(id)?;
        let entries = tree.iter().map(|entry| {
            (
                entry.name_bytes().to_vec(),
                Entry { mode: entry.filemode().cast_unsigned(), id: entry.id() },
            )
        });
        let mut read = self.read.borrow_mut();
        if read.len() == LISTINGS_KEPT {
            read.clear();
        }
        Ok(Rc::clone(read.entry(id).or_insert(Rc::new(entries.collect()))))
    }

    /// What `tree` has at `path`.
    pub fn find(&self, tree: Oid, path: &[u8]) -> Result<Option<Entry>> {
        let descend = |entry, name| self.list(entry).map(|listing| listing.get(name).copied());
        path.split(|&byte| byte == b'/').try_fold(Some(Entry::tree(tree)), descend)
    }

    /// The same arguments always give the same commit.
    pub fn commit(&self, tree: Oid, parents: &[Oid], at: Time, message: &str) -> Result<Oid> {
        self.write(ObjectType::Commit, commit_text(tree, parents, at, message).into())
    }

    pub fn tree_of(&self, commit: Oid) -> Result<Oid> {
        Ok(self.repository.find_commit(commit)?.tree_id())
    }

    pub fn write_tree(&self, listing: Listing) -> Result<Entry> {
        // Git sorts a folder as if its name ended in a slash.
        let mut entries: Vec<_> = listing.iter().collect();
        fn key<'a>(
            (name, entry): &(&'a Vec<u8>, &Entry),
        ) -> impl Iterator<Item = &'a u8> + use<'a> {
            name.iter().chain(entry.is_tree().then_some(&b'/'))
        }
        entries.sort_by(|a, b| key(a).cmp(key(b)));
        let mut bytes = Vec::new();
        for (name, Entry { mode, id }) in entries {
            for part in [format!("{mode:o} ").as_bytes(), name, b"\0", id.as_bytes()] {
                bytes.extend_from_slice(part);
            }
        }
        let id = self.write(ObjectType::Tree, bytes)?;
        self.written.borrow_mut().insert(id, listing.into());
        Ok(Entry::tree(id))
    }

    fn write(&self, kind: ObjectType, content: Vec<u8>) -> Result<Oid> {
        let id = Oid::hash_object(kind, &content)?;
        self.unpacked.borrow_mut().insert(id, (kind, content));
        Ok(id)
    }
}

impl Entry {
    pub fn tree(id: Oid) -> Self {
        Self { mode: TREE, id }
    }

    pub fn is_tree(self) -> bool {
        self.mode == TREE
    }

    pub fn is_regular(self) -> bool {
        self.mode >> 12 == 0o10
    }

    pub fn is_symlink(self) -> bool {
        self.mode >> 12 == 0o12
    }

    /// With no stat data, so that git compares the file's content.
    pub fn in_index(self, path: &[u8]) -> IndexEntry {
        let (Self { mode, id }, never) = (self, IndexTime::new(0, 0));
        let path = path.to_vec();
        IndexEntry {
            ctime: never,
            mtime: never,
            dev: 0,
            ino: 0,
            mode,
            uid: 0,
            gid: 0,
            file_size: 0,
            id,
            flags: 0,
            flags_extended: 0,
            path,
        }
    }
}

pub fn commit_text(tree: Oid, parents: &[Oid], at: Time, message: &str) -> String {
    let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
    let nobody = format!("Leasehold <leasehold@localhost> {at} +0000");
    format!("tree {tree}\n{parents}author {nobody}\ncommitter {nobody}\n\n{message}\n")
}

/// `name` within `folder`, which is empty for the root.
pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// A path as text, with `\xNN` for each byte that is not UTF-8.
pub fn shown(path: &[u8]) -> String {
    path.utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}
