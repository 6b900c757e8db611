//! Registering workspaces, and picking one.

use std::fs;
use std::process::Command;

use leasehold_tests::{Host, Repo, Run, git};
use serde_json::{Value, json};

fn add(host: &Host, name: &str, repo: &Repo) {
    host.cli(&["workspace", "add", name, "--repo", repo.source()]).ok();
}

/// One field of each repository.
fn each<'a>(workspace: &'a Value, field: &str) -> Vec<&'a str> {
    let repositories = workspace["repositories"].as_array().expect("a list");
    repositories.iter().map(|repository| repository[field].as_str().expect(field)).collect()
}

#[test]
fn a_repository_is_named_for_the_last_part_of_its_path_unless_given_a_name() {
    let host = Host::default();
    for name in ["plain", "slash", "dot", "url", "x=y"] {
        host.repo(name, &[("f", &format!("{name}\n"))]);
    }
    git(host.folder(), &["clone", "--quiet", "--bare", "plain", "bare.git"]).ok();
    let url = format!("file://{}/url", host.folder().display());
    let repos = ["plain", "./slash/", "dot/.git", "bare.git", &url, "--repo", "named=./x=y"];
    host.cli(&["workspace", "add", "w", "--repo"]).args(repos).ok();

    let listed = host.json(&["workspace", "list"]);
    assert_eq!(each(&listed[0], "name"), ["bare", "dot", "named", "plain", "slash", "url"]);
    // From another folder, so that a source that was kept as a relative path would be lost.
    let seen = host.sh(&["run", "t"], "cat */f").current_dir("/").ok();
    assert_eq!(seen, "plain\ndot\nx=y\nplain\nslash\nurl");
}

#[test]
fn base_names_the_branch_that_tasks_start_from() {
    let host = Host::default();
    let app = host.repo("app", &[("f", "main\n")]);
    app.sh(
        "git switch -qc release/1 && echo release >f && git commit -qam r && git switch -q main",
    );
    let added = host.json(&["workspace", "add", "w", "--repo", "app", "--base", "release/1"]);
    assert_eq!(each(&added, "base"), ["release/1"]);
    assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "release");
    assert_eq!(host.status("t")["repositories"][0]["base"], app.git(&["rev-parse", "release/1"]));
}

#[test]
fn a_file_gives_the_settings_with_paths_from_its_own_folder_and_is_read_once() {
    let host = Host::default();
    host.repo("conf/app", &[("f", "app\n")]).git(&["branch", "stable"]);
    let policy = "version = 1\nextends = ['default']\n[environment]\nset = { FROM = 'policy' }\n";
    host.file("conf/policy.toml", policy);
    host.file(
        "conf/w.toml",
        "name = 'w'\nrepos = ['lib=app']\nbase = 'stable'\npolicy = 'policy.toml'
         verify = 'pwd; echo $FROM'\n",
    );
    let added = host.json(&["workspace", "add", "--file", "conf/w.toml"]);
    assert_eq!(added["name"], "w");
    assert_eq!([each(&added, "name"), each(&added, "base")], [["lib"], ["stable"]]);
    let other = host.json(&["workspace", "add", "x", "--file", "conf/w.toml", "--base", "main"]);
    assert_eq!((&other["name"], each(&other, "base")), (&json!("x"), vec!["main"]));

    host.file("conf/policy.toml", "spoilt");
    host.file("conf/w.toml", "spoilt");
    host.cli(&["shutdown"]).ok();
    host.cli(&["-w", "w", "task", "new", "t"]).ok();
    host.cli(&["-w", "w", "freeze", "t"]).ok();
    assert_eq!(host.cli(&["-w", "w", "verify", "t"]).ok(), "/workspace/lib\npolicy");
}

#[test]
fn repeating_add_changes_nothing_and_other_settings_are_refused() {
    let (host, app) = Host::with_app(&[], &["--verify", "true"]);
    host.repo("other", &[]);
    host.sh(&["run", "t"], "echo work >f").ok();
    let before = host.json(&["workspace", "list"]);

    let again = host.json(&["workspace", "add", "w", "--repo", app.source(), "--verify", "true"]);
    assert_eq!(again, before[0]);
    host.refused(&["workspace", "add", "w", "--repo", "app"], "conflict");
    host.refused(&["workspace", "add", "w", "--repo", "app=other", "--verify", "true"], "conflict");
    assert_eq!(host.json(&["workspace", "list"]), before);
    assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "work");
}

