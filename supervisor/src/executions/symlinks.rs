//! Resolving host paths, knowing whose symlinks were followed on the way, and knowing later whether
//! all of that still holds.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// A uid and a gid.
pub type Owner = (u32, u32);

/// Each path that has been looked at, with what was there.
#[derive(Default)]
pub struct Lookups(RefCell<BTreeMap<OsString, Result<Found, Errno>>>);

/// The same, once nothing more is looked at.
pub struct Seen(BTreeMap<OsString, Result<Found, Errno>>);

#[derive(Clone, PartialEq, Eq)]
pub struct Found {
    /// The device and the inode.
    pub file: (u64, u64),
    /// When it last changed, in seconds and nanoseconds.
    pub changed: (i64, i64),
    pub owner: Owner,
    pub is_folder: bool,
    /// Where it leads, if it is a symlink.
    link: Option<PathBuf>,
}

pub struct Resolved {
    /// Holds no symlink.
    pub path: PathBuf,
    pub found: Found,
    /// Each symlink that was followed, with its uid.
    pub links: Vec<(PathBuf, u32)>,
}

impl Lookups {
    pub fn resolve(&self, path: &Path) -> io::Result<Resolved> {
        let (mut real, mut links) = ("/".into(), Vec::new());
        self.follow(path, &mut real, &mut links)?;
        Ok(Resolved { found: self.at(&real)?, path: real, links })
    }

    /// The real path at which `path` leads to nothing, if it does.
    pub fn dead_end(&self, path: &Path) -> Option<PathBuf> {
        let mut real = "/".into();
        self.follow(path, &mut real, &mut Vec::new()).is_err().then_some(real)
    }

    /// Whether someone other than root and its owner could have moved `target` to where it is.
    pub fn may_be_planted(&self, target: &Resolved) -> bool {
        let trusted = [0, target.found.owner.0];
        let is_foreign = |folder| !self.at(folder).is_ok_and(|it| trusted.contains(&it.owner.0));
        target.path.ancestors().skip(1).any(is_foreign)
    }

    /// Does not follow a symlink at the end of `path`.
    pub fn at(&self, path: &Path) -> Result<Found, Errno> {
        self.0.borrow_mut().entry(path.into()).or_insert_with(|| look(path)).clone()
    }

    pub fn finish(self) -> Seen {
        Seen(self.0.into_inner())
    }

    fn follow(
        &self,
        path: &Path,
        real: &mut PathBuf,
        links: &mut Vec<(PathBuf, u32)>,
    ) -> Result<(), Errno> {
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => {
                    real.pop();
                    continue;
                }
                name => real.push(name),
            }
            if let Found { link: Some(target), owner: (uid, _), .. } = self.at(real)? {
                if links.len() == MAX_LINKS {
                    return Err(Errno::LOOP);
                }
                links.push((real.clone(), uid));
                real.pop();
                self.follow(&target, real, links)?;
            }
        }
        Ok(())
    }
}

impl Seen {
    /// Whether each lookup would give the same again, and so all that was concluded from them.
    pub fn still_holds(&self) -> bool {
        self.0.iter().all(|(path, then)| look(path.as_ref()) == *then)
    }
}

fn look(path: &Path) -> Result<Found, Errno> {
    let errno = |cause| Errno::from_io_error(&cause).unwrap_or(Errno::INVAL);
    let found = path.symlink_metadata().map_err(errno)?;
    Ok(Found {
        file: (found.dev(), found.ino()),
        changed: (found.ctime(), found.ctime_nsec()),
        owner: (found.uid(), found.gid()),
        is_folder: found.is_dir(),
        link: found.is_symlink().then(|| path.read_link()).transpose().map_err(errno)?,
    })
}
