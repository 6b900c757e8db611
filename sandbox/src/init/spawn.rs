//! Executing the command, as the leader of a new session. `posix_spawn` shares init's memory until
//! the exec, where the standard library's way to a session would copy it.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use rustix::fs::{Access, access};
use rustix::process::Pid;

use crate::message::Plan;
use crate::{Stream, sys};

/// A sandbox has one terminal at this point, if any.
const TERMINAL: &str = "/dev/pts/0";
/// As in execvp(3).
const DEFAULT_PATH: &str = "/bin:/usr/bin";
const SHELL: &str = "/bin/sh";

/// `fds` has one for each stream that is a descriptor.
pub(super) fn spawn(plan: &Plan, program: &OsStr, fds: &[OwnedFd]) -> io::Result<Pid> {
    let (mut streams, mut fds) = (PosixSpawnFileActions::init()?, fds.iter());
    for (number, stream) in (0..).zip(&plan.stdio) {
        match stream {
            Stream::Null => streams.add_open(number, "/dev/null", OFlag::O_RDWR, Mode::empty()),
            // The first that a session's leader opens becomes its controlling terminal.
            Stream::Terminal(_) => streams.add_open(number, TERMINAL, OFlag::O_RDWR, Mode::empty()),
            Stream::Descriptor(()) => {
                streams.add_dup2(fds.next().ok_or(Errno::EBADF)?.as_raw_fd(), number)
            }
        }?;
    }
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&sys::every_signal())?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF
            | PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into()),
    )?;

    let path = find(program, plan.env.get("PATH").map_or(DEFAULT_PATH, String::as_str))?;
    let env = c_strings(plan.env.iter().map(|(name, value)| format!("{name}={value}")))?;
    let pid = match posix_spawn(&path, &streams, &attributes, &c_strings(&plan.argv)?, &env) {
        // A script with no `#!`.
        Err(Errno::ENOEXEC) => {
            let rest = plan.argv.iter().skip(1).map(AsRef::as_ref);
            let argv = c_strings([SHELL.as_ref(), path.as_os_str()].into_iter().chain(rest))?;
            posix_spawn(SHELL, &streams, &attributes, &argv, &env)
        }
        result => result,
    };
    Ok(Pid::from_raw(pid?.as_raw()).ok_or(Errno::ESRCH)?)
}

/// The first on `path` that can be executed, or else the first that is there and will say why not.
fn find(program: &OsStr, path: &str) -> io::Result<PathBuf> {
    if program.is_empty() || program.as_bytes().contains(&b'/') {
        return Ok(program.into());
    }
    let found = || path.split(':').map(|it| Path::new(it).join(program)).filter(|it| it.exists());
    let runs = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
    Ok(found().find(runs).or_else(|| found().next()).ok_or(Errno::ENOENT)?)
}

fn c_strings(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    words.into_iter().map(|word| Ok(CString::new(word.as_ref().as_bytes())?)).collect()
}
