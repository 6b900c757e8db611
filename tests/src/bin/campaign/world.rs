//! A state root whose supervisor gets killed, and the search for what that leaves behind.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use leasehold_tests::{Host, Run, binary, eventually, record};
use rustix::process::{Pid, Signal, kill_process};

use crate::actions::{Action, Caller};
use crate::lane::Lane;
use crate::model::Model;

/// Each action that has been answered, with the stage that it met and whether it succeeded.
pub static TRIED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub struct World<'a> {
    pub host: &'a Host,
    /// Where a lane is kept, for a machine that may stop at any moment.
    pub diary: Option<PathBuf>,
    program: PathBuf,
    is_down: RwLock<bool>,
}

impl<'a> World<'a> {
    pub fn new(host: &'a Host) -> Self {
        // The build folder may be closed to other users, and a build may replace the program.
        let program = host.folder().join("leasehold");
        if !program.exists() {
            fs::copy(binary(), &program).expect("a copy");
        }
        let world = Self { host, diary: None, program, is_down: RwLock::new(false) };
        world.cli(Caller::Root).arg("status").ok();
        world
    }

    pub fn cli(&self, caller: Caller) -> Command {
        let mut command = self.host.program(&self.program);
        if caller != Caller::Root {
            command.uid(caller as u32).gid(caller as u32);
        }
        command.arg("--json");
        command
    }

    pub fn supervisor(&self) -> Pid {
        record::supervisor(self.host)
    }

    pub fn is_down(&self) -> bool {
        *self.is_down.read().expect("a lock")
    }

    /// Does `read` unless it is down, and keeps the power on meanwhile. That must make no call.
    pub fn unless_down(&self, read: impl FnOnce()) {
        let is_down = self.is_down.read().expect("a lock");
        (!*is_down).then(read);
    }

    /// From now on no failure is held against it.
    pub fn doom(&self) {
        *self.is_down.write().expect("a lock") = true;
    }

    pub fn kill(&self, supervisor: Pid) {
        self.doom();
        // It may have died of what came before.
        let _ = kill_process(supervisor, Signal::KILL);
    }

    /// At once, as the next command would. Nothing of the one that was `killed` may be left.
    pub fn restart(&self, killed: Pid) {
        eventually("the supervisor has died", || is_gone(killed.as_raw_pid()));
        self.cli(Caller::Root).arg("status").ok();
        *self.is_down.write().expect("a lock") = false;
        // The kernel removes no cgroup that has a process, so this also finds any writer.
        assert_eq!(cgroups(self.host, killed), "");
        let start = Instant::now();
        while let [stray, ..] = &self.strays(Some(self.supervisor()))[..] {
            assert!(
                start.elapsed() < Duration::from_mins(1),
                "this outlives its supervisor: {stray}"
            );
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Once no action is under way.
    pub fn check_root(&self) {
        let ran = self.cli(Caller::Root).arg("fsck").run();
        let report: serde_json::Value =
            serde_json::from_str(&ran.exits(0).stdout).expect("a report");
        assert_eq!(report["repaired"], serde_json::json!([]));
    }

    /// Stops the supervisor, which must leave no process, mount, cgroup or lock.
    pub fn finish(&self) {
        self.check_root();
        let supervisor = self.supervisor();
        self.cli(Caller::Root).arg("shutdown").ok();
        eventually("every process has ended", || self.strays(None).is_empty());
        assert_eq!(cgroups(self.host, supervisor), "");
        let left = "find . -name '*.lock' -o -name '*.keep' -o -name 'tmp_*'
                    grep -ls \" $PWD/root/\" /proc/[0-9]*/mountinfo || :";
        assert_eq!(self.host.shell(left), "");
    }

    /// The processes that have to do with this folder, and descend neither from `supervisor` nor
    /// from this one.
    fn strays(&self, supervisor: Option<Pid>) -> Vec<String> {
        let folder = self.host.folder().to_str().expect("a UTF-8 path");
        let own = [supervisor.map(Pid::as_raw_pid), Some(std::process::id().cast_signed())];
        let stray = |entry: fs::DirEntry| {
            let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
            let line = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
            let is_here = line.contains(folder)
                || entry.path().join("cwd").read_link().ok()?.starts_with(folder);
            let mut line_of_descent =
                std::iter::successors(Some(pid), |&pid| field(pid, "PPid:").map(|it| it as i32));
            (is_here && !line_of_descent.any(|pid| own.contains(&Some(pid)))).then_some(line)
        };
        fs::read_dir("/proc").expect("/proc").flatten().filter_map(stray).collect()
    }

    pub fn remember(&self, lane: &Lane) {
        if let Some(diary) = &self.diary {
            let new = diary.with_extension("new");
            fs::write(&new, serde_json::json!(lane).to_string()).expect("a file");
            fs::rename(new, diary).expect("a file");
        }
    }

    pub fn tally(&self, before: &Model, action: &Action, succeeded: bool) {
        let (action, stage) = (format!("{action:?}"), before.task.as_ref().map(|task| task.stage));
        let kind = action.split(['(', ' ']).next().unwrap_or_default();
        TRIED.lock().expect("a lock").insert(format!("{kind} {stage:?} {succeeded}"));
    }
}

/// Those of one supervisor, a line each.
pub fn cgroups(host: &Host, supervisor: Pid) -> String {
    let own = format!(r".*/leasehold-[0-9a-f]*-{}\([./].*\)?", supervisor.as_raw_pid());
    host.program("find").args(["/sys/fs/cgroup", "-type", "d", "-regex", &own]).run().stdout
}

/// A number in its `/proc/PID/status`.
pub fn field(pid: i32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// A zombie counts, once its other threads have ended.
fn is_gone(pid: i32) -> bool {
    field(pid, "Threads:").is_none_or(|threads| threads <= 1 && field(pid, "VmRSS:").is_none())
}
