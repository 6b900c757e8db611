//! Faults of the host. Each gives a clear state and a way on.

use std::fs;

use leasehold_tests::record::supervisor;
use leasehold_tests::{Host, LoopDisk, Run, eventually};
use rustix::process::{Signal, kill_process};

const FILL_SPACE: &str = "for size in 1M 4K 4K; do dd if=/dev/zero of=$size bs=$size oflag=append \
                          conv=notrunc || :; sync -f .; done";
const FILL_INODES: &str = "seq 1000000 | xargs sh -c 'touch \"$@\" || exit 255' - || :";

/// The task `t`, and the approved task `done`, on a disk that has nothing to stop a writer.
fn small_disk(kind: &str) -> LoopDisk {
    let disk = LoopDisk::new(kind, 320);
    let policy = disk.file("policy.toml", "version = 1\nlimits.min_free = 0");
    let app = disk.repo("app", &[(".gitignore", "big\n")]);
    disk.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    disk.write("done", "echo done >done");
    disk.cli(&["approve", "done", "--checkpoint", &disk.freeze("done")]).ok();
    disk.write("t", "echo mine >work");
    eventually("the reserve is held", || disk.root().join("state/room").exists());
    disk
}

/// Each either works, or says that the disk is full.
fn carries_on(host: &Host) {
    for line in
        ["status", "exec -- true", "task new new", "diff t", "commit done -m x", "audit verify"]
    {
        let ran = host.cli(&["--json"]).args(line.split(' ')).run();
        if ran.status != Some(0) {
            let error = ran.refused("limit");
            assert!(error["hint"].as_str().unwrap().contains("free space"), "{line}: {error}");
        }
    }
}

fn is_whole(host: &Host) {
    host.commit("t");
    host.cli(&["commit", "done", "-m", "x"]).ok();
    host.cli(&["merge", "done"]).ok();
    assert_eq!(host.look("t", "cat work") + &host.shell("cat app/done"), "minedone");
    assert_eq!(host.json(&["fsck"])["repaired"], serde_json::json!([]));
}

fn outlives_a_full_disk(kind: &str, fill: &str) {
    let disk = small_disk(kind);
    let before = supervisor(&disk);
    let mut writer = disk.sh(&["run", "t"], "echo ready; sleep 600").start();
    writer.line();
    // Also after the reserves are used up.
    for round in 0..3 {
        disk.shell(&format!(
            "mkdir -p disk/filler{round} || exit 0; cd disk/filler{round}; {fill}"
        ));
        carries_on(&disk);
    }
    disk.cli(&["stop", "t", "--grace", "0s"]).run();
    writer.child.wait().unwrap();
    assert_eq!(supervisor(&disk), before);
    disk.shell("rm -r disk/filler*; sync -f disk");
    is_whole(&disk);
}

#[test]
fn a_full_ext4_stops_no_fence_and_loses_nothing() {
    outlives_a_full_disk("ext4", FILL_SPACE);
}

#[test]
fn a_full_xfs_stops_no_fence_and_loses_nothing() {
    outlives_a_full_disk("xfs", FILL_SPACE);
}

#[test]
fn a_full_btrfs_stops_no_fence_and_loses_nothing() {
    outlives_a_full_disk("btrfs", FILL_SPACE);
}

#[test]
fn a_lack_of_inodes_stops_no_fence_and_loses_nothing() {
    outlives_a_full_disk("ext4", FILL_INODES);
}

#[test]
fn a_supervisor_starts_on_a_disk_that_a_task_has_filled_and_that_task_can_empty_it() {
    let disk = small_disk(&LoopDisk::usual_kind());
    let fill = format!("mkdir big; cd big; ({FILL_SPACE}) 2>/dev/null || :; echo full; sleep 600");
    let mut writer = disk.sh(&["run", "t"], &fill).start();
    writer.line();
    kill_process(supervisor(&disk), Signal::KILL).unwrap();
    writer.finish();
    disk.write("t", "rm -r big");
    disk.shell("sync -f disk");
    is_whole(&disk);
}

