//! In a large tree, an agent's git learns what has changed from the task's upper.

use leasehold_tests::{Host, Repo, Run};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// What git says as it is set up, and then when it looks at everything with a copy of the index.
const BOTH: &str = r#"git status --porcelain | tr '\n' ' '; echo
    cp "$(git rev-parse --git-path index)" /tmp/index
    GIT_INDEX_FILE=/tmp/index git -c core.fsmonitor=false -c core.untrackedCache=false \
        status --porcelain | tr '\n' ' '; echo"#;

const STEPS: [&str; 24] = [
    "echo $N >>a/f",
    "echo $N >a/sub/new",
    "echo $N >top",
    "mkdir -p b/new/deep; echo $N >b/new/deep/f",
    "rm -f a/sub/new top",
    "rm -f a/f",
    "rm -rf b/new",
    "rm -rf b",
    "rm -rf a/sub; echo $N >a/sub",
    "chmod +x b/sub/f",
    "mv a c",
    "mv c a",
    "mv a swap; mv b a; mv swap b",
    "mv a c; cp -r b a; git add -A; git status; rm -r a; mv c a",
    "mkdir -p a/out; echo $N >a/out/f",
    "git add -f a/out",
    "rm -rf a/out",
    "echo $N >.gitignore",
    "git add -A",
    "git add -A; git commit -qm step",
    "git rm -q --cached b/f",
    "git stash -u",
    "git stash pop",
    "git reset --hard origin/main",
];

fn large() -> (Host, Repo) {
    let host = Host::default();
    let app = Repo::init(host.folder().join("app"));
    app.change(
        "mkdir -p a/sub b/sub many; for it in a b a/sub b/sub; do echo $it >$it/f; done
         echo out >.gitignore; cd many; seq 2000 | xargs touch",
    );
    host.cli(&["workspace", "add", "w", "--repo", app.source()]).ok();
    (host, app)
}

fn agrees(host: &Host, task: &str, steps: &[&str]) {
    let each = steps
        .iter()
        .enumerate()
        .map(|(number, step)| format!("N={number}; ({step}) >/dev/null 2>&1 || :\n{BOTH}\n"));
    let printed = host.write(task, &(each.collect::<String>() + "echo end"));
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines.len(), steps.len() * 2 + 1);
    for (number, said) in lines.chunks_exact(2).enumerate() {
        assert_eq!(said[0], said[1], "after {:?}", &steps[..=number]);
    }
}

/// Of 2,005 files and 6 folders. An older git is not served, and so looks at them all.
#[track_caller]
fn expect_little_effort(host: &Host, task: &str) {
    let trace = host.write(task, "GIT_TRACE2_PERF=/tmp/t git status >/dev/null; cat /tmp/t");
    let [files, folders] = ["sum_lstat:", "opendir:"].map(|name| {
        let counts =
            trace.lines().filter_map(|line| line.split_once(name)?.1.parse::<usize>().ok());
        counts.reduce(|sum, count| sum + count).unwrap_or_else(|| panic!("no {name} in {trace}"))
    });
    let is_served =
        host.write(task, "(echo git version 2.43; git version) | sort -CV && echo yes || :");
    let is_little = files < 5 && folders < 5;
    assert_eq!(
        is_little,
        is_served == "yes",
        "it looked at {files} files and listed {folders} folders"
    );
}

#[test]
fn git_looks_only_at_what_was_touched_also_on_a_moved_base() {
    let (host, app) = large();
    expect_little_effort(&host, "fresh");
    host.write("fresh", "echo edit >>a/f");
    expect_little_effort(&host, "fresh");

    app.change("echo upstream >>b/f; rm a/sub/f");
    expect_little_effort(&host, "moved");
    agrees(&host, "moved", &STEPS);
}

#[test]
fn a_file_that_was_added_and_deleted_shows_though_the_upper_has_no_trace_of_it() {
    let (host, _app) = large();
    let script = "touch -d 2020-01-01 a/new; git add a/new; git status >/dev/null; rm a/new";
    assert_eq!(host.write("t", &format!("{script}; git status --porcelain")), "AD a/new");
}

#[test]
fn folders_that_changed_places_show_though_no_file_was_touched() {
    let (host, _app) = large();
    let seen = host.write("t", "mv a swap; mv b a; mv swap b; git diff --name-only");
    assert_eq!(seen, "a/f\na/sub/f\nb/f\nb/sub/f");
}

#[test]
fn a_linked_worktree_and_each_other_view_see_their_own_changes() {
    let (host, _app) = large();
    let linked =
        "git worktree add -q /tmp/w; cd /tmp/w; touch -d 2020-01-01 a/f; git status >/dev/null
                  echo edit >>a/f; git status --porcelain";
    assert_eq!(host.write("t", linked), " M a/f");
    host.write("t", "echo edit >>b/f; touch a/sub/new");
    let expected = " M b/f\n?? a/sub/new";
    assert_eq!(host.look("t", "git status --porcelain"), expected);
    host.freeze("t");
    for view in ["review", "verify"] {
        assert_eq!(host.sh(&[view, "t"], "git status --porcelain").ok(), expected);
    }
}

#[test]
fn the_layers_that_git_is_shown_cannot_be_written() {
    let (host, _app) = large();
    host.write("t", "echo edit >>a/f");
    for layer in [0, 1] {
        let file = format!("/run/leasehold/changes/app/{layer}/tree/a/f");
        host.write("t", &format!("cat {file}"));
        for attempt in ["chmod 777", "touch", "rm"] {
            let ran = host.sh(&["run", "t"], &format!("{attempt} {file}")).run();
            assert!(ran.stderr.contains("Read-only file system"), "{ran:?}");
        }
    }
}

#[test]
fn git_says_what_it_would_with_no_monitor() {
    let (host, _app) = large();
    let config = ProptestConfig {
        cases: 25,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..ProptestConfig::default()
    };
    let tasks = std::cell::Cell::new(0);
    proptest!(config, |(steps in prop::collection::vec(prop::sample::select(&STEPS[..]), 6..12))| {
        agrees(&host, &format!("t{}", tasks.replace(tasks.get() + 1)), &steps);
    });
}

#[test]
fn no_git_of_the_host_takes_an_untouched_file_for_deleted() {
    let (host, _app) = large();
    let script =
        "for git in /usr/bin/git git; do for _ in $(seq 40); do $git diff HEAD --raw; done; done";
    assert_eq!(host.write("t", script).lines().count(), 0);
}
