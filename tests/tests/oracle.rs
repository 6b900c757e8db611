//! Random file operations give the tree that git gives for a plain folder.
//!
//! `LEASEHOLD_CASES` sets how many sequences each test tries, and `LEASEHOLD_SEED` which. A failure
//! prints the shortest sequence found, as shell commands.

use std::cell::Cell;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{env, fs};

use leasehold_tests::{Host, Repo, Run, git};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

/// The oracle would renormalise a file that nobody touched, where a checkpoint must not. So any file
/// that an attribute could change is in `out/b`, whose own attributes overrule the rest.
const BASE: &str = r#"
    mkdir -p a/b/c b/a out/b
    for file in f g a/f a/g a/b/f a/b/g a/b/c/f b/f b/a/f out/f out/b/f x.log a/x.log; do
        printf '%s $Id$\n' $file >$file
    done
    printf 'dos\r\n' >out/b/g
    chmod +x g
    ln -s a link
    printf 'out/\n*.log\n' >.gitignore
    printf '!x.log\n' >a/.gitignore
    printf 'f text\n' >b/.gitattributes
    printf 'f text eol=crlf -ident\ng -text\n' >out/b/.gitattributes
    git add -Af && git commit -qm base
"#;

/// Puts every kind of entry into the second layer, and leaves some folders to the first alone.
const MOVE: &str = r#"
    rm -r a/b/c b/a a/g link x.log
    echo 'was a folder' >b/a
    mkdir a/g new && echo 'was a file' >a/g/f && echo new >new/f
    echo moved >>f
    chmod -x g
    printf 'f text ident\ng -text\n' >out/b/.gitattributes
    git add -Af && git commit -qm moved
"#;

/// Few, so that operations meet. Any of them can become a file, a folder or a symlink.
const FILES: &[&str] = &[
    "f", "g", "n", "link", "x.log", "a/f", "a/g", "a/n", "a/x.log", "a/b/f", "a/b/g", "a/b/c/f",
    "b/f", "b/a/f", "b/x.log", "out/f", "out/n", "out/b/f", "new/f",
];
const FOLDERS: &[&str] =
    &["a", "b", "out", "new", "a/b", "a/b/c", "b/a", "out/b", "a/out", "new/b"];
const RULE_FOLDERS: &[&str] = &[".", "a", "a/b", "b", "out", "new"];
const TEXTS: &[&str] = &["", r"one\n", r"two\r\n", r"mixed\r\nends\n", r"id $Id$\n", r"bin\0\r\n"];
const IGNORES: &[&str] =
    &["*.log", "!*.log", "out/", "!out/", "b", "!b", "/f", "n", "!n", "*", "!*/", "a/**", "**/b/f"];
const ATTRIBUTES: &[&str] =
    &["* text", "* -text", "* text=auto", "f text eol=crlf", "* ident", "b/** text", "g binary"];

/// Hashes every file of the current folder: as git would store it, and then byte for byte. An empty
/// folder would escape both, so those are listed.
const REHASH: &str = r#"
    export GIT_DIR="$(mktemp -d)" GIT_WORK_TREE=.
    git init -q --template=
    git add -Af && git write-tree
    mkdir "$GIT_DIR/info" && echo '* -text -ident' >"$GIT_DIR/info/attributes"
    rm -f "$GIT_DIR/index" && git add -Af && git write-tree
    find . -mindepth 1 -type d -empty
    rm -rf "$GIT_DIR"
"#;

/// Not root, so that a mode stops on the plain copy what it stops in a sandbox.
const NOBODY: u32 = 65534;

#[derive(Clone, Debug)]
enum Step {
    Do(String),
    NewLease,
    FreezeAndBack,
}

