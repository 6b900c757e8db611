//! `limits.disk` and `limits.min_free`, on a small filesystem of each test's own. It is ext4,
//! unless `LEASEHOLD_TEST_FS` names another.

use leasehold_tests::{LoopDisk, Ran, Run};
use serde_json::{Value, json};

const LIMIT: &str = "limits = { disk = '16MiB', min_free = 0 }";
const FLOOR: &str = "limits.min_free = '200MiB'";
/// Writes to stdout, slowly enough for a loaded host, and for longer than there is room.
const GROW: &str = "for _ in $(seq 500); do head -c 1M /dev/urandom; sleep 0.01; done";

/// The workspace `w`, with its state root on a disk that only this thread has mounted.
struct Disk(LoopDisk);

impl Disk {
    /// In `rules`, `@` stands for a folder on that disk.
    fn new(rules: &str, options: &[&str]) -> Self {
        Self::of(&LoopDisk::usual_kind(), rules, options)
    }

    fn of(kind: &str, rules: &str, options: &[&str]) -> Self {
        let disk = Self(LoopDisk::new(kind, 512));
        disk.on_host("mkdir disk/shared");
        let host = &disk.0;
        let rules = rules.replace('@', &host.folder().join("disk/shared").display().to_string());
        let policy = host.file("policy.toml", &format!("version = 1\n{rules}"));
        let app = host.repo("app", &[(".gitignore", "big*\n")]);
        let add = ["workspace", "add", "w", "--repo", app.source(), "--policy", &policy];
        host.cli(&add).args(options).ok();
        disk
    }

    fn on_host(&self, script: &str) -> String {
        self.0.shell(script)
    }

    fn free_mib(&self) -> u64 {
        self.on_host("sync -f disk; df --output=avail -BM disk | tr -dc 0-9").parse().unwrap()
    }

    /// Has the host take all but this much.
    fn leave_mib(&self, left: u64) {
        self.on_host(&format!("fallocate -l {}M disk/filler", self.free_mib() - left));
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.0.sh(&["run", "t"], script).ok()
    }

    /// `leasehold ARGS` must be killed at `limit`, before the end of `script` and a long wait.
    #[track_caller]
    fn stops(&self, args: &[&str], script: &str, limit: &str) {
        let script = format!("{script}\nsleep 30; echo survived");
        let ran = self.0.sh(&[&["--json"], args].concat(), &script).run().exits(137);
        assert_eq!((limits_hit(&ran), &*ran.stdout), (json!([limit]), ""));
    }
}

fn limits_hit(ran: &Ran) -> Value {
    let printed: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
    printed["outcome"]["limits_hit"].clone()
}

#[test]
fn a_writer_is_fenced_at_the_disk_limit_and_its_work_is_kept() {
    let disk = Disk::new(LIMIT, &[]);
    disk.stops(&["run", "t"], &format!("echo mine >work; {GROW} >big"), "disk");
    assert_eq!(disk.0.status("t")["last_run"]["limits_hit"], json!(["disk"]));
    assert!(disk.free_mib() > 100);
    assert_eq!(disk.run("cat work; find big -size +15M"), "mine\nbig");
    disk.0.freeze("t");
    assert_eq!(disk.0.sh(&["review", "t"], "cat work").ok(), "mine");
}

#[test]
fn a_task_over_its_limit_can_delete_and_cannot_add() {
    let disk = Disk::new(LIMIT, &[]);
    let fill = "fallocate -l 40M big1; fallocate -l 40M big2";
    let ran = disk.0.sh(&["run", "t"], fill).run().exits(137);
    assert!(
        ran.stderr.contains("disk limit of 16.0 MiB") && ran.stderr.contains("`run`"),
        "{ran:?}"
    );
    disk.stops(&["run", "t"], "fallocate -l 4M big3", "disk");
    // The host's own writes get it a look, while the task is still over.
    let mut deleting =
        disk.0.sh(&["run", "t"], "rm big3; echo a >note; echo gone; read _ || :").start();
    assert_eq!(deleting.line(), "gone");
    disk.on_host("fallocate -l 20M disk/filler");
    deleting.finish().exits(0);
    disk.run("rm big*; fallocate -l 8M big");
}

#[test]
fn a_command_gains_nothing_by_ending_between_two_readings() {
    let disk = LoopDisk::new("ext4", 8192);
    let policy = disk.file("policy.toml", "version = 1\nlimits = { disk = '4GiB', min_free = 0 }");
    let app = disk.repo("app", &[]);
    disk.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    // Once the task has been measured, with so much room left the readings are a second apart.
    disk.write("t", "sleep 2");
    let ran = disk.sh(&["--json", "run", "t"], "sleep 0.1; exec fallocate -l 4200M big").run();
    assert_eq!(limits_hit(&ran.exits(137)), json!(["disk"]));
}

#[test]
fn short_runs_add_up() {
    let disk = Disk::new("limits = { disk = '2MiB', min_free = 0 }", &[]);
    let add = |n| disk.0.sh(&["run", "t"], &format!("fallocate -l 300K big{n}")).run().status;
    let first_stopped = (1..=12).find(|&n| add(n) == Some(137));
    assert!(matches!(first_stopped, Some(7..=11)), "{first_stopped:?}");
}

