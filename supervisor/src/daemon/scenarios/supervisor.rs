//! A supervisor in this process: calls to it, its clock, and its crashes.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasehold_sandbox::Channel;
use tokio::sync::Notify;

use super::World;
use crate::actions::{Caller, Context, chores};
use crate::cancel::{self, Line};
use crate::daemon::dispatch::dispatch;
use crate::daemon::start;
use crate::error::{Code, Result};
use crate::protocol::{Call, Reply, Request, Update, VERSION};
use crate::rules::callers::Identity;
use crate::state_root::StateRoot;

pub struct Supervisor<'a> {
    pub world: &'a World,
    pub root: StateRoot,
    /// That of each call.
    pub workspace: &'static str,
    running: Option<Arc<Context>>,
    now: Arc<AtomicU64>,
    _lock: File,
}

/// A call, or what it put off, on a thread of its own.
pub struct Pending {
    thread: JoinHandle<Result<Reply>>,
    client: Channel,
}

impl<'a> Supervisor<'a> {
    /// On the state root `name`, with no workspace.
    pub fn empty(world: &'a World, name: &str) -> Self {
        let (root, _lock) = start::claim(&StateRoot::at(world.path(name))).unwrap();
        // Files are dated by the real clock.
        let now = Arc::new(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().into());
        let mut supervisor = Self { world, root, workspace: "w", running: None, now, _lock };
        supervisor.restart();
        supervisor
    }

    pub fn cx(&self) -> &Arc<Context> {
        self.running.as_ref().unwrap()
    }

    pub fn try_to(&self, request: Request) -> Result<Reply> {
        self.start(request).finish()
    }

    #[track_caller]
    pub fn ask(&self, request: Request) -> Reply {
        self.try_to(request).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, request: Request, code: Code) {
        let (what, error) = (format!("{request:?}"), self.try_to(request).err());
        assert_eq!(error.as_ref().map(|error| error.code), Some(code), "{what}: {error:?}");
    }

    /// Returns at once.
    pub fn start(&self, request: Request) -> Pending {
        let (cx, call, (caller, client)) =
            (Arc::clone(self.cx()), self.call(request), self.caller());
        let thread = thread::spawn(move || {
            let reply = serve(&cx, &caller, call);
            caller.finish(&cx);
            reply
        });
        Pending { thread, client }
    }

    /// Returns with the reply, while what the call put off goes on.
    #[track_caller]
    pub fn queue(&self, request: Request) -> Pending {
        self.put_off(request)()
    }

    /// The same, but what it put off starts only when the result is called.
    #[track_caller]
    pub fn put_off(&self, request: Request) -> impl FnOnce() -> Pending + use<> {
        let (cx, (caller, client)) = (Arc::clone(self.cx()), self.caller());
        let reply = serve(&cx, &caller, self.call(request)).unwrap();
        let finish = move || {
            caller.finish(&cx);
            Ok(reply)
        };
        || Pending { thread: thread::spawn(finish), client }
    }

    fn call(&self, request: Request) -> Call {
        let (workspace, folders, env) = (self.workspace.parse().ok(), Vec::new(), [].into());
        Call {
            version: VERSION,
            workspace,
            folders,
            env,
            interactive: false,
            by_agent: false,
            request,
        }
    }

    fn caller(&self) -> (Caller, Channel) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        let mut caller = Caller::new(Identity::ROOT, Line::new(ours.into()).unwrap(), Vec::new());
        let path =
            format!("{}:{}", self.world.path("bin").display(), std::env::var("PATH").unwrap());
        caller.env = [("PATH".into(), path), ("GIT_CONFIG_NOSYSTEM".into(), "1".into())].into();
        (caller, theirs.into())
    }

    /// Moves the clock on, and does the chores.
    pub fn after(&self, seconds: u64) {
        self.now.fetch_add(seconds, Ordering::SeqCst);
        chores::do_all(self.cx());
    }

    pub fn set_clock_back(&self, seconds: u64) {
        self.now.fetch_sub(seconds, Ordering::SeqCst);
    }

    /// Behind the supervisor's back.
    pub fn sql(&self, statements: &str) {
        let database = rusqlite::Connection::open(self.root.state().join("leasehold.db")).unwrap();
        database.execute_batch(statements).unwrap();
    }

    /// Lets so many more events be recorded. To the next start, it died on the way to the one after.
    pub fn crash_after(&self, events: u64) {
        let last = self.cx().store.last_entry().unwrap() + events;
        self.sql(&format!(
            "CREATE TRIGGER crash BEFORE INSERT ON events WHEN NEW.id > {last}
             BEGIN SELECT RAISE(ABORT, 'crashed'); END"
        ));
    }

    pub fn restart(&mut self) {
        self.stop();
        self.sql("DROP TRIGGER IF EXISTS crash");
        let now = Arc::clone(&self.now);
        let clock = Arc::new(move || now.load(Ordering::SeqCst));
        let cx = start::open(
            self.root.clone(),
            &leasehold_tests::binary(),
            super::cgroup::parent(),
            clock,
        )
        .unwrap();
        self.running = Some(Arc::new(cx));
    }

    fn stop(&mut self) {
        let Some(cx) = self.running.take() else { return };
        // A test that fails may leave a git at a gate, which ends with its world.
        let patience = if thread::panicking() { 100 } else { 6000 };
        for _ in (0..patience).take_while(|_| Arc::strong_count(&cx) > 1) {
            let _ = cx.close();
            thread::sleep(Duration::from_millis(10));
        }
        if Arc::strong_count(&cx) > 1 {
            start::abandon(&cx);
        }
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(cx: &Context, caller: &Caller, call: Call) -> Result<Reply> {
    let serve = || dispatch(cx, caller, call, &Notify::new(), &mut Vec::new());
    cancel::for_client(Some(Arc::clone(&caller.line)), serve)
}

impl Pending {
    /// Waits until it reports this progress.
    #[track_caller]
    pub fn says(&self, progress: &str) {
        let next = || self.client.receive::<Update>().expect(progress).0;
        while !matches!(next(), Update::Progress(said) if said == progress) {}
    }

    pub fn hang_up(&self) {
        rustix::net::shutdown(&self.client, rustix::net::Shutdown::Both).unwrap();
    }

    pub fn finish(self) -> Result<Reply> {
        leasehold_tests::eventually("the call ends", || self.thread.is_finished());
        self.thread.join().unwrap()
    }
}
