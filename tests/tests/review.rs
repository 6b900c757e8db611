//! A reviewer sees all of the checkpoint, sees nothing else, and can change nothing.

use leasehold_tests::{Host, Run};

const FILES: &[(&str, &str)] = &[
    (".gitignore", "*.log\n"),
    ("committed", "old\n"),
    ("staged", "old\n"),
    ("unstaged", "old\n"),
    ("both", "old\n"),
    ("reverted", "old\n"),
    ("deleted", "deleted\n"),
    ("removed", "removed\n"),
    ("uncached", "uncached\n"),
    ("folder/moved", "moved\n"),
    ("binary", "\0old"),
    ("mode", "mode\n"),
];

/// With one author and date, so that the commit has the same id wherever it is made.
const CHANGES: &str = r"
    for role in AUTHOR COMMITTER; do
        export GIT_${role}_NAME=a GIT_${role}_EMAIL=a@b GIT_${role}_DATE='1000000000 +0000'
    done
    echo new >committed && git commit -qam 'by the agent'
    for file in staged both reverted added; do echo staged >$file; git add $file; done
    echo new >unstaged; echo new >both; echo old >reverted; echo new >untracked
    rm deleted; git rm -q removed; git rm -q --cached uncached; git mv folder elsewhere
    printf '\0new' >binary; printf '\0\377' >untracked.bin; chmod +x mode; ln -s mode link
";

const REPORT: &str = "
    git status --porcelain=v2 --untracked-files=all
    git diff --binary; git diff --binary --cached; git diff --binary HEAD
    git log --format='%H %s' --stat
    find . -name .git -prune -o ! -type d -print | sort | xargs cksum
";

#[test]
fn git_tells_a_reviewer_what_it_would_in_a_plain_checkout_of_every_repository() {
    let host = Host::default();
    let repos = ["a", "b"].map(|name| host.repo(name, &[FILES, &[(name, "own\n")]].concat()));
    host.cli(&["workspace", "add", "w", "--repo", "a", "b"]).ok();
    host.sh(&["run", "t"], &format!("for r in a b; do (cd $r; {CHANGES}); done")).ok();
    host.freeze("t");

    for (name, repo) in ["a", "b"].iter().zip(repos) {
        repo.sh(CHANGES);
        let (seen, expected) =
            (host.sh(&["review", "t"], &format!("cd {name}; {REPORT}")).ok(), repo.sh(REPORT));
        assert!(expected.contains("1 MM ") && expected.contains("? untracked.bin"), "{expected}");
        assert_eq!(seen, expected);
    }
}

#[test]
fn a_reviewer_can_diff_against_the_base_branch_after_it_has_moved() {
    let (host, app) = Host::with_app(&[("f", "old\n")], &[]);
    host.sh(&["run", "t"], "echo new >f; git commit -qam mine; git branch -f main").ok();
    app.commit(&[("upstream", "later\n")]);
    host.cli(&["task", "new", "later"]).ok();
    host.freeze("t");
    let script = "git branch --show-current; git log --format=%s main..; git diff --name-only main";
    assert_eq!(host.sh(&["review", "t"], script).ok(), "agent/t\nmine\nf");
}

#[test]
fn a_reviewer_can_change_nothing() {
    let (host, _app) = Host::with_app(&[("base", "base\n"), ("folder/f", "f\n")], &[]);
    host.sh(&["run", "t"], "echo new >new").ok();
    host.freeze("t");
    let state = "find . -printf '%p %m %s %n %T@\n' | sort; cat base new; git status --porcelain";
    let before = host.sh(&["review", "t"], state).ok();

    let writes = [
        "echo x >>$f",
        "truncate -s 0 $f",
        "chmod +x $f",
        "chown $(id -u) $f",
        "touch $f",
        "mv $f other",
        "ln $f other",
        "ln -s $f other",
        "setfattr -n user.note -v x $f",
        "rm -f $f",
        "touch other",
        "mkdir folder/other",
        "git add $f",
        "git branch other",
        "git config a.b c",
    ];
    for script in ["base", "new"].iter().flat_map(|f| writes.map(|write| format!("f={f}; {write}")))
    {
        // The same command works where writing is allowed.
        host.sh(&["verify", "t"], &script).ok();
        let ran = host.sh(&["review", "t"], &script).run();
        assert!(ran.status != Some(0) && ran.stderr.contains("Read-only"), "{script}: {ran:?}");
    }
    host.sh(&["review", "t"], "cp new /tmp/copy; ! ln new /tmp/link").ok();
    assert_eq!(host.sh(&["review", "t"], state).ok(), before);
}

