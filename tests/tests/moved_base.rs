//! A base that has moved costs only its difference.

use leasehold_tests::{Host, Run, eventually};

/// How many files with this name the layers hold.
fn copies(host: &Host, name: &str) -> usize {
    // A layer may be reclaimed while `find` is in it.
    let found = host.program("find").args(["root", "-type", "f", "-name", name]).run();
    found.stdout.lines().count()
}

#[test]
fn a_moved_base_shows_its_commit_and_copies_nothing_that_stayed() {
    let names = ["stays", "edited", "gone", "to-dir", "to-link", "mode", "dir/a", "to-file/a"];
    let (host, app) = Host::with_app(&names.map(|name| (name, "old\n")), &[]);
    let look = "find * -printf '%p %y %l\n' | LC_ALL=C sort; cat edited; find * -type f -perm -100
                git rev-parse HEAD; git status --porcelain";
    let first = host.sh(&["run", "first"], look).ok();
    for (task, script) in [
        (
            "moved",
            "echo new >edited; rm -r gone to-* dir; mkdir to-dir added; chmod +x mode
             touch to-dir/a to-file added/a; ln -s stays to-link",
        ),
        ("again", "rm to-file; mkdir to-file dir; touch to-file/b dir/b"),
        ("reverted", "git read-tree --reset -u HEAD~2"),
    ] {
        app.sh(script);
        app.commit(&[]);
        assert_eq!(host.sh(&["run", task], look).ok(), app.sh(look));
        host.freeze(task);
        assert_eq!(host.cli(&["diff", task]).ok(), "");
    }
    assert_eq!(copies(&host, "stays"), 1);
    assert_eq!(host.sh(&["run", "first"], look).ok(), first);
}

#[test]
fn a_base_that_keeps_moving_does_not_write_each_earlier_change_again() {
    let (host, app) = Host::with_app(&[("stays", "old")], &[]);
    let look = "find * -type f | LC_ALL=C sort | xargs cksum; git status --porcelain";
    let mut written = Vec::new();
    for round in 0..6 {
        let gone = round - 2;
        app.change(&format!(
            "rm -rf ./{gone}; mkdir {round}; cd {round}; seq 70 | xargs touch own{round}"
        ));
        assert_eq!(host.write(&format!("t{round}"), look), app.sh(look));
        written.push(copies(&host, "own0") + copies(&host, "own3"));
    }
    // The fifth would be too deep, so it starts from the full checkout again.
    assert_eq!(written, [1, 1, 1, 2, 3, 3]);
}

#[test]
fn a_base_that_moved_far_gets_a_full_checkout_and_the_old_one_goes_when_unused() {
    let (host, app) = Host::with_app(&[("stays", "old")], &[]);
    host.cli(&["task", "new", "old"]).ok();
    app.sh("mkdir many; cd many; seq 5001 | xargs touch");
    app.commit(&[]);
    assert_eq!(host.sh(&["run", "new"], "git status -s; ls many | wc -l").ok(), "5001");
    host.cli(&["cleanup"]).ok();
    assert_eq!(copies(&host, "stays"), 2);
    host.cli(&["drop", "old"]).ok();
    host.cli(&["cleanup"]).ok();
    eventually("the old checkout goes", || copies(&host, "stays") == 1);
}

#[test]
fn a_layer_is_reclaimed_only_when_no_task_rests_on_it() {
    let (host, app) = Host::with_app(&[("f", "0")], &[]);
    for task in ["first", "live", "dropped", "unused", "latest"] {
        app.commit(&[("f", task)]);
        host.cli(&["task", "new", task]).ok();
    }
    host.sh(&["run", "dropped"], "touch work").ok();
    for task in ["dropped", "unused"] {
        host.cli(&["drop", task]).ok();
    }
    assert_eq!(host.json(&["cleanup", "--dry-run"])["layers_removed"], 1);
    assert_eq!(copies(&host, "f"), 5);
    host.cli(&["cleanup"]).ok();
    eventually("one layer goes", || copies(&host, "f") <= 4);
    host.cli(&["shutdown"]).ok();
    host.cli(&["restore", "dropped"]).ok();
    for task in ["first", "live", "dropped", "latest"] {
        assert_eq!(host.sh(&["run", task], "cat f").ok(), task);
    }
}

#[test]
fn a_dirty_checkout_is_left_untouched_with_a_notice() {
    let (host, app) = Host::with_app(&[("f", "committed")], &[]);
    let notice = "has uncommitted changes";
    assert!(!host.cli(&["task", "new", "clean"]).run().exits(0).stderr.contains(notice));
    app.sh("echo dirty >f");
    let ran = host.sh(&["run", "t"], "cat f").run().exits(0);
    assert!(ran.stdout == "committed" && ran.stderr.contains(notice), "{ran:?}");
    assert_eq!(app.sh("cat f"), "dirty");
}
