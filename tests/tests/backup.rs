//! `backup`, its restore elsewhere, and the state root's format.

use leasehold_tests::record::sql;
use leasehold_tests::{Host, LoopDisk, Run, User};
use nix::sched::{CloneFlags, unshare};
use serde_json::json;

const FILES: [(&str, &str); 5] =
    [(".gitignore", "*.log\n"), ("gone", ""), ("old/a", "a\n"), ("again/b", ""), ("same", "")];
/// All that an upper records in its own ways.
const WORK: &str = "rm -r gone again; mkdir again; touch again/c; mv old new; ln -s nowhere link
                    truncate -s 1G hole.log; echo x >x.log; ln x.log y.log; chmod 0 same; mkfifo fifo
                    git commit -qm mine --allow-empty";
const LISTING: &str = "find . ! -type d ! -name .git -printf '%p %y %m %s %n %u %T@\\n' | sort
                       git log --format=%H";

fn backup(host: &Host) -> String {
    host.cli(&["backup", "backup.tar"]).ok();
    host.folder().join("backup.tar").display().to_string()
}

#[test]
fn a_backup_restores_whole_on_another_filesystem_and_the_work_goes_on() {
    let options = ["--setup", "echo made >setup.log", "--verify", "grep made setup.log"];
    let (host, app) = Host::with_app(&FILES, &options);
    ["live", "done"].iter().for_each(|task| drop(host.write(task, WORK)));
    host.commit("done");
    let file = backup(&host);
    assert_eq!(host.shell("stat -c %a backup.tar; find backup.tar -size -9M"), "600\nbackup.tar");
    let before =
        (host.look("live", LISTING), host.frozen_tree("live"), host.json(&["audit", "key"]));
    drop(host.cli(&["shutdown"]).ok());
    host.shell("rm -r root");

    let other = LoopDisk::new(&LoopDisk::usual_kind(), 512);
    let report = other.json(&["backup", "--restore", &file]);
    assert_eq!(report, json!({"tasks": 2, "repaired": [], "damaged": []}));
    let after =
        (other.look("live", LISTING), other.frozen_tree("live"), other.json(&["audit", "key"]));
    assert_eq!(after, before);
    other.cli(&["merge", "done"]).ok();
    app.sh("test -e new/a -a ! -e gone");
    other.cli(&["sync", "live"]).ok();
}

#[test]
fn a_running_writer_is_copied_at_one_moment_and_goes_on() {
    let (host, _app) = Host::with_app(&[], &[]);
    // At any moment, each file has the count of the first or the one before.
    let script = "head -c 20M /dev/urandom >5; n=0; echo ready
                  until [ -e stop ] || [ $n = 9999999 ]; do n=$((n + 1)); for f in 1 9; do echo $n >>$f; done; done";
    let mut writer = host.sh(&["run", "t"], script).start();
    writer.line();
    let file = backup(&host);
    let count =
        |host: &Host, file: &str| host.look("t", &format!("wc -l <{file}")).parse::<u64>().unwrap();

    let other = Host::default();
    other.cli(&["backup", "--restore", &file]).ok();
    let counts = [count(&other, "1"), count(&other, "9")];
    assert!(counts[0].abs_diff(counts[1]) <= 1, "{counts:?}");
    assert!(count(&host, "1") > counts[0] && other.status("t")["lease"].is_null());
    other.write("t", "true");
}

#[test]
fn on_another_host_rights_follow_names_and_not_numbers() {
    let (host, other) = (Host::default(), Host::default());
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    let set_users = |users: &[(&str, u32)]| {
        let line = |(name, uid): &(&str, u32)| format!("{name}:x:{uid}:{uid}::/:/bin/sh\n");
        host.file("passwd", &[("root", 0)].iter().chain(users).map(line).collect::<String>());
    };
    set_users(&[("owner", 61_001), ("writer", 61_002), ("leaver", 61_003)]);
    host.shell("mount --make-rprivate /; mount --bind passwd /etc/passwd");
    let app = host.repo("app", &[]);
    host.shell("chown -R owner app");
    let options = ["--owner", "owner", "--independent-approver"];
    host.cli(&["workspace", "add", "w", "--repo", app.source()]).args(options).ok();
    for user in ["writer", "leaver", "61004"] {
        host.cli(&["workspace", "grant", "w", "--user", user, "--role", "maintainer"]).ok();
    }
    User::new(&host, 61_002).within("run", "t", "touch work");
    let (digest, file) = (host.freeze("t"), backup(&host));

    set_users(&[("writer", 61_001), ("owner", 61_005), ("stranger", 61_003), ("new", 61_004)]);
    let report = other.json(&["backup", "--restore", &file]);
    assert_eq!(report["repaired"].as_array().unwrap().len(), 3, "{report}");
    for uid in [61_002, 61_003, 61_004] {
        User::new(&other, uid).refused(&["status"], "denied");
    }
    let (writer, approve) = (User::new(&other, 61_001), ["approve", "t", "--checkpoint", &digest]);
    assert!(writer.refused(&approve, "denied").contains("ran a writer"));
    writer.program("ls").arg(other.root().join("git/w")).run().exits(2);
    User::new(&other, 61_005).cli(&approve).ok();
}