#[test]
fn a_refused_workspace_leaves_nothing() {
    let host = Host::default();
    host.repo("app", &[("sub/f", "f\n")]);
    host.repo("twin/app", &[]);
    // Its refs can be listed, so it fails only once the others are being cloned.
    host.repo("torn", &[("f", "lost\n")])
        .sh("rm .git/objects/$(git rev-parse :f | sed 's|..|&/|')");
    fs::create_dir(host.folder().join("folder")).unwrap();
    host.file("unknown.toml", "repos = ['app']\ncolour = 'red'\n");
    host.file("empty.toml", "");
    host.file("policy.toml", "version = ");

    let cases: &[(&[&str], &str)] = &[
        (&["a/b", "--repo", "app"], "bad_request"),
        (&["w", "--repo", "a..b=app"], "bad_request"),
        (&["w", "--repo", "app", "twin/app"], "bad_request"),
        (&["w", "--repo", "app", "missing"], "not_found"),
        (&["w", "--repo", "app", "folder"], "not_found"),
        (&["w", "--repo", "app/sub"], "not_found"),
        (&["w", "--repo", "app", "torn"], "not_found"),
        (&["w", "--repo", "app", "--base", "missing"], "not_found"),
        (&["w", "--repo", "app", "--verify", " "], "bad_request"),
        (&["w", "--repo", "app", "--policy", "policy.toml"], "bad_request"),
        (&["w", "--file", "unknown.toml"], "bad_request"),
        (&["w", "--file", "empty.toml"], "bad_request"),
        (&["w", "--file", "missing.toml"], "bad_request"),
    ];
    for (args, code) in cases {
        println!("{args:?}");
        host.refused(&[&["workspace", "add"], *args].concat(), code);
        assert_eq!(host.json(&["workspace", "list"]), json!([]));
        let left = fs::read_dir(host.root().join("git"));
        assert_eq!(left.map_or(0, Iterator::count), 0);
    }
    host.cli(&["workspace", "add", "w"]).run().exits(2);
    host.cli(&["workspace", "add", "w", "--repo", "app"]).ok();
    assert!(host.root().join("git/w").exists());
}

/// The workspace in which `leasehold ARGS task new` lands, once `adjust` has had its say.
fn picked(host: &Host, args: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) -> Value {
    let printed = adjust(host.cli(args).args(["--json", "task", "new", "t"])).ok();
    serde_json::from_str::<Value>(&printed).expect("JSON")["workspace"].clone()
}

#[test]
fn the_workspace_is_the_flags_then_the_variables_then_the_folders_then_the_only_one() {
    let host = Host::default();
    let [one, two] = ["app", "app2"].map(|name| host.repo(name, &[("deep/f", "")]));
    host.refused(&["task", "new", "t"], "not_found");
    add(&host, "one", &one);
    assert_eq!(picked(&host, &[], |cli| cli.current_dir("/")), "one");

    add(&host, "two", &two);
    let error = host.refused(&["task", "new", "t"], "bad_request");
    assert!(error["hint"].as_str().unwrap().contains("one, two"), "{error}");
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(&one.path)), "one");
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(two.path.join("deep"))), "two");
    let variable = "LEASEHOLD_WORKSPACE";
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(&one.path).env(variable, "two")), "two");
    assert_eq!(picked(&host, &["-w", "one"], |cli| cli.env(variable, "two")), "one");
    host.refused(&["-w", "three", "task", "new", "t"], "not_found");
}

#[test]
fn of_nested_sources_the_folder_belongs_to_the_innermost() {
    let host = Host::default();
    let (outer, inner) = (host.repo("outer", &[]), host.repo("outer/inner", &[]));
    add(&host, "outer", &outer);
    add(&host, "inner", &inner);
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(&outer.path)), "outer");
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(&inner.path)), "inner");
}

#[test]
fn a_linked_worktree_belongs_to_the_workspace_of_its_repository() {
    let (host, app) = Host::with_app(&[], &[]);
    add(&host, "other", &host.repo("other", &[]));
    app.git(&["worktree", "add", "--quiet", "../linked"]);
    assert_eq!(picked(&host, &[], |cli| cli.current_dir(host.folder().join("linked"))), "w");
}

#[test]
fn two_workspaces_of_one_source_share_no_task() {
    let (host, app) = Host::with_app(&[], &[]);
    add(&host, "x", &app);
    host.sh(&["-w", "w", "run", "t"], "touch of-w").ok();
    host.refused(&["-w", "x", "status", "t"], "not_found");
    host.cli(&["-w", "w", "freeze", "t"]).ok();
    assert_eq!(host.sh(&["-w", "x", "run", "t"], "touch of-x; ls").ok(), "of-x");
    host.cli(&["--json", "freeze", "t"]).current_dir(&app.path).run().refused("bad_request");
}
