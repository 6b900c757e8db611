//! A user who is not root, and whom this machine does not know.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::{Host, Run, binary};

pub struct User<'a> {
    pub uid: u32,
    pub home: PathBuf,
    host: &'a Host,
}

impl<'a> User<'a> {
    /// With a home that only they can enter, and an identity in their git configuration.
    pub fn new(host: &'a Host, uid: u32) -> Self {
        let user = Self { uid, home: host.folder().join(format!("home-{uid}")), host };
        // The build folder may be closed to them.
        let script = r#"install -d -m 700 -o $1 -g $1 home-$1
                        test -e leasehold || ln "$0" leasehold || cp "$0" leasehold"#;
        host.program("sh").args(["-ec", script]).arg(binary()).arg(uid.to_string()).ok();
        user.sh("git config --global user.name Owner
                 git config --global user.email owner@example.com
                 git config --global init.defaultBranch main
                 git config --global protocol.file.allow always");
        user
    }

    /// Any program, as root, in the environment that this user's `sudo` gives it.
    pub fn sudo_program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.home).env("HOME", &self.home);
        command.env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("LEASEHOLD_ROOT", self.host.root());
        command.env("SUDO_UID", self.uid.to_string());
        command
    }

    /// `sudo leasehold ARGS`.
    pub fn sudo(&self, args: &[&str]) -> Command {
        let mut command = self.sudo_program(binary());
        command.args(args);
        command
    }

    /// Any program, as this user, in their home.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.sudo_program(program);
        command.env_remove("SUDO_UID").uid(self.uid).gid(self.uid);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Command {
        let mut command = self.program(self.host.folder().join("leasehold"));
        command.args(args);
        command
    }

    /// Runs a shell script in their home.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.program("sh").args(["-ec", script]).ok()
    }

    /// Makes the repository `name` in their home, with one commit of what `script` leaves in it.
    #[track_caller]
    pub fn repo(&self, name: &str, script: &str) {
        self.sh(&format!(
            "git init -q {name}; cd {name}\n{script}\ngit add -A; git commit -qm base"
        ));
    }

    /// Registers the workspace `w`, with `source` as `app`.
    #[track_caller]
    pub fn register(&self, source: &str, options: &[&str]) {
        self.sudo(&["workspace", "add", "w", "--repo", &format!("app={source}")])
            .args(options)
            .ok();
    }

    /// What `leasehold VERB TASK -- sh -ec SCRIPT` prints. It must succeed.
    #[track_caller]
    pub fn within(&self, verb: &str, task: &str, script: &str) -> String {
        self.cli(&[verb, task, "--", "sh", "-ec", script]).ok()
    }

    /// Freezes the task, and approves that checkpoint.
    #[track_caller]
    pub fn approve(&self, task: &str) {
        self.cli(&["approve", task, "--checkpoint", &self.cli(&["freeze", task]).ok()]).ok();
    }

    /// Takes the task from wherever it is to its sources.
    #[track_caller]
    pub fn deliver(&self, task: &str) {
        self.approve(task);
        self.cli(&["commit", task, "-m", "done"]).ok();
        self.cli(&["publish", task, "--no-pr"]).ok();
    }

    /// The error of `leasehold --json ARGS` as text. It must be refused with `code`.
    #[track_caller]
    pub fn refused(&self, args: &[&str], code: &str) -> String {
        self.cli(&["--json"]).args(args).run().refused(code).to_string()
    }

    /// What is in their home and is not theirs.
    pub fn foreign_files(&self) -> String {
        self.sudo_program("find").args([".", "!", "-uid", &self.uid.to_string()]).ok()
    }
}
