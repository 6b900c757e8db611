//! A writer's output passes through the supervisor, to the task's log and to whoever is attached.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use leasehold_sandbox::{Stream, first_readable};
use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::fs::{fchmod, fstat};
use rustix::io::Errno;

use super::{Log, Sink};

/// What a client that attaches is shown first: about a screenful.
const REPLAY: usize = 8 << 10;

/// Pipes of the supervisor's own, put in place of a command's stdout and stderr.
#[derive(Default)]
pub struct Taps(Vec<Tap>);

struct Tap {
    from: File,
    to: Audience,
}

enum Audience {
    Nobody,
    Pipe(Sink),
    /// Whoever is attached to the terminal.
    Screen,
}

pub struct Console {
    /// The outer end of the sandbox's terminal.
    terminal: Option<File>,
    screen: Mutex<Screen>,
    /// Set once nobody is to be waited for.
    abandoned: AtomicBool,
    /// Closes when the last output has been passed on.
    drained: PipeReader,
}

#[derive(Default)]
struct Screen {
    attached: Option<Arc<Sink>>,
    recent: VecDeque<u8>,
}

impl Taps {
    pub fn insert(stdio: &mut [Stream; 3]) -> io::Result<Self> {
        let (mut taps, mut last) = (Self::default(), None::<(Option<u64>, OwnedFd)>);
        for stream in stdio.iter_mut().skip(1) {
            let theirs = match &*stream {
                Stream::Terminal(_) => continue,
                Stream::Null => None,
                Stream::Descriptor(pipe) => Some(pipe),
            };
            let place = theirs.map(fstat).transpose()?.map(|pipe| pipe.st_ino);
            // Two streams to one place share a pipe, which keeps their order.
            let ours = match last.take().filter(|(other, _)| *other == place) {
                Some((_, shared)) => shared,
                None => {
                    let to = match theirs.map(Sink::new) {
                        None => Audience::Nobody,
                        // With no reader the command gets SIGPIPE from the client's own pipe.
                        Some(Err(cause))
                            if cause.raw_os_error() == Some(Errno::NXIO.raw_os_error()) =>
                        {
                            continue;
                        }
                        Some(sink) => Audience::Pipe(sink?),
                    };
                    let (reader, writer) = io::pipe()?;
                    // For `/dev/stdout`, which another uid has to open.
                    fchmod(&writer, 0o602.into())?;
                    taps.0.push(Tap { from: OwnedFd::from(reader).into(), to });
                    writer.into()
                }
            };
            last = Some((place, ours.try_clone()?));
            *stream = Stream::Descriptor(ours);
        }
        Ok(taps)
    }

    /// Starts passing output on. With `attach`, also returns what [`Console::attach`] does.
    pub fn start(
        mut self,
        terminal: Option<OwnedFd>,
        log: Arc<Log>,
        attach: bool,
    ) -> io::Result<(Arc<Console>, Vec<OwnedFd>)> {
        let (terminal, (drained, pumping)) = (terminal.map(File::from), io::pipe()?);
        self.0.extend(
            terminal
                .as_ref()
                .map(File::try_clone)
                .transpose()?
                .map(|from| Tap { from, to: Audience::Screen }),
        );
        let console = Arc::new(Console {
            terminal,
            screen: Mutex::default(),
            abandoned: AtomicBool::new(false),
            drained,
        });
        let ends = if attach { console.attach()?.unwrap_or_default() } else { Vec::new() };
        let (pump, its_log) = (Arc::clone(&console), Arc::clone(&log));
        log.begin();
        let started = thread::Builder::new().spawn(move || {
            pump.pump(self.0, &its_log);
            its_log.end();
            drop(pumping);
        });
        started.inspect_err(|_| log.end()).map(|_| (console, ends))
    }
}

impl Console {
    /// The terminal to type into, and a pipe with its output. `None` if there is no terminal, or
    /// someone is attached.
    pub fn attach(&self) -> io::Result<Option<Vec<OwnedFd>>> {
        let mut screen = self.screen.lock();
        let Some(terminal) = self.terminal.as_ref().filter(|_| screen.attached.is_none()) else {
            return Ok(None);
        };
        let (output, sink) = Sink::pipe()?;
        sink.write(screen.recent.make_contiguous(), || true);
        screen.attached = Some(Arc::new(sink));
        Ok(Some(vec![terminal.try_clone()?.into(), output]))
    }

    pub fn detach(&self) {
        self.screen.lock().attached = None;
    }

    /// Readable once the command's last output has been passed on.
    pub fn drained(&self) -> BorrowedFd<'_> {
        self.drained.as_fd()
    }

    /// From now on, output for which a client has no room is only logged.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::SeqCst);
    }

    fn pump(&self, mut taps: Vec<Tap>, log: &Log) {
        // Left unwritten, it costs a command that prints nothing no memory.
        let mut buffer = Vec::with_capacity(64 << 10);
        while !taps.is_empty() {
            let ready =
                first_readable(&taps.iter().map(|tap| tap.from.as_fd()).collect::<Vec<_>>(), None);
            let Ok(Some(ready)) = ready else { break };
            // To the back, so that a busy stream cannot starve the other.
            let tap = taps.remove(ready);
            buffer.clear();
            match rustix::io::read(&tap.from, spare_capacity(&mut buffer)) {
                Ok(1..) if self.pass_on(&buffer, &tap.to, log) => taps.push(tap),
                // A client shares the terminal's flags, and may have made it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => taps.push(tap),
                _ => {}
            }
        }
        self.detach();
    }

    /// False if the stream should close, so that the command finds its reader gone.
    fn pass_on(&self, bytes: &[u8], to: &Audience, log: &Log) -> bool {
        let give_up = || self.abandoned.load(Ordering::SeqCst);
        // A full disk must not stop the output.
        let record = |bytes: &[u8]| drop(log.append(bytes));
        match to {
            Audience::Nobody => record(bytes),
            Audience::Pipe(sink) => {
                record(bytes);
                return sink.write(bytes, give_up) || give_up();
            }
            Audience::Screen => {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n');
                record(
                    &lines
                        .flat_map(|line| {
                            line.strip_suffix(b"\r\n").map_or([line, b""], |text| [text, b"\n"])
                        })
                        .flatten()
                        .copied()
                        .collect::<Vec<_>>(),
                );
                let mut screen = self.screen.lock();
                screen.recent.extend(bytes);
                let excess = screen.recent.len().saturating_sub(REPLAY);
                screen.recent.drain(..excess);
                let attached = screen.attached.clone();
                drop(screen);
                attached.inspect(|sink| _ = sink.write(bytes, give_up));
            }
        }
        true
    }
}
