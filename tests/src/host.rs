//! A state root, and the command line that talks to its supervisor.

use std::env;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::repo::isolate;
use crate::{Repo, Run};

/// `$LEASEHOLD_BIN`, or else the `leasehold` that was built with this program.
pub fn binary() -> PathBuf {
    let beside = || {
        let this = env::current_exe().ok()?;
        this.ancestors()
            .skip(1)
            .take(2)
            .map(|folder| folder.join("leasehold"))
            .find(|path| path.is_file())
    };
    env::var_os("LEASEHOLD_BIN")
        .map(PathBuf::from)
        .or_else(beside)
        .expect("build `leasehold` first")
}

/// Dropping it stops its supervisor, and removes its files.
pub struct Host {
    folder: PathBuf,
}

impl Default for Host {
    fn default() -> Self {
        assert!(rustix::process::geteuid().is_root(), "these tests need root: run tests/run");
        // `/tmp` is often a tmpfs, which older kernels cannot use for an upper.
        let folder = tempfile::Builder::new()
            .prefix("leasehold-test-")
            .tempdir_in("/var/tmp")
            .expect("a folder");
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).expect("a mode");
        Self::at(folder.keep())
    }
}

impl Host {
    /// In a folder that exists, which an earlier process may have left.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// A host with the workspace `w`, whose one repository `app` has these files. `options` go to
    /// `workspace add`.
    pub fn with_app(files: &[(&str, &str)], options: &[&str]) -> (Self, Repo) {
        let host = Self::default();
        let app = host.repo("app", files);
        host.cli(&["workspace", "add", "w", "--repo", app.source()]).args(options).ok();
        (host, app)
    }

    /// For a test's own files. The state root is in it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn root(&self) -> PathBuf {
        self.folder().join("root")
    }

    /// A source repository with one commit of these files.
    pub fn repo(&self, name: &str, files: &[(&str, &str)]) -> Repo {
        let repo = Repo::init(self.folder().join(name));
        repo.commit(files);
        repo
    }

    /// Writes a file of the test's own, and returns its path.
    pub fn file(&self, name: &str, text: &str) -> String {
        let path = self.folder().join(name);
        fs::write(&path, text).expect("a file");
        path.display().to_string()
    }

    /// Any program, in an environment that leads `leasehold` to this state root.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        isolate(&mut command).env("LEASEHOLD_ROOT", self.root()).current_dir(self.folder());
        command
    }

    /// What a shell script prints, which runs in the test's folder and must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.program("sh").args(["-ec", script]).ok()
    }

    pub fn cli(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(args);
        command
    }

    /// `leasehold ARGS -- sh -ec SCRIPT`.
    pub fn sh(&self, args: &[&str], script: &str) -> Command {
        let mut command = self.cli(args);
        command.args(["--", "sh", "-ec", script]);
        command
    }

    /// What `leasehold --json ARGS` prints. It must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.cli(&["--json"]).args(args).ok()).expect("one JSON value")
    }

    /// The error of `leasehold --json ARGS`, which must be refused with `code`.
    #[track_caller]
    pub fn refused(&self, args: &[&str], code: &str) -> Value {
        self.cli(&["--json"]).args(args).run().refused(code)
    }

    #[track_caller]
    pub fn status(&self, task: &str) -> Value {
        self.json(&["status", task])
    }

    /// Returns the digest.
    #[track_caller]
    pub fn freeze(&self, task: &str) -> String {
        self.cli(&["freeze", task]).ok()
    }

    /// What a writer of `task` prints, which runs `script`. It must succeed.
    #[track_caller]
    pub fn write(&self, task: &str, script: &str) -> String {
        self.sh(&["run", task], script).ok()
    }

    /// The same for a command that only looks.
    #[track_caller]
    pub fn look(&self, task: &str, script: &str) -> String {
        self.sh(&["inspect", task], script).ok()
    }

    /// Freezes the task, and returns the tree of its first repository.
    #[track_caller]
    pub fn frozen_tree(&self, task: &str) -> String {
        let frozen = self.json(&["freeze", task]);
        frozen["repositories"][0]["tree"].as_str().expect("a tree").to_owned()
    }

    /// Freezes, verifies if need be, approves and commits the task. Returns the digest.
    #[track_caller]
    pub fn commit(&self, task: &str) -> String {
        let digest = self.freeze(task);
        if self.status(task)["verify_met"] == false {
            self.cli(&["verify", task]).ok();
        }
        self.cli(&["approve", task, "--checkpoint", &digest]).ok();
        self.cli(&["commit", task, "-m", task]).ok();
        digest
    }

    /// The digest of each checkpoint that the task's log names, in order.
    #[track_caller]
    pub fn checkpoints(&self, task: &str) -> Vec<String> {
        let log = self.json(&["log", task]).to_string();
        let after = log.split(r#""checkpoint":{"#).skip(1);
        let digest =
            |text: &str| Some(text.split_once(r#""digest":""#)?.1.split_once('"')?.0.into());
        after.filter_map(digest).collect()
    }

    #[track_caller]
    pub fn stage(&self, task: &str) -> String {
        self.status(task)["stage"].as_str().expect("a stage").to_owned()
    }

    /// A checkout with one commit of these files, and its `origin`: the bare repository `NAME.git`.
    pub fn repo_with_origin(&self, name: &str, files: &[(&str, &str)]) -> (Repo, Repo) {
        let checkout = self.repo(name, files);
        checkout.sh(&format!(
            "git clone -q --bare . ../{name}.git; git remote add origin ../{name}.git
             git fetch -q; git branch -qu origin/main"
        ));
        (checkout, Repo { path: self.folder().join(format!("{name}.git")) })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let stopped = self.cli(&["shutdown"]).run();
        let _ = fs::remove_dir_all(&self.folder);
        assert!(stopped.status == Some(0) || std::thread::panicking(), "{stopped:?}");
    }
}
