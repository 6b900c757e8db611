//! Each limit holds, and is named in the result when it is hit.

use leasehold_tests::{Host, Run};
use serde_json::{Value, json};

const ALLOCATE: &str = "python3 -c 'b\"x\" * (128 << 20)'";

/// The workspace `w`, under a policy with these rules.
fn limited(rules: &str) -> Host {
    let host = Host::default();
    let policy = host.file("policy.toml", &format!("version = 1\n{rules}"));
    let app = host.repo("app", &[]);
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    host
}

/// `script` must exit with `status`, and the task's record, `--json` and the plain output must
/// each name `limit`. Returns what the script printed.
#[track_caller]
fn hits(host: &Host, script: &str, status: i32, limit: &str) -> String {
    let ran = host.sh(&["--json", "run", "t"], script).run().exits(status);
    let printed: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(printed["outcome"]["limits_hit"], json!([limit]));
    assert_eq!(host.status("t")["last_run"]["limits_hit"], json!([limit]));

    let ran = host.sh(&["run", "t"], script).run().exits(status);
    let said = ran.stderr.lines().find_map(|line| line.strip_prefix("limit:"));
    assert!(said.is_some_and(|said| said.to_lowercase().contains(limit)), "{ran:?}");
    ran.stdout
}

#[test]
fn a_command_within_its_limits_has_none_named() {
    let host = limited("[limits]\nmemory = '512MiB'\npids = 8\ncpus = 64\ntime = '10m'");
    assert_eq!(host.sh(&["run", "t"], ALLOCATE).run().exits(0).stderr, "");
    assert_eq!(host.status("t")["last_run"]["limits_hit"], json!([]));
}

#[test]
fn the_memory_limit_kills_and_is_not_held_against_the_next_run() {
    let host = limited("limits.memory = '48MiB'");
    hits(&host, ALLOCATE, 137, "memory");
    host.sh(&["run", "t"], "python3 -c pass").ok();
    assert_eq!(host.status("t")["last_run"]["limits_hit"], json!([]));
}

#[test]
fn the_memory_limit_is_named_when_only_a_child_was_killed() {
    hits(&limited("limits.memory = '48MiB'"), &format!("{ALLOCATE} || true"), 0, "memory");
}

#[test]
fn temporary_files_count_as_memory() {
    let host = limited("limits.memory = '48MiB'");
    for folder in ["/tmp", "/dev/shm", "~"] {
        hits(&host, &format!("head -c 128M /dev/zero >{folder}/f"), 137, "memory");
    }
}

#[test]
fn the_pids_limit_is_exact() {
    let script = "exec python3 -c 'import os, signal
for alive in range(1, 64):
    try: os.fork() or signal.pause()
    except BlockingIOError: break
print(alive)'";
    assert_eq!(hits(&limited("limits.pids = 8"), script, 0, "pids"), "8\n");
}

#[test]
fn the_cpu_limit_slows_a_busy_command() {
    let script = "python3 -c 'import time\nwhile time.process_time() < 0.3: pass'";
    hits(&limited("limits.cpus = 0.2"), script, 0, "cpu");
}

#[test]
fn the_time_limit_ends_a_command_that_ignores_sigterm() {
    hits(&limited("limits.time = '200ms'"), "trap '' TERM; sleep 600", 124, "time");
}

#[test]
fn a_longer_ttl_does_not_lift_the_policys_time_limit() {
    let host = limited("limits.time = '200ms'");
    host.sh(&["run", "t", "--ttl", "1h"], "sleep 600").run().exits(124);
}

#[test]
fn a_modes_limit_binds_that_mode_alone() {
    let host = limited("mode.verify.limits.memory = '48MiB'");
    host.sh(&["run", "t"], ALLOCATE).ok();
    host.freeze("t");
    host.sh(&["review", "t"], ALLOCATE).ok();
    let ran = host.sh(&["verify", "t"], ALLOCATE).run().exits(137);
    assert!(ran.stderr.contains("memory"), "{ran:?}");
}

#[test]
fn a_sandbox_at_its_limit_takes_nothing_from_another() {
    let host = limited("limits.pids = 4");
    let fill = "for _ in 1 2 3; do sleep 600 & done; echo full; read line";
    let mut full = host.sh(&["run", "full"], fill).start();
    assert_eq!(full.line(), "full");
    assert_eq!(host.sh(&["run", "t"], "echo room | cat | cat").ok(), "room");
}
