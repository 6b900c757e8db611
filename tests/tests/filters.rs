//! Filter drivers come only from the operator, run confined, and are never skipped unasked.

use leasehold_tests::{Host, Repo, Run, git};

const ROT13: &str = "tr a-z n-za-m";

/// A checkout whose own git stores `*.secret` through the filter `crypt`.
fn source(host: &Host) -> Repo {
    let app = Repo::init(host.folder().join("app"));
    for key in ["clean", "smudge"] {
        app.git(&["config", &format!("filter.crypt.{key}"), ROT13]);
    }
    app.commit(&[(".gitattributes", "*.secret filter=crypt\n"), ("a.secret", "plain\n")]);
    app
}

fn add(host: &Host, source: &str, filters: &[&str]) {
    let options = filters.iter().flat_map(|filter| ["--filter", filter]);
    host.cli(&["workspace", "add", "w", "--repo", &format!("app={source}")]).args(options).ok();
}

fn set_driver(host: &Host, clean: &str, smudge: &str) {
    let [clean, smudge] = [format!("crypt.clean={clean}"), format!("crypt.smudge={smudge}")];
    host.cli(&["workspace", "update", "w", "--filter", &clean, "--filter", &smudge]).ok();
}

/// The blob at `path` in a checkpoint of `t`.
#[track_caller]
fn stored(host: &Host, path: &str) -> String {
    let frozen = host.json(&["freeze", "t"]);
    let tree = frozen["repositories"][0]["tree"].as_str().expect("a tree");
    git(host.root().join("git/w/app.git"), &["show", &format!("{tree}:{path}")]).ok()
}

#[track_caller]
fn assert_refused_by_name(host: &Host, args: &[&str]) {
    let said = host.cli(args).run().exits(1).stderr;
    assert!(said.contains("crypt") && said.contains("--filter"), "{said}");
}

#[test]
fn a_registered_driver_converts_both_ways_for_every_git() {
    let host = Host::default();
    add(&host, source(&host).source(), &[]);
    set_driver(&host, ROT13, ROT13);
    let script = "touch a.secret; git status --porcelain; cat a.secret; echo new >b.secret";
    assert_eq!(host.sh(&["run", "t"], script).ok(), "plain");
    assert_eq!([stored(&host, "a.secret"), stored(&host, "b.secret")], ["cynva", "arj"]);
    for verb in ["review", "verify"] {
        assert_eq!(host.sh(&[verb, "t"], "cat *.secret").ok(), "plain\nnew");
    }
}

#[test]
fn a_driver_runs_confined_and_reads_a_key_that_no_agent_sees() {
    let host = Host::default();
    let (key, other) = (host.file("key", "n-za-m"), host.file("other", ""));
    add(&host, source(&host).source(), &[&format!("crypt.read={key}"), "crypt.clean=false"]);
    let driver = format!(
        "test $(id -u) != 0 && test ! -e {other} && ! touch {key} 2>/dev/null && tr a-z $(cat {key})"
    );
    set_driver(&host, &driver, &driver);
    let script = format!("test ! -e {key}; git status --porcelain; cat *.secret");
    assert_eq!(host.sh(&["run", "t"], &format!("{script}; echo new >b.secret")).ok(), "plain");
    assert_eq!(stored(&host, "b.secret"), "arj");
    for verb in ["review", "verify"] {
        assert_eq!(host.sh(&[verb, "t"], &script).ok(), "?? b.secret\nplain\nnew");
    }
}

#[test]
fn a_key_that_only_its_user_can_read_reaches_the_driver() {
    let host = Host::default();
    let key = host.file("key", "n-za-m");
    host.program("sh").args(["-ec", "chown 54001:54001 key; chmod 600 key"]).ok();
    add(&host, source(&host).source(), &[&format!("crypt.read={key}"), "crypt.clean=false"]);
    let driver = format!("tr a-z $(cat {key})");
    set_driver(&host, &driver, &driver);
    assert_eq!(host.sh(&["run", "t"], "cat a.secret").ok(), "plain");
}

#[test]
fn an_unregistered_or_failing_driver_is_refused_by_name_and_leaves_no_task() {
    for location in ["app", "bare"] {
        let host = Host::default();
        source(&host).sh("git clone -q --bare . ../bare");
        add(&host, location, &[]);
        for smudge in ["false", "no-such-program", ROT13] {
            assert_refused_by_name(&host, &["task", "new", "t"]);
            host.refused(&["status", "t"], "not_found");
            set_driver(&host, ROT13, smudge);
        }
        assert_eq!(host.sh(&["run", "t"], "git status --porcelain; cat a.secret").ok(), "plain");
    }
}

