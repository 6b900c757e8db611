//! What the passing of time does, and what it never does.

use std::fs;
use std::os::unix::fs::MetadataExt;

use leasehold_sandbox::prove_unused;
use leasehold_tests::{Run, git};

use super::*;
use crate::files::ScratchSpace;
use crate::records::Commands;

#[test]
fn a_prepared_task_goes_after_five_minutes_however_often_it_is_asked_for() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    for task in ["idle", "kept", "started"] {
        it.ask(to("prepare", task));
    }
    it.after(5 * MINUTE - 1);
    it.ask(to("prepare", "idle"));
    it.ask(to("new", "kept"));
    it.write("started", "true");
    it.ask(to("prepare", "started"));
    it.after(0);
    assert_eq!(it.board(), "idle:implementing kept:implementing started:implementing");
    it.after(1);
    assert_eq!(it.board(), "kept:implementing started:implementing");
    assert!(!it.folder("idle").exists());
    it.after(30 * DAY);
    assert_eq!(it.board(), "kept:implementing started:implementing");
}

#[test]
fn a_prepared_task_is_never_removed_during_an_action_on_it() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    let inspect = Request::Inspect { task: name("t"), command: shell(&world.gates.stop_at("in")) };
    for request in [to("sync", "t"), inspect] {
        it.ask(to("prepare", "t"));
        world.on_git(&world.gates.stop_at("in"));
        let action = it.start(request);
        world.gates.wait_for("in");
        world.on_git("");
        it.after(6 * MINUTE);
        assert_eq!(it.board(), "t:implementing");
        world.gates.open("in");
        action.finish().unwrap();
        it.after(0);
        assert_eq!(it.board(), "");
    }
}

#[test]
fn the_five_minutes_start_after_setup_and_a_failed_setup_goes_too() {
    let world = World::new(&["app"]);
    let setup = Some(format!("test -e mended || exit 1; {}", world.gates.stop_at("setup")));
    let it = Supervisor::of(&world, &["app"], Commands { setup, ..Commands::default() });
    it.refuses(to("prepare", "failed"), Code::SetupFailed);
    world.upstream("app", "touch mended");
    let prepare = it.start(to("prepare", "slow"));
    world.gates.wait_for("setup");
    it.after(6 * MINUTE);
    world.gates.open("setup");
    prepare.finish().unwrap();
    it.after(5 * MINUTE - 1);
    assert_eq!(it.board(), "slow:implementing");
}

#[test]
fn retention_archives_what_was_delivered_and_keeps_what_was_not() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    for task in ["unpushed", "pushed", "merged"] {
        it.commit(task, &format!("touch {task}"));
    }
    it.commit("ignored", "touch only.log");
    it.write("undelivered", "touch new");
    it.write("empty", "true");
    it.ask(to("publish", "pushed"));
    it.ask(to("merge", "merged"));
    for task in ["unpushed", "pushed", "ignored", "undelivered", "empty"] {
        it.ask(to("drop", task));
    }

    let before = it.board();
    it.after(7 * DAY - 1);
    assert_eq!(it.board(), before);
    it.after(MINUTE);
    assert_eq!(
        it.board(),
        "ignored:dropped merged:archived pushed:archived undelivered:dropped unpushed:dropped"
    );
    assert!(!it.folder("merged").exists() && !it.folder("pushed").exists());
}

#[test]
fn an_archived_task_gives_up_its_layers_and_keeps_its_checkpoint() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    // The first checkout is under every later one, and stays.
    it.ask(to("prepare", "first"));
    world.upstream("app", "echo old >f");
    it.commit("pushed", "touch pushed");
    it.ask(to("publish", "pushed"));
    it.ask(to("drop", "pushed"));
    world.upstream("app", "echo new >f");
    it.commit("merged", "touch merged");
    it.ask(to("merge", "merged"));
    it.after(0);
    let layers = it.layers();
    it.after(7 * DAY);
    assert_eq!((it.board().as_str(), it.layers()), ("merged:archived pushed:archived", layers - 1));

    it.ask(to("diff", "merged"));
    it.ask(Request::Wait { task: name("merged"), stages: vec![Integrated], timeout: None });
    it.refuses(to("restore", "merged"), Code::Conflict);
    it.ask(to("restore", "pushed"));
    it.refuses(to("commit", "pushed"), Code::GateUnmet);
    it.ask(to("back", "pushed"));
    it.write("pushed", "test -e pushed; grep old f");
}

#[test]
fn an_orphan_goes_after_ten_minutes_unless_it_holds_work() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    it.ask(to("new", "empty"));
    it.write("written", "touch new");
    it.sql("DELETE FROM tasks");
    let worktrees = || {
        let git_dir = it.root.git_dir(&name("w"), &name("app"));
        git(git_dir, &["worktree", "list"]).ok().matches("[agent/").count()
    };
    let made = fs::metadata(it.folder("empty")).unwrap().mtime().cast_unsigned();
    it.after(made + 10 * MINUTE - 1 - it.cx().now());
    assert!(it.folder("empty").exists() && worktrees() == 2);
    it.after(MINUTE);
    assert!(!it.folder("empty").exists() && worktrees() == 1);
    assert!(it.folder("written").exists());
}

#[test]
fn sources_are_asked_about_a_merge_by_hand_at_most_every_ten_seconds() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    it.commit("t", "touch new");
    it.ask(to("publish", "t"));
    it.after(0);
    world.upstream("app", "git pull -q --ff-only origin agent/t");
    it.after(9);
    assert_eq!(it.stage("t"), Committed);
    it.after(1);
    assert_eq!(it.stage("t"), Integrated);
}

#[test]
fn a_task_is_unmounted_when_it_is_idle_or_shelved_and_never_under_its_writer() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    let scratch = ScratchSpace::new(world.path("scratch"), 0o700).unwrap();
    let is_mounted = || {
        let (upper, probe) = (it.folder("t").join("app/upper"), scratch.create().unwrap());
        prove_unused(&upper, &probe.upper(true).unwrap(), true).is_err()
    };
    let writer = it.start(run("t", &format!("{}; touch new", world.gates.stop_at("writer"))));
    world.gates.wait_for("writer");
    it.after(2 * MINUTE);
    it.refuses(to("run", "t"), Code::LeaseHeld);
    world.gates.open("writer");
    writer.finish().unwrap();
    it.after(MINUTE);
    assert!(is_mounted());
    it.after(1);
    assert!(!is_mounted());

    it.write("t", "test -e new");
    it.ask(to("shelve", "t"));
    assert!(!is_mounted());
}

#[test]
fn a_clock_that_jumps_ends_no_lease_loses_no_work_and_stops_no_chore() {
    let world = World::new(&["app"]);
    let it = Supervisor::plain(&world);
    it.write("dropped", "touch work");
    it.ask(to("drop", "dropped"));
    it.commit("merged", "touch merged");
    let writer = it.start(run("t", &world.gates.stop_at("writer")));
    world.gates.wait_for("writer");

    it.after(3650 * DAY);
    it.refuses(to("run", "t"), Code::LeaseHeld);
    it.set_clock_back(7300 * DAY);
    it.refuses(to("run", "t"), Code::LeaseHeld);
    world.gates.open("writer");
    writer.finish().unwrap();

    it.ask(to("publish", "merged"));
    world.upstream("app", "git pull -q --ff-only origin agent/merged");
    it.after(0);
    assert_eq!(it.board(), "dropped:dropped merged:integrated t:implementing");
    it.ask(to("restore", "dropped"));
    it.write("dropped", "test -e work");
}
