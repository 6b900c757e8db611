//! The sandbox's root: a tmpfs that holds only what was asked for.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chroot, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Uid, chownat, fstat, makedev, mkdirat, mknodat,
    openat, symlinkat,
};
use rustix::mount::{MountAttrFlags, UnmountFlags, unmount};

use super::ruleset::Ruleset;
use crate::error::Step;
use crate::message::Layout;
use crate::mount::{self, locate};
use crate::{Access, Entry, Error, Mount, Overlay, Upper, namespace};

/// Holds the files that cover others, and the layers of copies. Only root can enter it.
const COVERS: &str = "/dev/.covers";

/// Name, major and minor number. `tty` is the caller's own terminal, so only ever the sandbox's.
const DEVICES: [(&str, u32, u32); 6] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("tty", 5, 0),
];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Makes the part of the root that every sandbox has, and enters it.
pub(super) fn build_skeleton(ruleset: &mut Ruleset) -> Result<(), Error> {
    rustix::process::umask(Mode::empty());
    // Beneath the new root is only the launcher's empty one, so there is nothing to escape to.
    let root = namespace::cover_root().step("mount the root")?;
    chroot(".").step("enter the root")?;
    ruleset.allow_listing(root)?;

    let inert = MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let proc =
        mount::create("proc", &["hidepid=invisible"], inert | MountAttrFlags::MOUNT_ATTR_NODEV);
    let proc = proc.and_then(|proc| attach(proc, "/proc".as_ref())).step("mount /proc")?;
    ruleset.allow(proc, Access::Write)?;

    let dev = make_devices().step("fill /dev")?;
    let pts = mount::create("devpts", &["ptmxmode=666", "mode=620", "max=256"], inert);
    pts.and_then(|pts| attach(pts, "/dev/pts".as_ref())).step("mount /dev/pts")?;
    ruleset.allow(dev, Access::Write)?;

    for shared in ["/tmp", "/dev/shm"].map(Path::new) {
        let folder = place(shared, FileType::Directory).step("make a temporary folder")?;
        fs::set_permissions(shared, Permissions::from_mode(0o1777))
            .step("open up a temporary folder")?;
        ruleset.allow(folder, Access::Write)?;
    }
    Ok(())
}

fn make_devices() -> io::Result<OwnedFd> {
    let dev = place("/dev".as_ref(), FileType::Directory)?;
    for (name, major, minor) in DEVICES {
        mknodat(&dev, name, FileType::CharacterDevice, Mode::from(0o666), makedev(major, minor))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, Path::new("/dev").join(name))?;
    }
    Ok(dev)
}

/// Places the entries, taking each mount from `fds`, and tells `allow` what may be done with each.
pub(crate) fn fill(
    layout: &Layout,
    fds: &mut impl Iterator<Item = OwnedFd>,
    mut allow: impl FnMut(OwnedFd, Access) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut next_mount = || fds.next().ok_or(io::Error::other("its descriptor is missing"));
    for (path, entry) in &layout.root {
        let placed = match entry {
            Entry::Mount(access) => {
                next_mount().and_then(|mount| attach(mount, path)).map(|fd| Some((fd, *access)))
            }
            Entry::Copy(_) => next_mount()
                .and_then(|mount| copy(mount, path, layout.uid))
                .map(|fd| Some((fd, Access::Write))),
            Entry::File(text) => write(path, text).map(|fd| Some((fd, Access::Read))),
            Entry::Scratch => scratch(path, layout.uid).map(|fd| Some((fd, Access::Write))),
            Entry::Symlink(target) => {
                in_parent(path, |parent, name| symlinkat(target, parent, name)).map(|()| None)
            }
            Entry::Hidden => hide(path).map(|()| None),
        };
        if let Some((fd, access)) =
            placed.step(format_args!("place {} in the sandbox", path.display()))?
        {
            allow(fd, access)?;
        }
    }
    Ok(())
}