#[test]
fn holes_and_further_links_take_nothing_and_no_symlink_is_followed() {
    let disk = Disk::new(LIMIT, &[]);
    disk.run(
        "truncate -s 1T big-hole; ln -s /usr usr; touch big
         for n in 1 2 3 4; do ln big big$n; done; fallocate -l 10M big",
    );
}

#[test]
fn deleted_files_count_while_they_are_open_or_mapped() {
    let disk = Disk::new(LIMIT, &[]);
    disk.stops(&["run", "open"], &format!("exec 3>big; rm big; {GROW} >&3"), "disk");
    let mapped = "python3 -c 'import ctypes, os, time
for _ in range(8):
    fd = os.open(\".\", os.O_TMPFILE | os.O_RDWR)
    os.posix_fallocate(fd, 0, 4 << 20)
    ctypes.CDLL(None).mmap(None, 4096, 1, 1, fd, 0)
    os.close(fd)
time.sleep(30)'";
    disk.stops(&["run", "mapped"], mapped, "disk");
}

#[test]
fn empty_files_count() {
    Disk::of("ext4", LIMIT, &[]).stops(&["run", "t"], "seq 6000 | xargs touch", "disk");
}

#[test]
fn files_count_at_any_depth() {
    let disk = Disk::new("limits = { disk = '48MiB', min_free = 0 }", &[]);
    // 12 MiB of folders, and files that lie both at the bottom and beside the way down.
    let deep = "python3 -c 'import os
for depth in range(1, 3001):
    os.mkdir(\"d\"); os.chdir(\"d\")
    if depth % 150 == 0: os.posix_fallocate(os.open(str(depth), os.O_CREAT | os.O_RDWR), 0, 3 << 20)'";
    disk.stops(&["run", "t"], deep, "disk");
    disk.run("rm -r d");
}

#[test]
fn verify_and_setup_are_held_to_the_limit() {
    let disk = Disk::new(LIMIT, &[]);
    disk.run("echo mine >work");
    disk.0.freeze("t");
    disk.stops(&["verify", "t"], "fallocate -l 40M big", "disk");

    let disk = Disk::new(LIMIT, &["--setup", "fallocate -l 40M big"]);
    let ran = disk.0.sh(&["run", "t"], "true").run().exits(125);
    assert!(ran.stderr.contains("disk limit"), "{ran:?}");
}

#[test]
fn the_floor_stops_the_writer_that_grows_and_no_other() {
    let disk = Disk::new(FLOOR, &[]);
    disk.leave_mib(240);
    let wait = "fallocate -l 8M big; sleep 1.5; echo ready; read _ || :";
    let busy = "(while sleep 0.01; do :; done) & echo ready; read _ || :";
    let mut others = [("idle", wait), ("busy", busy)]
        .map(|(task, script)| disk.0.sh(&["run", task], script).start());
    others.iter_mut().for_each(|other| assert_eq!(other.line(), "ready"));
    disk.stops(&["run", "t"], &format!("{GROW} >big"), "min_free");
    assert!(disk.free_mib() > 20);
    for mut other in others {
        other.finish().exits(0);
    }
}

#[test]
fn a_host_under_its_floor_lets_tasks_be_emptied_frozen_and_removed() {
    let disk = Disk::new(FLOOR, &[]);
    disk.run("echo mine >work; fallocate -l 8M big");
    disk.leave_mib(40);
    let ran = disk.0.sh(&["run", "t"], "fallocate -l 4M big2").run().exits(137);
    assert!(ran.stderr.contains("min_free limit") && ran.stderr.contains("cleanup"), "{ran:?}");
    disk.run("rm big*");
    disk.0.freeze("t");
    disk.0.cli(&["drop", "t"]).ok();
    disk.0.cli(&["cleanup"]).ok();
}

#[test]
fn a_writer_that_fills_the_disk_at_once_is_fenced_and_can_be_undone() {
    let disk = Disk::new(FLOOR, &[]);
    let at_once = format!("fallocate -l {}M big", disk.free_mib() - 8);
    for fill in [&at_once, "head -c 1G /dev/zero >big || :"] {
        disk.stops(&["run", "t"], &format!("echo mine >work; {fill}"), "min_free");
        assert_eq!(disk.run("rm big; cat work"), "mine");
    }
}

#[test]
fn the_floor_keeps_inodes_free() {
    let disk = Disk::of("ext4", FLOOR, &[]);
    // 200 MiB stand for 12,800 inodes.
    disk.on_host(
        "cd disk/shared; seq $(($(df --output=iavail . | tr -dc 0-9) - 14000)) | xargs touch",
    );
    disk.stops(&["run", "t"], "seq 6000 | xargs touch", "min_free");
    assert!(disk.free_mib() > 200);
}

#[test]
fn what_cannot_be_measured_is_stopped_at_half_the_floor() {
    let disk = Disk::new(&format!("{FLOOR}\nfilesystem.write = ['@']"), &[]);
    disk.leave_mib(120);
    let shared = disk.0.folder().join("disk/shared/big");
    disk.stops(&["run", "t"], &format!("{GROW} >{}", shared.display()), "min_free");
    assert!(disk.free_mib() > 20);
}
