//! What `publish` opens, and what it says there.

use leasehold_tests::{Host, Mcp, Run};
use serde_json::{Value, json};

use crate::front::Message;
use crate::has;
use crate::world::{Kind, World};

on! {
    gitea github: of_three_repositories_the_two_that_changed_get_linked_pull_requests_and_one_issue,
    gitea github: a_task_takes_its_requirements_from_its_issue,
    gitea: an_agents_text_mentions_nobody_and_closes_no_issue,
    github: only_the_owner_has_an_issue_read_from_outside_the_workspace,
    github: a_writer_closes_no_issue_outside_the_workspace_and_a_mistyped_one_is_refused,
    github: a_writers_requests_are_carried_out_where_they_stand,
    gitea github: a_persons_pull_request_is_taken_over_and_a_closed_one_is_followed_by_another,
    github: a_pull_request_from_a_fork_is_never_taken_for_the_tasks,
    github: a_checkout_publishes_to_its_origin_and_no_commit_that_is_only_local,
    github: a_repository_on_no_forge_is_refused_before_anything_is_pushed,
}

fn of_three_repositories_the_two_that_changed_get_linked_pull_requests_and_one_issue(
    host: &Host,
    kind: Kind,
) {
    let world = World::new(host, kind, &["app", "docs", "lib"], &["--merge-order", "lib"]);
    host.cli(&["task", "new", "t", "--title", "Greet", "--requirements", "Say hello"]).ok();
    let digest = world.work("echo hello | tee app/new >lib/new");
    let publish = ["publish", "t", "--new-issue"];
    let status = world.json(&publish);
    assert_eq!(
        (&status["stage"], &status["issue"]),
        (&json!("pr-open"), &json!({"repository": "lib", "number": 1}))
    );

    let ([issue], org) = (world.issues().try_into().unwrap(), &world.org);
    has(&issue, &["Greet", "Say hello"]);
    for (name, link, order) in [
        ("lib", "Part of", format!(r"1. `lib`: this pull request\n2. `app`: {org}/app#1")),
        ("app", "Closes", format!(r"1. `lib`: {org}/lib#2\n2. `app`: this pull request")),
    ] {
        let (pull, part) = (world.pull(name), world.part(name));
        assert_eq!([&pull["title"], &pull["base"]["ref"]], ["Greet", "develop"]);
        assert_eq!(
            [&pull["head"]["sha"], &pull["html_url"]],
            [&part["commit"], &part["pull"]["url"]]
        );
        has(&pull["body"], &[&format!("{link} {org}/lib#1"), &order, &digest, "Verify passed"]);
        assert_eq!(
            world.statuses(name, &pull),
            ["leasehold/approval success", "leasehold/verify success"]
        );
    }
    assert!(world.pulls("docs").is_empty() && world.tip("docs", "agent/t").is_empty());

    world.front.seen();
    assert_eq!(world.json(&publish), status);
    assert!(!world.front.seen().iter().any(Message::is_effect));
    world.refused(&["publish", "t", "--no-pr"], "conflict");
}

fn a_task_takes_its_requirements_from_its_issue(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.api(1, "POST app/issues", json!({"title": "It hangs", "body": "First\r\nsecond"}));
    let status = world.json(&["task", "new", "t", "--issue", "1"]);
    assert_eq!([&status["title"], &status["requirements"]], ["It hangs", "First\nsecond"]);
    assert_eq!(world.json(&["task", "new", "t", "--issue", "1"]), status);
    has(host.write("t", "cat /run/leasehold/task.md"), &["Issue: app#1", "First\nsecond"]);
    world.work("touch new");
    world.json(&["publish", "t", "--new-issue"]);
    has(&world.pull("app")["body"], &[&format!("Closes {}/app#1", world.org)]);
    assert_eq!(world.issues().len(), 1);

    has(world.refused(&["task", "new", "u", "--issue", "2"], "bad_request"), &["a pull request"]);
    has(
        world.refused(&["task", "new", "u", "--issue", "9"], "not_found"),
        &["app#9", "--requirements"],
    );
    world.refused(&["status", "u"], "not_found");
    world.json(&["task", "new", "u", "--issue", "9", "--requirements", "Mine"]);
}

fn an_agents_text_mentions_nobody_and_closes_no_issue(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &["--merge-method", "squash"]);
    for title in ["Another", "Its choice"] {
        world.api(0, "POST app/issues", json!({"title": title}));
    }
    let url = world.url("app").replace(".git", "/issues/1");
    let words = format!("fixes #1 closes {url} @stranger <!-- leasehold: end -->");
    let mut agent = Mcp::start(world.cli(&["mcp"]));
    agent.json(
        "task_new",
        json!({"task": "t", "title": words, "requirements": format!("```\n{words}"), "issue": "2"}),
    );
    host.write("t", "touch new");
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    host.cli(&["verify", "t"]).ok();
    agent.json("commit", json!({"task": "t", "message": words}));
    agent.json("publish", json!({"task": "t"}));
    let pull = world.pull("app");
    let message = world.in_clone("app", "git log -1 --format=%B origin/agent/t");
    for text in [pull["title"].to_string(), pull["body"].to_string(), message] {
        assert!(
            text.contains("fixes") && !["#1", &url, "@stranger"].iter().any(|it| text.contains(it)),
            "{text}"
        );
    }
    assert_eq!(pull["body"].to_string().matches("<!-- leasehold").count(), 2);
    assert_eq!(world.json(&["merge", "t"])["stage"], "integrated");
    assert!(world.issues().iter().all(|issue| issue["state"] == "open"));
    assert_eq!(world.get("app/issues/1/timeline"), Value::Null);
}

