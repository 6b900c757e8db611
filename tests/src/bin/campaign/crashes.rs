//! Killing the supervisor at each step of each action, one step at a time.

use std::sync::mpsc;
use std::thread;

use fastrand::Rng;
use leasehold_tests::Host;

use crate::actions::Action::{self, *};
use crate::actions::{Caller, upstream, write};
use crate::lane::Lane;
use crate::model::Stage;
use crate::tracer;
use crate::world::World;

/// The action to cut short comes last in each.
const STORIES: [&str; 28] = [
    "register",
    "register grant",
    "register grant new",
    "upstream new",
    "new hold revoke",
    "new write",
    "new hold write",
    "new hold",
    "new hold stop",
    "new write hold freeze",
    "new write done",
    "new spoil done",
    "new write freeze verify",
    "new spoil done done pass",
    "new write done approve",
    "new write done approve back",
    "new write done approve commit",
    "new write done approve commit publish",
    "new write done approve commit merge",
    "new write done approve commit upstream merge",
    "new write hold upstream sync",
    "new write freeze clash sync",
    "new write clash sync write abort",
    "new write hold shelve",
    "new write done approve drop",
    "new write drop restore",
    "new write freeze back write rewind",
    "new write done approve commit remove",
];

/// With `sample`, at only one random step of each of so many stories.
pub fn run(rng: &mut Rng, sample: Option<usize>) -> String {
    let (mut stories, mut kills) = (STORIES, 0);
    rng.shuffle(&mut stories);
    let stories = &stories[..sample.unwrap_or(STORIES.len()).min(STORIES.len())];
    for story in stories {
        let (host, mut lane) = (Host::default(), None);
        let world = World::new(&host);
        let mut steps = 0;
        // The last round is killed only after its reply.
        for point in 0.. {
            let point = sample.map_or(point, |_| rng.usize(..8));
            let is_cut = attempt(&world, &mut lane, story, point);
            steps += 1;
            if !is_cut || sample.is_some() {
                break;
            }
        }
        world.finish();
        eprintln!("  {steps:3} kills: {story}");
        kills += steps;
    }
    format!("{kills} kills, in {} actions", stories.len())
}

/// False if the action has no step of that number.
fn attempt(world: &World, kept: &mut Option<Lane>, story: &str, point: usize) -> bool {
    let lane = match kept {
        _ if story.starts_with("register") => {
            kept.insert(Lane::new(world, &format!("w{point}"), true))
        }
        Some(lane) => lane,
        None => kept.insert(Lane::registered(world, "w", true)),
    };
    let (before, last) = story.rsplit_once(' ').unwrap_or(("", story));
    for word in before.split_whitespace() {
        let (caller, action) = meaning(word, lane);
        assert!(lane.perform(world, caller, action).is_ok());
    }

    let (supervisor, (attached, is_attached)) = (world.supervisor(), mpsc::channel());
    let step = thread::scope(|scope| {
        let tracer = scope.spawn(|| {
            let (mut count, mut found) = (0, None);
            let at = |step: &str| {
                if count == point {
                    found = Some(step.to_owned());
                    world.kill(supervisor);
                }
                count += 1;
            };
            tracer::trace(supervisor.as_raw_pid(), move || attached.send(()).expect("a test"), at);
            found
        });
        is_attached.recv().expect("a tracer");
        // Also if the action fails, or the tracer would never end.
        let last_point = Kill(world, supervisor);
        let (caller, action) = meaning(last, lane);
        let _ = lane.perform(world, caller, action);
        drop(last_point);
        tracer.join().expect("a tracer")
    });

    lane.note(format!("a kill at step {point}, {step:?}"));
    world.restart(supervisor);
    lane.recover(world);
    if let Some(task) = &lane.model.task {
        // It must be able to go on.
        let is_open = task.stage < Stage::Integrated && !task.is_unresolved();
        lane.play(world, is_open.then_some(Freeze));
    }
    if !story.starts_with("register") {
        world.check_root();
    }
    lane.play(world, lane.model.task.is_some().then_some(Remove));
    lane.play(world, story.ends_with("revoke").then_some(Grant(Caller::Writer)));
    step.is_some()
}

struct Kill<'a>(&'a World<'a>, rustix::process::Pid);

impl std::ops::Drop for Kill<'_> {
    fn drop(&mut self) {
        self.0.kill(self.1);
    }
}

fn meaning(word: &str, lane: &Lane) -> (Caller, Action) {
    let (n, first) = (lane.count, || lane.checkpoints[0].content.clone());
    let action = match word {
        "register" => Register,
        "grant" => Grant(Caller::Maintainer),
        "revoke" => Revoke(Caller::Writer),
        "upstream" | "clash" => upstream(n, word == "clash"),
        "hold" => return (Caller::Writer, Hold { takeover: false }),
        "write" | "spoil" => write(n, word == "write", true),
        "approve" => Approve(first()),
        "rewind" => Rewind(first()),
        "commit" => Commit(n),
        plain => {
            let name = plain[..1].to_uppercase() + &plain[1..];
            serde_json::from_value(name.into()).expect("an action")
        }
    };
    (if Caller::Maintainer.may(&action) { Caller::Maintainer } else { Caller::Root }, action)
}
