//! A sandboxed command's statuses, streams, arguments and signals are those of a plain one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::thread;

use leasehold_tests::{Host, Run, Running, binary, eventually};
use rustix::process::{Pid, Signal, kill_process};

/// A script on the host, in which `boxed` runs its arguments in a sandbox.
fn shell(host: &Host, script: &str) -> String {
    let script = format!("boxed() {{ \"$0\" exec -- \"$@\"; }}; {script}");
    host.program("sh").args(["-ec", &script]).arg(binary()).ok()
}

/// Every byte value, and more than any pipe holds.
fn bytes() -> Vec<u8> {
    (0..3_000_000_u32).map(|n| (n ^ n >> 8 ^ n >> 16) as u8).collect()
}

/// Signals a client once it has begun to listen for that signal.
fn signal(client: &Running, signal: Signal) {
    eventually("the client handles the signal", || {
        let status = fs::read_to_string(format!("/proc/{}/status", client.child.id())).unwrap();
        let masks = status
            .lines()
            .filter_map(|line| line.strip_prefix("SigBlk:").or(line.strip_prefix("SigCgt:")));
        masks
            .map(|mask| u64::from_str_radix(mask.trim(), 16).unwrap())
            .any(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
    });
    kill_process(Pid::from_child(&client.child), signal).unwrap();
}

#[test]
fn every_mode_exits_as_its_command_did_and_adds_nothing_to_stdout() {
    let (host, _app) = Host::with_app(&[], &[]);
    let check = |args: &[&str]| {
        for (end, status) in
            [("exit 0", 0), ("exit 255", 255), ("kill $$", 143), ("kill -9 $$", 137)]
        {
            let ran = host.sh(args, &format!("printf out; printf err >&2; {end}")).run();
            assert!(ran.stdout == "out" && ran.stderr.starts_with("err"), "{args:?}: {ran:?}");
            ran.exits(status);
        }
    };
    check(&["exec"]);
    check(&["run", "t"]);
    check(&["--json", "run", "t"]);
    check(&["inspect", "t"]);
    host.freeze("t");
    check(&["review", "t"]);
    check(&["verify", "t"]);
}

#[test]
fn a_command_that_cannot_be_run_is_126_or_127_as_in_a_shell() {
    let (host, _app) = Host::with_app(&[("plain", "text")], &[]);
    for (program, status) in [("missing", 127), ("./missing", 127), ("./plain", 126), ("/usr", 126)]
    {
        let ran = host.cli(&["run", "t", "--", program]).run().exits(status);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(program), "{ran:?}");
    }
}

#[test]
fn leaseholds_own_statuses_are_1_2_124_125_and_137() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["freeze", "missing"]).run().exits(1);
    host.cli(&["run", "t"]).run().exits(2);
    host.sh(&["run", "t", "--ttl", "100ms"], "sleep 600").run().exits(124);
    host.sh(&["review", "t"], "true").run().exits(125);
    let mut writer = host.sh(&["run", "t"], "echo ready; cat").start();
    writer.line();
    host.freeze("t");
    assert_eq!(writer.finish().exits(137).stdout, "");
}

#[test]
fn bytes_pass_unchanged_through_pipes_and_files() {
    let host = Host::default();
    fs::write(host.folder().join("in"), bytes()).unwrap();
    for script in [
        "cat in | boxed cat | cat >out",
        "boxed cat <in >out",
        "boxed sh -c 'cat >&2' <in 2>out",
        "cat in | boxed cat | boxed cat >out",
        "mkfifo fifo; cat in >fifo & boxed cat <fifo >out",
    ] {
        shell(&host, &format!("rm -f out; {script}; cmp in out"));
    }
}

#[test]
fn bytes_pass_unchanged_through_a_socket() {
    let host = Host::default();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let (input, output) = (OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
    let mut echoed = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| host.cli(&["exec", "--", "cat"]).stdin(input).stdout(output).ok());
        scope.spawn(|| {
            (&ours).write_all(&bytes()).unwrap();
            ours.shutdown(Shutdown::Write).unwrap();
        });
        (&ours).read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == bytes(), "{} bytes came back", echoed.len());
}

#[test]
fn the_streams_can_be_opened_by_name() {
    let host = Host::default();
    host.file("in", "text\n");
    let copy = "boxed sh -ec 'cat /dev/stdin >/dev/stdout; echo note >/dev/stderr'";
    assert_eq!(shell(&host, &format!("cat in | {copy} 2>&1")), "text\nnote");
    assert_eq!(shell(&host, &format!("{copy} <in >out 2>err; cat out err")), "text\nnote");
}

#[test]
fn a_file_given_as_a_stream_gives_no_hold_on_that_file() {
    let host = Host::default();
    let script = "echo old | tee in >out; chmod 666 in out
                  boxed sh -c 'echo x >/dev/stdin; echo new >/dev/stdout' <in >>out 2>/dev/null
                  cat in out";
    assert_eq!(shell(&host, script), "old\nold\nnew");
}

