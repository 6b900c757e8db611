//! Writers that nobody is watching: `run --detach`, `attach`, `logs`, `stop` and `renew`.

use std::io::Write;

use leasehold_tests::{Host, Run, Running, Terminal, eventually};

fn host() -> Host {
    Host::with_app(&[], &[]).0
}

/// Returns once `script` has printed `up`.
fn detach(host: &Host, script: &str) {
    host.sh(&["run", "t", "--detach"], script).ok();
    eventually("it is up", || logs(host).ends_with("up"));
}

fn logs(host: &Host) -> String {
    host.cli(&["logs", "t"]).ok()
}

fn has_lease(host: &Host) -> bool {
    !host.status("t")["lease"].is_null()
}

/// A writer that prints for ever, to a reader that has stopped.
fn stalled(host: &Host, options: &[&str]) -> Running {
    let writer = host.cli(&["run", "t"]).args(options).args(["--", "yes"]).start();
    eventually("the pipe is full", || host.cli(&["logs", "t"]).run().stdout.len() > 32 << 10);
    writer
}

#[test]
fn attach_replays_takes_keys_and_leaves_the_writer_running() {
    let host = host();
    detach(&host, "echo up; while read word; do echo got $word $(stty size); done; exit 6");
    host.refused(&["run", "t", "--", "true"], "lease_held");
    host.refused(&["attach", "t"], "bad_request");

    let (first, second) = (Terminal::new(&host), Terminal::new(&host));
    first.enter("was=$(stty -g); leasehold attach t").shows("\nup").enter("a");
    first.shows("got a 30 100");
    second.enter("leasehold attach t").shows("has a client already").exits(125);
    first.press("C-]").shows("t is implementing").exits(0);
    first.enter("test $was = $(stty -g); echo same=$?").shows("same=0");

    second.resize(90, 20).enter("leasehold attach t").shows("got a").enter("b");
    second.shows("got b 20 90").press("C-d").exits(6);
    eventually("the lease ends", || !has_lease(&host));
    assert_eq!(logs(&host), "up\na\ngot a 30 100\nb\ngot b 20 90");
}

#[test]
fn closing_an_attached_terminal_leaves_the_writer_running() {
    let host = host();
    detach(&host, "echo up; read word; exit $word");
    Terminal::new(&host).enter("leasehold attach t").shows("\nup");
    let terminal = Terminal::new(&host);
    terminal.enter("until leasehold attach t; s=$?; test $s != 125; do :; done; (exit $s)");
    terminal.shows("\nup").enter("9").exits(9);
}

#[test]
fn a_detached_command_that_cannot_start_says_so() {
    let host = host();
    host.cli(&["run", "t", "--detach", "--", "no-such-program"]).run().exits(127);
    assert!(!has_lease(&host));
}

#[test]
fn logs_keep_only_the_latest_output() {
    let host = host();
    host.sh(&["run", "t"], "seq 3000000").stdout(std::process::Stdio::null()).ok();
    let kept = logs(&host);
    assert!((4 << 20..9 << 20).contains(&kept.len()), "{}", kept.len());
    assert!(kept.ends_with("\n2999999\n3000000"));
}

#[test]
fn following_misses_nothing_across_rotations_and_ends_with_the_writer() {
    let host = host();
    // About 2.5 MB a round.
    let script = "echo up; while read n; do seq -f $n-%030g 75000; done";
    let mut writer = host.sh(&["run", "t"], script).start();
    assert_eq!(writer.line(), "up");
    let mut follower = host.cli(&["logs", "-f", "t"]).start();
    assert_eq!(follower.line(), "up");
    for round in 0..5 {
        writeln!(writer.child.stdin.as_ref().unwrap(), "{round}").unwrap();
        for _ in 0..75000 {
            assert_eq!(writer.line(), follower.line());
        }
    }
    writer.finish().exits(0);
    assert_eq!(follower.finish().exits(0).stdout, "");
}

#[test]
fn stop_gives_a_grace_period_and_then_kills() {
    let host = host();
    detach(&host, "trap 'echo saved >f; exit' TERM; echo up; while :; do sleep 0.1 || :; done");
    host.cli(&["stop", "t", "--grace", "1m"]).ok();
    detach(&host, "trap '' TERM; printf '%s up' $(cat f); sleep 999");
    eventually("it ignores SIGTERM", || logs(&host).ends_with("saved up"));
    host.cli(&["stop", "t", "--grace", "100ms"]).ok();
    assert!(!has_lease(&host));
    assert_eq!(host.json(&["stop", "t"])["stage"], "implementing");
}

#[test]
fn renew_only_lengthens_a_lease_and_only_to_the_policys_limit() {
    let host = Host::default();
    let policy = host.file("policy.toml", "version = 1\n[mode.write.limits]\ntime = '3h'");
    let app = host.repo("app", &[]);
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    detach(&host, "echo up; sleep 999");
    for (ttl, hours, is_cut) in [("2h", 2, false), ("1s", 2, false), ("9h", 3, true)] {
        let task = host.json(&["renew", "t", "--ttl", ttl]);
        let time = |field: &str| task["lease"][field].as_u64().unwrap();
        assert_eq!((time("expires") - time("started") + 1800) / 3600, hours, "{task}");
        assert_eq!(task["notes"].is_array(), is_cut, "{task}");
    }
    host.cli(&["stop", "t"]).ok();
    host.cli(&["renew", "t"]).run().exits(1);
}

#[test]
fn a_renewed_lease_outlives_its_first_term() {
    let host = host();
    let script = "echo up; read go; sleep 6";
    let mut writer = host.sh(&["run", "t", "--ttl", "5s"], script).start();
    assert_eq!(writer.line(), "up");
    host.cli(&["renew", "t"]).ok();
    writeln!(writer.child.stdin.as_ref().unwrap()).unwrap();
    writer.finish().exits(0);
}

#[test]
fn a_stalled_reader_holds_up_no_expiry_takeover_or_shutdown() {
    type End = fn(&Host);
    let endings: [(&str, End, i32); 3] = [
        ("3s", |host| eventually("it expires", || !has_lease(host)), 124),
        ("1h", |host| drop(host.sh(&["run", "t", "--takeover"], "true").ok()), 137),
        ("1h", |host| drop(host.cli(&["shutdown"]).ok()), 137),
    ];
    for (ttl, end, status) in endings {
        let host = host();
        let mut writer = stalled(&host, &["--ttl", ttl]);
        let mut stalled_too = host.cli(&["logs", "-f", "t"]).start();
        assert_eq!(stalled_too.line(), "y");
        end(&host);
        eventually("its client ends", || writer.child.try_wait().unwrap().is_some());
        writer.finish().exits(status);
    }
}