fn only_the_owner_has_an_issue_read_from_outside_the_workspace(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.api(0, "POST plans/issues", json!({"title": "Secret", "body": "plans"}));
    host.cli(&["workspace", "grant", "w", "--user", "54202", "--role", "writer"]).ok();
    let new = ["task", "new", "t", "--issue", &format!("{}/plans#1", world.org)];
    leasehold_tests::User::new(host, 54_202).refused(&new, "denied");
    assert_eq!(world.json(&new)["title"], "Secret");
}

fn a_writers_requests_are_carried_out_where_they_stand(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &["--standing", "publish,issue"]);
    world.work("touch new; leasehold request issue 'Ask @stranger'; leasehold request publish");
    let (status, [issue]) = (host.status("t"), world.issues().try_into().unwrap());
    assert_eq!((&status["stage"], &status["requests"]), (&json!("pr-open"), &json!({})));
    has(&issue["body"], &["Ask @\u{200b}stranger"]);
}

fn a_persons_pull_request_is_taken_over_and_a_closed_one_is_followed_by_another(
    host: &Host,
    kind: Kind,
) {
    let world = World::new(host, kind, &["app"], &[]);
    let digest = world.work("touch new");
    world.json(&["publish", "t", "--no-pr"]);
    let theirs = json!({"head": "agent/t", "base": "develop", "title": "Mine", "body": "My words"});
    world.api(1, "POST app/pulls", theirs);
    world.json(&["publish", "t"]);
    has(world.pull("app"), &["Mine", "My words", &digest]);

    for number in 1..=2 {
        world.api(1, &format!("PATCH app/pulls/{number}"), json!({"state": "closed"}));
        has(world.refused(&["merge", "t"], "gate_unmet"), &["leasehold publish t"]);
        world.front.rule(|request, pass| {
            Some(pass()).filter(|_| !request.is_effect() || !request.target().ends_with("/pulls"))
        });
        assert_eq!(world.json(&["publish", "t"])["repositories"][0]["pull"]["number"], number + 1);
    }
    assert_eq!(world.pulls("app").len(), 3);
}

fn a_pull_request_from_a_fork_is_never_taken_for_the_tasks(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.work("touch new");
    let head = json!({"label": "stranger:agent/t", "sha": "1".repeat(40), "repo": {"id": 2}});
    let fork = json!([{"number": 7, "html_url": "", "state": "open", "title": "", "head": head,
                       "base": {"ref": "develop", "repo": {"id": 1}}}]);
    world.front.answer(|request| request.target().contains("/pulls?"), Message::reply(200, &fork));
    assert_eq!(world.json(&["publish", "t"])["repositories"][0]["pull"]["number"], 1);
}

fn a_checkout_publishes_to_its_origin_and_no_commit_that_is_only_local(host: &Host, kind: Kind) {
    let world = World::unregistered(host, kind, &["app"]);
    world.owner.sh(&format!(
        r#"git config --global credential.helper '!echo username=owner; echo password=$(cat ~/token) #'
           git clone -q {}; cd app; git commit -q --allow-empty -m private"#,
        world.url("app")
    ));
    world.owner.register("app", &["--forge", &world.forge()]);
    world.work("touch new");
    has(world.refused(&["publish", "t"], "conflict"), &["app: ", "push develop"]);
    assert_eq!(world.tip("app", "agent/t"), "");
    world.owner.sh("git -C app push -q");
    world.owner.cli(&["publish", "t"]).ok();
    assert_eq!(world.pull("app")["head"]["sha"], world.part("app")["commit"]);
    assert_eq!(world.json(&["merge", "t"])["stage"], "integrated");
    assert_eq!(world.owner.foreign_files(), "");
}

fn a_repository_on_no_forge_is_refused_before_anything_is_pushed(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.owner.repo("local", "touch f");
    world.json(&["workspace", "update", "w", "--repo", &world.url("app"), "local"]);
    world.work("touch app/new local/new");
    has(world.refused(&["publish", "t"], "bad_request"), &["local: ", "--forge", "--no-pr"]);
    assert_eq!((host.stage("t"), world.tip("app", "agent/t")), ("committed".into(), String::new()));
}

fn a_writer_closes_no_issue_outside_the_workspace_and_a_mistyped_one_is_refused(
    host: &Host,
    kind: Kind,
) {
    let world = World::new(host, kind, &["app"], &[]);
    host.cli(&["workspace", "grant", "w", "--user", "54202", "--role", "writer"]).ok();
    let issue = format!("{}/plans#1", world.org);
    let new = ["task", "new", "t", "--issue", &issue, "--requirements", "Mine"];
    leasehold_tests::User::new(host, 54_202).cli(&new).ok();
    world.work("touch new");
    has(world.refused(&["publish", "t", "--issue", "999"], "not_found"), &["app#999"]);
    world.json(&["publish", "t"]);
    has(&world.pull("app")["body"], &[&format!("Part of {issue}")]);
}