#[test]
fn stdout_and_stderr_keep_their_order_when_joined() {
    let host = Host::default();
    let count = "boxed sh -c 'for n in $(seq 1 2 999); do echo $n; echo $((n + 1)) >&2; done'";
    for joined in [">out 2>&1", "2>&1 | cat >out"] {
        shell(&host, &format!("{count} {joined}; seq 1000 | cmp - out"));
    }
}

#[test]
fn a_loop_keeps_the_input_that_its_command_does_not_read() {
    let host = Host::default();
    let each = "while read line; do boxed echo $line; done";
    assert_eq!(shell(&host, &format!("seq 3 | {each}")), "1\n2\n3");
    assert_eq!(shell(&host, &format!("seq 3 >in; {each} <in")), "1\n2\n3");
    // A file that is larger than a pipe, of which the command takes one line.
    let rest = "seq 100000 >in; { boxed sh -c 'read line'; cat; } <in >out";
    shell(&host, &format!("{rest}; seq 2 100000 | cmp - out"));
}

#[test]
fn a_reader_that_leaves_ends_the_command_with_sigpipe() {
    let script = "{ boxed yes || echo $? >status; } | head -n1; cat status";
    assert_eq!(shell(&Host::default(), script), "y\n141");
}

#[test]
fn closed_streams_do_no_harm() {
    assert_eq!(shell(&Host::default(), "boxed sh -c 'cat; echo out' <&- 2>&-"), "out");
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let host = Host::default();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let ran = host.cli(&["exec", "--", "echo", "lost"]).stdout(full).run();
    assert!(ran.status != Some(0) && ran.stderr.contains("No space left"), "{ran:?}");
}

#[test]
fn a_background_child_does_not_keep_the_streams_open() {
    assert_eq!(Host::default().sh(&["exec"], "sleep 600 & echo done").ok(), "done");
}

#[test]
fn signals_reach_the_command_which_decides_the_status() {
    let (host, _app) = Host::with_app(&[], &[]);
    for (name, sent) in [("INT", Signal::INT), ("TERM", Signal::TERM), ("USR1", Signal::USR1)] {
        let script = format!(
            "trap 'echo {name}; exit 7' {name}; echo ready; while :; do sleep 1 & wait || :; done"
        );
        let mut client = host.sh(&["run", "t"], &script).start();
        client.line();
        signal(&client, sent);
        assert_eq!(client.finish().exits(7).stdout.trim(), name);
    }
}

#[test]
fn a_signal_that_is_not_handled_gives_128_plus_its_number() {
    let (host, _app) = Host::with_app(&[], &[]);
    for (sent, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut client = host.sh(&["run", "t"], "echo ready; exec sleep 600").start();
        client.line();
        signal(&client, sent);
        client.finish().exits(status);
        assert!(host.status("t")["lease"].is_null());
    }
}

#[test]
fn sigterm_ends_even_a_command_that_ignores_it() {
    let (host, _app) = Host::with_app(&[], &[]);
    let mut client = host.sh(&["run", "t"], "trap '' TERM; echo ready; sleep 600").start();
    client.line();
    signal(&client, Signal::TERM);
    client.finish().exits(137);
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let host = Host::default();
    let long = vec![b'x'; 100_000];
    let arguments: [&[u8]; 8] =
        [b"\xff\xfe", b"", b"a b\n", b"--json", b"--", b"$HOME *", "\u{4e2d}".as_bytes(), &long];
    let output = host
        .cli(&["exec", "--", "printf", "%s|"])
        .args(arguments.map(OsStr::from_bytes))
        .env("NOT_TEXT", OsStr::from_bytes(b"\xff"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(output.stdout == [arguments.join(&b'|'), b"|".to_vec()].concat());
}

#[test]
fn a_hangup_does_not_end_a_command_under_nohup() {
    let host = Host::default();
    let mut nohup = host.program("nohup");
    let script = "echo up; read word; echo $word";
    let mut client =
        nohup.arg(leasehold_tests::binary()).args(["exec", "--", "sh", "-c", script]).start();
    assert_eq!(client.line(), "up");
    host.program("sh").args(["-c", &format!("kill -HUP {}; sleep 0.3", client.child.id())]).ok();
    std::io::Write::write_all(client.child.stdin.as_mut().unwrap(), b"alive\n").unwrap();
    assert_eq!(client.finish().exits(0).stdout, "alive\n");
}

#[test]
fn a_command_is_found_and_started_as_a_shell_would() {
    let (host, _app) = Host::with_app(&[("f", "")], &[]);
    host.write("t", r#"echo 'echo "$0" "$@"' >plain; chmod +x plain"#);
    let run = |command: &[&str]| host.cli(&["run", "t", "--"]).args(command).run();
    assert_eq!(run(&["./plain", "a b"]).exits(0).stdout, "./plain a b\n");
    run(&["./f"]).exits(126);
    run(&["plain"]).exits(127);
    run(&[""]).exits(127);
    let signals = run(&["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]).exits(0).stdout;
    assert_eq!(signals, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}
