//! Lines of JSON, with descriptors attached, over a Unix stream socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recv, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The kernel takes 253 descriptors in one `sendmsg`.
const FDS_PER_SEND: usize = 250;
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(FDS_PER_SEND));
const MAX_FDS: usize = 4096;
const MAX_BYTES: usize = 16 << 20;

/// One end of a connection that carries messages and descriptors.
///
/// It never reads past the end of a message, so polling it tells whether another has begun.
#[derive(Debug)]
pub struct Channel {
    socket: UnixStream,
    sending: Mutex<()>,
}

/// How much of a message has arrived.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// Its length so far.
    pub bytes: usize,
    /// How many came with that.
    pub descriptors: usize,
    /// Whether that is all.
    pub is_whole: bool,
}

impl Channel {
    /// Sends one message.
    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let _sending = self.sending.lock();
        // Descriptors need a byte to ride on, and JSON allows leading spaces.
        let mut batches = fds.chunks(FDS_PER_SEND);
        let last = batches.next_back().unwrap_or_default();
        for batch in batches {
            self.send_bytes(b" ", batch)?;
        }
        self.send_bytes(&line, last)
    }

    fn send_bytes(&self, mut bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        while !bytes.is_empty() {
            let slices = [IoSlice::new(bytes)];
            let sent = retry_on_intr(|| sendmsg(self, &slices, &mut control, SendFlags::NOSIGNAL))?;
            bytes = bytes.get(sent..).unwrap_or_default();
            control.clear();
        }
        Ok(())
    }

    /// Receives one message and its descriptors. A closed peer is `UnexpectedEof`, and a message
    /// that is malformed or too large is `InvalidData`.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.receive_checked(|so_far| {
            let is_within = so_far.bytes <= MAX_BYTES && so_far.descriptors <= MAX_FDS;
            is_within.then_some(()).ok_or_else(|| invalid("it is over 16 MiB or 4096 descriptors"))
        })
    }

    /// The same with no limit but `check`, which is asked after each piece that arrives.
    pub fn receive_checked<T: DeserializeOwned>(
        &self,
        mut check: impl FnMut(Received) -> io::Result<()>,
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        let (mut line, mut fds) = (Vec::new(), Vec::new());
        let mut buffer = [0; 16 << 10];
        while line.last() != Some(&b'\n') {
            let (waiting, _) = retry_on_intr(|| recv(self, &mut buffer, RecvFlags::PEEK))?;
            if waiting == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let end = buffer.iter().take(waiting).position(|&byte| byte == b'\n');
            let part = buffer.get_mut(..end.map_or(waiting, |end| end + 1)).unwrap_or_default();
            let read = self.receive_bytes(part, &mut fds)?;
            line.extend_from_slice(part.get(..read).unwrap_or_default());
            let is_whole = line.last() == Some(&b'\n');
            check(Received { bytes: line.len(), descriptors: fds.len(), is_whole })?;
        }
        Ok((serde_json::from_slice(&line).map_err(invalid)?, fds))
    }

    fn receive_bytes(&self, into: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut slices = [IoSliceMut::new(into)];
        let got =
            retry_on_intr(|| recvmsg(self, &mut slices, &mut control, RecvFlags::CMSG_CLOEXEC))?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        if got.flags.contains(ReturnFlags::CTRUNC) {
            return Err(invalid("descriptors were dropped on the way"));
        }
        Ok(got.bytes)
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

impl From<UnixStream> for Channel {
    fn from(socket: UnixStream) -> Self {
        Self { socket, sending: Mutex::new(()) }
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        UnixStream::from(socket).into()
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
