//! Calling the supervisor, which is started first if there is none.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};
use leasehold_sandbox::Channel;

use super::render::Output;
use super::text;
use crate::error::{Cannot, Code, Error, Result};
use crate::names::Name;
use crate::protocol::{Call, Reply, Request, Update, VERSION};
use crate::state_root::StateRoot;

/// How long to wait for a supervisor that someone else is starting or stopping.
const PATIENCE: Duration = Duration::from_mins(1);

pub struct Client {
    pub root: StateRoot,
    pub workspace: Option<Name>,
    pub output: Output,
    /// Those that have come, if they are to go into JSON.
    pub notes: RefCell<Vec<String>>,
    pub by_agent: bool,
}

/// What came next, other than progress and notes, with the descriptors that came with it.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Heard {
    Started(Vec<OwnedFd>),
    Done(Reply, Option<OwnedFd>),
}

impl Client {
    pub fn new(root: StateRoot, workspace: Option<Name>, output: Output) -> Self {
        Self { root, workspace, output, notes: RefCell::default(), by_agent: false }
    }

    pub fn call(&self, request: Request) -> Result<(Reply, Option<OwnedFd>)> {
        match self.hear(&self.open(request, &[])?, || Ok(()))? {
            Heard::Done(reply, attached) => Ok((reply, attached)),
            Heard::Started(_) => Err(out_of_turn()),
        }
    }

    /// Calls, and shows the reply. Returns the exit status.
    pub fn ask(&self, request: Request) -> Result<u8> {
        self.show(&self.call(request)?.0)
    }

    /// For a request whose answer comes down a pipe, which `read` gets. Returns the exit status.
    pub fn stream(&self, request: Request, read: impl FnOnce(File) -> Result<()>) -> Result<u8> {
        let channel = self.open(request, &[])?;
        let Heard::Started(mut fds) = self.hear(&channel, || Ok(()))? else {
            return Err(out_of_turn());
        };
        read(fds.pop().ok_or_else(out_of_turn)?.into())?;
        // If `read` stopped early, the supervisor may still be waiting for more to send.
        let _ = rustix::net::shutdown(&channel, rustix::net::Shutdown::Write);
        self.hear(&channel, || Ok(())).map(|_| 0)
    }

    /// Returns the exit status.
    pub fn show(&self, reply: &Reply) -> Result<u8> {
        self.output.reply(reply, self.notes.take())
    }

    /// Connects, and sends `request`.
    pub fn open(&self, request: Request, fds: &[BorrowedFd<'_>]) -> Result<Channel> {
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let (workspace, interactive) = (self.workspace.clone(), io::stderr().is_terminal());
        let call = Call {
            version: VERSION,
            workspace,
            folders: folders(),
            env: env.collect(),
            interactive,
            by_agent: self.by_agent,
            request,
        };
        let channel = self.connect()?;
        // A supervisor that refuses to read this has left its reason to be heard.
        let _ = channel.send(&call, fds);
        Ok(channel)
    }

    /// Shows progress on a terminal meanwhile. Calls `wait` before each message.
    pub fn hear(&self, channel: &Channel, wait: impl Fn() -> Result<()>) -> Result<Heard> {
        let mut spinner = None;
        loop {
            wait()?;
            // A long history is a long reply.
            let (update, mut fds) = channel.receive_checked(|_| Ok(())).map_err(lost)?;
            match update {
                Update::Started => return Ok(Heard::Started(fds)),
                Update::Done(result) => return Ok(Heard::Done((*result)?, fds.pop())),
                Update::Note(note) if self.output.json => self.notes.borrow_mut().push(note),
                Update::Note(note) => {
                    spinner = None;
                    self.output.note(text::line(&note));
                }
                Update::Progress(doing) if io::stderr().is_terminal() => {
                    let spinner = spinner.get_or_insert_with(|| {
                        ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
                    });
                    spinner.set_message(text::line(&doing));
                    spinner.enable_steady_tick(Duration::from_millis(100));
                }
                Update::Progress(_) => {}
            }
        }
    }

    pub fn connect(&self) -> Result<Channel> {
        let start = Instant::now();
        loop {
            let cause = match self.root.with_socket_address(UnixStream::connect) {
                Ok(stream) => return Ok(stream.into()),
                Err(cause) => cause,
            };
            let unreachable = |code: Code, hint| {
                code.error(
                    format_args!(
                        "cannot reach the supervisor of {}: {cause}",
                        self.root.path().display()
                    ),
                    hint,
                )
            };
            if !rustix::process::geteuid().is_root() {
                return Err(unreachable(
                    Code::Denied,
                    "only root can start it: run `sudo leasehold status` once, outside any sandbox",
                ));
            }
            if start.elapsed() > PATIENCE {
                return Err(unreachable(
                    Code::Unavailable,
                    "`leasehold serve` shows why it does not start",
                ));
            }
            match self.start_supervisor() {
                Err(error) if error.code == Code::Busy => thread::sleep(Duration::from_millis(20)),
                result => result?,
            }
        }
    }

    /// Starts none, as someone may have meant to stop it.
    pub fn await_restart(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            thread::sleep(Duration::from_millis(100));
            match self.root.with_socket_address(UnixStream::connect) {
                Err(_) if start.elapsed() < PATIENCE => {}
                connected => return connected.map(drop).map_err(lost),
            }
        }
    }

    fn start_supervisor(&self) -> Result<()> {
        // It outlives this process, and must not keep the caller's pipes open.
        leasehold_sandbox::stop_inheriting_descriptors().cannot("shed descriptors")?;
        let mut serve = Command::new(std::env::current_exe().cannot("find this program")?);
        serve
            .args(["serve", "--on-demand"])
            .env(StateRoot::VARIABLE, self.root.path())
            .current_dir("/");
        let mut child = serve
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .cannot("start the supervisor")?;
        let report =
            child.stdout.take().and_then(|report| BufReader::new(report).lines().next()?.ok());
        let started = report.and_then(|report| serde_json::from_str::<Result<()>>(&report).ok());
        let started = started.unwrap_or_else(|| {
            Err(Code::Unavailable
                .error("the supervisor died as it started", "`leasehold serve` shows why"))
        });
        started.inspect_err(|_| drop(child.wait()))
    }
}

/// The current folder, and if that is in a linked worktree, a folder of the main one.
fn folders() -> Vec<String> {
    let Ok(here) = std::env::current_dir() else { return Vec::new() };
    let main = here.ancestors().find(|folder| folder.join(".git").exists()).and_then(|top| {
        let link = top
            .join(".git")
            .is_file()
            .then(|| std::fs::read_to_string(top.join(".git")).ok())??;
        top.join(link.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()
    });
    [Some(here), main]
        .into_iter()
        .filter_map(|folder| folder?.into_os_string().into_string().ok())
        .collect()
}

fn lost(cause: io::Error) -> Error {
    Code::Unavailable.error(
        format_args!("lost the supervisor: {cause}"),
        "its sandboxes ended with it, and no work is lost: `leasehold status` starts a new one",
    )
}

pub fn out_of_turn() -> Error {
    Error::failed("the supervisor's reply does not fit the request")
}
