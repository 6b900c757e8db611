//! One tree, as a workspace and as a plain checkout, and the same changes made in both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use leasehold_tests::{Host, Repo, Run, git};

use crate::sources::Size;
use crate::timing::time_synced;

pub const WORKTREE_ADD: &str = "`git worktree add`";

pub struct Fixture {
    pub size: Size,
    pub rounds: usize,
    pub host: Host,
    /// The workspace's source, and where the peers work. Every row leaves it clean, on `main`.
    pub checkout: Repo,
    pub files: usize,
    c_files: Vec<String>,
}

/// Shell scripts for the top of a tree.
pub struct Edit {
    pub apply: String,
    /// Prints a checksum of each file that `apply` changes.
    pub checksums: String,
}

impl Fixture {
    /// The base is checked out by the time this returns.
    pub fn new(size: Size, rounds: usize) -> Self {
        let host = Host::default();
        let cached = size.repository();
        eprintln!("{size}: cloning and registering");
        git(host.folder(), &["clone", "--quiet", "--config=gc.auto=0"]).arg(cached).arg("app").ok();
        let checkout = Repo { path: host.folder().join("app") };
        host.cli(&["workspace", "add", "w", "--repo", checkout.source()]).ok();
        host.cli(&["run", "first", "--", "true"]).ok();

        let listed = checkout.git(&["ls-files"]);
        let c_files = listed.lines().filter(|name| name.ends_with(".c")).map(Into::into).collect();
        let fixture = Self { size, rounds, host, checkout, files: listed.lines().count(), c_files };
        fixture.warm_index();
        fixture
    }

    /// Until its index is a second newer than a file, git reads the file again at every look.
    pub fn warm_index(&self) {
        thread::sleep(Duration::from_millis(1100));
        self.checkout.git(&["status", "--short"]);
    }

    /// Appends a line to `count` files all over the tree. The name picks the files and the line,
    /// so nobody has seen the content of an edit with a new name.
    pub fn edit(&self, name: &str, count: usize) -> Edit {
        let stride = self.c_files.len() / count;
        let first = name.bytes().fold(0, |sum, byte| (sum * 31 + usize::from(byte)) % stride);
        let files = self.c_files.iter().skip(first).step_by(stride).take(count);
        let files = files.map(|file| format!("'{file}'")).collect::<Vec<_>>().join(" ");
        Edit {
            apply: format!("for file in {files}; do echo '/* {name} */' >>\"$file\"; done"),
            checksums: format!("cksum {files}"),
        }
    }

    /// Makes a frozen task with 10 edits. Returns them, with the checksums that its writer saw.
    pub fn frozen_task(&self, task: &str) -> (Edit, String) {
        let edit = self.edit(task, 10);
        let seen =
            self.host.sh(&["run", task], &format!("{}; {}", edit.apply, edit.checksums)).ok();
        self.host.freeze(task);
        (edit, seen)
    }

    /// Git in the checkout, to be timed.
    pub fn git(&self, args: &[&str]) -> Command {
        let mut git = self.host.program(which("git"));
        git.current_dir(&self.checkout.path).args(args);
        git
    }

    /// Times a new worktree of `main` on a new branch, and removes both.
    pub fn worktree_add(&self) -> Duration {
        let worktree = Repo { path: self.host.folder().join("worktree") };
        let add = ["worktree", "add", "--quiet", "-b", "peer", worktree.source(), "main"];
        let (time, _) = time_synced([self.git(&add)]);
        assert_eq!(worktree.git(&["ls-files"]).lines().count(), self.files);
        assert_eq!(worktree.git(&["ls-files", "--deleted"]), "");
        self.checkout.git(&["worktree", "remove", "--force", worktree.source()]);
        self.checkout.git(&["branch", "-D", "peer"]);
        time
    }
}

/// A peer is started as Leasehold is, by its full path: a bare name costs a fork and a search.
pub fn which(program: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(program)).find(|p| p.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on the PATH: run tests/bench"))
}

/// The bytes of disk under `folder`, less what `du` is told to leave out.
pub fn disk_usage(folder: &Path, options: &[&str]) -> u64 {
    let printed = Command::new("du").args(["-sx", "-B1"]).args(options).arg(folder).ok();
    printed.split('\t').next().and_then(|bytes| bytes.parse().ok()).expect("a size")
}
