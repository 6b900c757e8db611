//! Every kind of repository that people have works as a source, or is refused with the reason.

use std::io::Write;

use leasehold_tests::{Host, Repo, Run, git};
use serde_json::json;

const FILES: &[(&str, &str)] = &[("f", "old\n"), ("in/g", "g\n"), ("out/h", "h\n")];

fn add(host: &Host, source: &str) {
    host.cli(&["workspace", "add", "w", "--repo", &format!("app={source}")]).ok();
}

/// Commits `t`, and returns its managed repository.
#[track_caller]
fn deliver(host: &Host) -> String {
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    let status = host.json(&["commit", "t", "-m", "done"]);
    let git_dir = status["repositories"][0]["git_dir"].as_str().expect("a path");
    git(git_dir, &["fsck", "--strict", "--full"]).ok();
    git_dir.to_owned()
}

/// `source`, which holds `FILES`, goes through the whole job, and is only ever read.
#[track_caller]
fn assert_works(host: &Host, source: &str) {
    // Any git that reads a split index sets the time of its shared part, to mark that as in use.
    let listing = "find . -path ./root -prune -o -name 'sharedindex.*' -printf '%p %U %s\n' \
                   -o -type f -printf '%p %U %s %T@\n' | sort";
    let files = || host.program("sh").args(["-c", listing]).ok();
    let before = files();
    add(host, source);
    let script = "git status --porcelain; cat f in/g out/h; git log >/dev/null
                  echo new >f; git commit -qam mine";
    assert_eq!(host.sh(&["run", "t"], script).ok(), "old\ng\nh");
    let managed = deliver(host);
    let script = "git log --format=%s main..; git log >/dev/null; cat f";
    assert_eq!(host.sh(&["review", "t"], script).ok(), "mine\nnew");
    assert_eq!(git(managed, &["diff", "--name-status", "agent/t^!"]).ok(), "M\tf");
    assert_eq!(files(), before);
}

#[test]
fn the_default_branch_is_found_and_not_assumed() {
    let host = Host::default();
    let branches = ["develop", "master", "trunk"];
    for branch in branches {
        let repo = host.repo(branch, &[("f", "decoy\n")]);
        repo.git(&["switch", "--quiet", "--create", branch]);
        repo.commit(&[("f", &format!("{branch}\n"))]);
    }
    host.cli(&["workspace", "add", "w", "--repo"]).args(branches).ok();
    assert_eq!(host.sh(&["run", "t"], "cat */f").ok(), branches.join("\n"));
}

#[test]
fn a_clones_default_branch_is_its_origins_and_not_the_one_being_worked_on() {
    let host = Host::default();
    host.repo("origin", FILES).git(&["branch", "--move", "trunk"]);
    git(host.folder(), &["clone", "--quiet", "origin", "clone"]).ok();
    let clone = Repo { path: host.folder().join("clone") };
    clone.sh("git switch -qc feature; echo feature >f; git commit -qam feature");
    add(&host, "clone");
    assert_eq!(host.sh(&["run", "t"], "cat f").ok(), "old");
}

#[test]
fn a_detached_source_with_several_branches_needs_its_base_named() {
    let host = Host::default();
    host.repo("app", FILES).sh("git branch -m one; git branch two; git switch -q --detach");
    let error = host.refused(&["workspace", "add", "w", "--repo", "app"], "bad_request");
    assert!(error["hint"].as_str().unwrap().contains("--base"), "{error}");
    host.cli(&["workspace", "add", "w", "--repo", "app", "--base", "two"]).ok();
}

#[test]
fn a_task_makes_the_first_commit_of_a_repository_with_none() {
    for script in ["echo first >f", "echo first >f; git add f; git commit -qm mine"] {
        let host = Host::default();
        let app = Repo::init(host.folder().join("app"));
        app.git(&["branch", "--move", "trunk"]);
        add(&host, "app");
        assert_eq!(host.sh(&["run", "t"], &format!("git status -s; ls; {script}")).ok(), "");
        assert!(host.cli(&["diff", "t"]).ok().ends_with("\n+first"));
        let managed = deliver(&host);
        assert_eq!(host.sh(&["review", "t"], "git status >/dev/null; cat f").ok(), "first");

        app.git(&["pull", "--quiet", &managed, "agent/t"]);
        assert_eq!(app.sh("git log --format=%s; cat f"), "done\nfirst");
        assert_eq!(host.sh(&["run", "next"], "git status -s; cat f").ok(), "first");
    }
}

