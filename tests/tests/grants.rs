//! A policy's `copy` and `scratch` folders.

use std::fs;
use std::process::Command;

use leasehold_tests::{Host, Run};

/// Runs `script` on the host, in the test's folder.
fn on_host(host: &Host, script: &str) -> String {
    host.program("sh").args(["-ec", script]).ok()
}

/// A policy with this `[filesystem]`, in which `@` stands for the test's folder.
fn policy(host: &Host, filesystem: &str) -> String {
    let filesystem = filesystem.replace('@', &host.folder().display().to_string());
    host.file("policy.toml", &format!("version = 1\n[filesystem]\n{filesystem}"))
}

/// Runs `script` in a sandbox, in the test's folder.
fn exec(host: &Host, filesystem: &str, script: &str) -> Command {
    let script = format!("cd {}; {script}", host.folder().display());
    host.sh(&["exec", "--policy", &policy(host, filesystem)], &script)
}

#[test]
fn a_copy_is_the_sandboxs_to_change_and_the_hosts_folder_never_changes() {
    let host = Host::default();
    for owner in ["0:0", "61234:61235"] {
        let make = "rm -rf c; umask 077; mkdir -p c/d; echo old >c/d/f; echo gone >c/g";
        on_host(&host, &format!("{make}; chown -R {owner} c"));
        let listing = || on_host(&host, "find c -printf '%p %U %m %s %T@ %C@\n'");
        let before = listing();
        let change = "test -O c/d/f; cat c/g; echo new >>c/d/f; rm c/g; mv c/d c/e
            chmod 644 c/e/f; ln c/e/f c/h; cat c/h";
        // The second sandbox starts from the host's files again.
        for _ in 0..2 {
            assert_eq!(exec(&host, "copy = ['@/c']", change).ok(), "gone\nold\nnew");
        }
        assert_eq!(listing(), before);
    }
}

#[test]
fn a_copy_hides_what_is_denied_and_the_state_root_however_folders_are_moved() {
    let host = Host::default();
    on_host(&host, "mkdir d; echo made-up >d/token; echo open >d/file");
    let script = "mv d e; cat e/file
        for step in 'cat e/token' 'mv e/token t' 'ln e/token t' 'ls root' 'mv root r' \
            'test -e root/state' 'ls /dev/.covers'
        do if $step 2>/dev/null; then echo $step; fi; done";
    assert_eq!(exec(&host, "copy = ['@']\ndeny = ['@/d/token']", script).ok(), "open");
}

#[test]
fn an_entry_beneath_another_decides_for_its_own_part() {
    let host = Host::default();
    on_host(&host, "mkdir -p c/r c/w/s c/w/c c/r/s; touch c/w/s/old c/r/s/old");
    let lists = "copy = ['@/c', '@/c/w/c']\nread = ['@/c/r']\nwrite = ['@/c/w']
        scratch = ['@/c/w/s', '@/c/r/s']";
    let script = "touch c/new c/w/new c/w/s/new c/w/c/new c/r/s/new
        touch c/r/new 2>/dev/null || find c -type f | sort";
    let seen = exec(&host, lists, script).ok();
    assert_eq!(seen, "c/new\nc/r/s/new\nc/w/c/new\nc/w/new\nc/w/s/new");
    assert_eq!(on_host(&host, "find c -name new"), "c/w/new");
}

#[test]
fn a_scratch_folder_holds_only_the_grants_beneath_it() {
    let host = Host::default();
    on_host(&host, "mkdir -p s/bin far; touch s/token s/bin/tool far/file; ln -s ../far s/link");
    let lists = "scratch = ['@/s', '@/s/a/b', '@/absent']\nread = ['@/s/bin', '@/s/link']";
    let seen = exec(&host, lists, "touch s/lock s/a/b/f absent/f; find -L s -type f | sort").ok();
    assert_eq!(seen, "s/a/b/f\ns/bin/tool\ns/link/file\ns/lock");
    assert_eq!(on_host(&host, "test ! -e absent; ls s"), "bin\nlink\ntoken");
}

#[test]
fn var_tmp_is_private_unless_the_policy_shows_the_hosts() {
    let host = Host::default();
    for _ in 0..2 {
        assert_eq!(host.sh(&["exec"], "ls -A /var/tmp; touch /var/tmp/f").ok(), "");
    }
    host.file("note", "seen");
    for lists in ["read = ['/var']", "read = ['/var/tmp']"] {
        assert_eq!(exec(&host, lists, "test ! -e root/state; cat note").ok(), "seen");
    }
}

