//! Connecting this process's standard streams to a sandboxed command's.
//!
//! A sandbox gets only pipes, and a terminal of its own. A pipe is handed on as it is; a file, a
//! socket or a terminal stays here, and its bytes are copied.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use leasehold_sandbox::{Stream, WindowSize};
use rustix::fs::{FileType, Mode, fchmod, fstat, fstatfs, makedev};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

const PIPEFS_MAGIC: u32 = 0x5049_5045;
/// The command has another uid, and needs these to open `/dev/stdin` and `/dev/stdout`. Only a
/// process that holds the pipe can name it.
const OTHERS_READ: Mode = Mode::ROTH;
const OTHERS_WRITE: Mode = Mode::WOTH;

/// Ctrl-], as in telnet.
const DETACH_KEY: u8 = 0x1d;

/// Turns off the alternate screen, mouse and focus reports, bracketed paste, the keypad's modes and
/// colours, and shows the cursor.
const PLAIN_SCREEN: &[u8] = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\
    \x1b[?2004l\x1b[?1l\x1b>\x1b[m\x1b[?25h";

/// The streams as they are to be, before the command starts.
#[derive(Default)]
pub struct Wiring {
    /// The command's ends, for each `Stream::Descriptor` in order.
    pub theirs: Vec<OwnedFd>,
    /// The pipe to copy stdin into, and its other end.
    input: Option<(File, PipeReader)>,
    outputs: Vec<(PipeReader, BorrowedFd<'static>)>,
    interactive: bool,
    /// Whether [`DETACH_KEY`] ends the session.
    detachable: bool,
}

/// The copying that goes on while the command runs.
#[derive(Default)]
pub struct Relays {
    outputs: Vec<JoinHandle<io::Result<()>>>,
    /// Closes when the user detaches.
    detached: Option<PipeReader>,
    /// If stdin is a file: how to stop copying it, and what the command has not read.
    unread: Option<(Arc<AtomicBool>, PipeReader)>,
    terminal: Option<File>,
    restore: Option<Termios>,
}

impl Wiring {
    pub fn plan() -> io::Result<(Self, [Stream<()>; 3])> {
        let mut wiring = Self::default();
        let streams = [wiring.input()?, wiring.output(stdout())?, wiring.output(stderr())?];
        Ok((wiring, streams))
    }

    /// `None` without a terminal.
    pub fn for_attach() -> Option<Self> {
        (stdin().is_terminal() && stdout().is_terminal()).then(|| Self {
            interactive: true,
            detachable: true,
            ..Self::default()
        })
    }

    fn input(&mut self) -> io::Result<Stream<()>> {
        // Reading its terminal would stop a job that is in the background.
        let in_background =
            termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        if is_null(stdin()) || stdin().is_terminal() && in_background {
            return Ok(Stream::Null);
        }
        if stdin().is_terminal() && stdout().is_terminal() {
            self.interactive = true;
            return Ok(Stream::Terminal(window_size()));
        }
        if open_up(stdin(), OTHERS_READ) {
            return self.give(stdin());
        }
        let (reader, writer) = io::pipe()?;
        open_up(reader.as_fd(), OTHERS_READ);
        let stream = self.give(&reader);
        self.input = Some((OwnedFd::from(writer).into(), reader));
        stream
    }

    fn output(&mut self, ours: BorrowedFd<'static>) -> io::Result<Stream<()>> {
        if is_null(ours) {
            return Ok(Stream::Null);
        }
        if ours.is_terminal() {
            return Ok(Stream::Terminal(window_size()));
        }
        if open_up(ours, OTHERS_WRITE) {
            return self.give(ours);
        }
        // After `2>&1`, one pipe for both keeps their order.
        if let Some(shared) = self
            .theirs
            .last()
            .filter(|_| self.outputs.iter().any(|(_, other)| same_file(*other, ours)))
        {
            return self.give(shared.try_clone()?);
        }
        let (reader, writer) = io::pipe()?;
        open_up(writer.as_fd(), OTHERS_WRITE);
        self.outputs.push((reader, ours));
        self.give(writer)
    }

    fn give(&mut self, fd: impl AsFd) -> io::Result<Stream<()>> {
        self.theirs.push(fd.as_fd().try_clone_to_owned()?);
        Ok(Stream::Descriptor(()))
    }

    /// `terminal` is empty, or has the outer end of the sandbox's and then its output.
    pub fn start(self, terminal: Vec<OwnedFd>) -> io::Result<Relays> {
        let mut relays = Relays::default();
        for (reader, ours) in self.outputs {
            relays.outputs.push(copy(reader, file(ours)?, |_| true)?);
        }
        if let Some((writer, reader)) = self.input {
            let (stop, mut source) = (Arc::new(AtomicBool::new(false)), file(stdin())?);
            let is_file = source.metadata()?.is_file() && source.stream_position().is_ok();
            relays.unread = is_file.then_some((Arc::clone(&stop), reader));
            copy(source, writer, move |_| !stop.load(Ordering::SeqCst))?;
        }
        let Ok([terminal, output]) = <[OwnedFd; 2]>::try_from(terminal) else { return Ok(relays) };
        if self.interactive {
            // Every key goes through, Ctrl-C too: the sandbox's terminal interprets them.
            let mut modes = termios::tcgetattr(stdin())?;
            relays.restore = Some(modes.clone());
            modes.make_raw();
            termios::tcsetattr(stdin(), OptionalActions::Drain, &modes)?;
            let (detached, attached) = self.detachable.then(io::pipe).transpose()?.unzip();
            relays.detached = detached;
            copy(file(stdin())?, terminal.try_clone()?.into(), move |keys| {
                let end = keys.iter().position(|&key| key == DETACH_KEY && attached.is_some());
                end.inspect(|&end| keys.truncate(end)).is_none()
            })?;
        }
        relays.outputs.push(copy(File::from(output), file(screen())?, |_| true)?);
        // A size that differs only in its pixels would send a new command a needless SIGWINCH.
        let cells = |fd| termios::tcgetwinsize(fd).map(|size| (size.ws_row, size.ws_col));
        let has_changed = cells(terminal.as_fd()) != cells(screen());
        relays.terminal = Some(terminal.into());
        if has_changed {
            relays.resize();
        }
        Ok(relays)
    }
}

impl Relays {
    pub fn is_interactive(&self) -> bool {
        self.restore.is_some()
    }

    pub fn detached(&self) -> Option<BorrowedFd<'_>> {
        self.detached.as_ref().map(AsFd::as_fd)
    }

    pub fn resize(&self) {
        if let (Some(terminal), Ok(size)) = (&self.terminal, termios::tcgetwinsize(screen())) {
            let _ = termios::tcsetwinsize(terminal, size);
        }
    }

    /// Once the sandbox is gone: waits for its last output, and gives back what it did not read of
    /// a file, as a loop over that file's lines needs.
    pub fn finish(mut self) -> io::Result<()> {
        let copied: Vec<_> = self.outputs.drain(..).filter_map(|relay| relay.join().ok()).collect();
        if let Some((stop, mut reader)) = self.unread.take() {
            stop.store(true, Ordering::SeqCst);
            let unread = io::copy(&mut reader, &mut io::sink()).unwrap_or(0);
            let _ = rustix::fs::seek(stdin(), rustix::fs::SeekFrom::Current(-unread.cast_signed()));
        }
        // A reader that has gone has all that it wanted.
        copied
            .into_iter()
            .find(|result| {
                result.as_ref().is_err_and(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
            })
            .unwrap_or(Ok(()))
    }
}

impl Drop for Relays {
    fn drop(&mut self) {
        if let Some(modes) = &self.restore {
            let _ = termios::tcsetattr(stdin(), OptionalActions::Drain, modes);
        }
    }
}

fn copy(
    from: impl Read + Send + 'static,
    to: File,
    goes_on: impl FnMut(&mut Vec<u8>) -> bool + Send + 'static,
) -> io::Result<JoinHandle<io::Result<()>>> {
    thread::Builder::new().spawn(move || pump(from, &to, goes_on))
}

/// Copies until the end, or until `goes_on`, which may cut each piece short, says no. Not
/// `io::copy`, whose `splice` would hold a pipe's lock while it waits for input.
pub fn pump(
    mut from: impl Read,
    mut to: &File,
    mut goes_on: impl FnMut(&mut Vec<u8>) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    // A terminal's end reads as an error.
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut piece = buffer.get(..count).unwrap_or_default().to_vec();
        let more = goes_on(&mut piece);
        to.write_all(&piece)?;
        if !more {
            break;
        }
    }
    Ok(())
}

/// Whether `fd` is an anonymous pipe, to which other users now have `access`.
fn open_up(fd: BorrowedFd<'_>, access: Mode) -> bool {
    fstatfs(fd).is_ok_and(|filesystem| filesystem.f_type as u32 == PIPEFS_MAGIC)
        && fstat(fd).and_then(|pipe| fchmod(fd, Mode::from_raw_mode(pipe.st_mode) | access)).is_ok()
}

fn is_null(fd: BorrowedFd<'_>) -> bool {
    fstat(fd).is_ok_and(|found| {
        FileType::from_raw_mode(found.st_mode).is_char_device() && found.st_rdev == makedev(1, 3)
    })
}

fn same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    matches!((fstat(a), fstat(b)), (Ok(a), Ok(b)) if (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

fn file(fd: BorrowedFd<'_>) -> io::Result<File> {
    fd.try_clone_to_owned().map(File::from)
}

/// Where the output of the sandbox's terminal goes.
fn screen() -> BorrowedFd<'static> {
    if stdout().is_terminal() { stdout() } else { stderr() }
}

/// Does for a full-screen program what it had no chance to do.
pub fn tidy_screen() {
    if stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb") {
        let _ = file(stdout()).and_then(|mut screen| screen.write_all(PLAIN_SCREEN));
    }
}

pub fn window_size() -> WindowSize {
    let size = termios::tcgetwinsize(screen());
    size.map_or(WindowSize { rows: 24, columns: 80 }, |size| WindowSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}
