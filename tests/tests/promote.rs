//! `promote` makes ignored paths part of a task's checkpoints, and no others.

use leasehold_tests::{Host, Run};

fn written() -> Host {
    let files = [(".gitignore", "*.log\nout/\ndist/\n")];
    let (host, _app) = Host::with_app(&files, &["--setup", "mkdir -p out/d; touch out/a out/d/b"]);
    host.sh(
        &["run", "t"],
        "mkdir -p dist/d; touch a.log b.log dist/a dist/d/b dist/d/c; ln -s /etc link",
    )
    .ok();
    host
}

fn captured(host: &Host) -> String {
    host.freeze("t");
    let files = host.sh(&["review", "t"], "echo $(find * -type f | sort)").ok();
    host.cli(&["back", "t"]).ok();
    files
}

#[test]
fn each_promoted_path_adds_just_itself() {
    let host = written();
    for (path, files) in [
        ("app/a.log", "a.log"),
        ("/workspace/app/a.log", "a.log"),
        ("app/dist/d/b", "a.log dist/d/b"),
        ("app/dist/d/", "a.log dist/d/b dist/d/c"),
        ("app/out/d/b", "a.log dist/d/b dist/d/c out/d/b"),
        ("app/out", "a.log dist/d/b dist/d/c out/a out/d/b"),
    ] {
        host.cli(&["promote", "t", path]).ok();
        assert_eq!(captured(&host), files, "{path}");
    }
    host.sh(&["run", "t"], "rm -r a.log dist out/a; touch out/new").ok();
    assert_eq!(captured(&host), "out/d/b out/new");
}

#[test]
fn a_path_must_exist_within_a_repository() {
    let host = written();
    for path in ["", "app", "app/.", "a.log", "other/a", "app/../app/a.log", "app/.git", "/etc"] {
        host.refused(&["promote", "t", path], "bad_request");
    }
    for path in ["app/missing", "app/link/passwd", "app/a.log/x"] {
        host.refused(&["promote", "t", path], "not_found");
    }
    host.freeze("t");
    host.refused(&["promote", "t", "app/a.log"], "frozen");
}