fn attach(mount: OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    mount::attach(&mount, place(path, kind(&mount)?)?)?;
    Ok(mount)
}

fn copy(original: OwnedFd, path: &Path, uid: u32) -> io::Result<OwnedFd> {
    let layers = unused_cover()?;
    let lower = layers.join("lower");
    let upper = Upper { changes: layers.join("upper"), work: layers.join("work"), volatile: false };
    // Older kernels stack only mounts that are attached. The overlay then keeps its own clone.
    attach(original, &lower)?;
    scratch(&upper.changes, uid)?;
    place(&upper.work, FileType::Directory)?;
    let overlay = Overlay::create(Some(&upper), &[&lower])?;
    unmount(&lower, UnmountFlags::DETACH)?;
    attach(overlay.0, path)
}

fn scratch(path: &Path, uid: u32) -> io::Result<OwnedFd> {
    if existing(path).is_ok() {
        return cover(path, Access::Write, |stand_in| scratch(stand_in, uid).map(drop));
    }
    in_parent(path, |parent, name| mkdirat(parent, name, Mode::from(0o700)))?;
    let folder = locate(CWD, path, OFlags::empty())?;
    chownat(&folder, "", Some(Uid::from_raw(uid)), Some(Gid::from_raw(uid)), AtFlags::EMPTY_PATH)?;
    Ok(folder)
}

fn write(path: &Path, text: &str) -> io::Result<OwnedFd> {
    if existing(path).is_ok() {
        return cover(path, Access::Read, |stand_in| write(stand_in, text).map(drop));
    }
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file =
        File::from(in_parent(path, |parent, name| openat(parent, name, flags, Mode::from(0o444)))?);
    file.write_all(text.as_bytes())?;
    Ok(file.into())
}

fn hide(path: &Path) -> io::Result<()> {
    let kind = kind(existing(path)?)?;
    // A folder can still be searched: git, for one, skips a missing file and dies on a denied one.
    let mode = Mode::from(if kind.is_dir() { 0o111 } else { 0 });
    cover(path, Access::Read, |stand_in| make(stand_in, kind, mode)).map(drop)
}

/// Mounts a stand-in, which `make` creates, over what another mount has at `path`.
fn cover(
    path: &Path,
    access: Access,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<OwnedFd> {
    let stand_in = unused_cover()?;
    make(&stand_in)?;
    attach(Mount::bind_at(CWD, &stand_in, access)?.fd, path)
}

fn unused_cover() -> io::Result<PathBuf> {
    let _ = make(COVERS.as_ref(), FileType::Directory, Mode::from(0o700));
    Ok(Path::new(COVERS).join(fs::read_dir(COVERS)?.count().to_string()))
}

/// What is at `path`, made first if there is nothing. Follows no symlink: a writable mount that
/// is already in place may hold one that an agent made.
fn place(path: &Path, kind: FileType) -> io::Result<OwnedFd> {
    match existing(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            make(path, kind, Mode::from(0o755))?;
            existing(path)
        }
        result => result,
    }
}

fn make(path: &Path, kind: FileType, mode: Mode) -> io::Result<()> {
    in_parent(path, |parent, name| match kind {
        FileType::Directory => mkdirat(parent, name, mode),
        _ => mknodat(parent, name, FileType::RegularFile, mode, 0),
    })
}

fn in_parent<T>(
    path: &Path,
    make: impl FnOnce(OwnedFd, &Path) -> rustix::io::Result<T>,
) -> io::Result<T> {
    let (parent, name) = path
        .parent()
        .zip(path.file_name())
        .filter(|_| path.is_absolute())
        .ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(make(place(parent, FileType::Directory)?, name.as_ref())?)
}

fn existing(path: &Path) -> io::Result<OwnedFd> {
    locate(CWD, path, OFlags::NOFOLLOW)
}

fn kind(fd: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(fd)?.st_mode))
}
