//! The verify slots hold, per repository.

use super::supervisor::Pending;
use super::*;
use crate::records::{Event, Settings, Task};

/// `done` on a task whose verify stops at the gate of its name.
pub fn done(it: &Supervisor<'_>, task: &str) -> Pending {
    it.write(task, &format!("echo {task} >gate"));
    it.queue(to("done", task))
}

fn one_slot() -> Settings {
    Settings { verify_slots: 1, ..Settings::default() }
}

#[test]
fn two_verifies_run_at_once_and_the_rest_wait_in_order() {
    let world = World::new(&["app"]);
    let it = Supervisor::of(&world, &["app"], gated_verify(&world));
    let running = ["a", "b"].map(|task| {
        let round = done(&it, task);
        world.gates.wait_for(task);
        round
    });
    let waiting = ["d", "c"].map(|task| done(&it, task));
    let queued = || ["a", "b", "d", "c"].map(|task| it.status(task).verify_queued);
    assert_eq!(queued(), [false, false, true, true]);
    assert_eq!(world.gates.arrivals(), ["a", "b"]);

    world.gates.open("b");
    world.gates.wait_for("d");
    assert_eq!(queued(), [false, false, false, true]);
    ["d", "c", "a"].iter().for_each(|task| world.gates.open(task));
    running.into_iter().chain(waiting).for_each(|round| drop(round.finish()));
    assert_eq!(world.gates.arrivals(), ["a", "b", "d", "c"]);
    assert_eq!(it.board(), "a:review b:review c:review d:review");
}

#[test]
fn workspaces_share_the_slots_of_a_source_and_no_others() {
    let world = World::new(&["app", "lib"]);
    let mut it = Supervisor::empty(&world, "state");
    let mut queued = Vec::new();
    for (workspace, source) in [("first", "app"), ("same", "app"), ("apart", "lib")] {
        it.workspace = workspace;
        it.register(&[source], gated_verify(&world), one_slot());
        done(&it, workspace);
        queued.push(it.status(workspace).verify_queued);
    }
    assert_eq!(queued, [false, true, false]);
    ["apart", "first", "same"].iter().for_each(|gate| world.gates.open(gate));
}

#[test]
fn a_verify_that_a_person_runs_waits_for_a_slot_too() {
    let world = World::new(&["app"]);
    let it = Supervisor::empty(&world, "state");
    it.register(&["app"], gated_verify(&world), one_slot());
    let _round = done(&it, "a");
    it.write("b", "echo b >gate");
    it.ask(to("freeze", "b"));
    let verify = it.start(to("verify", "b"));
    verify.says("waiting for a verify slot");
    ["a", "b"].iter().for_each(|gate| world.gates.open(gate));
    verify.finish().unwrap();
    assert!(it.status("b").verify_met);
}

#[test]
fn a_verify_that_is_stopped_frees_its_place_and_never_rewrites_the_stage() {
    for (verb, stage) in [("drop", Dropped), ("shelve", Paused), ("back", Remediating)] {
        let world = World::new(&["app"]);
        let it = Supervisor::empty(&world, "state");
        it.register(&["app"], gated_verify(&world), one_slot());
        let [running, waiting, _last] = ["running", "waiting", "last"].map(|task| done(&it, task));
        world.gates.wait_for("running");
        for (task, round) in [("waiting", waiting), ("running", running)] {
            it.ask(to(verb, task));
            round.finish().unwrap();
            let status = it.status(task);
            assert_eq!((status.stage, status.failed_rounds), (stage, 0));
            assert!(status.verify.is_none(), "{status:?}");
        }
        world.gates.wait_for("last");
        assert_eq!(world.gates.arrivals(), ["running", "last"]);
    }
}

#[test]
fn done_starts_a_round_again_if_the_end_of_the_last_was_not_recorded() {
    let world = World::new(&["app"]);
    let it = Supervisor::of(&world, &["app"], gated_verify(&world));
    let round = done(&it, "t");
    it.ask(to("done", "t"));
    it.crash_after(0);
    world.gates.open("t");
    round.finish().unwrap();
    it.sql("DROP TRIGGER crash");
    assert_eq!(it.stage("t"), Verifying);

    let round = it.queue(to("done", "t"));
    world.gates.open("t");
    round.finish().unwrap();
    assert_eq!((it.stage("t"), world.gates.arrivals().len()), (Review, 2));
}

#[test]
fn recover_ends_a_round_whose_verify_ended_while_the_task_was_blocked() {
    let world = World::new(&["app"]);
    let it = Supervisor::of(&world, &["app"], gated_verify(&world));
    let round = done(&it, "t");
    let (cx, reason) = (it.cx(), String::from("an old mount"));
    let task = Task { blocked: Some(reason.clone()), ..cx.task(&name("w"), &name("t")).unwrap() };
    cx.store.put_task(&task, cx.stamp(0), Event::Blocked { reason }).unwrap();
    world.gates.open("t");
    round.finish().unwrap();
    it.ask(Request::Recover { task: name("t") });
    assert_eq!(it.stage("t"), Review);
}

#[test]
fn a_round_that_was_sent_back_does_not_end_the_next() {
    let world = World::new(&["app"]);
    let it = Supervisor::of(&world, &["app"], gated_verify(&world));
    it.write("t", "echo t >gate");
    // `back` waits for the old round with the task's turn, and `done` for that turn. So the old
    // round comes to record its end only once the next has begun.
    let (old, in_line) = (it.put_off(to("done", "t")), std::time::Duration::from_millis(300));
    let [back, _done] = ["back", "done"].map(|verb| {
        let call = it.start(to(verb, "t"));
        std::thread::sleep(in_line);
        call
    });
    old().finish().unwrap();
    back.finish().unwrap();
    assert_eq!(it.status("t").unverified, None);
}