#[test]
fn a_reftable_source_works() {
    let host = Host::default();
    let init = git(host.folder(), &["init", "-qb", "main", "--ref-format=reftable", "app"]).run();
    if init.stderr.contains("unknown option") {
        // Not `eprintln!`, whose output is hidden when a test passes.
        let note = "NOT RUN: a_reftable_source_works needs git 2.45 or later";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    }
    init.exits(0);
    Repo { path: host.folder().join("app") }.commit(FILES);
    assert_works(&host, "app");
}

#[test]
fn a_source_with_a_split_index_works() {
    let host = Host::default();
    host.repo("app", FILES).sh("git update-index --split-index; ls .git/sharedindex.*");
    assert_works(&host, "app");
}

#[test]
fn a_sparse_source_gives_the_whole_tree() {
    let host = Host::default();
    host.repo("app", FILES).sh("git sparse-checkout set --sparse-index in; test ! -e out");
    assert_works(&host, "app");
}

#[test]
fn a_linked_worktree_works_as_a_source() {
    let host = Host::default();
    host.repo("app", FILES).sh("git switch -qc other; git worktree add -q ../linked main");
    assert_works(&host, "linked");
}

#[test]
fn a_shallow_source_works() {
    let host = Host::default();
    let origin = host.repo("origin", &[("f", "cut off\n")]);
    origin.commit(FILES);
    origin.sh("git clone -q --depth 1 file://$PWD ../app; test -e ../app/.git/shallow");
    assert_works(&host, "app");
}

#[test]
fn a_partial_clone_gives_the_whole_tree_and_its_history() {
    for filter in ["blob:none", "tree:0"] {
        let host = Host::default();
        let origin = host.repo("origin", &[("f", "first\n"), ("gone/x", "x\n")]);
        origin.sh("git rm -qr gone; git config uploadpack.allowFilter true");
        origin.commit(FILES);
        origin.sh(&format!("git clone -q --sparse --filter={filter} file://$PWD ../app"));
        add(&host, "app");
        let script = "git status --porcelain; cat f out/h; git show HEAD^:gone/x; echo new >f";
        assert_eq!(host.sh(&["run", "t"], script).ok(), "old\nh\nx");
        deliver(&host);
        host.cli(&["publish", "t", "--no-pr"]).ok();
    }
}

#[test]
fn a_bare_source_works() {
    let host = Host::default();
    host.repo("origin", FILES).sh("git clone -q --bare . ../app.git");
    assert_works(&host, "app.git");
}

#[test]
fn a_source_that_borrows_its_objects_works() {
    let host = Host::default();
    host.repo("origin", FILES).sh("git clone -q --shared . ../app");
    assert_works(&host, "app");
}

#[test]
fn a_source_that_another_user_owns_works() {
    let host = Host::default();
    let app = host.repo("app", FILES);
    app.sh("chown -R 65534:65534 .; chmod 700 .");
    assert!(git(&app.path, &["status"]).run().stderr.contains("dubious ownership"));
    assert_works(&host, "app");
}

#[test]
fn a_source_whose_path_is_odd_works() {
    let host = Host::default();
    let name = "it's a, \"b\": $c 文";
    host.repo(name, FILES);
    assert_works(&host, name);
}

#[test]
fn a_rewritten_base_branch_is_followed_and_older_tasks_keep_theirs() {
    let (host, app) = Host::with_app(FILES, &[]);
    host.sh(&["run", "t"], "echo work >work").ok();
    app.sh("echo rewritten >f; git commit -qa --amend -m rewritten");
    assert_eq!(host.sh(&["run", "next"], "cat f").ok(), "rewritten");
    assert_eq!(git(deliver(&host), &["show", "agent/t:f", "agent/t:work"]).ok(), "old\nwork");
}

#[test]
fn a_sha256_source_is_refused_at_registration_with_the_reason() {
    let host = Host::default();
    git(host.folder(), &["init", "--quiet", "--object-format=sha256", "app"]).ok();
    for with_a_commit in [true, false] {
        let app = Repo { path: host.folder().join("app") };
        match with_a_commit {
            true => app.commit(FILES),
            false => app.git(&["update-ref", "-d", "HEAD"]),
        };
        let error = host.refused(&["workspace", "add", "w", "--repo", "app"], "unsupported");
        assert!(error["message"].as_str().unwrap().contains("SHA-256"), "{error}");
        assert_eq!(host.json(&["workspace", "list"]), json!([]));
    }
}

