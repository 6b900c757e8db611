//! Grants, with real uids and groups.

use std::path::Path;
use std::process::Command;

use leasehold_tests::{Host, Ran, Run, User, eventually};
use serde_json::json;

/// The workspace `w`, whose task `t` is frozen with a change.
fn host(options: &[&str]) -> (Host, String) {
    let (host, _) = Host::with_app(&[("f", "base\n")], options);
    host.sh(&["run", "t"], "echo work >f").ok();
    let digest = host.freeze("t");
    (host, digest)
}

fn with_role<'a>(host: &'a Host, uid: u32, roles: &str) -> User<'a> {
    host.cli(&["workspace", "grant", "w", "--user", &uid.to_string(), "--role", roles]).ok();
    User::new(host, uid)
}

/// The table in the docs, which a unit test holds to the code: each command, and the roles that have it.
fn table() -> (Vec<String>, Vec<(String, Vec<bool>)>) {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/callers.md");
    let page = std::fs::read_to_string(page).unwrap();
    let mut rows = page.split("<!-- generated -->\n").nth(1).unwrap().lines().map(|line| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().to_owned()).collect();
        (cells[1].clone(), cells[2..cells.len() - 1].to_vec())
    });
    let (_, roles) = rows.next().unwrap();
    let commands = rows.skip(1).flat_map(|(commands, cells)| {
        let allowed: Vec<_> = cells.iter().map(|cell| cell == "yes").collect();
        let names = commands.split(", ").map(|name| name.trim_matches('`').to_owned());
        names.map(|name| (name, allowed.clone())).collect::<Vec<_>>()
    });
    (roles, commands.collect())
}

/// Runs `command` on `task`, with whatever else it needs.
fn attempt(user: &User, command: &str, task: &str, digest: &str) -> Ran {
    let rest = match command {
        "workspace list" | "doctor" | "shutdown" | "trust" | "cleanup" | "release" => String::new(),
        "fsck" => String::new(),
        "audit log" | "audit verify" | "audit head" | "audit key" => String::new(),
        "workspace add" => "other --repo app=/".into(),
        "workspace update" => "w".into(),
        "workspace grant" => format!("w --user {} --role maintainer", user.uid),
        "workspace revoke" => "w --user 61000".into(),
        "agents" => {
            return user
                .cli(&["-w", "w", "--json", "drive", task, "--implementer=x", "--reviewer=x"])
                .run();
        }
        "login" | "login --remove" => "nobody".into(),
        "job submit" => {
            let input = json!({"kind": "taskWorkspace", "workspace": "w", "task": task,
                               "mode": "inspect", "membership": 0, "generation": 0});
            let job = json!({"version": 1, "idempotency_key": "k", "turn": "ask", "input": input,
                             "runner": {"command": ["true"]}});
            format!("- <<'END'\n{job}\nEND")
        }
        "exec" => "-- true".into(),
        "run" | "inspect" | "review" | "verify" => format!("{task} -- true"),
        "wait" => format!("{task} --stage review --timeout 1ms"),
        "index" => format!("status {task}"),
        "promote" => format!("{task} app/f"),
        "comment" => format!("{task} f:1 -m x"),
        "uncomment" => format!("{task} 1"),
        "approve" => format!("{task} --checkpoint {digest}"),
        "commit" => format!("{task} -m x"),
        "publish" => format!("{task} --no-pr"),
        _ => task.into(),
    };
    let line = format!("../leasehold -w w --json {command} {rest}");
    // On a terminal, as `attach` has to be.
    user.program("script").args(["-qec", &line, "/dev/null"]).run()
}

