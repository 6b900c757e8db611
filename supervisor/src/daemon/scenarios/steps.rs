//! Requests with their usual arguments, and the steps that scenarios share.

use std::time::Duration;

use leasehold_policies::Sources;

use super::{Supervisor, World};
use crate::names::Name;
use crate::protocol::{
    Argument, CleanupInfo, Command, LeaseTerms, NewTask, Publication, Reply, RepositorySpec,
    Request, TaskStatus, WorkspaceSpec,
};
use crate::records::{Commands, Settings, Stage, User};

pub const MINUTE: u64 = 60;
pub const DAY: u64 = 24 * 60 * MINUTE;
const NO_GRACE: Duration = Duration::ZERO;

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// `leasehold VERB TASK`.
pub fn to(verb: &str, task: &str) -> Request {
    let (task, grace) = (name(task), NO_GRACE);
    let new = |task| NewTask { task, fetch: true, purpose: Default::default() };
    match verb {
        "new" => Request::TaskNew(new(task)),
        "prepare" => Request::TaskPrepare(new(task)),
        "refresh" => Request::TaskRefresh { task, grace },
        "run" => run(task.as_str(), "true"),
        "status" => Request::Status { task: Some(task), all: false },
        "diff" => Request::Diff { task, since: None, binary: false },
        "freeze" => Request::Freeze { task, grace },
        "done" => Request::Done { task, grace },
        "verify" => Request::Verify { task, command: Command::silent() },
        "back" => Request::Back { task, note: None },
        "sync" => Request::Sync { task, fetch: true, grace },
        "commit" => Request::Commit { task, message: "work".into() },
        "publish" => {
            Request::Publish { task, how: Publication { no_pr: true, ..Publication::default() } }
        }
        "merge" => Request::Merge { task },
        "shelve" => Request::Shelve { task, grace },
        "drop" => Request::Drop { task },
        "restore" => Request::Restore { task, checkpoint: None },
        "force" => Request::Cleanup { dry_run: false, force: vec![task] },
        _ => panic!("there is no {verb}"),
    }
}

pub fn run(task: &str, script: &str) -> Request {
    let lease =
        LeaseTerms { detach: false, ttl: Duration::from_mins(5), takeover: false, grace: NO_GRACE };
    Request::Run { task: name(task), lease, command: shell(script) }
}

pub fn shell(script: &str) -> Command {
    let argv = ["sh", "-ec", script].map(|word| Argument::Text(word.into())).into();
    Command { argv, ..Command::silent() }
}

/// A verify command that stops at the gate that the task's file `gate` names.
pub fn gated_verify(world: &World) -> Commands {
    Commands { verify: Some(world.gates.stop_at("$(cat gate)")), ..Commands::default() }
}

impl<'a> Supervisor<'a> {
    /// With the workspace `w` of these sources.
    pub fn of(world: &'a World, sources: &[&str], commands: Commands) -> Self {
        let supervisor = Self::empty(world, "state");
        supervisor.register(sources, commands, Settings::default());
        supervisor
    }

    /// With the workspace `w` of the source `app`.
    pub fn plain(world: &'a World) -> Self {
        Self::of(world, &["app"], Commands::default())
    }

    pub fn register(&self, sources: &[&str], commands: Commands, settings: Settings) {
        let repository = |source: &&str| RepositorySpec {
            name: name(source),
            source: self.world.source(source).display().to_string(),
            base: None,
        };
        let policy = Sources::gather("/policy.toml".as_ref(), |_| Ok(self.world.gates.policy()));
        self.ask(Request::WorkspaceAdd(Box::new(WorkspaceSpec {
            name: name(self.workspace),
            repositories: sources.iter().map(repository).collect(),
            submodules: Vec::new(),
            owner: User::new(0, 0, "root".into(), "/nonexistent".into()),
            commands,
            settings,
            filters: [].into(),
            agents: Vec::new(),
            indexers: Vec::new(),
            policy: policy.unwrap(),
            origin: serde_json::Value::Null,
        })));
    }

    /// Has a writer run `script`, which must succeed.
    #[track_caller]
    pub fn write(&self, task: &str, script: &str) {
        self.passes(run(task, script));
    }

    #[track_caller]
    pub fn passes(&self, request: Request) {
        let (what, reply) = (format!("{request:?}"), self.ask(request));
        assert!(matches!(&reply, Reply::Outcome(it) if it.status == 0), "{what}: {reply:?}");
    }

    /// Takes a task through `script` to `committed`.
    #[track_caller]
    pub fn commit(&self, task: &str, script: &str) {
        self.write(task, script);
        self.ask(to("freeze", task));
        self.approve_and_commit(task);
    }

    #[track_caller]
    pub fn approve_and_commit(&self, task: &str) {
        let digest = self.status(task).checkpoint.unwrap().digest;
        self.ask(Request::Approve { task: name(task), digest });
        self.ask(to("commit", task));
    }

    #[track_caller]
    pub fn status(&self, task: &str) -> TaskStatus {
        let Reply::Task(status) = self.ask(to("status", task)) else { panic!("no status") };
        *status
    }

    #[track_caller]
    pub fn stage(&self, task: &str) -> Stage {
        self.status(task).stage
    }

    /// Each task with its stage, as in `a:review b:dropped`.
    pub fn board(&self) -> String {
        let Reply::Board(rows) = self.ask(Request::Status { task: None, all: true }) else {
            panic!("no board")
        };
        rows.iter().map(|row| format!("{}:{}", row.task, row.stage)).collect::<Vec<_>>().join(" ")
    }

    pub fn cleanup(&self) -> CleanupInfo {
        let Reply::Cleanup(info) = self.ask(Request::Cleanup { dry_run: false, force: vec![] })
        else {
            panic!("no report")
        };
        info
    }

    pub fn folder(&self, task: &str) -> std::path::PathBuf {
        self.root.task(&name(self.workspace), &name(task))
    }

    pub fn layers(&self) -> usize {
        self.cx().trees.layers(&name(self.workspace)).len()
    }
}
