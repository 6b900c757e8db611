//! `open`: the frozen tree as a folder on the host.

use std::fs;
use std::path::Path;
use std::process::Command;

use leasehold_tests::{Host, Run, binary, eventually};

/// Neither has an entry in passwd.
const OWNER: &str = "61240";
const STRANGER: &str = "61241";

/// The task `t` is frozen, in a workspace of [`OWNER`]'s.
fn frozen(host: &Host) {
    let app = host.repo("app", &[("kept", "base\n"), ("gone", ""), (".gitignore", "ignored\n")]);
    app.sh(&format!("chown -R {OWNER}:{OWNER} ."));
    let mut add = host.cli(&["workspace", "add", "w", "--repo", app.source()]);
    add.envs([("SUDO_UID", OWNER), ("SUDO_GID", OWNER)]).ok();
    let outside = host.file("outside", "the host's");
    let script = format!(
        "rm gone; umask 077; mkdir d; echo new >d/new; touch ignored; ln -s {outside} link
        echo '#!/bin/sh' >script; chmod +x script"
    );
    host.sh(&["run", "t"], &script).ok();
    host.refused(&["open", "t"], "not_frozen");
    host.freeze("t");
}

fn sh_as(host: &Host, uid: &str, script: &str) -> Command {
    let mut command = host.program("setpriv");
    command.args(["--reuid", uid, "--regid", uid, "--clear-groups", "sh", "-ec", script]);
    command
}

fn is_gone(host: &Host, folder: &str) -> bool {
    let mounts = fs::read_to_string("/proc/self/mountinfo").expect("the mounts");
    !Path::new(folder).exists() && !mounts.contains(&format!(" {}/open", host.root().display()))
}

#[test]
fn the_folder_is_the_checkpoint_and_is_inert_and_only_for_whoever_opened_it() {
    let host = Host::default();
    frozen(&host);
    // The build's folder may be closed to other users.
    fs::copy(binary(), host.folder().join("leasehold")).unwrap();
    let folder = sh_as(&host, OWNER, "./leasehold open t").ok();
    assert_eq!(sh_as(&host, OWNER, "./leasehold open t").ok(), folder);

    let within = |uid, script: &str| sh_as(&host, uid, &format!("cd {folder}; {script}")).run();
    let listed = within(OWNER, "echo *; cat kept d/new; readlink link").exits(0).stdout;
    let outside = host.folder().join("outside");
    assert_eq!(listed, format!("d kept link script\nbase\nnew\n{}\n", outside.display()));
    for uid in [OWNER, "0"] {
        for step in ["touch x", "echo >>kept", "chmod 777 kept", "cat link", "./script", "git log"]
        {
            assert_ne!(within(uid, step).status, Some(0), "{step}");
        }
    }
    assert_ne!(within(STRANGER, "true").status, Some(0));
    sh_as(&host, STRANGER, "./leasehold open t").run().exits(1);

    // Each user closes only their own.
    host.cli(&["close", "t"]).ok();
    within(OWNER, "cat kept").exits(0);
    sh_as(&host, OWNER, "./leasehold close t").ok();
    assert!(is_gone(&host, &folder));
}

#[test]
fn the_folder_goes_with_the_freeze_or_the_supervisor_even_while_in_use() {
    for ending in [&["close", "t"][..], &["back", "t"], &["drop", "t"], &["shutdown"]] {
        let host = Host::default();
        frozen(&host);
        let folder = host.cli(&["open", "t"]).ok();
        let _editor = fs::File::open(format!("{folder}/kept")).unwrap();
        host.cli(ending).ok();
        assert!(is_gone(&host, &folder), "{ending:?}");
    }
}

#[test]
fn the_next_round_is_written_and_opened_while_an_editor_holds_the_last() {
    let host = Host::default();
    frozen(&host);
    let _editor = fs::File::open(host.cli(&["open", "t"]).ok()).unwrap();
    host.cli(&["back", "t"]).ok();
    host.sh(&["run", "t"], "echo second >kept").ok();
    host.freeze("t");
    let folder = host.cli(&["open", "t"]).ok();
    assert_eq!(fs::read_to_string(format!("{folder}/kept")).unwrap(), "second\n");
}

#[test]
fn what_a_killed_supervisor_left_open_is_closed_by_the_next() {
    for next in ["status", "shutdown"] {
        let host = Host::default();
        let supervisor = host.cli(&["serve"]).start();
        eventually("the supervisor listens", || host.root().join("socket").exists());
        frozen(&host);
        let folder = host.cli(&["open", "t"]).ok();
        drop(supervisor);
        host.cli(&[next]).ok();
        assert!(is_gone(&host, &folder), "{next}");
    }
}
