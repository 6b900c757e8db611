//! `fsck`: each kind of damage is found, and then mended or explained.

use leasehold_tests::record::sql;
use leasehold_tests::{Host, Repo, Run};
use serde_json::{Value, json};

const FILES: [(&str, &str); 3] = [(".gitignore", "*.log\n.env\n"), ("f", "f\n"), ("d/g", "g\n")];
const IS_WHOLE: &str = "grep -x f f; grep new d/g; grep mine work; git fsck; git log >/dev/null";

/// The approved task `t`, on a base of two layers, with its supervisor stopped.
fn approved(options: &[&str]) -> (Host, Repo) {
    let (host, app) = Host::with_app(&FILES, options);
    host.cli(&["task", "new", "old"]).ok();
    app.commit(&[("d/g", "new\n")]);
    host.write("t", "echo mine >work; echo kept >my.log");
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    host.cli(&["shutdown"]).ok();
    (host, app)
}

/// What `fsck` says it repaired, and what it could not. A second one must find nothing to repair.
#[track_caller]
fn fsck(host: &Host) -> (String, String) {
    let ran = host.cli(&["--json", "fsck"]).run();
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    ran.exits((report["damaged"] != json!([])).into());
    let again: Value = serde_json::from_str(&host.cli(&["--json", "fsck"]).run().stdout).unwrap();
    assert_eq!(again["repaired"], json!([]), "after {report}");
    (report["repaired"].to_string(), report["damaged"].to_string())
}

/// After `damage`, `fsck` must repair something with these words, and the task must be whole.
#[track_caller]
fn mends(damage: &str, words: &str) {
    let (host, app) = approved(&[]);
    host.shell(&format!("cd root; {damage}"));
    let (repaired, damaged) = fsck(&host);
    assert!(repaired.contains(words) && damaged == "[]", "{damage}: {repaired} {damaged}");
    host.sh(&["review", "t"], IS_WHOLE).ok();
    host.look("t", &format!("{IS_WHOLE}; grep kept my.log"));
    host.cli(&["commit", "t", "-m", "t"]).ok();
    host.cli(&["merge", "t"]).ok();
    app.sh(IS_WHOLE);
}

/// Changes a byte in the middle of each file.
fn flip(files: &str) -> String {
    format!(
        "for f in {files}; do printf '\\377\\0' | \
         dd of=$f bs=1 seek=$(($(stat -c %s $f) / 2)) conv=notrunc status=none; done"
    )
}

#[test]
fn a_sound_root_needs_nothing_and_a_running_writer_is_left_alone() {
    let (host, app) = approved(&["--setup", "echo made >setup.log"]);
    host.write("synced", "git mv d e; git commit -qm mine; echo staged >s; git add s");
    host.freeze("synced");
    app.commit(&[("more", "")]);
    host.cli(&["sync", "synced"]).ok();
    let mut writer = host.sh(&["run", "live"], "echo ready; read _ || :").start();
    writer.line();
    assert_eq!(host.json(&["fsck"]), json!({"tasks": 4, "repaired": [], "damaged": []}));
    writer.finish().exits(0);
}

#[test]
fn a_damaged_layer_is_written_again() {
    mends("for f in state/layers/w/app/*/tree/f; do echo F >$f; done", "wrote the layer");
    mends("for d in state/layers/w/app/*/tree; do touch $d/extra; done", "wrote the layer");
    mends(&flip("state/layers/w/app/*/git/index"), "wrote the layer");
    mends("rm -r state/layers", "wrote the layer");
}

#[test]
fn damaged_objects_come_back_from_the_source_and_the_worktree() {
    mends(&flip("git/w/app.git/objects/pack/*.pack"), "set the damaged");
    mends(&flip("git/w/app.git/objects/pack/*.idx"), "set the damaged");
    mends("rm -r git", "fetched its history again");
}

#[test]
fn a_frozen_tasks_worktree_is_made_again_from_its_checkpoint() {
    mends(": >state/tasks/w/t/app/upper/tree/work", "differed from its checkpoint");
}

#[test]
fn a_checkpoint_that_nothing_else_holds_is_reported_as_lost() {
    let (host, _app) = approved(&[]);
    let digest = host.freeze("t");
    host.cli(&["back", "t"]).ok();
    host.write("t", "echo later >work");
    host.shell("rm -r root/git/w/app.git/objects/pack/*");
    let (_, damaged) = fsck(&host);
    assert!(damaged.contains(&format!("the checkpoint {}", &digest[7..19])), "{damaged}");
    host.commit("t");
    host.cli(&["merge", "t"]).ok();
}

#[test]
fn a_lost_worktree_is_reported_and_starts_again_from_the_latest_checkpoint() {
    let (host, _app) = approved(&[]);
    host.cli(&["back", "t"]).ok();
    host.shell("rm -r root/state/tasks/w/t");
    assert!(fsck(&host).1.contains("was gone"));
    host.write("t", IS_WHOLE);
}

#[test]
fn lost_setup_output_and_included_files_are_made_again() {
    let host = Host::default();
    let app = host.repo("app", &[FILES[0], (".worktreeinclude", ".env\n")]);
    app.sh("echo secret >.env");
    let options = ["--setup", "echo made >setup.log", "--verify", "grep made setup.log"];
    host.cli(&["workspace", "add", "w", "--repo", app.source()]).args(options).ok();
    host.write("t", "echo mine >work");
    host.freeze("t");
    host.shell("rm -r root/state/layers/w/app/setup-* root/state/layers/w/app/included-*");
    assert_eq!(fsck(&host).1, "[]");
    host.cli(&["verify", "t"]).ok();
    host.cli(&["task", "refresh", "t"]).ok();
    assert_eq!(host.look("t", "cat .env setup.log work"), "secret\nmade\nmine");
}

#[test]
fn the_databases_caches_are_made_again_and_its_records_are_checked() {
    let (host, _app) = approved(&[]);
    sql(
        &host,
        [
            "UPDATE tasks SET stage = 'dropped' WHERE name = 't'",
            "UPDATE tasks SET record = '{' WHERE name = 'old'",
            "UPDATE settings SET record = '{' WHERE name LIKE 'cache/%'",
            "DELETE FROM events WHERE id = 2",
            // The index then differs from its table.
            "PRAGMA writable_schema = ON",
            "UPDATE sqlite_schema SET sql = replace(sql, 'title, digest', 'digest, title') \
             WHERE name = 'board'",
        ],
    );
    host.refused(&["task", "new", "new"], "damaged");
    let (repaired, damaged) = fsck(&host);
    for words in ["rebuilt its indexes", "unreadable cache", "corrected the board"] {
        assert!(repaired.contains(words), "{repaired}");
    }
    for words in ["the audit record", "the record of old"] {
        assert!(damaged.contains(words), "{damaged}");
    }
    host.cli(&["task", "new", "new"]).ok();
}

#[test]
fn a_database_that_is_beyond_repair_is_named_and_no_work_is_touched() {
    let (host, _app) = approved(&[]);
    let work = || host.shell("cat root/state/tasks/w/t/app/upper/tree/work");
    host.shell("echo garbage | dd of=root/state/leasehold.db conv=notrunc status=none");
    for command in ["status", "fsck"] {
        let error = host.refused(&[command], "damaged");
        assert!(error["hint"].as_str().unwrap().contains("backup"), "{error}");
    }
    assert_eq!(work(), "mine");

    host.shell("rm root/state/leasehold.db");
    assert!(fsck(&host).1.contains("state/tasks/w/t holds work"));
    assert_eq!(work(), "mine");
}
