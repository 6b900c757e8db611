//! Writing to a client's pipe without being at its mercy.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, OwnedFd};

use leasehold_sandbox::descriptor_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Sink(File);

impl Sink {
    /// Opens the pipe anew, since making the client's own descriptor non-blocking would change it
    /// for all who share that.
    pub fn new(pipe: impl AsFd) -> io::Result<Self> {
        if rustix::fs::fcntl_getfl(&pipe)? & OFlags::RWMODE == OFlags::RDONLY {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(descriptor_path(&pipe), flags, Mode::empty())?.into()))
    }

    /// With the end that a client is to read.
    pub fn pipe() -> io::Result<(OwnedFd, Self)> {
        let (reader, writer): (PipeReader, _) = io::pipe()?;
        Ok((reader.into(), Self::new(writer)?))
    }

    /// False if the reader has gone, or is not reading and `give_up` says so.
    pub fn write(&self, mut bytes: &[u8], give_up: impl Fn() -> bool) -> bool {
        while !bytes.is_empty() {
            match (&self.0).write(bytes) {
                Ok(count) => bytes = bytes.get(count..).unwrap_or_default(),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && !give_up() => {
                    let _ = poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&GLANCE));
                }
                Err(_) => return false,
            }
        }
        true
    }
}
