//! Drop and cleanup lose no work, unless its task is forced by name.

use leasehold_tests::{Host, Run};
use serde_json::json;

fn host() -> Host {
    Host::with_app(&[(".gitignore", "*.log\n"), ("f", "base\n")], &[]).0
}

#[test]
fn cleanup_removes_only_dropped_tasks_that_hold_no_work() {
    let host = host();
    let work = [
        ("untracked", "touch new", "test -e new"),
        ("ignored", "touch a.log", "test -e a.log"),
        ("removed", "rm f", "test ! -e f"),
        ("committed", "git commit -qm mine --allow-empty", "git log | grep mine"),
    ];
    host.cli(&["task", "new", "live"]).ok();
    for (task, script, _) in work.into_iter().chain([("idle", "cat f; git status", "")]) {
        host.sh(&["run", task], script).ok();
        host.cli(&["drop", task]).ok();
    }
    assert_eq!(host.json(&["cleanup", "--dry-run"])["removed"], json!(["idle"]));
    assert_eq!(host.status("idle")["stage"], "dropped");
    assert_eq!(host.json(&["cleanup"])["removed"], json!(["idle"]));
    host.refused(&["status", "idle"], "not_found");
    assert_eq!(host.status("live")["stage"], "implementing");
    for (task, _, check) in work {
        host.cli(&["restore", task]).ok();
        host.sh(&["run", task], check).ok();
    }
}

#[test]
fn drop_fences_the_writer_and_keeps_what_it_wrote() {
    let host = host();
    let mut writer = host.sh(&["run", "t"], "echo work >f; echo written; cat").start();
    writer.line();
    host.refused(&["restore", "t"], "conflict");
    host.cli(&["drop", "t"]).ok();
    writer.finish().exits(137);
    host.cli(&["drop", "t"]).ok();
    host.refused(&["run", "t", "--", "true"], "conflict");
    assert!(host.cli(&["diff", "t"]).ok().contains("+work"));
}

#[test]
fn restore_brings_back_the_checkpoint_and_not_its_approval() {
    let host = host();
    host.sh(&["run", "t"], "echo work >f").ok();
    let digest = host.freeze("t");
    host.cli(&["approve", "t", "--checkpoint", &digest]).ok();
    host.cli(&["drop", "t"]).ok();
    assert_eq!(host.json(&["restore", "t"])["checkpoint"]["digest"], digest);
    host.refused(&["commit", "t", "-m", "x"], "gate_unmet");
}

#[test]
fn force_deletes_just_the_dropped_task_that_it_names_and_frees_the_name() {
    let host = host();
    for task in ["t", "other"] {
        host.sh(&["run", task], "echo work >f").ok();
        host.refused(&["cleanup", "--force", task], "conflict");
    }
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    host.cli(&["commit", "t", "-m", "x"]).ok();
    for task in ["t", "other"] {
        host.cli(&["drop", task]).ok();
    }
    host.refused(&["cleanup", "--force", "t", "--force", "missing"], "not_found");
    assert_eq!(host.json(&["cleanup", "--force", "t", "--dry-run"])["removed"], json!(["t"]));
    assert_eq!(host.json(&["cleanup", "--force", "t"])["removed"], json!(["t"]));
    assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "base");
}

#[test]
fn a_task_whose_setup_failed_can_be_cleared_away() {
    let (host, _app) = Host::with_app(&[], &["--setup", "false"]);
    host.refused(&["task", "new", "t"], "setup_failed");
    host.cli(&["drop", "t"]).ok();
    assert_eq!(host.json(&["cleanup"])["removed"], json!(["t"]));
}