#[test]
fn a_reviewer_sees_nothing_that_the_checkpoint_left_out() {
    let (host, _app) = Host::with_app(&[(".gitignore", "*.log\n")], &[]);
    host.sh(&["run", "t"], "touch kept x.log; mkfifo fifo; mkdir empty").ok();
    host.freeze("t");
    assert_eq!(host.sh(&["inspect", "t"], "ls").ok(), "empty\nfifo\nkept\nx.log");
    assert_eq!(host.sh(&["review", "t"], "ls").ok(), "kept");
}

#[test]
fn review_needs_a_freeze_and_run_needs_it_lifted() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.cli(&["task", "new", "t"]).ok();
    host.refused(&["review", "t", "--", "true"], "not_frozen");
    host.refused(&["back", "t"], "not_frozen");
    host.freeze("t");
    host.sh(&["review", "t"], "exit 3").run().exits(3);
    host.refused(&["run", "t", "--", "true"], "frozen");
    host.refused(&["run", "t", "--takeover", "--", "true"], "frozen");

    let back = host.json(&["back", "t", "-m", "add a test"]);
    assert_eq!([&back["stage"], &back["note"]], ["remediating", "add a test"]);
    assert!(back["checkpoint"].is_null());
    host.refused(&["review", "t", "--", "true"], "not_frozen");
    host.sh(&["run", "t"], "true").ok();
}

#[test]
fn reviewers_run_at_once_and_keep_their_checkpoint_while_the_task_moves_on() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.sh(&["run", "t"], "echo first >f; echo first >unread").ok();
    host.freeze("t");
    let mut reviewers = [(); 3].map(|()| host.sh(&["review", "t"], "cat f - f unread; ls").start());
    reviewers.iter_mut().for_each(|reviewer| assert_eq!(reviewer.line(), "first"));

    host.cli(&["back", "t"]).ok();
    host.sh(&["run", "t"], "echo second >f; rm unread; touch g").ok();
    host.freeze("t");
    assert_eq!(host.sh(&["review", "t"], "cat f; ls").ok(), "second\nf\ng");
    for mut reviewer in reviewers {
        assert_eq!(reviewer.finish().exits(0).stdout, "first\nfirst\nf\nunread\n");
    }
}

#[test]
fn what_is_reviewed_tested_and_committed_is_the_checkpoint_and_not_the_live_tree() {
    let (host, _app) = Host::with_app(&[], &["--verify", "grep -x frozen f"]);
    host.sh(&["run", "t"], "echo frozen >f").ok();
    let digest = host.freeze("t");
    host.cli(&["shutdown"]).ok();
    let live = host.root().join("state/tasks/w/t/app/upper/tree/f");
    std::fs::write(live, "changed\n").unwrap();

    assert_eq!(host.sh(&["inspect", "t"], "cat f").ok(), "changed");
    assert_eq!(host.sh(&["review", "t"], "cat f").ok(), "frozen");
    assert!(host.cli(&["diff", "t"]).ok().ends_with("\n+frozen"));
    host.cli(&["verify", "t"]).ok();
    host.cli(&["approve", "t", "--checkpoint", &digest]).ok();
    let status = host.json(&["commit", "t", "-m", "done"]);
    let git_dir = status["repositories"][0]["git_dir"].as_str().unwrap();
    assert_eq!(leasehold_tests::git(git_dir, &["show", "agent/t:f"]).ok(), "frozen");
}

#[test]
fn a_file_that_the_checkpoints_own_rules_ignore_still_shows_in_a_reviewers_git() {
    let (host, _app) = Host::with_app(&[(".gitignore", "*.so\n"), ("src/f", "")], &[]);
    let script =
        "printf '!evil.so\\n.gitignore\\n' >src/.gitignore; echo evil >src/evil.so; touch plain";
    host.sh(&["run", "t"], script).ok();
    host.freeze("t");
    let seen = host.sh(&["review", "t"], "git status --porcelain; git diff main | tail -1").ok();
    assert_eq!(seen, " A src/evil.so\n?? plain\n+evil");
}
