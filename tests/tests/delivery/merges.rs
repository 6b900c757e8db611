//! Merging pull requests, and noticing that someone has.

use leasehold_tests::{Host, Run, eventually};
use serde_json::json;

use crate::front::Message;
use crate::has;
use crate::world::{Kind, World};

on! {
    gitea github: merge_goes_in_order_and_only_once_every_check_has_passed,
    gitea github: a_head_that_was_not_reviewed_is_never_merged,
    gitea github: a_task_is_integrated_once_all_are_merged_and_shows_a_part_until_then,
    github: a_task_whose_pull_request_is_missing_or_closed_is_not_merged_past_it,
    gitea: the_forges_own_rules_hold_and_what_is_merged_stays_so,
    github: a_check_run_or_a_rule_of_githubs_stops_a_merge_that_its_api_would_allow,
    github: one_that_is_merged_into_another_branch_is_not_delivered,
    github: a_round_after_a_part_was_merged_gets_a_new_pull_request_there,
}

const MERGE: &[&str] = &["merge", "t"];

fn published(host: &Host, kind: Kind) -> World<'_> {
    let world = World::new(host, kind, &["app", "lib"], &["--merge-order", "lib,app"]);
    world.work("touch app/new lib/new");
    world.json(&["publish", "t"]);
    world
}

fn is_merge(request: &Message) -> bool {
    request.target().ends_with("/merge")
}

fn merge_goes_in_order_and_only_once_every_check_has_passed(host: &Host, kind: Kind) {
    let world = published(host, kind);
    let commit = world.part("app")["commit"].as_str().unwrap().to_owned();
    let check = |state| {
        world.api(
            1,
            &format!("POST app/statuses/{commit}"),
            json!({"context": "zeta", "state": state}),
        )
    };
    for (state, shown) in [("pending", "checks pending: zeta"), ("failure", "checks failed: zeta")]
    {
        check(state);
        has(world.refused(MERGE, "gate_unmet"), &["app: ", "zeta"]);
        has(world.cli(&["feedback", "t"]).ok(), &[shown]);
    }
    assert!(!world.front.seen().iter().any(is_merge));
    check("success");
    assert_eq!(world.json(MERGE)["stage"], "integrated");
    let merges: Vec<_> = world.front.seen().into_iter().filter(is_merge).collect();
    assert!(
        merges[0].target().contains("/lib/") && merges.last().unwrap().target().contains("/app/")
    );
    assert_eq!(world.in_clone("app", "git rev-parse origin/develop^2"), commit);
}

fn a_head_that_was_not_reviewed_is_never_merged(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.work("touch new");
    world.json(&["publish", "t"]);
    eventually("the forge has looked for conflicts", || {
        world.get("app/pulls/1")["mergeable"] == true
    });
    let (base, as_reviewed) =
        (world.tip("app", "develop"), Message::reply(200, &world.get("app/pulls/1")));
    world.push("app", "agent/t", "touch unreviewed");
    // As if it had come just after each look, so only the merge itself can refuse it.
    let look = move |request: &Message, pass: &dyn Fn() -> Message| {
        Some(if request.target().ends_with("/pulls/1") { as_reviewed.clone() } else { pass() })
    };
    world.front.rule(look);
    has(world.refused(MERGE, "gate_unmet"), &["was not merged"]);
    world.front.mend();
    has(world.refused(MERGE, "gate_unmet"), &["leasehold sync t"]);
    assert_eq!((world.tip("app", "develop"), host.stage("t")), (base, "pr-open".into()));
    has(host.cli(&["status", "t"]).ok(), &["which Leasehold did not push"]);
}

