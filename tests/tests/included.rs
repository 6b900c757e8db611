//! The ignored files that `.worktreeinclude` lists are there to be used, and never delivered.

use leasehold_tests::{Host, Repo, Run};

fn with_secrets(options: &[&str]) -> (Host, Repo) {
    let list = ".env\nconf/\n";
    let files = [(".gitignore", ".env\nconf/\nunlisted\n"), (".worktreeinclude", list), ("f", "")];
    let (host, app) = Host::with_app(&files, options);
    app.sh("mkdir conf; echo secret | tee .env conf/key unlisted");
    (host, app)
}

#[test]
fn the_writer_and_verify_have_them_and_review_does_not() {
    let (host, _app) = with_secrets(&["--setup", "echo example >.env"]);
    let look = "cat .env conf/key; git status --porcelain; test ! -e unlisted";
    assert_eq!(host.sh(&["run", "t"], look).ok(), "secret\nsecret");
    host.sh(&["run", "t"], "echo doctored >.env").ok();
    host.freeze("t");
    assert_eq!(host.sh(&["verify", "t"], look).ok(), "secret\nsecret");
    host.sh(&["review", "t"], "test ! -e .env; test ! -e conf").ok();
}

#[test]
fn they_are_never_delivered() {
    let (host, _app) = with_secrets(&[]);
    for (task, script) in [
        ("unignored", ": >.gitignore; echo more >>.env; touch conf/key"),
        ("replaced", ": >.gitignore; sed -i s/t/ts/ .env"),
        ("moved", "mv .env env; mv conf public"),
        ("moved-over", "mv .env f"),
        ("linked", "ln .env env"),
        ("forced", "git add -f .env conf; git commit -qm forced"),
        ("promoted", "echo fine >conf/new"),
    ] {
        host.sh(&["run", task], script).ok();
        if task == "promoted" {
            host.refused(&["promote", task, "app/.env"], "denied");
            host.cli(&["promote", task, "app/conf"]).ok();
        }
        host.freeze(task);
        let diff = host.cli(&["diff", task]).ok();
        assert!(!diff.contains("secret"), "{task}: {diff}");
    }
}

#[test]
fn no_symlink_is_followed() {
    let (host, app) = with_secrets(&[]);
    host.file("outside", "secret");
    app.sh("ln -sf ../outside .env; ln -s ../.. conf/up");
    let ran = host.sh(&["run", "t"], "ls -A . conf").run().exits(0);
    assert!(!ran.stdout.contains(".env") && !ran.stdout.contains("up"), "{ran:?}");
    assert!(ran.stderr.contains(".env is not included"), "{ran:?}");
}

#[test]
fn a_file_is_included_only_while_the_base_does_not_track_it() {
    let (host, app) = with_secrets(&[]);
    app.sh("echo tracked >.env; git add -f .env; git commit -qm tracked; git checkout -qb side
            git rm -q --cached .env; git commit -qm untracked; echo secret >.env");
    assert_eq!(host.sh(&["run", "before"], "cat .env").ok(), "tracked");
    app.git(&["branch", "-f", "main"]);
    assert_eq!(host.sh(&["run", "after"], "cat .env").ok(), "secret");
}

#[test]
fn an_edited_one_survives_drop_and_cleanup() {
    let (host, app) = with_secrets(&[]);
    host.sh(&["run", "t"], "echo edited >.env").ok();
    for command in [&["drop", "t"][..], &["cleanup"], &["shutdown"], &["restore", "t"]] {
        host.cli(command).ok();
    }
    assert_eq!(host.sh(&["run", "t"], "cat .env conf/key").ok(), "edited\nsecret");
    assert_eq!(app.sh("cat .env"), "secret");
}