fn operation() -> impl Strategy<Value = String> {
    let (file, folder) = (|| select(FILES), || select(FOLDERS));
    let path = || prop_oneof![file(), folder()];
    let make = |path: &str| format!("mkdir -p {}", path.rsplit_once('/').map_or(".", |(to, _)| to));
    let rules = |name: &'static str, lines: &'static [&'static str]| {
        let lines = prop::collection::vec(select(lines), 1..3);
        (select(RULE_FOLDERS), lines, select(&[">", ">>"][..])).prop_map(move |(at, lines, how)| {
            format!("printf '{}\\n' {how}{at}/{name}", lines.join("\\n"))
        })
    };
    let rule_file = || {
        (select(RULE_FOLDERS), select(&[".gitignore", ".gitattributes"][..]))
            .prop_map(|(at, name)| format!("{at}/{name}"))
    };
    prop_oneof![
        5 => (file(), select(TEXTS))
            .prop_map(move |(to, text)| format!("{} && printf '{text}' >{to}", make(to))),
        2 => (file(), select(TEXTS)).prop_map(|(to, text)| format!("printf '{text}' >>{to}")),
        2 => file().prop_map(|to| {
            format!("t=$(stat -Lc %y {to}) && printf Z 1<>{to} && touch -d \"$t\" {to}")
        }),
        2 => file().prop_map(|path| format!("rm {path}")),
        2 => path().prop_map(|path| format!("rm -rf {path}")),
        1 => path().prop_map(|path| format!("mkdir -p {path}")),
        2 => (file(), file()).prop_map(|(from, to)| format!("mv -fT {from} {to}")),
        3 => (folder(), path()).prop_map(|(from, to)| format!("mv -fT {from} {to}")),
        3 => (folder(), path()).prop_map(|(from, to)| format!("rm -rf {to} && mv -T {from} {to}")),
        2 => path().prop_map(|path| format!("mv -T {path} away && mv -T away {path}")),
        2 => (folder(), folder())
            .prop_map(|(a, b)| format!("mv -T {a} away && mv -T {b} {a} && mv -T away {b}")),
        3 => path().prop_map(|to| format!("rm -rf {to} && mkdir {to} && echo again >{to}/f")),
        1 => path().prop_map(|to| format!("rm -rf {to} && echo file >{to}")),
        // No target has `..`, so nothing leads out of the tree, wherever it is moved.
        2 => (path(), path()).prop_map(|(from, to)| format!("rm -rf {to} && ln -s {from} {to}")),
        2 => (file(), file()).prop_map(|(from, to)| format!("ln -fT {from} {to}")),
        3 => (select(&["755", "644", "000", "500", "011"][..]), path())
            .prop_map(|(mode, path)| format!("chmod {mode} {path}")),
        4 => rules(".gitignore", IGNORES),
        3 => rules(".gitattributes", ATTRIBUTES),
        1 => rule_file().prop_map(|path| format!("rm {path}")),
        1 => rule_file().prop_map(|path| format!("chmod 000 {path}")),
    ]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        16 => operation().prop_map(Step::Do),
        2 => Just(Step::NewLease),
        1 => Just(Step::FreezeAndBack),
    ];
    prop::collection::vec(step, 1..30)
}

/// The operations among `steps`, each of which prints whether it worked.
fn script(steps: &[Step]) -> String {
    let lines = steps.iter().filter_map(|step| match step {
        Step::Do(line) => Some(format!("({line}) 2>/dev/null && echo done || echo failed\n")),
        _ => None,
    });
    format!("umask 022\n{}", lines.collect::<String>())
}