fn a_task_is_integrated_once_all_are_merged_and_shows_a_part_until_then(host: &Host, kind: Kind) {
    let world = published(host, kind);
    world.merge_by_hand("lib", &world.pull("lib"));
    has(world.cli(&["feedback", "t"]).ok(), &["pr-open", "in part: 1 of 2"]);
    assert_eq!(world.part("lib")["merged"], world.part("lib")["commit"]);
    // The supervisor follows it unasked, also after a restart.
    host.cli(&["shutdown"]).ok();
    world.merge_by_hand("app", &world.pull("app"));
    host.cli(&["wait", "t", "--stage", "integrated", "--timeout", "1m"]).ok();
}

fn the_forges_own_rules_hold_and_what_is_merged_stays_so(host: &Host, kind: Kind) {
    let world = published(host, kind);
    world.api(
        0,
        "POST app/branch_protections",
        json!({"rule_name": "develop", "required_approvals": 1}),
    );
    has(world.refused(MERGE, "gate_unmet"), &["app: ", "approvals"]);
    has(host.cli(&["status", "t"]).ok(), &["pr-open", "in part: 1 of 2"]);
    world.api(1, "POST app/pulls/1/reviews", json!({"event": "APPROVED"}));
    assert_eq!(world.json(MERGE)["stage"], "integrated");
}

fn a_check_run_or_a_rule_of_githubs_stops_a_merge_that_its_api_would_allow(
    host: &Host,
    kind: Kind,
) {
    let world = published(host, kind);
    for (field, value, why) in [
        ("/mergeable_state", json!("blocked"), "protected branch"),
        ("/mergeable_state", json!("behind"), "synced"),
        ("/mergeable", json!(false), "conflicts"),
        ("/base/ref", json!("master"), "another base"),
    ] {
        let mut pull = world.get("app/pulls/1");
        *pull.pointer_mut(field).unwrap() = value;
        world.front.answer(|it| it.target().ends_with("app/pulls/1"), Message::reply(200, &pull));
        has(world.refused(MERGE, "gate_unmet"), &[why]);
    }
    world.front.mend();
    let run = json!({"name": "build", "head_sha": world.part("app")["commit"], "conclusion": "timed_out"});
    world.api(1, "POST app/check-runs", run);
    has(world.refused(MERGE, "gate_unmet"), &["build"]);
    assert!(!world.front.seen().iter().any(is_merge));
}

fn a_round_after_a_part_was_merged_gets_a_new_pull_request_there(host: &Host, kind: Kind) {
    let world = published(host, kind);
    world.merge_by_hand("lib", &world.pull("lib"));
    world.json(&["back", "t"]);
    world.json(&["sync", "t"]);
    world.work("echo more | tee app/new >lib/new");
    world.json(&["publish", "t"]);
    assert_eq!([world.pulls("app").len(), world.pulls("lib").len()], [1, 2]);
    assert_eq!(world.json(MERGE)["stage"], "integrated");
    assert_eq!(world.in_clone("lib", "git show origin/develop:new"), "more");
}

fn one_that_is_merged_into_another_branch_is_not_delivered(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.work("touch new");
    world.json(&["publish", "t"]);
    world.branch("app", "elsewhere");
    world.api(1, "PATCH app/pulls/1", json!({"base": "elsewhere"}));
    world.merge_by_hand("app", &world.pull("app"));
    assert_eq!(world.json(&["feedback", "t"])["stage"], "pr-open");
}

fn a_task_whose_pull_request_is_missing_or_closed_is_not_merged_past_it(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    let base = world.tip("app", "develop");
    world.work("touch new");
    let opens = |it: &Message| it.is_effect() && it.target().ends_with("/pulls");
    world.front.answer(opens, Message::error(403, "No"));
    world.refused(&["publish", "t"], "denied");
    world.front.mend();
    has(world.refused(MERGE, "gate_unmet"), &["leasehold publish t"]);

    world.json(&["publish", "t"]);
    world.api(1, "PATCH app/pulls/1", json!({"state": "closed"}));
    world.json(&["back", "t"]);
    host.commit("t");
    has(world.refused(MERGE, "gate_unmet"), &["leasehold publish t"]);
    assert_eq!(world.tip("app", "develop"), base);
}
