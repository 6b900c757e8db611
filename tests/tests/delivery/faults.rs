//! Whatever goes wrong, and whenever, doing it again gives the same result.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use leasehold_tests::{Host, Run};
use rustix::process::{Signal, kill_process};

use crate::front::Message;
use crate::has;
use crate::world::{Kind, World};

on! {
    gitea github: after_the_second_push_fails_a_retry_finishes_and_the_first_stays,
    gitea github: a_supervisor_killed_before_and_after_each_effect_does_each_once,
    gitea github: a_5xx_before_and_after_each_effect_does_each_once,
    gitea github: a_connection_dropped_before_and_after_each_effect_does_each_once,
    gitea github: a_rate_limit_is_waited_out_unless_it_is_long,
    github: an_issue_that_was_made_is_found_pages_later_and_a_copy_of_it_is_not,
    gitea: a_protected_branch_and_an_unreachable_forge_are_named_with_their_fix,
}

const PUBLISH: &[&str] = &["publish", "t", "--new-issue"];

fn with_work(host: &Host, kind: Kind) -> World<'_> {
    let world = World::new(host, kind, &["app", "lib"], &["--release-branch", "master"]);
    world.work("touch app/new lib/new");
    world
}

#[track_caller]
fn is_published_once(world: &World<'_>) {
    assert_eq!((world.host.stage("t"), world.issues().len()), ("pr-open".into(), 1));
    for (name, other) in [("app", "lib#1"), ("lib", "app#2")] {
        let pull = world.pull(name);
        assert_eq!(pull["head"]["sha"], world.part(name)["commit"]);
        has(&pull["body"], &[other, "app#1"]);
        assert_eq!(
            world.statuses(name, &pull),
            ["leasehold/approval success", "leasehold/verify success"]
        );
    }
}

fn after_the_second_push_fails_a_retry_finishes_and_the_first_stays(host: &Host, kind: Kind) {
    let world = with_work(host, kind);
    world
        .front
        .answer(|it| it.is_push() && it.target().contains("/lib.git"), Message::error(400, "no"));
    has(world.refused(PUBLISH, "conflict"), &["lib: cannot push"]);
    let (app, lib) = (world.part("app"), world.part("lib"));
    assert_eq!([&app["published"], &app["commit"]], [&world.tip("app", "agent/t"); 2]);
    assert!(lib["published"].is_null() && world.pulls("app").is_empty());
    world.front.mend();
    world.json(PUBLISH);
    is_published_once(&world);
}

/// Has each effect meet `fault` in its place, and at the next try just after it. Runs `args` until
/// they succeed. Returns how many effects there were.
fn spoil_each_effect(world: &World<'_>, args: &[&str], fault: Fault) -> usize {
    let (tries, root) = (Arc::new(Mutex::new(HashMap::new())), world.host.root());
    let counted = Arc::clone(&tries);
    world.front.rule(move |request, pass| {
        if !request.is_effect() {
            return Some(pass());
        }
        let key = (request.first.clone(), request.json().to_string());
        let count =
            *counted.lock().unwrap().entry(key).and_modify(|count| *count += 1).or_insert(1);
        let reply = (count > 1).then(pass);
        if count > 2 { reply } else { fault(&root) }
    });
    let mut last = None;
    let succeeded = (0..40).any(|_| last.insert(world.cli(args).run()).status == Some(0));
    assert!(succeeded, "{last:?}");
    world.front.mend();
    let tries = tries.lock().unwrap();
    // A push may be cut short by the fault of another beside it.
    assert!(
        tries.iter().all(|((line, _), &count)| count == 2 || line.contains(".git/")),
        "{tries:#?}"
    );
    tries.len()
}

type Fault = fn(&Path) -> Option<Message>;

fn publishes_despite(host: &Host, kind: Kind, fault: Fault) -> World<'_> {
    let world = with_work(host, kind);
    // An issue, two pushes, two pull requests, the first one's link, and four statuses.
    assert_eq!(spoil_each_effect(&world, PUBLISH, fault), 10);
    is_published_once(&world);
    assert_eq!(spoil_each_effect(&world, &["merge", "t"], fault), 2);
    assert_eq!(host.stage("t"), "integrated");
    world
}

