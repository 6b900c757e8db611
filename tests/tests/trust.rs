//! A repository's own commands come from the base, and run only once approved by hash.

use leasehold_tests::{Host, Repo, Run};

fn supplying(commands: &str) -> (Host, Repo) {
    Host::with_app(&[(".gitignore", "out\n"), (".leasehold.toml", commands)], &[])
}

fn shown(host: &Host) -> String {
    host.json(&["trust"])["hash"].as_str().unwrap().to_owned()
}

#[test]
fn supplied_commands_run_only_once_approved() {
    let (host, app) = supplying("setup = \"echo 'made' >out\"\nverify = 'cat out'");
    let hash = shown(&host);
    host.refused(&["task", "new", "t"], "untrusted");
    host.cli(&["trust", &hash]).ok();
    host.cli(&["task", "new", "t"]).ok();
    host.freeze("t");
    assert_eq!(host.cli(&["verify", "t"]).ok(), "made");
    app.commit(&[(".leasehold.toml", "setup = 'echo other >out'")]);
    host.refused(&["task", "new", "next"], "untrusted");
}

#[test]
fn commands_come_from_the_base_and_never_from_the_task_or_the_checkout() {
    let (host, app) = supplying("verify = 'exit 3'");
    app.sh("echo 'verify = \"true\"' >.leasehold.toml");
    host.sh(&["run", "t"], "echo 'verify = \"true\"' >.leasehold.toml; git commit -qam x").ok();
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    host.refused(&["verify", "t"], "untrusted");
    host.refused(&["commit", "t", "-m", "x"], "gate_unmet");
    host.cli(&["trust", &shown(&host)]).ok();
    host.cli(&["verify", "t"]).run().exits(3);
}

#[test]
fn commands_that_changed_since_they_were_shown_are_not_approved() {
    let (host, app) = supplying("setup = 'true'");
    let hash = shown(&host);
    app.commit(&[(".leasehold.toml", "setup = 'echo other'")]);
    host.refused(&["trust", &hash], "conflict");
    host.refused(&["task", "new", "t"], "untrusted");
}

#[test]
fn the_commands_of_a_task_on_an_older_base_can_still_be_approved() {
    let (host, app) = supplying("verify = 'echo old'");
    host.cli(&["task", "new", "t"]).ok();
    host.freeze("t");
    app.commit(&[(".leasehold.toml", "verify = 'echo new'")]);
    host.cli(&["trust", &shown(&host)]).ok();
    host.refused(&["verify", "t"], "untrusted");
    host.cli(&["trust", &shown(&host)]).ok();
    assert_eq!(host.cli(&["verify", "t"]).ok(), "old");
}

#[test]
fn the_workspaces_own_commands_win_and_need_no_approval() {
    let files = [(".leasehold.toml", "verify = 'false'")];
    let (host, _app) = Host::with_app(&files, &["--verify", "true"]);
    host.cli(&["task", "new", "t"]).ok();
    host.freeze("t");
    host.cli(&["verify", "t"]).ok();
}

#[test]
fn a_malformed_file_is_named_until_it_is_mended_or_removed() {
    let (host, app) = supplying("# no commands\n");
    assert!(host.json(&["trust"])["hash"].is_null());
    for text in
        ["verify = ", "verfy = 'true'", "verify = ['a']", "verify = ' '", "setup=\"\\u0000\""]
    {
        app.commit(&[(".leasehold.toml", text)]);
        for command in [&["trust"][..], &["task", "new", "t"]] {
            let error = host.refused(command, "bad_request");
            assert!(error["message"].as_str().unwrap().contains(".leasehold.toml"), "{error}");
        }
    }
    app.sh("git rm -q .leasehold.toml; git commit -qm removed");
    host.cli(&["task", "new", "t"]).ok();
}

#[test]
fn hostile_text_is_shown_escaped() {
    let (host, app) = supplying(r#"verify = "evil\r\u001b[2K\u202etrue\nnext\u00a0#""#);
    let said = host.cli(&["trust"]).ok();
    assert!(said.contains(r"evil\r\u{1b}[2K\u{202e}true\nnext\u{a0}#"), "{said}");
    app.commit(&[(".leasehold.toml", "\x1b[2J\u{202e} = 1")]);
    assert!(!host.cli(&["trust"]).run().exits(1).stderr.contains(['\x1b', '\u{202e}']));
}
