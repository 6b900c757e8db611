//! Each action, as a user would do it.

use std::path::PathBuf;

use leasehold_tests::{Ran, Repo, Run, git};

use crate::actions::{Action, Caller};
use crate::lane::Lane;
use crate::model::{Content, Files, MAX_ROUNDS, SHARED};
use crate::world::World;

/// Fails if another writer is alive, since the lock goes only with the last process that has it.
const ALONE: &str = "exec 9>/workspace/bare/.lock.log; flock -n 9";

impl Lane {
    pub fn source(&self, world: &World, repository: &str) -> PathBuf {
        world.host.folder().join(format!("{}-{repository}", self.name))
    }

    pub fn make_sources(&self, world: &World) {
        for name in &self.repositories {
            let repo = Repo::init(self.source(world, name));
            repo.git(&["config", "core.fsync", "all"]);
            repo.commit(&[(".gitignore", "*.log\n"), (SHARED, "base\n")]);
            if name == "bare" {
                repo.sh("rm .gitignore shared; mv .git/* .; rmdir .git; git config core.bare true");
            }
        }
    }

    /// The commit of each base branch.
    pub fn tips(&self, world: &World) -> Vec<String> {
        let tip = |name: &String| git(self.source(world, name), &["rev-parse", "main"]).ok();
        self.repositories.iter().map(tip).collect()
    }

    pub fn call(&self, world: &World, caller: Caller, args: &[&str]) -> Ran {
        world.cli(caller).args(["-w", &self.name]).args(args).run()
    }

    pub fn carry_out(&self, world: &World, caller: Caller, action: &Action) -> Ran {
        let (task, call) = (self.task.as_str(), |args: &[&str]| self.call(world, caller, args));
        let digest = |content: &Content| {
            let known = self.checkpoints.iter().find(|it| it.content == *content);
            known.map(|it| it.digest.as_str()).expect("a checkpoint")
        };
        let run = |takeover: bool, options: &[&str], script: &str| {
            let (takeover, script) =
                (["--takeover"].repeat(takeover.into()), format!("{ALONE}\n{script}"));
            call(&[&["run", task], &takeover[..], options, &["--", "sh", "-ec", &script]].concat())
        };
        let uid = |user: &Caller| (*user as u32).to_string();
        match action {
            Action::Register => self.register(world),
            Action::Grant(user) => {
                let role = format!("{user:?}").to_lowercase();
                call(&["workspace", "grant", &self.name, "--user", &uid(user), "--role", &role])
            }
            Action::Revoke(user) => {
                call(&["workspace", "revoke", &self.name, "--user", &uid(user)])
            }
            Action::Upstream(files) => self.commit_upstream(world, files),
            Action::New => call(&["task", "new", task]),
            Action::Write { files, takeover } => {
                let writes: String =
                    files.iter().map(|(name, text)| format!("echo {text} >$r/{name}; ")).collect();
                run(*takeover, &[], &format!("for r in /workspace/*; do {writes}done"))
            }
            Action::Hold { takeover } => {
                run(*takeover, &["--detach"], "setsid sleep 86400 & sleep 86400")
            }
            Action::Stop => call(&["stop", task, "--grace", "0s"]),
            Action::Done => match call(&["done", task]) {
                Ran { status: Some(0), .. } => {
                    call(&["wait", task, "--stage", "review,remediating,failed"])
                }
                refused => refused,
            },
            Action::Approve(content) => call(&["approve", task, "--checkpoint", digest(content)]),
            Action::Rewind(content) => call(&["restore", task, "--checkpoint", digest(content)]),
            Action::Commit(n) => call(&["commit", task, "-m", &format!("commit {n}")]),
            Action::Publish => call(&["publish", task, "--no-pr"]),
            Action::Remove => call(&["cleanup", "--force", task]),
            plain => call(&[&format!("{plain:?}").to_lowercase(), task]),
        }
    }

    fn register(&self, world: &World) -> Ran {
        let mut add = world.cli(Caller::Root);
        add.args(["workspace", "add", &self.name, "--max-rounds", &MAX_ROUNDS.to_string()]);
        add.args(["--setup", "for r in /workspace/*; do echo made >$r/setup.log; done"]);
        add.args([
            "--verify",
            "cd /workspace/bare; grep -q made setup.log && ! grep -q bad shared",
        ]);
        for name in &self.repositories {
            add.arg(format!("--repo={name}={}", self.source(world, name).display()));
        }
        add.run()
    }

    fn commit_upstream(&self, world: &World, files: &Files) -> Ran {
        let change = |(name, text)| format!("M 644 inline {name}\ndata <<.\n{text}\n.\n");
        let changes: String = files.iter().map(change).collect();
        let script = format!(
            "for source; do cd $source; git fast-import --quiet <<'END'
commit refs/heads/main
committer Test <test@example.com> 0 +0000
data 0
from refs/heads/main^0
{changes}END
if test -d .git; then git reset -q --hard; else sync refs/heads; fi; done"
        );
        let sources = self.repositories.iter().map(|name| self.source(world, name));
        world.host.program("sh").args(["-ec", &script, "sh"]).args(sources).run()
    }
}
