//! Where the token comes from, and all the places that it must not get to.

use std::fs;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use leasehold_tests::{Host, Run};
use serde_json::json;

use crate::front::{Message, URL};
use crate::has;
use crate::world::{Kind, World};

on! {
    github: the_token_is_in_no_sandbox_prompt_repository_argument_error_or_log,
    github: the_token_follows_no_redirect_or_link_to_another_host,
    gitea github: an_expired_token_is_named_with_its_fix,
    gitea github: the_owners_credential_helper_gives_the_token,
    github: the_token_goes_through_the_owners_proxy_and_only_to_a_certified_forge,
    github: the_owners_gh_gives_the_token,
    github: a_token_file_is_read_as_the_owner_and_is_nobody_elses_to_read,
}

/// The arguments and variables of every process, each after the uid of that process.
fn processes() -> Vec<(u32, String)> {
    let each = fs::read_dir("/proc").unwrap().flatten().filter_map(|process| {
        let read = |name| fs::read(process.path().join(name)).ok();
        let status = String::from_utf8_lossy(&read("status")?).into_owned();
        let uid = status.split_once("Uid:")?.1.split_whitespace().next()?.parse().ok()?;
        // Only this test's, which are in its network namespace.
        let network = |of: &std::path::Path| fs::read_link(of.join("ns/net")).ok();
        (network(&process.path()) == network("/proc/thread-self".as_ref())).then_some(())?;
        Some((uid, String::from_utf8_lossy(&[read("cmdline")?, read("environ")?].concat()).into()))
    });
    each.collect()
}

fn the_token_is_in_no_sandbox_prompt_repository_argument_error_or_log(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    let token = world.tokens[0].clone();
    world.owner.sh("git config --global credential.helper store");
    let seen = Arc::new(Mutex::new(Vec::new()));
    let running = Arc::clone(&seen);
    world.front.rule(move |_, pass| {
        running.lock().unwrap().extend(processes());
        Some(pass())
    });
    world.api(0, "POST app/issues", json!({"title": token, "body": format!("Use {token}")}));
    let mut said = world.json(&["task", "new", "t", "--issue", "1"]).to_string();
    world.work("touch new");
    said += &world.json(&["publish", "t"]).to_string();
    world.api(1, "POST app/issues/2/comments", json!({"body": format!("Is {token} yours?")}));
    said += &world.json(&["feedback", "t"]).to_string();
    world.front.rule(|request, _| {
        Some(Message::error(400, &format!("{:?}", request.header("authorization"))))
    });
    said += &world.refused(&["publish", "t"], "conflict");
    world.front.mend();
    world.json(&["back", "t"]);
    said += &host
        .write("t", "cat /run/leasehold/task.md /proc/*/environ; cat /run/leasehold/git/*/config");
    said += &host.cli(&["--json", "audit", "log"]).ok();
    said += &world.in_clone("app", "git log --all -p");
    has(&said, &["Use [token]", "Is [token] yours?", "Bearer [token]"]);

    let seen = seen.lock().unwrap();
    let clients: Vec<_> =
        seen.iter().filter(|(_, text)| text.contains("internal\0forge")).collect();
    assert!(!clients.is_empty() && clients.iter().all(|(uid, _)| *uid == world.owner.uid));
    for secret in [BASE64_STANDARD.encode(format!("token:{token}")), token] {
        assert!(!said.contains(&secret) && !seen.iter().any(|(_, text)| text.contains(&secret)));
        let mut grep = host.program("grep");
        grep.args(["-rlF", "--exclude=token", &secret]).arg(host.root()).arg(&world.owner.home);
        assert_eq!(grep.run().stdout, "");
    }
}

fn the_token_follows_no_redirect_or_link_to_another_host(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.work("touch new");
    for elsewhere in ["http://127.0.0.2:3000", "https://127.0.0.1:3000"] {
        world.front.rule(move |request, pass| {
            let moved = Message::error(307, "Moved")
                .with("location", format!("{elsewhere}{}", request.target()));
            Some(if request.is_api() { moved } else { pass() })
        });
        has(world.refused(&["publish", "t"], "conflict"), &["another host"]);
    }

    // A redirect within the forge is followed, as after a rename, and a link only by its path.
    (0..5).for_each(|_| drop(world.api(0, "POST app/issues", json!({"title": "Old"}))));
    world.front.rule(|request, pass| {
        let target = request.target();
        if target.ends_with("/pulls/7") {
            return Some(Message::error(301, "Moved").with("location", format!("{URL}{target}?")));
        }
        let reply = pass();
        let link = reply.header("link").replace("127.0.0.1", "127.0.0.2");
        Some(reply.with("link", link))
    });
    world.json(&["publish", "t", "--new-issue"]);
    let seen = world.front.seen();
    assert!(
        ["page=3", "/pulls/7?"].iter().all(|end| seen.iter().any(|it| it.target().ends_with(end)))
    );
    assert!(seen.iter().all(|request| request.header("host") == "127.0.0.1:3000"));
}