fn is_denied(ran: &Ran) -> bool {
    assert_ne!(ran.status, Some(2), "{ran:?}");
    ran.status != Some(0)
        && [r#""code":"denied""#, "needs root"].iter().any(|it| ran.stdout.contains(it))
}

#[test]
fn every_role_can_do_just_what_the_table_says() {
    let ((host, digest), (roles, commands)) = (host(&[]), table());
    assert!(roles.len() >= 4 && commands.len() >= 40, "{roles:?} {commands:?}");
    let before = host.status("t");
    for (number, role) in roles.iter().enumerate() {
        let user = with_role(&host, 61_000 + number as u32, role);
        for (command, allowed) in &commands {
            // What is allowed goes to a task of the role's own, so that `t` shows any harm.
            let task = if allowed[number] { role } else { "t" };
            let ran = attempt(&user, command, task, &digest);
            assert_eq!(!is_denied(&ran), allowed[number], "{role}, {command}: {ran:?}");
        }
    }
    assert_eq!(host.status("t"), before);
}

#[test]
fn the_owner_has_every_role_and_nothing_of_roots() {
    let ((host, digest), (_, commands)) = (host(&[]), table());
    host.program("chown").args(["-R", "61100", "app"]).ok();
    host.cli(&["workspace", "update", "w", "--owner", "61100"]).ok();
    let owner = User::new(&host, 61_100);
    for (command, allowed) in &commands {
        let ran = attempt(&owner, command, "own", &digest);
        assert_eq!(!is_denied(&ran), allowed.contains(&true), "{command}: {ran:?}");
    }
    host.refused(&["workspace", "revoke", "w", "--user", "61100"], "bad_request");
}

#[test]
fn a_caller_without_a_grant_learns_nothing_of_the_workspace() {
    let ((host, digest), (_, commands)) = (host(&[]), table());
    // The same host but for `w`.
    let bare = Host::default();
    for host in [&host, &bare] {
        host.cli(&["workspace", "add", "theirs", "--repo", host.repo("lib", &[]).source()]).ok();
        host.cli(&["workspace", "grant", "theirs", "--user", "61201", "--role", "maintainer"]).ok();
    }
    for uid in [61_200, 61_201] {
        let users = [User::new(&host, uid), User::new(&bare, uid)];
        // Each host has a key of its own.
        for (command, _) in commands.iter().filter(|(command, _)| command != "audit key") {
            let [here, there] = users.each_ref().map(|user| attempt(user, command, "t", &digest));
            let there = there
                .stdout
                .replace(bare.folder().to_str().unwrap(), host.folder().to_str().unwrap());
            assert_eq!(here.stdout, there, "{uid}, {command}");
        }
    }
}

#[test]
fn a_task_goes_from_writer_to_reviewer_to_merger_and_none_can_take_anothers_step() {
    let (host, app) = Host::with_app(&[("f", "base\n")], &["--verify", "grep work f"]);
    let [writer, reviewer, publisher, merger] =
        [(61_300, "writer"), (61_301, "reviewer"), (61_302, "publisher"), (61_303, "merger")]
            .map(|(uid, role)| with_role(&host, uid, role));
    writer.within("run", "t", "echo work >f");
    writer.cli(&["done", "t"]).ok();
    reviewer.cli(&["wait", "t", "--stage", "review"]).ok();
    let digest = writer.cli(&["freeze", "t"]).ok();
    writer.refused(&["approve", "t", "--checkpoint", &digest], "denied");
    reviewer.cli(&["approve", "t", "--checkpoint", &digest]).ok();
    reviewer.refused(&["commit", "t", "-m", "x"], "denied");
    publisher.cli(&["commit", "t", "-m", "x"]).ok();
    publisher.refused(&["merge", "t"], "denied");
    merger.refused(&["publish", "t", "--no-pr"], "denied");
    merger.cli(&["merge", "t"]).ok();
    assert_eq!(app.git(&["show", "main:f"]), "work");
    assert_eq!(host.status("t")["approval"]["uid"], 61_301);
}

#[test]
fn a_group_is_what_the_kernel_says_of_the_caller() {
    let (host, _) = host(&[]);
    User::new(&host, 61_400);
    host.cli(&["workspace", "grant", "w", "--group", "61499", "--role", "observer"]).ok();
    let status = |ids: &[&str]| {
        let mut command = host.program("setpriv");
        command.arg("--reuid=61400").args(ids).args(["./leasehold", "--json", "status", "t"]).run()
    };
    let many: Vec<_> = (61_401..61_500).map(|gid| gid.to_string()).collect();
    status(&["--regid=61499", "--clear-groups"]).exits(0);
    status(&["--regid=61400", &format!("--groups={}", many.join(","))]).exits(0);
    status(&["--regid=61400", "--groups=61498"]).refused("denied");
    host.cli(&["workspace", "revoke", "w", "--group", "61499"]).ok();
    status(&["--regid=61499", "--clear-groups"]).refused("denied");
}

#[test]
fn revoking_fences_that_users_executions_at_once_and_nobody_elses() {
    let (host, _) = host(&[]);
    let (user, other) =
        (with_role(&host, 61_500, "maintainer"), with_role(&host, 61_501, "writer"));
    let start = |user: &User, verb: &str, task: &str| {
        let mut running =
            user.cli(&[verb, task, "--", "sh", "-c", "echo work | tee -a f; cat"]).start();
        running.line();
        running
    };
    let mut theirs = [("run", "a"), ("review", "t"), ("verify", "t"), ("inspect", "t")]
        .map(|(verb, task)| start(&user, verb, task));
    let mut unharmed = start(&other, "run", "c");
    user.cli(&["run", "b", "--detach", "--", "sleep", "600"]).ok();
    let pid = host.status("b")["lease"]["pid"].to_string();
    let opened = user.cli(&["open", "t"]).ok();
    let mut following = user.cli(&["events", "--follow"]).start();
    following.line();

    host.cli(&["workspace", "revoke", "w", "--user", "61500"]).ok();
    assert!(!Path::new("/proc").join(pid).exists() && !Path::new(&opened).exists());
    for task in ["a", "b"] {
        let status = host.status(task);
        assert_eq!(
            (&status["lease"], &status["last_run"]["ending"]),
            (&json!(null), &json!({"fenced": "revoked"}))
        );
    }
    for running in &mut theirs {
        eventually("the client ends", || running.child.try_wait().unwrap().is_some());
        assert!(running.finish().exits(137).stderr.contains("grant was taken away"));
    }
    following.finish().exits(1);
    unharmed.finish().exits(0);
    user.refused(&["status"], "denied");
    assert!(host.cli(&["diff", "a"]).ok().contains("+work"));
}

#[test]
fn a_new_grant_replaces_the_old_and_ends_only_what_it_does_not_allow() {
    let (host, _) = host(&[]);
    let user = with_role(&host, 61_600, "writer,reviewer");
    let [mut writing, mut reviewing] = [("run", "a"), ("review", "t")].map(|(verb, task)| {
        let mut running = user.cli(&[verb, task, "--", "sh", "-c", "echo started; cat"]).start();
        running.line();
        running
    });
    with_role(&host, 61_600, "reviewer");
    writing.finish().exits(137);
    reviewing.finish().exits(0);
}

#[test]
fn grants_outlast_an_update_and_a_restart_and_a_former_owner_keeps_nothing() {
    let (host, _) = host(&["--owner", "0"]);
    let (user, owner) = (with_role(&host, 61_700, "observer"), User::new(&host, 61_701));
    host.program("chown").args(["-R", "61701", "app"]).ok();
    host.cli(&["workspace", "update", "w", "--owner", "61701"]).ok();
    owner.cli(&["run", "a", "--detach", "--", "sleep", "600"]).ok();
    host.cli(&["workspace", "update", "w", "--owner", "0"]).ok();
    assert_eq!(host.status("a")["lease"], json!(null));
    host.cli(&["shutdown"]).ok();
    assert_eq!(
        host.json(&["workspace", "list"])[0]["grants"],
        json!([{"user": 61_700, "roles": ["observer"]}])
    );
    user.cli(&["status", "t"]).ok();
    owner.refused(&["status", "t"], "denied");
}

#[test]
fn a_granted_users_environment_never_reaches_the_owners_git() {
    let (host, _) = host(&[]);
    let user = with_role(&host, 61_800, "maintainer");
    let trace = host.folder().join("trace");
    let traced = |mut command: Command| command.env("SUDO_UID", "0").env("GIT_TRACE", &trace).ok();
    traced(user.cli(&["task", "new", "theirs"]));
    assert!(!trace.exists());
    traced(host.cli(&["task", "new", "roots"]));
    assert!(trace.exists());

    // A remote's transport is a program too. The owner's own configuration names a mock of it.
    let [own, theirs] = ["own", "theirs"].map(|name| {
        let script = format!(
            "touch {}/{name}; for last; do :; done; eval \"$last\"",
            host.folder().display()
        );
        format!("sh {}", host.file(&format!("{name}.sh"), &script))
    });
    let owner = User::new(&host, 61_801);
    owner.repo("lib", "touch f");
    owner.sh(&format!(
        "git config --global core.sshCommand '{own}'; git config --global ssh.variant simple"
    ));
    host.program("chmod").args(["1777", "."]).ok();
    let remote = format!("lib=mock:{}", owner.home.join("lib").display());
    owner.sudo(&["workspace", "add", "remote", "--repo", &remote]).ok();
    host.cli(&["workspace", "grant", "remote", "--user", "61800", "--role", "writer"]).ok();
    user.cli(&["-w", "remote", "task", "new", "t"]).env("GIT_SSH_COMMAND", theirs).ok();
    assert!(host.folder().join("own").exists() && !host.folder().join("theirs").exists());
}

#[test]
fn a_checkpoint_needs_as_many_approvers_as_the_workspace_asks_for() {
    let (host, digest) = host(&["--approvals", "2"]);
    let [first, second] = [61_900, 61_901].map(|uid| with_role(&host, uid, "reviewer"));
    let approve = ["approve", "t", "--checkpoint", &digest];
    first.cli(&approve).ok();
    first.cli(&approve).ok();
    assert_eq!(
        (&host.status("t")["stage"], &host.status("t")["approval"]),
        (&json!("review"), &json!(null))
    );
    host.refused(&["commit", "t", "-m", "x"], "gate_unmet");
    second.cli(&approve).ok();
    assert_eq!(host.status("t")["stage"], "approved");

    // A stricter setting holds for what is approved already, and even for what is committed.
    host.cli(&["commit", "t", "-m", "x"]).ok();
    host.cli(&["workspace", "update", "w", "--approvals", "3"]).ok();
    host.refused(&["merge", "t"], "gate_unmet");
    host.refused(&["publish", "t", "--no-pr"], "gate_unmet");
    host.cli(&approve).ok();
    host.cli(&["merge", "t"]).ok();
}

#[test]
fn whoever_ran_a_writer_in_any_round_is_no_independent_approver() {
    let (host, _) = host(&["--independent-approver"]);
    let [first, second, outsider] =
        [62_000, 62_001, 62_002].map(|uid| with_role(&host, uid, "maintainer"));
    for writer in [&first, &second] {
        host.cli(&["back", "t"]).ok();
        writer.within("run", "t", "echo more >>f");
        host.freeze("t");
    }
    let digest = host.freeze("t");
    let approve = ["approve", "t", "--checkpoint", &digest];
    host.refused(&approve, "denied");
    first.refused(&approve, "denied");
    second.refused(&approve, "denied");
    outsider.cli(&approve).ok();
    first.cli(&["commit", "t", "-m", "x"]).ok();
}

#[test]
fn nobody_types_into_anothers_writer_or_removes_anothers_comment() {
    let (host, digest) = host(&[]);
    let [one, other] = [62_100, 62_101].map(|uid| with_role(&host, uid, "maintainer"));
    one.cli(&["run", "a", "--detach", "--", "sleep", "600"]).ok();
    assert!(is_denied(&attempt(&other, "attach", "a", &digest)));
    one.cli(&["comment", "t", "f:1", "-m", "why?"]).ok();
    other.refused(&["uncomment", "t", "1"], "denied");
    one.cli(&["uncomment", "t", "1"]).ok();
}

#[test]
fn a_change_to_a_protected_path_is_flagged() {
    let options = ["--protected-path", "deploy/", "--protected-path", "!AGENTS.md"];
    let (host, _) = Host::with_app(&[(".gitlab-ci.yml", "x\n"), ("CLAUDE.md", "x\n")], &options);
    let script = "rm .gitlab-ci.yml; touch CLAUDE.md AGENTS.md f .leasehold.toml; ln -s f .codex
                  mkdir -p .github/workflows deploy sub/.claude; touch .github/workflows/x deploy/y sub/.claude/z";
    host.sh(&["run", "t"], script).ok();
    let notices = host.json(&["freeze", "t"])["notices"].clone();
    let flagged =
        notices.as_array().unwrap().iter().filter(|notice| notice["reason"] == "protected");
    let paths: Vec<_> = flagged.map(|notice| notice["path"].as_str().unwrap()).collect();
    assert_eq!(
        paths,
        [
            ".codex",
            ".github/workflows/x",
            ".gitlab-ci.yml",
            ".leasehold.toml",
            "deploy/y",
            "sub/.claude/z"
        ]
    );
    assert!(host.cli(&["status", "t"]).ok().contains("app/deploy/y"));
}

#[test]
fn what_a_protected_symlink_leads_to_is_protected() {
    let host = Host::default();
    let app = host.repo(
        "app",
        &[("docs/guide", ""), ("docs/other", ""), ("cfg/a", ""), ("hook", ""), ("deep", "")],
    );
    app.change(
        "ln -s docs manual; ln -s manual/guide CLAUDE.md; ln -s cfg .claude; ln -s ../hook cfg/hook
         mkdir sub; ln -s ../deep sub/AGENTS.md; ln -s .codex .codex; ln -s ../docs .cursor; ln -s new/x .mcp.json",
    );
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--agent-approval"]).ok();
    host.write(
        "t",
        "echo x | tee CLAUDE.md docs/other cfg/b hook deep; ln -s docs new; ln -sfn cfg manual",
    );
    let notices = host.json(&["freeze", "t"])["notices"].clone();
    let paths: Vec<_> = notices.as_array().unwrap().iter().map(|notice| &notice["path"]).collect();
    assert_eq!(paths, ["cfg/b", "deep", "docs/guide", "hook", "manual", "new"]);
}

#[test]
fn revoking_a_user_whom_a_group_still_admits_fails_while_they_run_something() {
    let (host, _) = host(&[]);
    let user = User::new(&host, 61_450);
    host.cli(&["workspace", "grant", "w", "--group", "61450", "--role", "writer"]).ok();
    user.cli(&["run", "a", "--detach", "--", "sleep", "600"]).ok();
    host.refused(&["workspace", "revoke", "w", "--user", "61450"], "conflict");
    host.cli(&["workspace", "revoke", "w", "--group", "61450"]).ok();
    assert_eq!(host.status("a")["lease"], json!(null));
}