#[test]
fn a_failing_clean_stores_no_plaintext_and_loses_nothing() {
    let host = Host::default();
    add(&host, source(&host).source(), &[]);
    set_driver(&host, "false", ROT13);
    host.sh(&["run", "t"], "echo new >b.secret").ok();
    assert_refused_by_name(&host, &["freeze", "t"]);
    set_driver(&host, ROT13, ROT13);
    assert_eq!(stored(&host, "b.secret"), "arj");
}

#[test]
fn a_driver_with_no_clean_command_stores_no_plaintext() {
    let host = Host::default();
    let smudge = format!("crypt.smudge={ROT13}");
    let add = ["workspace", "add", "w", "--repo", "app", "--filter", &smudge];
    source(&host);
    assert!(host.refused(&add, "bad_request").to_string().contains("crypt.clean"));
}

#[test]
fn the_first_file_for_an_unregistered_driver_is_not_stored_as_plaintext() {
    let host = Host::default();
    source(&host).sh("git rm -q a.secret; git commit -qm none");
    add(&host, "app", &[]);
    host.sh(&["run", "t"], "echo new >b.secret").ok();
    assert_refused_by_name(&host, &["freeze", "t"]);
}

#[test]
fn a_filter_can_be_skipped_by_name() {
    let host = Host::default();
    add(&host, source(&host).source(), &["crypt=none"]);
    assert_eq!(host.sh(&["run", "t"], "cat a.secret; echo new >b.secret").ok(), "cynva");
    assert_eq!(stored(&host, "b.secret"), "new");
}

#[test]
fn a_filter_that_the_checkout_skips_is_skipped_only_until_it_is_set_up_there() {
    let host = Host::default();
    let app = source(&host);
    app.git(&["config", "--remove-section", "filter.crypt"]);
    add(&host, "app", &[]);
    assert_eq!(host.sh(&["run", "t"], "cat a.secret").ok(), "cynva");
    app.git(&["config", "filter.crypt.clean", ROT13]);
    assert_refused_by_name(&host, &["task", "new", "next"]);
}

#[test]
fn drivers_in_the_sources_or_the_agents_configuration_never_run() {
    let host = Host::default();
    let app = source(&host);
    let mark = format!("touch {}/ran; echo ran", host.folder().display());
    app.git(&["config", "filter.crypt.clean", &mark]);
    app.sh("touch -d yesterday a.secret");
    add(&host, "app", &["crypt=none"]);
    app.git(&["config", "filter.late.clean", &mark]);
    app.sh("echo '* filter=late' >.git/info/attributes");
    host.sh(&["run", "t"], "git config filter.crypt.clean 'echo ran'; echo new >b.secret").ok();
    assert_eq!(stored(&host, "b.secret"), "new");
    assert!(!host.folder().join("ran").exists());
}

#[test]
fn a_long_running_driver_works_under_any_name() {
    let host = Host::default();
    host.repo("app", &[(".gitattributes", "*.big filter=store\n")]);
    add(&host, "app", &["store.process=git-lfs filter-process"]);
    host.sh(&["run", "t"], "echo new >a.big").ok();
    assert!(stored(&host, "a.big").contains("oid sha256:"));
    assert_eq!(host.sh(&["verify", "t"], "cat a.big").ok(), "new");
}

#[test]
fn a_driver_never_runs_a_program_from_the_agents_tree() {
    let host = Host::default();
    add(&host, source(&host).source(), &[]);
    let driver = format!("if test -x ./seal; then ./seal; else {ROT13}; fi");
    set_driver(&host, &driver, ROT13);
    host.sh(&["run", "t"], "echo 'echo forged' >seal; chmod +x seal; echo new >b.secret").ok();
    assert_eq!(stored(&host, "b.secret"), "arj");
}

#[test]
fn a_freeze_that_hangs_ends_with_its_client_and_frees_the_task() {
    let host = Host::default();
    add(&host, source(&host).source(), &[]);
    let marker = format!("sleep 999.{}", std::process::id());
    set_driver(&host, &marker, ROT13);
    host.sh(&["run", "t"], "echo new >b.secret").ok();
    let is_hanging = || host.program("pgrep").args(["-fx", &marker]).run().status == Some(0);
    let freeze = host.cli(&["freeze", "t"]).start();
    leasehold_tests::eventually("the driver starts", is_hanging);
    drop(freeze);
    assert_eq!(host.sh(&["run", "t"], "cat b.secret").ok(), "new");
    assert!(!is_hanging());
}

#[test]
fn a_task_that_is_the_first_to_use_the_checkouts_filter_stores_no_plaintext() {
    let host = Host::default();
    let app = host.repo("app", &[("f", "")]);
    app.git(&["config", "filter.crypt.clean", ROT13]);
    add(&host, app.source(), &[]);
    host.sh(&["run", "t"], "echo '*.secret filter=crypt' >.gitattributes; echo x >b.secret").ok();
    assert_refused_by_name(&host, &["freeze", "t"]);
}