fn a_supervisor_killed_before_and_after_each_effect_does_each_once(host: &Host, kind: Kind) {
    let kill: Fault = |root| {
        let socket = UnixStream::connect(root.join("socket")).ok()?;
        let _ = kill_process(rustix::net::sockopt::socket_peercred(socket).ok()?.pid, Signal::KILL);
        None
    };
    let world = publishes_despite(host, kind, kill);
    for name in ["app", "lib"] {
        assert_eq!(world.in_clone(name, "git rev-list --count origin/develop"), "3");
        world.in_clone(name, "git push -q origin origin/develop^:refs/heads/master");
    }
    assert_eq!(spoil_each_effect(&world, &["release"], kill), 7);
    assert_eq!([world.pulls("app").len(), world.pulls("lib").len()], [2, 2]);
    host.cli(&["audit", "verify"]).ok();
}

fn a_5xx_before_and_after_each_effect_does_each_once(host: &Host, kind: Kind) {
    publishes_despite(host, kind, |_| Some(Message::error(502, "Bad Gateway")));
}

fn a_connection_dropped_before_and_after_each_effect_does_each_once(host: &Host, kind: Kind) {
    publishes_despite(host, kind, |_| None);
}

fn a_rate_limit_is_waited_out_unless_it_is_long(host: &Host, kind: Kind) {
    let world = with_work(host, kind);
    let until = |seconds| {
        let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
        Message::error(403, "API rate limit exceeded")
            .with("x-ratelimit-remaining", 0)
            .with("x-ratelimit-reset", reset)
    };
    world.front.answer(|it| it.is_effect() && it.target().ends_with("lib/pulls"), until(3600));
    has(world.refused(PUBLISH, "limit"), &["lib: ", "run this again in"]);
    assert_eq!((world.pulls("app").len(), host.stage("t")), (1, "committed".into()));

    let limited = Arc::new(Mutex::new(Vec::new()));
    let times = Arc::clone(&limited);
    world.front.rule(move |request, pass| {
        let mut times = times.lock().unwrap();
        times.extend((request.is_effect() && request.is_api()).then(Instant::now));
        Some(match (request.is_effect(), times.len()) {
            (true, 1) => Message::error(429, "Slow down").with("retry-after", 1),
            (true, 2) => until(1),
            _ => pass(),
        })
    });
    world.json(PUBLISH);
    is_published_once(&world);
    let times = limited.lock().unwrap();
    assert!(times[..3].windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));
}

fn an_issue_that_was_made_is_found_pages_later_and_a_copy_of_it_is_not(host: &Host, kind: Kind) {
    let world = with_work(host, kind);
    world.front.rule(|request, pass| {
        let reply = pass();
        Some(if request.is_effect() {
            Message::error(429, "Later").with("retry-after", 3600)
        } else {
            reply
        })
    });
    world.refused(PUBLISH, "limit");
    world.front.mend();
    let copy = serde_json::json!({"title": "A copy", "body": world.issues()[0]["body"]});
    (0..4).for_each(|_| drop(world.api(2, "POST app/issues", copy.clone())));
    // The journal has the issue, so the flag is not needed again.
    assert_eq!(world.json(&["publish", "t"])["issue"]["number"], 1);
    assert_eq!(world.issues().len(), 5);
}

fn a_protected_branch_and_an_unreachable_forge_are_named_with_their_fix(host: &Host, kind: Kind) {
    let world = with_work(host, kind);
    world.api(0, "POST lib/branch_protections", serde_json::json!({"rule_name": "agent/*"}));
    has(world.refused(&["publish", "t"], "denied"), &["lib: ", "the branch is protected"]);

    world.front.rule(|_, _| None);
    has(world.refused(PUBLISH, "unavailable"), &["app: ", "check that the forge is up"]);
    host.program("ip").args(["link", "set", "lo", "down"]).ok();
    has(
        world.refused(&["publish", "t", "--no-pr"], "unavailable"),
        &["app: ", "check that the remote is up"],
    );
    assert_eq!(host.stage("t"), "committed");
}