#[test]
fn what_cannot_be_copied_or_covered_is_refused() {
    let host = Host::default();
    on_host(&host, "mkdir d w; touch f; ln -s d l; chown -h 61234 l; ln -s ../d w/l");
    for (lists, code) in [
        ("copy = ['@/f']", "bad_request"),
        ("copy = ['@/absent']", "bad_request"),
        ("copy = ['@/root/state']", "denied"),
        ("copy = ['@/l']", "denied"),
        ("write = ['@/w']\ncopy = ['@/w/l']", "denied"),
        ("write = ['@/w']\nscratch = ['@/w/l']", "denied"),
        ("write = ['@/w']\nscratch = ['@/w/absent']", "bad_request"),
    ] {
        host.refused(&["exec", "--policy", &policy(&host, lists), "--", "true"], code);
    }
}

#[test]
fn a_writer_with_a_file_open_in_a_copy_is_fenced() {
    let host = Host::default();
    let app = host.repo("app", &[("a", "a")]);
    on_host(&host, "mkdir c; echo old >c/f");
    let policy = policy(&host, "copy = ['@/c']");
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    let file = host.folder().join("c/f");
    let script = format!("exec 3>{}; echo new >&3; echo ready; sleep 600", file.display());
    let mut writer = host.sh(&["run", "t"], &script).start();
    assert_eq!(writer.line(), "ready");
    host.freeze("t");
    writer.finish().exits(137);
    assert_eq!(fs::read_to_string(file).unwrap(), "old\n");
}

#[test]
fn a_folder_that_another_user_could_have_moved_into_place_is_not_read_as_its_owner() {
    let host = Host::default();
    let make = "mkdir -p home/cache; echo secret >home/cache/f; chmod 600 home/cache/f";
    host.program("sh").args(["-ec", make]).ok();
    let cache = host.folder().join("home/cache").display().to_string();
    let policy = host.file("p.toml", &format!("version = 1\nfilesystem.copy = [{cache:?}]\n"));
    let read = || host.sh(&["exec", "--policy", &policy], &format!("cat {cache}/f")).run();
    assert_eq!(read().exits(0).stdout, "secret\n");

    host.program("chown").args(["4242", "home"]).ok();
    assert!(read().exits(1).stderr.contains("Permission denied"));
}

#[test]
fn a_sandbox_that_was_made_ahead_is_not_used_once_the_host_has_changed() {
    let host = Host::default();
    host.program("mkdir").arg("shared").ok();
    let shared = host.folder().join("shared").display().to_string();
    let text = format!("version = 1\n[filesystem]\nread = [{shared:?}]\ndeny = ['{shared}/key']\n");
    let policy = host.file("p.toml", &text);
    let read = || host.sh(&["exec", "--policy", &policy], &format!("cat {shared}/key")).run();
    assert!(read().exits(1).stderr.contains("No such file"));
    // First it appears, then it is replaced, which takes the last sandbox's cover off it.
    for _ in 0..2 {
        host.cli(&["doctor"]).ok();
        host.program("sh").args(["-ec", "rm -f shared/key; echo secret >shared/key"]).ok();
        assert!(read().exits(1).stderr.contains("Permission denied"));
    }
}

#[test]
fn a_sandbox_that_was_made_ahead_is_not_used_once_something_is_mounted_beneath_a_grant() {
    let host = Host::default();
    let shared = host.folder().join("shared").display().to_string();
    let policy = host.file("p.toml", &format!("version = 1\n[filesystem]\nread = [{shared:?}]\n"));
    // The supervisor starts in a mount namespace of its own, which goes with it.
    let script = r#"mkdir -p shared/sub; touch shared/sub/covered
        look() { "$0" exec --policy "$1" -- ls "$2/sub"; "$0" doctor >/dev/null; }
        look "$@"; mount -t tmpfs cover shared/sub; touch shared/sub/mounted; look "$@""#;
    let mut sh = host.program("unshare");
    sh.args(["--mount", "sh", "-ec", script]).arg(leasehold_tests::binary()).args([policy, shared]);
    assert_eq!(sh.ok(), "covered\nmounted");
}