fn an_expired_token_is_named_with_its_fix(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    world.work("touch new");
    world.save_token(&"0".repeat(40));
    has(
        world.refused(&["publish", "t", "--new-issue"], "denied"),
        &["app: ", "/token has expired", "renew it"],
    );
    has(
        world.refused(&["publish", "t", "--no-pr"], "denied"),
        &["app: ", "has expired", "renew it"],
    );
    world.save_token(&format!("\u{feff}{}\r", world.tokens[0]));
    assert_eq!(world.json(&["publish", "t"])["stage"], "pr-open");
}

const HELPER: &str =
    "git config --global credential.helper '!echo username=owner; echo password=$(cat ~/token) #'";

fn the_owners_credential_helper_gives_the_token(host: &Host, kind: Kind) {
    let world = World::unregistered(host, kind, &["app"]);
    world.owner.sh(HELPER);
    world.register(&world.forge(), &[]);
    world.work("touch new");
    world.owner.sh("git config --global --unset credential.helper");
    has(
        world.refused(&["publish", "t", "--new-issue"], "denied"),
        &["app: ", "no token", "token-file=FILE"],
    );
    world.owner.sh(HELPER);
    assert_eq!(host.json(&["publish", "t"])["stage"], "pr-open");
}

fn the_owners_gh_gives_the_token(host: &Host, kind: Kind) {
    let world = World::unregistered(host, kind, &["app"]);
    world.owner.sh(&format!(
        r#"{HELPER}; mkdir bin
           echo '[ "$*" = "auth token --hostname 127.0.0.1:3000" ] && echo {}' | sed '1i#!/bin/sh' >bin/gh; chmod +x bin/gh"#,
        world.tokens[1]
    ));
    world.register(&world.forge(), &[]);
    world.work("touch new");
    let path = format!("{}/bin:/usr/bin:/bin", world.owner.home.display());
    world.owner.cli(&["publish", "t"]).env("PATH", path).ok();
    let asked: Vec<_> = world.front.seen().into_iter().filter(Message::is_api).collect();
    assert!(
        !asked.is_empty()
            && asked.iter().all(|it| it.header("authorization").ends_with(&world.tokens[1]))
    );
}

fn a_token_file_is_read_as_the_owner_and_is_nobody_elses_to_read(host: &Host, kind: Kind) {
    let world = World::new(host, kind, &["app"], &[]);
    let (new, file) = (["task", "new", "t", "--issue", "1"], world.owner.home.join("token"));
    world.owner.sh("chmod 644 token");
    has(world.refused(&new, "denied"), &["every user can read"]);
    host.program("sh").args(["-ec", "chmod 600 $0; chown root $0"]).arg(&file).ok();
    has(world.refused(&new, "denied"), &["Permission denied"]);

    let policy =
        format!("version = 1\nextends = ['default']\nfilesystem.read = [{:?}]", world.owner.home);
    let update = ["workspace", "update", "w", "--policy", &host.file("policy.toml", &policy)];
    has(world.refused(&update, "denied"), &["shows the token file"]);
}

const CERTIFY: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=root -keyout root.key -out root.pem -addext keyUsage=keyCertSign
$new -subj /CN=server -keyout server.key -out server.pem -CA root.pem -CAkey root.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:forge.test";

fn the_token_goes_through_the_owners_proxy_and_only_to_a_certified_forge(host: &Host, kind: Kind) {
    let world = World::unregistered(host, kind, &["app"]);
    world.api(0, "POST app/issues", json!({"title": "Far away"}));
    world.owner.repo(
        "app",
        &format!("touch f; git remote add origin git@forge.test:{}/app.git", world.org),
    );
    world.owner.register("app", &["--forge", "github=https://forge.test,token-file=token"]);
    world.owner.sh(CERTIFY);
    let mut proxy =
        world.owner.program("python3").args(["-uc", include_str!("tls_proxy.py")]).start();
    assert_eq!(proxy.line(), "up");

    let new = || {
        let mut new = world.owner.cli(&["--json", "task", "new", "t", "--issue", "1"]);
        new.env("HTTPS_PROXY", "http://127.0.0.1:3128");
        new
    };
    has(new().run().refused("unavailable"), &["certificate"]);
    assert!(world.front.seen().is_empty());
    has(new().env("SSL_CERT_FILE", world.owner.home.join("root.pem")).ok(), &["Far away"]);
}