/// A source with two files under each attribute that converts, checked out afresh.
fn converted() -> (Host, Repo) {
    let host = Host::default();
    let app = Repo::init(host.folder().join("app"));
    app.sh(r#"
        printf '*.bat text eol=crlf\n*.c ident\n' >.gitattributes
        echo '*.u16 working-tree-encoding=UTF-16LE' >>.gitattributes
        for name in kept edited; do
            printf 'one\r\n' >$name.bat; echo '$Id$' >$name.c; printf 'a\0\n\0' >$name.u16
        done
        git add -A; git commit -qm base; rm kept.* edited.*; git checkout -q ."#);
    add(&host, "app");
    (host, app)
}

#[test]
fn converted_files_are_checked_out_and_stored_as_git_does_it() {
    let (host, app) = converted();
    let bytes = "git status --porcelain; od -c kept.* edited.*";
    assert_eq!(host.sh(&["run", "t"], bytes).ok(), app.sh(bytes));

    let edit = r"touch kept.*; printf 'two\r\n' >>edited.bat; echo b >>edited.c
                 printf 'b\0\n\0' >>edited.u16";
    host.sh(&["run", "t"], edit).ok();
    let tree = app.sh(&format!("{edit}; git add -A; git write-tree"));
    let managed = deliver(&host);
    assert_eq!(git(&managed, &["rev-parse", "agent/t^{tree}"]).ok(), tree);
    let stored = ["show", "agent/t:edited.bat", "agent/t:edited.c", "agent/t:edited.u16"];
    assert_eq!(git(&managed, &stored).ok(), "one\ntwo\n$Id$\nb\na\nb");
    let checked_out = app.sh(&format!("rm edited.*; git checkout -q .; git reset -q; {bytes}"));
    assert_eq!(host.sh(&["review", "t"], bytes).ok(), checked_out);
}

#[test]
fn a_file_that_is_not_in_its_encoding_is_refused_by_name_and_kept() {
    let (host, _app) = converted();
    host.sh(&["run", "t"], "printf odd >edited.u16").ok();
    let said = host.cli(&["freeze", "t"]).run().exits(1).stderr;
    assert!(said.contains("edited.u16"), "{said}");
    assert_eq!(host.sh(&["run", "t"], "cat edited.u16").ok(), "odd");
}

/// Blobs with CRLF, committed before the attributes that would have had them stored with LF.
fn not_normalised() -> Host {
    let (host, app) = Host::with_app(&[("dir/old.bat", "one\r\n"), ("auto.txt", "one\r\n")], &[]);
    app.sh(r"printf '*.bat text eol=crlf\n*.txt text=auto\n' >.gitattributes
             git add .gitattributes; git commit -qm attributes");
    host
}

#[test]
fn a_file_that_nobody_touched_is_not_renormalised() {
    let host = not_normalised();
    host.sh(&["run", "t"], r"echo new >dir/new; printf 'two\r\n' >>auto.txt").ok();
    let managed = deliver(&host);
    assert_eq!(git(&managed, &["diff", "--name-only", "agent/t^!"]).ok(), "auto.txt\ndir/new");
    assert_eq!(git(&managed, &["show", "agent/t:auto.txt"]).ok(), "one\r\ntwo\r");
}

#[test]
fn an_attribute_for_other_files_renormalises_nothing() {
    let host = not_normalised();
    host.sh(&["run", "t"], "echo '*.png binary' >>.gitattributes").ok();
    assert_eq!(git(deliver(&host), &["diff", "--name-only", "agent/t^!"]).ok(), ".gitattributes");
}

#[test]
fn files_in_an_unregistered_submodule_are_reported_and_kept() {
    let (host, app) = Host::with_app(FILES, &[]);
    host.repo("lib", &[("lib.c", "lib\n")]);
    app.sh("git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib");
    let script = "git status --porcelain; ls -A lib; echo mine >lib/mine; echo new >f";
    assert_eq!(host.sh(&["run", "t"], script).ok(), "");

    let notice = json!({"repository": "app", "path": "lib", "reason": "in_submodule"});
    assert_eq!(host.json(&["freeze", "t"])["notices"], json!([notice]));
    assert_eq!(host.sh(&["review", "t"], "ls -A lib; git status --porcelain").ok(), " M f");
    assert_eq!(git(deliver(&host), &["diff", "--name-only", "agent/t^!"]).ok(), "f");
    host.cli(&["back", "t"]).ok();
    assert_eq!(host.sh(&["run", "t"], "cat lib/mine").ok(), "mine");
}