#[test]
fn nothing_is_overwritten_and_half_a_backup_makes_no_state_root() {
    let (host, _app) = Host::with_app(&FILES, &[]);
    host.write("t", "touch work");
    let file = backup(&host);
    host.refused(&["backup", &file], "conflict");
    host.refused(&["backup", "--restore", &file], "conflict");
    host.refused(&["backup", "--restore", "missing"], "not_found");
    // Tar itself notices no cut that falls between two files.
    host.shell(
        "head -c 5000 backup.tar >torn; cp backup.tar cut; tar --delete -f cut accounts.json",
    );
    for name in ["torn", "cut"] {
        let other = Host::default();
        other.refused(
            &["backup", "--restore", &format!("{}/{name}", host.folder().display())],
            "damaged",
        );
        other.refused(&["status"], "bad_request");
    }
}

#[test]
fn a_state_root_of_a_newer_format_is_refused_untouched() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["shutdown"]).ok();
    sql(&host, ["PRAGMA user_version = 3"]);
    let listing = || host.shell("find root -printf '%p %s %m %T@ %C@\\n'");
    let before = listing();
    for command in ["status", "serve", "fsck"] {
        let error = host.refused(&[command], "unsupported");
        assert!(error["message"].as_str().unwrap().contains("format 3"), "{error}");
    }
    assert_eq!(listing(), before);
}

/// The fixture is a backup from the first release that had format 2. It is never made again: a new
/// format gets a fixture of its own, beside it.
#[test]
fn a_state_root_of_format_2_opens_and_its_tasks_go_on() {
    let host = Host::default();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2.tar.gz");
    assert_eq!(host.json(&["backup", "--restore", fixture])["tasks"], 4);
    let tasks = ["writing", "approved", "committed", "dropped"];
    assert_eq!(
        tasks.map(|task| host.stage(task)),
        ["remediating", "approved", "committed", "dropped"]
    );
    assert_eq!(host.status("writing")["feedback"]["comments"][0]["text"], "a comment");

    let source = host.folder().join("app.git").display().to_string();
    host.shell(
        "git init -q --bare -b main app.git
         git -C root/git/w/app.git push -q $PWD/app.git refs/leasehold/upstream:refs/heads/main",
    );
    host.cli(&["workspace", "update", "w", "--repo", &format!("app={source}")]).ok();
    host.cli(&["commit", "approved", "-m", "approved"]).ok();
    host.cli(&["merge", "committed"]).ok();
    host.cli(&["restore", "dropped"]).ok();
    for task in ["writing", "dropped"] {
        host.cli(&["sync", task]).ok();
        let script =
            "cat new/a my.log setup.log committed; test ! -e gone; git log -1 --format=%s HEAD^";
        assert_eq!(host.write(task, script), "a\nkept\nmade\ncommitted\nmine");
    }
}

#[test]
fn neither_a_path_that_is_too_long_nor_a_repositorys_name_costs_a_backup_any_work() {
    let host = Host::default();
    let app = host.repo("work", &[(".gitignore", "*.log\n")]);
    host.cli(&["init", "--yes"]).current_dir(&app.path).ok();
    host.write("t", "echo precious >keep.log");
    app.change("echo upstream >keep.log; git add -f keep.log");
    host.cli(&["sync", "t"]).ok();
    let deep = "import os\nfor _ in range(22): os.mkdir('d' * 200); os.chdir('d' * 200)";
    host.write("t", &format!("mkdir deep.log; cd deep.log; python3 -c \"{deep}\""));
    let file = backup(&host);
    host.cli(&["shutdown"]).ok();
    host.shell("rm -r root");

    let other = Host::default();
    other.shell("mkdir root; touch root/theirs");
    other.refused(&["backup", "--restore", &file], "conflict");
    other.shell("rm root/theirs");
    assert!(other.cli(&["backup", "--restore", &file]).ok().contains("over 4,096 bytes"));
    assert_eq!(other.shell("cat root/state/tasks/*/t/@aside/work/keep.log"), "precious");
    // The files that `init` wrote are read from the new root.
    other.cli(&["workspace", "update", "work"]).ok();
}
