//! The packs of a managed repository are merged unasked.

use std::fs;
use std::io::Write;

use leasehold_tests::{Host, Run, eventually, git};

#[test]
fn packs_are_merged_under_a_running_git_and_no_object_is_pruned() {
    let (host, _app) = Host::with_app(&[("f", "")], &[]);
    let reading = "git cat-file --batch-check='%(objecttype)'";
    let mut reader = host.sh(&["run", "reader"], &format!("echo ready; exec {reading}")).start();
    reader.line();
    let trees: Vec<_> = (0..20)
        .map(|number| {
            host.write(&format!("t{number}"), &format!("echo {number} >n"));
            let tree = host.frozen_tree(&format!("t{number}"));
            // No ref reaches its objects then.
            (number == 0).then(|| host.cli(&["cleanup", "--force", "t0"]).ok());
            tree
        })
        .collect();

    let managed = host.root().join("git/w/app.git");
    let packs = || fs::read_dir(managed.join("objects/pack")).unwrap().count();
    eventually("the packs are merged", || packs() < 20);
    git(&managed, &["fsck", "--full"]).ok();
    for tree in &trees {
        writeln!(reader.child.stdin.as_ref().unwrap(), "{tree}:n").unwrap();
        assert_eq!(reader.line(), "blob");
    }
    assert_eq!(host.sh(&["review", "t1"], "cat n").ok(), "1");
}

#[test]
fn a_crash_while_tags_were_being_packed_stops_no_fetch() {
    let (host, app) = Host::with_app(&[("f", "")], &[]);
    host.program("sh")
        .args(["-ec", "cd root/git/w/app.git; touch packed-refs.lock packed-refs.new"])
        .ok();
    app.commit(&[]);
    app.git(&["tag", "v1"]);
    assert_eq!(host.write("t", "git describe --tags"), "v1");
}
