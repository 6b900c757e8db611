//! Commands at a real terminal.

use leasehold_tests::{Host, Run, Terminal, eventually};

fn host() -> Host {
    Host::with_app(&[("f", "old\n")], &[]).0
}

#[test]
fn a_sandbox_has_a_terminal_of_its_own_which_follows_the_window() {
    let host = host();
    host.file(
        "script",
        r#"test -t 0 -a -t 1 -a -t 2 -a -O "$(tty)" || exit
        trap 'echo now $(stty size); exit 7' WINCH
        echo $(ls /dev/pts) is $(stty size) >/dev/tty; while :; do sleep 0.1; done"#,
    );
    for mode in ["run t", "inspect t", "exec"] {
        let terminal = Terminal::new(&host);
        terminal.enter(&format!(r#"leasehold {mode} -- sh -c "$(cat script)""#));
        terminal.shows("0 ptmx is 30 100").resize(90, 20).shows("now 20 90").exits(7);
    }
}

#[test]
fn ctrl_c_reaches_the_command_which_decides_the_status() {
    let host = host();
    for (trap, pipe, status) in
        [("", "", 130), ("trap exit\\ 3 INT;", "", 3), ("trap exit\\ 3 INT;", ">out", 3)]
    {
        let terminal = Terminal::new(&host);
        let script = format!("{trap} echo up$((1+1)) >&2; while :; do sleep 0.1; done");
        terminal.enter(&format!("leasehold run t -- sh -c '{script}' {pipe}"));
        terminal.shows("up2").press("C-c").exits(status);
    }
}

#[test]
fn a_shell_holds_the_lease_and_has_job_control() {
    let host = host();
    let terminal = Terminal::new(&host);
    terminal.enter("SHELL=/bin/bash leasehold shell t").shows("$ ");
    assert_eq!(host.status("t")["lease"]["holder"], "bash");
    terminal.enter("sh -c 'echo up$((1+1)); read word; echo $word >f; echo got $word; exec cat'");
    terminal.shows("up2").press("C-z").shows("Stopped");
    terminal.enter("echo jobs=$(jobs -s | wc -l)").shows("jobs=1");
    terminal.enter("fg").enter("new").shows("got new").press("C-d");
    terminal.enter("exit 5").shows("next: leasehold freeze t").exits(5);
    assert_eq!(host.sh(&["inspect", "t"], "cat f").ok(), "new");
}

#[test]
fn the_terminal_is_put_back_when_a_full_screen_program_is_ended() {
    let program = r"stty raw -echo; printf '\033[?1049h\033[?25l\033[?1000hup'$((1+1)); sleep 999";
    for (ending, status) in [(&["stop", "t"][..], 137), (&["shutdown"], 137)] {
        let host = host();
        host.file("script", program);
        let terminal = Terminal::new(&host);
        terminal.enter(r#"was=$(stty -g); leasehold run t -- sh -c "$(cat script)""#).shows("up2");
        let modes = || terminal.state("#{alternate_on} #{cursor_flag} #{mouse_any_flag}");
        assert_eq!(modes(), "1 0 1");
        host.cli(ending).ok();
        terminal.shows("fenced: ").exits(status);
        assert_eq!(modes(), "0 1 0");
        terminal.enter(r#"test $was = $(stty -g); echo same=$?"#).shows("same=0");
    }
}

#[test]
fn piped_output_is_exact_while_input_is_typed() {
    let host = host();
    let terminal = Terminal::new(&host);
    terminal.enter("leasehold run t -- sh -c 'echo up$((1+1)) >&2; cat' | cat >out").shows("up2");
    terminal.enter("typed").press("C-d").exits(0);
    assert_eq!(std::fs::read_to_string(host.folder().join("out")).unwrap(), "typed\n");
}

#[test]
fn a_background_job_runs_to_its_end_and_leaves_the_keyboard_alone() {
    let host = host();
    let terminal = Terminal::new(&host);
    terminal.enter("leasehold run t -- sh -c 'cat; echo up$((1+1)); exit 4' & wait $!");
    terminal.shows("up2").exits(4);
}

#[test]
fn closing_the_terminal_ends_the_lease() {
    let host = host();
    Terminal::new(&host)
        .enter("leasehold run t -- sh -c 'echo up$((1+1)); sleep 999'")
        .shows("up2");
    eventually("the lease ends", || host.status("t")["lease"].is_null());
}

#[test]
fn a_diff_is_coloured_and_what_it_shows_is_only_text() {
    let host = host();
    host.sh(&["run", "t"], r"printf 'new\033]2;title\007\rhidden\n' >f").ok();
    host.freeze("t");
    let terminal = Terminal::new(&host);
    terminal.enter("leasehold diff t").shows(r"+new\u{1b}]2;title\u{7}\rhidden").exits(0);
    let coloured = terminal.tmux(&["capture-pane", "-p", "-e"]).ok();
    assert!(coloured.contains("\x1b[31m-old") && coloured.contains("\x1b[32m+new"), "{coloured}");
    assert_ne!(terminal.state("#{pane_title}"), "title");
}

#[test]
fn logs_are_only_text_on_a_terminal_and_exact_in_a_pipe() {
    let host = host();
    let printed = host.sh(&["run", "t"], r"printf 'a\033]2;title\007\033[31mb\033[2J\rc\n'").ok();
    assert_eq!(host.cli(&["logs", "t"]).ok(), printed);
    let terminal = Terminal::new(&host);
    terminal.enter("leasehold logs t").shows(r"ab\rc").exits(0);
    assert_ne!(terminal.state("#{pane_title}"), "title");
}

#[test]
fn slow_work_shows_its_progress_which_is_then_wiped() {
    let (host, _app) = Host::with_app(&[], &["--setup", "echo step$((1+1)); sleep 999"]);
    let terminal = Terminal::new(&host);
    terminal.enter("leasehold task new t").shows("running setup: step2");
    host.cli(&["shutdown"]).ok();
    terminal.exits(1);
    assert!(!terminal.screen().contains("running setup: step2"), "{}", terminal.screen());
}