/// Takes `task` and a plain copy of the base through `steps`, and compares them at every freeze.
fn compare(host: &Host, oracle: &Path, task: &str, steps: &[Step]) -> TestCaseResult {
    let case = tempfile::tempdir_in(host.folder())?;
    let (plain, checkout) = (case.path().join("plain"), case.path().join("checkout"));
    let in_folder = |folder: &Path, args: &[&str]| {
        let mut git = git(folder, args);
        git.env("GIT_DIR", oracle).env("GIT_WORK_TREE", ".");
        git
    };
    let git_in = |folder: &Path, args: &[&str]| in_folder(folder, args).ok();
    let check_out = |folder: &Path, tree: &str| {
        let _ = (fs::remove_dir_all(folder), fs::remove_file(oracle.join("index")));
        fs::create_dir(folder).map(|()| git_in(folder, &["read-tree", "--reset", "-u", tree]))
    };
    let sh = |folder: &Path, script: &str| {
        let mut sh = host.program("sh");
        sh.current_dir(folder).args(["-ec", script]);
        sh
    };
    check_out(&plain, "HEAD")?;
    sh(case.path(), &format!("chmod 755 . && chown -R {NOBODY} plain")).ok();

    for round in steps.split(|step| matches!(step, Step::FreezeAndBack)) {
        for lease in round.split(|step| matches!(step, Step::NewLease)).map(script) {
            let expected = sh(&plain, &lease).uid(NOBODY).gid(NOBODY).ok();
            prop_assert_eq!(host.sh(&["run", task], &lease).ok(), expected, "what worked");
        }
        fs::remove_file(oracle.join("index")).ok();
        git_in(&plain, &["read-tree", "HEAD"]);
        // Git keeps an entry that it cannot reach for a loop of symlinks, though the file is gone.
        if in_folder(&plain, &["add", "-A"]).run().exits(0).stderr.contains("Too many levels") {
            let gone = git_in(&plain, &["ls-files", "--deleted"]);
            in_folder(&plain, &["update-index", "--force-remove"]).args(gone.lines()).ok();
        }
        let tree = git_in(&plain, &["write-tree"]);
        let checkpoint = host.json(&["freeze", task]);
        prop_assert_eq!(&checkpoint["repositories"][0]["tree"], &tree, "the checkpoint's tree");

        // Git's own checkout hashes to `tree`, except where attributes make that impossible.
        check_out(&checkout, &tree)?;
        let reviewed = host.sh(&["review", task], REHASH).ok();
        prop_assert_eq!(reviewed, sh(&checkout, REHASH).ok(), "the review tree");
        host.cli(&["back", task]).ok();
    }
    Ok(())
}

fn setting(name: &str, default: u32) -> u32 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn holds_for_random_steps(host: &Host, app: &Repo, stream: u64) {
    let oracle = host.folder().join("oracle.git");
    git(host.folder(), &["clone", "--quiet", "--bare", app.source(), "oracle.git"]).ok();
    let seed = setting("LEASEHOLD_SEED", 1);
    let mut runner = TestRunner::new(Config {
        cases: setting("LEASEHOLD_CASES", 16),
        rng_seed: RngSeed::Fixed(u64::from(seed) * 2 + stream),
        max_shrink_iters: 200,
        failure_persistence: None,
        ..Config::default()
    });
    let tasks = Cell::new(0);
    let result = runner.run(&steps(), |steps| {
        compare(host, &oracle, &format!("t{}", tasks.replace(tasks.get() + 1)), &steps)
    });
    result.unwrap_or_else(|failure| panic!("with LEASEHOLD_SEED={seed}: {failure}"));
}

fn with_base() -> (Host, Repo) {
    let host = Host::default();
    let app = Repo::init(host.folder().join("app"));
    app.sh(BASE);
    host.cli(&["workspace", "add", "w", "--repo", app.source()]).ok();
    (host, app)
}

#[test]
fn any_operations_on_a_full_base_give_the_oracles_tree() {
    let (host, app) = with_base();
    holds_for_random_steps(&host, &app, 0);
}

#[test]
fn any_operations_on_a_base_that_has_moved_give_the_oracles_tree() {
    let (host, app) = with_base();
    host.cli(&["task", "new", "before"]).ok();
    app.sh(MOVE);
    host.cli(&["task", "new", "after"]).ok();
    // A file that did not move is still the first checkout's: the second is a layer on it.
    let inode = |task| host.sh(&["inspect", task], "stat -c %i a/f").ok();
    assert_eq!(inode("before"), inode("after"));
    holds_for_random_steps(&host, &app, 1);
}
