//! `release` proposes only a set of revisions that has passed.

use leasehold_tests::{Host, Run, User};

use crate::front::Message;
use crate::has;
use crate::world::{Kind, World};

on! {
    gitea github: a_failing_revision_set_opens_nothing_and_a_passing_one_stays_at_its_revisions,
    github: a_release_that_was_cut_short_is_finished_before_a_later_set_is_tried,
    github: a_closed_pull_request_is_followed_by_another_and_a_later_failure_shows_on_it,
    github: only_a_releaser_releases_and_no_task_does,
}

/// It also shows that the copy is writable, and thrown away.
const AGREE: &str =
    "test ! -e app/made; touch app/made; echo compared; cmp app/version lib/version";

fn releasing<'a>(host: &'a Host, kind: Kind, names: &[&'static str], command: &str) -> World<'a> {
    let world =
        World::new(host, kind, names, &["--release-branch", "master", "--integration", command]);
    names.iter().for_each(|name| world.branch(name, "master"));
    world
}

fn a_failing_revision_set_opens_nothing_and_a_passing_one_stays_at_its_revisions(
    host: &Host,
    kind: Kind,
) {
    let world = releasing(host, kind, &["app", "docs", "lib"], &format!("set -e; {AGREE}"));
    has(world.refused(&["release"], "gate_unmet"), &["nothing to release"]);
    let app = world.push("app", "develop", "echo 2 >version");
    world.push("lib", "develop", "echo 1 >version");
    world.front.seen();
    has(world.refused(&["release"], "gate_unmet"), &["compared", "no pull request was opened"]);
    assert!(!world.front.seen().iter().any(Message::is_effect));

    let lib = world.push("lib", "develop", "echo 2 >version");
    let release = world.json(&["release"]);
    assert_eq!(world.json(&["release"]), release);
    world.push("lib", "develop", "echo 3 >version");
    world.refused(&["release"], "gate_unmet");
    for (name, tested, other) in [("app", &app, "lib#1"), ("lib", &lib, "app#1")] {
        let pull = world.pull(name);
        assert_eq!([&pull["head"]["sha"], &pull["base"]["ref"]], [tested, "master"]);
        has(&pull["body"], &[&app, &lib, other, release["digest"].as_str().unwrap()]);
        assert_eq!(world.statuses(name, &pull), ["leasehold/integration success"]);
    }
    assert!(world.pulls("docs").is_empty());
    has(host.cli(&["--json", "audit", "log"]).ok(), &["release_intended", "release_tested", &lib]);
}

fn a_release_that_was_cut_short_is_finished_before_a_later_set_is_tried(host: &Host, kind: Kind) {
    let world = releasing(host, kind, &["app", "lib"], "true");
    let [_, tested] = ["app", "lib"].map(|name| world.push(name, "develop", "touch new"));
    let limit = Message::error(429, "Later").with("retry-after", 3600);
    world.front.answer(|it| it.is_effect() && it.target().ends_with("lib/pulls"), limit);
    world.refused(&["release"], "limit");
    world.front.mend();
    let later = world.push("lib", "develop", "touch newer");
    world.json(&["release"]);
    assert_eq!((world.pulls("app").len(), &world.pull("lib")["head"]["sha"]), (1, &tested.into()));

    let release = world.json(&["release"]);
    assert_eq!(release["pulls"]["lib"]["head"], later);
    let branch = format!("leasehold/release-{}", &release["digest"].as_str().unwrap()[7..19]);
    let untested = world.push("lib", &branch, "touch untested");
    has(world.refused(&["release"], "conflict"), &["lib: ", "not tested"]);
    assert_eq!(world.tip("lib", &branch), untested);
}

fn only_a_releaser_releases_and_no_task_does(host: &Host, kind: Kind) {
    let world = releasing(host, kind, &["app"], "true");
    world.work("touch new");
    world.json(&["publish", "t"]);
    world.json(&["merge", "t"]);
    let [maintainer, releaser] =
        [("54202", "maintainer"), ("54203", "releaser")].map(|(uid, role)| {
            host.cli(&["workspace", "grant", "w", "--user", uid, "--role", role]).ok();
            User::new(host, uid.parse().unwrap())
        });
    maintainer.refused(&["release"], "denied");
    assert_eq!(world.pulls("app").len(), 1);
    has(releaser.cli(&["release"]).ok(), &["passed", "/pull/2 is open"]);
}

fn a_closed_pull_request_is_followed_by_another_and_a_later_failure_shows_on_it(
    host: &Host,
    kind: Kind,
) {
    let world = releasing(host, kind, &["app"], "true");
    world.push("app", "develop", "touch new");
    world.push("app", "master", "touch hotfix");
    has(world.json(&["release"]), &["master has changes of its own"]);
    world.api(1, "PATCH app/pulls/1", serde_json::json!({"state": "closed"}));
    for _ in 0..2 {
        has(world.cli(&["release"]).ok(), &["/pull/2 is open"]);
    }
    world.json(&["workspace", "update", "w", "--integration", "false"]);
    world.refused(&["release"], "gate_unmet");
    has(world.statuses("app", &world.get("app/pulls/2")).join(","), &["integration failure"]);
}