#[test]
fn a_power_cut_takes_nothing_from_a_frozen_tasks_worktree() {
    let disk = LoopDisk::new("ext4", 320);
    disk.cli(&["workspace", "add", "w", "--repo", disk.repo("app", &[]).source()]).ok();
    disk.write("t", "echo mine >work");
    disk.cli(&["approve", "t", "--checkpoint", &disk.freeze("t")]).ok();
    let pid = supervisor(&disk);
    disk.cut_the_power();
    kill_process(pid, Signal::KILL).unwrap();
    disk.mount_again();
    assert_eq!(disk.shell("cat root/state/tasks/w/t/app/upper/tree/work"), "");

    assert_eq!(disk.stage("t"), "approved");
    disk.cli(&["back", "t"]).ok();
    assert_eq!(disk.write("t", "cat work"), "mine");
}

/// Stops a process where not even `SIGKILL` reaches it: in a write to a filesystem that is frozen.
#[test]
fn a_process_that_cannot_be_killed_blocks_its_task_and_no_other() {
    let (disk, host) = (LoopDisk::new("ext4", 16), Host::default());
    let folder = disk.folder().join("disk").display().to_string();
    let policy = host.file("policy.toml", &format!("version = 1\nfilesystem.write = ['{folder}']"));
    host.cli(&[
        "workspace",
        "add",
        "w",
        "--repo",
        host.repo("app", &[]).source(),
        "--policy",
        &policy,
    ])
    .ok();
    let script = format!("echo mine >work; echo ready; read _ || :; echo >{folder}/f");
    let mut writer = host.sh(&["run", "t"], &script).start();
    writer.line();
    let stat = format!("/proc/{}/stat", host.status("t")["lease"]["pid"]);

    // It thaws when its input ends, so also if this test fails.
    let thaw = "fsfreeze -f disk; echo frozen; read _; fsfreeze -u disk";
    let mut frozen = disk.program("sh").args(["-c", thaw]).start();
    frozen.line();
    let _thaws_first = Thaw(&mut frozen);
    drop(writer.child.stdin.take());
    eventually("it is stuck", || fs::read_to_string(&stat).unwrap().contains(") D "));
    let error = host.refused(&["run", "t", "--takeover", "--", "true"], "blocked");
    assert!(error["message"].as_str().unwrap().contains("has not died"), "{error}");
    host.refused(&["freeze", "t"], "blocked");
    host.write("other", "true");

    kill_process(supervisor(&host), Signal::KILL).unwrap();
    writer.finish();
    host.refused(&["recover", "t"], "blocked");
    drop(_thaws_first);
    eventually("it recovers", || host.cli(&["recover", "t"]).run().status == Some(0));
    assert_eq!(host.write("t", "cat work"), "mine");
}

struct Thaw<'a>(&'a mut leasehold_tests::Running);

impl Drop for Thaw<'_> {
    fn drop(&mut self) {
        self.0.finish();
    }
}

#[test]
fn a_killed_supervisor_leaves_the_owners_checkout_neither_locked_nor_half_merged() {
    let (host, app) =
        Host::with_app(&[(".gitattributes", "slow filter=slow\n")], &["--filter", "slow=none"]);
    host.write("t", "touch a z; echo text >slow");
    host.commit("t");
    let gates = leasehold_tests::Gates::new(&host);
    app.git(&["config", "filter.slow.smudge", &format!("{}; cat", gates.stop_at("smudge"))]);
    let mut merge = host.cli(&["merge", "t"]).start();
    gates.wait_for("smudge");
    kill_process(supervisor(&host), Signal::KILL).unwrap();
    merge.finish().exits(1);
    gates.open("smudge");
    eventually("the branch has moved", || app.git(&["ls-tree", "main", "z"]).contains('z'));
    host.cli(&["merge", "t"]).ok();
    assert_eq!(app.git(&["status", "--porcelain"]), "");
}
