//! Setup runs once, and its output makes every copy warm without ever faking a pass.

use leasehold_tests::{Host, Repo, Run};

const FILES: &[(&str, &str)] = &[(".gitignore", "out/\n"), ("deps.lock", "1\n"), ("f", "base\n")];
/// `out/id` tells one run from another.
const SETUP: &str =
    "mkdir out && cat /proc/sys/kernel/random/uuid >out/id && grep '[0-9]' deps.lock >out/deps";

/// Runs `script` in the task, and freezes it.
fn change(host: &Host, task: &str, script: &str) -> String {
    host.sh(&["run", task], script).ok();
    host.freeze(task)
}

fn id(host: &Host, mode: &str, task: &str) -> String {
    host.sh(&[mode, task], "cat out/id").ok()
}

#[test]
fn setup_runs_once_for_racing_tasks_and_their_verify_copies() {
    let (host, _app) = Host::with_app(FILES, &["--setup", SETUP]);
    let racing = ["a", "b", "c"].map(|task| host.sh(&["run", task], "cat out/id").start());
    let ids = racing.map(|mut task| task.line());
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    host.cli(&["shutdown"]).ok();
    change(&host, "t", r#"test -z "$(git status --porcelain)"; echo edited >f"#);
    assert_eq!(id(&host, "verify", "t"), ids[0]);
    assert_eq!(host.sh(&["review", "t"], "ls").ok(), "deps.lock\nf");
}

#[test]
fn setup_is_sandboxed() {
    let host = Host::default();
    let (app, secret) = (host.repo("app", FILES), host.file("secret", ""));
    let setup = format!("test $(id -u) != 0 && test ! -e {secret} && test ! -w /usr && {SETUP}");
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--setup", &setup]).ok();
    id(&host, "run", "t");
}

#[test]
fn a_failed_setup_fails_the_task_with_its_output_until_a_retry_works() {
    let (host, app) = Host::with_app(FILES, &["--setup", "echo said; cat missing"]);
    let error = host.refused(&["task", "new", "t"], "setup_failed");
    assert!(error["message"].as_str().unwrap().contains("said\ncat: missing"), "{error}");
    assert_eq!(host.status("t")["stage"], "failed");
    host.refused(&["run", "t", "--", "true"], "setup_failed");
    host.refused(&["freeze", "t"], "setup_failed");
    app.commit(&[("missing", "")]);
    assert_eq!(host.json(&["task", "new", "t"])["stage"], "implementing");
}

#[test]
fn only_a_base_that_changes_an_input_has_setup_run_again() {
    let (host, app) = Host::with_app(FILES, &["--setup", "sh tools/prepare"]);
    app.commit(&[("tools/prepare", SETUP)]);
    let first = id(&host, "run", "first");
    app.commit(&[("f", "moved\n")]);
    assert_eq!(id(&host, "run", "moved"), first);
    app.commit(&[("deps.lock", "2\n")]);
    assert_eq!(host.sh(&["run", "locked"], "cat out/deps").ok(), "2");
    app.commit(&[("tools/prepare", "mkdir out; echo other >out/id")]);
    assert_eq!(id(&host, "run", "scripted"), "other");
    assert_eq!(id(&host, "run", "first"), first);
}

#[test]
fn a_checkpoint_whose_setup_fails_does_not_pass() {
    let (host, _app) = Host::with_app(FILES, &["--setup", SETUP, "--verify", "true"]);
    let digest = change(&host, "t", "echo broken >deps.lock");
    assert!(host.cli(&["verify", "t"]).run().exits(1).stderr.contains("setup failed"));
    host.cli(&["approve", "t", "--checkpoint", &digest]).ok();
    host.refused(&["commit", "t", "-m", "x"], "gate_unmet");
}

#[test]
fn setup_that_edits_tracked_files_changes_no_tree() {
    let setup = format!(
        "{SETUP}; echo setup >f; rm gone; echo loose >>.gitignore; touch loose
         mkdir own sub; echo '*' >own/.gitignore; echo x >sub/.gitignore; touch own/x sub/x"
    );
    let (host, app) = Host::with_app(FILES, &["--setup", &setup]);
    app.commit(&[("gone", "")]);
    let look = "cat f; echo * own/*; git status --porcelain";
    let seen = "base\ndeps.lock f gone out own own/x";
    assert_eq!(host.sh(&["run", "t"], look).ok(), seen);
    host.freeze("t");
    assert_eq!(host.cli(&["diff", "t"]).ok(), "");
    // Nor when it runs again for a checkpoint.
    change(&host, "locked", "echo 2 >deps.lock");
    assert_eq!(host.sh(&["verify", "locked"], look).ok(), format!("{seen}\n M deps.lock"));
}

#[test]
fn output_that_is_no_longer_ignored_is_captured_as_git_would() {
    let setup = format!("{SETUP}; mkdir out/deep; touch out/deep/x out/deep/y.log");
    let (host, _app) = Host::with_app(FILES, &["--setup", &setup]);
    let script = "echo '*.log' >.gitignore; rm out/id; git add -A; git write-tree";
    let tree = host.sh(&["run", "t"], script).ok();
    assert_eq!(host.json(&["freeze", "t"])["repositories"][0]["tree"], tree);
}

#[test]
fn one_setup_serves_several_repositories() {
    let host = Host::default();
    let [app, lib] = ["app", "lib"].map(|name| host.repo(name, FILES));
    let setup = "mkdir app/out lib/out; cp lib/deps.lock app/out/v; cp app/f lib/out/v";
    host.cli(&["workspace", "add", "w", "--setup", setup, "--repo", app.source(), lib.source()])
        .ok();
    assert_eq!(host.sh(&["run", "t"], "cat */out/v").ok(), "1\nbase");
    change(&host, "t", "echo 2 >lib/deps.lock");
    assert_eq!(host.sh(&["verify", "t"], "cat */out/v").ok(), "2\nbase");
}

#[test]
fn a_new_setup_or_verify_command_voids_old_evidence() {
    let (host, _app) = Host::with_app(FILES, &["--setup", SETUP, "--verify", "true"]);
    let digest = change(&host, "t", "echo edited >f");
    host.cli(&["approve", "t", "--checkpoint", &digest]).ok();
    host.cli(&["verify", "t"]).ok();
    for (option, command, said) in
        [("--verify", "cat out/deps", "1"), ("--setup", "mkdir out; echo new >out/deps", "new")]
    {
        host.cli(&["workspace", "update", "w", option, command]).ok();
        host.refused(&["commit", "t", "-m", "x"], "gate_unmet");
        assert_eq!(host.cli(&["verify", "t"]).ok(), said);
    }
    assert_eq!(host.sh(&["run", "next"], "cat out/deps").ok(), "new");
    assert_eq!(host.status("t")["verify"]["status"], 0);
}

/// A workspace that depends on version 1 of a package. `v2` has the manifests for version 2.
fn npm() -> Host {
    let host = Host::default();
    let app = host.repo("app", &[(".gitignore", "node_modules/\n")]);
    app.sh(r#"export HOME=$PWD/.. npm_config_update_notifier=false; mkdir package v2
        for v in 2 1; do
            echo '{"name": "dep", "version": "'$v'.0.0"}' >package/package.json
            echo "console.log($v)" >package/index.js; tar czf dep$v.tgz package
            echo '{"name": "app", "dependencies": {"dep": "file:dep'$v'.tgz"}}' >package.json
            npm install --offline --no-audit --package-lock-only
            test $v = 1 || mv package*.json v2
        done; rm -r package"#);
    app.commit(&[]);
    host.cli(&["workspace", "add", "w", "--repo", app.source()])
        .args(["--setup", "npm ci --offline --no-audit", "--verify", "node node_modules/dep"])
        .ok();
    host
}

#[test]
fn ten_tasks_share_one_node_modules() {
    let host = npm();
    for task in 0..10 {
        host.sh(&["run", &format!("t{task}")], "grep -q 1 node_modules/dep/index.js").ok();
    }
    let found = host.program("find").args(["root", "-name", "node_modules"]).ok();
    assert_eq!(found.lines().count(), 1, "{found}");
}

#[test]
fn verify_has_the_dependencies_of_the_checkpoints_lock_file_and_no_doctored_ones() {
    let host = npm();
    let doctor = "echo 'console.log(9)' >node_modules/dep/index.js";
    change(&host, "upgraded", &format!("cp v2/* .; {doctor}"));
    assert_eq!(host.cli(&["verify", "upgraded"]).ok(), "2");
    change(&host, "doctored", doctor);
    assert_eq!(host.cli(&["verify", "doctored"]).ok(), "1");
    change(&host, "swapped", "echo junk >dep1.tgz");
    assert!(host.cli(&["verify", "swapped"]).run().stderr.contains("setup failed"));
}

/// `source` holds the word `good`, which the workspace's verify command builds in and prints.
/// `other` is the same with `evil`.
fn never_passes_on_stale_output(host: &Host, app: &Repo, source: &str) {
    let word = |word: &str| format!("sed -i -E 's/good|evil/{word}/' {source}");
    let verified = |task: &str, script: &str| {
        // The writer's own build, and its times, have no say.
        change(host, task, &format!("{script}; touch -chd 2001-01-01 {source}"));
        let ran = host.cli(&["verify", task]).run();
        host.cli(&["back", task]).ok();
        if ran.status == Some(0) { ran.stdout.trim().to_owned() } else { "failed".into() }
    };
    assert_eq!(verified("t", "true"), "good");
    assert_eq!(verified("t", &word("evil")), "evil");
    assert_eq!(verified("t", &word("good")), "good", "a revert");
    assert_eq!(verified("t", &word("evil")), "evil", "an older checkpoint");
    assert_eq!(verified("t", &format!("rm {source}")), "failed");
    assert_eq!(verified("t", &format!("ln -sr other {source}")), "evil", "a link to an old file");

    app.sh(&format!("{}; git commit -qam broken", word("evil")));
    assert_eq!(verified("moved", "true"), "evil");
    assert_eq!(verified("moved", &word("good")), "good");
    app.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(verified("reverted", "true"), "good");
    assert_eq!(verified("reverted", &word("evil")), "evil");
    app.sh(&format!("git rm -q {source}; git commit -qm removed"));
    let removed = host.cli(&["task", "new", "removed"]).run();
    assert!(removed.stderr.contains("setup failed") || verified("removed", "true") == "failed");
}

#[test]
fn make_never_passes_on_stale_output() {
    let makefile = "built: $(wildcard *.in)\n\tcat word.in >built\n";
    let files =
        [(".gitignore", "built"), ("Makefile", makefile), ("word.in", "good"), ("other", "evil")];
    let (host, app) =
        Host::with_app(&files, &["--setup", "make", "--verify", "make -s && cat built"]);
    never_passes_on_stale_output(&host, &app, "word.in");
}

#[test]
fn make_never_passes_on_output_from_before_the_clock_was_set_back() {
    let files =
        [(".gitignore", "built"), ("Makefile", "built: in\n\tcp in built\n"), ("in", "good")];
    let (host, _app) =
        Host::with_app(&files, &["--setup", "make", "--verify", "make -s; cat built"]);
    host.cli(&["task", "new", "t"]).ok();
    host.cli(&["shutdown"]).ok();
    host.shell("find root/state/layers/w/app/setup-* -exec touch -d tomorrow {} +");
    host.write("t", "printf evil >in");
    host.freeze("t");
    assert_eq!(host.cli(&["verify", "t"]).ok(), "evil");
}

#[test]
fn cargo_never_passes_on_stale_output() {
    let cargo = std::fs::canonicalize(env!("CARGO")).unwrap();
    let toolchain = cargo.ancestors().nth(2).unwrap().display();
    let host = Host::default();
    let policy = format!(
        "version = 1\nfilesystem.read = ['{toolchain}']
         environment.set.PATH = '{toolchain}/bin:/usr/bin:/bin'"
    );
    let app = host.repo(
        "app",
        &[
            (".gitignore", "target\nCargo.lock"),
            ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'"),
            ("src/main.rs", r#"fn main() { print!(include_str!("word")) }"#),
            ("src/word", "good"),
            ("other", "evil"),
        ],
    );
    host.cli(&["workspace", "add", "w", "--repo", app.source()])
        .args(["--policy", &host.file("policy.toml", &policy)])
        .args(["--setup", "cargo build --offline", "--verify", "cargo run --offline"])
        .ok();
    change(&host, "warm", "rm other; echo text >README");
    assert!(!host.cli(&["verify", "warm"]).run().exits(0).stderr.contains("Compiling"));
    change(&host, "orphan", "rm src/main.rs; touch src/lib.rs");
    host.sh(&["verify", "orphan"], "cargo build --offline; target/debug/app").run().exits(127);
    never_passes_on_stale_output(&host, &app, "src/word");
}

#[test]
fn setups_output_never_hides_a_tracked_file_from_verify() {
    let files = [(".gitignore", "/out\n"), ("make.sh", "mkdir out\n"), ("t/check", "exit 1\n")];
    let (host, _app) = Host::with_app(&files, &["--setup", "sh make.sh", "--verify", "sh t/check"]);
    let swap = "mkdir out; echo exit 0 >out/check; rm -rf t; ln -s out t";
    host.sh(&["run", "t"], &format!("echo /t >>.gitignore; echo '{swap}' >make.sh")).ok();
    host.freeze("t");
    host.cli(&["verify", "t"]).run().exits(1);
}

#[test]
fn a_file_that_is_removed_from_one_repository_outdates_what_another_built_from_it() {
    let host = Host::default();
    let (top, lib) =
        (host.repo("top", &[(".gitignore", "out\n")]), host.repo("lib", &[("a", ""), ("b", "")]));
    let commands = ["--setup", "ls lib >top/out", "--verify", "grep -qx b top/out"];
    host.cli(&["workspace", "add", "w", "--repo", top.source(), lib.source()]).args(commands).ok();
    host.sh(&["run", "t"], "rm lib/b").ok();
    host.freeze("t");
    host.cli(&["verify", "t"]).run().exits(1);
}
