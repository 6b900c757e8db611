//! A repository's `.leasehold.toml` takes away from the policy of its tasks, and never adds.

use leasehold_tests::{Host, Repo, Run};

const DENY: &str = "[filesystem]\ndeny = ['/etc/os-release', '/usr/lib/os-release']\n[environment]\ndeny = ['LANG']\n";
const IS_NARROWED: &str = r#"test -z "${LANG:-}" && ! cat /etc/os-release"#;

fn host(file: &str, options: &[&str]) -> (Host, Repo) {
    Host::with_app(&[(".leasehold.toml", file), (".gitignore", "out\n")], options)
}

#[test]
fn it_holds_in_every_mode_with_no_trust_and_whatever_the_task_makes_of_the_file() {
    let setup = format!("{IS_NARROWED} && touch out");
    let (host, _) = host(DENY, &["--setup", &setup, "--verify", IS_NARROWED]);
    host.sh(&["exec"], IS_NARROWED).run().exits(1);
    host.sh(&["run", "t"], "rm .leasehold.toml").ok();
    host.sh(&["run", "t"], IS_NARROWED).ok();
    host.sh(&["inspect", "t"], IS_NARROWED).ok();
    host.freeze("t");
    host.sh(&["review", "t"], IS_NARROWED).ok();
    host.cli(&["verify", "t"]).ok();
}

#[test]
fn it_holds_for_an_index_provider() {
    let host = Host::default();
    let app = host.repo("app", &[(".leasehold.toml", DENY)]);
    let provider = format!(
        "name = 'probe'\nprogram = 'sh'\nbuild = '{IS_NARROWED}'
         query.ask = {{ about = '', script = '{IS_NARROWED} && echo narrowed' }}"
    );
    let provider = host.file("probe.toml", &provider);
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--index", &provider]).ok();
    host.cli(&["task", "new", "t"]).ok();
    let answer = &host.json(&["index", "query", "t", "ask"])["indexes"][0]["answer"]["text"];
    assert!(answer.as_str().is_some_and(|text| text.contains("narrowed")), "{answer}");
}

#[test]
fn a_task_has_the_file_of_its_base_and_a_sync_brings_the_new_one() {
    let (host, app) = host("", &[]);
    host.cli(&["task", "new", "t"]).ok();
    app.commit(&[(".leasehold.toml", &format!("{DENY}[limits]\nfile_size = '1KiB'"))]);
    host.sh(&["run", "t"], IS_NARROWED).run().exits(1);
    host.cli(&["sync", "t"]).ok();
    host.sh(&["run", "t"], &format!("{IS_NARROWED} && head -c 2000 /dev/zero >big")).ok();
    host.refused(&["freeze", "t"], "limit");
}

#[test]
fn a_file_that_would_grant_something_makes_no_task() {
    let (host, _) =
        host("[filesystem]\nread = ['/root']\n", &["--setup", "true", "--verify", "true"]);
    let error = host.refused(&["task", "new", "t"], "bad_request").to_string();
    assert!(error.contains(".leasehold.toml:2") && error.contains("only narrow"), "{error}");
}

#[test]
fn its_allow_list_opens_no_host_that_the_workspace_does_not() {
    let (host, _) = host("[network]\nallow = ['example.invalid:80']\n", &[]);
    let status =
        host.sh(&["run", "t"], "curl -so /dev/null -w '%{http_code}' http://example.invalid").ok();
    assert_eq!(status, "403");
}
