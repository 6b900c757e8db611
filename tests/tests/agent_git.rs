//! An agent has all of git, and nothing that it leaves in its git directory is trusted.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use leasehold_tests::{Host, Run, eventually, git};
use serde_json::Value;

const FILES: &[(&str, &str)] = &[("f", "old\n"), ("dir/g", "g\n")];

/// Runs `script` under the lease of `task`, with its git directory in `$G`.
#[track_caller]
fn agent(host: &Host, task: &str, script: &str) -> String {
    host.sh(&["run", task], &format!("G=$(git rev-parse --absolute-git-dir)\n{script}")).ok()
}

#[track_caller]
fn review(host: &Host, task: &str, script: &str) -> String {
    host.sh(&["review", task], script).ok()
}

#[track_caller]
fn managed(host: &Host, task: &str, args: &[&str]) -> String {
    git(host.status(task)["repositories"][0]["git_dir"].as_str().expect("a path"), args).ok()
}

/// Freezes, approves and commits. The managed repository must be sound afterwards.
#[track_caller]
fn deliver(host: &Host, task: &str) -> Value {
    // A freeze that hangs must fail the test, and not hang it too.
    let mut freeze = host.cli(&["freeze", task]).start();
    eventually("the freeze ends", || freeze.child.try_wait().unwrap().is_some());
    freeze.finish().exits(0);
    let checkpoint = host.status(task)["checkpoint"].clone();
    host.cli(&["approve", task, "--checkpoint", checkpoint["digest"].as_str().unwrap()]).ok();
    host.cli(&["commit", task, "-m", "done"]).ok();
    managed(host, task, &["fsck", "--strict", "--full"]);
    checkpoint
}

fn history_was_read(checkpoint: &Value) -> bool {
    let notices = checkpoint["notices"].as_array().expect("a list");
    notices.iter().all(|notice| notice["reason"] != "unreadable_history")
}

#[test]
fn an_agent_can_branch_stash_rebase_merge_and_collect_garbage_across_leases() {
    let (host, app) = Host::with_app(FILES, &[]);
    app.git(&["tag", "-am", "first", "v1"]);
    app.commit(&[("later", "later\n")]);
    for script in [
        "git switch -qc side; git mv dir moved; git commit -qm side; git switch -q agent/t",
        "echo new >f; git commit -qam draft; git commit -q --amend -m mine; git tag mark",
        "echo stashed >s; git stash -qu; test ! -e s; git rebase -q side",
        "git switch -qc topic main; touch t; git add t; git commit -qm topic; git switch -q -",
        "git merge -q --no-ff -m merged topic; git worktree add -q /tmp/second mark",
        "git gc -q --prune=now; git commit-graph write --reachable; git fsck --strict",
        "git stash pop -q; git blame f; git describe --match 'v*'; git clone -q . /tmp/clone",
    ] {
        agent(&host, "t", script);
    }
    let report = "git log --graph --format='%H %s'; git status --porcelain; cat f moved/g s";
    let seen = agent(&host, "t", report);
    assert!(history_was_read(&deliver(&host, "t")));
    assert_eq!(review(&host, "t", report), seen);

    let refs = managed(&host, "t", &["for-each-ref", "--format=%(refname)", "refs/[hst]*/**"]);
    assert_eq!(refs, "refs/heads/agent/t\nrefs/tags/v1");
    assert_eq!(managed(&host, "t", &["log", "--format=%s", "agent/t"]), "done\nchange\nchange");
}

#[test]
fn a_checkpoint_has_the_agents_head_and_index_however_git_stores_them() {
    let (host, app) = Host::with_app(FILES, &[]);
    app.commit(&[("dir/sub/h", "h\n")]);
    let stage = "echo 1 >f; git commit -qam mine; echo 2 >f; git add f; echo 3 >f";
    for (task, script) in [
        ("split", "git update-index --split-index; echo 4 >f; git add f; ls $G/sharedindex.*"),
        ("version4", "git update-index --index-version 4"),
        ("no-hash", "git -c feature.manyFiles=true add dir f"),
        ("sparse", "git sparse-checkout set --sparse-index other; test ! -e dir"),
        ("packed", "git pack-refs --all; git repack -qadl; test ! -e $G/refs/heads/agent/packed"),
        ("detached", "git switch -q --detach"),
        ("behind", "git reset -q --soft main~"),
        ("orphan", "git checkout -q --orphan fresh; git commit -qm root"),
    ] {
        let report = "git rev-parse HEAD; git ls-files --stage; git show :f; cat f";
        agent(&host, task, &format!("{stage}; {script}"));
        let seen = agent(&host, task, report);
        assert!(history_was_read(&deliver(&host, task)), "{task}");
        assert_eq!(review(&host, task, report), seen, "{task}");
    }
}

#[test]
fn a_conflict_is_frozen_as_its_files_stand_and_can_be_resolved_afterwards() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = "git switch -qc side; echo theirs >f; git commit -qam theirs; git switch -q -
                  echo ours >f; git commit -qam ours; git rebase side >/dev/null || cat f";
    let conflicted = agent(&host, "t", script);
    assert!(conflicted.starts_with("<<<<<<<"), "{conflicted}");
    assert!(history_was_read(&host.json(&["freeze", "t"])));
    assert_eq!(review(&host, "t", "cat f"), conflicted);

    host.cli(&["back", "t"]).ok();
    agent(&host, "t", "echo both >f; git add f; GIT_EDITOR=true git rebase --continue");
    deliver(&host, "t");
    assert_eq!(review(&host, "t", "git log --format=%s; cat f"), "ours\ntheirs\nchange\nboth");
}

#[test]
fn hooks_config_and_filters_run_for_the_agent_and_for_nobody_else() {
    let (host, _app) = Host::with_app(FILES, &[]);
    // Whatever ran a planted command outside a sandbox, as any user, could write here.
    let traces = host.folder().join("traces");
    fs::create_dir(&traces).unwrap();
    fs::set_permissions(&traces, Permissions::from_mode(0o777)).unwrap();
    let plant = format!(
        r#"note() {{ echo "echo $1 >>/tmp/ran; touch {}/$1 2>/dev/null;"; }}
        for hook in pre-commit post-commit post-checkout post-index-change reference-transaction; do
            printf '#!/bin/sh\n%s true\n' "$(note $hook)" >$G/hooks/$hook; chmod +x $G/hooks/$hook
        done
        git config core.fsmonitor "$(note fsmonitor) false"
        git config filter.x.clean "$(note clean) tr a-z A-Z"
        git config filter.x.smudge "$(note smudge) cat"
        git config diff.x.textconv "$(note textconv) cat"
        git config alias.planted "!$(note alias) true"
        echo 'f filter=x diff=x' | tee $G/info/attributes >.gitattributes
        echo new >f"#,
        traces.display()
    );
    agent(&host, "t", &plant);
    let probe = "touch /tmp/ran
                 for use in status diff 'add -A' 'commit -m x' 'checkout main -- f' planted; do
                     git $use >/dev/null 2>&1 || true
                 done
                 echo $(sort -u /tmp/ran)";
    let all = "alias clean fsmonitor post-checkout post-commit post-index-change pre-commit \
               reference-transaction smudge textconv";
    assert_eq!(agent(&host, "t", &format!("{probe}; echo new >f")), all);

    assert!(host.cli(&["diff", "t"]).ok().contains("\n+new"));
    deliver(&host, "t");
    assert_eq!(review(&host, "t", probe), "");
    assert_eq!(host.sh(&["verify", "t"], probe).ok(), "");
    assert_eq!(agent(&host, "other", probe), "");
    assert_eq!(managed(&host, "t", &["show", "agent/t:f"]), "new");
    assert_eq!(fs::read_dir(traces).unwrap().count(), 0);
}

#[test]
fn the_agents_config_and_excludes_hide_no_change() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = r"echo excluded >$G/info/exclude; echo global >$G/more
                   git config core.excludesFile $G/more; git config core.fileMode false
                   git config core.autocrlf true; echo '* text' >$G/info/attributes
                   touch excluded global; chmod +x dir/g; printf 'old\r\n' >f
                   git add -A; git status --porcelain";
    assert_eq!(agent(&host, "t", script), "");
    deliver(&host, "t");
    let status = review(&host, "t", "git status --porcelain");
    assert_eq!(status, " M dir/g\n M f\n?? excluded\n?? global");
    let changed = managed(&host, "t", &["show", "--format=", "--name-only", "agent/t"]);
    assert_eq!(changed, "dir/g\nexcluded\nf\nglobal");
}

#[test]
fn attributes_hide_no_change_from_a_diff() {
    for attribute in ["-diff", "binary"] {
        let (host, _app) = Host::with_app(FILES, &[]);
        let script = format!("echo '* {attribute}' >.gitattributes; echo hidden >f; git diff f");
        assert!(agent(&host, "t", &script).contains("Binary files"));
        let live = host.cli(&["diff", "t"]).ok();
        host.freeze("t");
        for diff in [host.cli(&["diff", "t"]).ok(), review(&host, "t", "git diff"), live] {
            assert!(diff.contains("\n-old\n+hidden"), "{attribute}: {diff}");
        }
    }
}

#[test]
fn replace_refs_and_grafts_rewrite_nothing_for_a_reviewer() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = "echo new >f; git commit -qam hidden; git commit -q --allow-empty -m shown
                  git replace $(git rev-parse main:f) $(git rev-parse HEAD:f)
                  git rev-parse HEAD main | xargs >$G/info/grafts";
    agent(&host, "t", script);
    let report = "git show main:f; git log --format=%s";
    assert_eq!(agent(&host, "t", report), "new\nshown\nchange");
    deliver(&host, "t");
    assert_eq!(review(&host, "t", report), "old\nshown\nhidden\nchange");
    assert!(host.cli(&["diff", "t"]).ok().contains("\n-old\n+new"));
    assert_eq!(managed(&host, "t", &["replace", "--list"]), "");
}

#[test]
fn a_forged_object_reaches_no_checkpoint_and_no_other_task() {
    let forge = r#"
        loose() { echo $G/objects/$(echo $1 | git hash-object -w --stdin | sed 's|..|&/|'); }
        cp -f $(loose forged) $(loose honest); git cat-file blob :f"#;
    for (stage, then, content) in [
        ("git add f", "", "honest"),
        ("git add f", "echo other >f", "other"),
        ("git commit -qam mine", "echo other >f", "other"),
    ] {
        let (host, _app) = Host::with_app(FILES, &[]);
        let script = format!("echo honest >f; {stage}; {forge}; {then}");
        assert_eq!(agent(&host, "t", &script), "forged");
        deliver(&host, "t");
        assert_eq!(managed(&host, "t", &["show", "agent/t:f"]), content);
        assert!(!review(&host, "t", "git log -p; git show :f; cat f").contains("forged"));

        agent(&host, "victim", "echo honest >f");
        deliver(&host, "victim");
        assert_eq!(managed(&host, "victim", &["show", "agent/victim:f"]), "honest");
    }
}

#[test]
fn the_shared_objects_and_the_link_to_the_git_directory_cannot_be_changed() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = r#"shared=$(cat $G/objects/info/alternates); ls $shared/pack/*.pack >/dev/null
        for write in "touch $shared/new" "rm -f $shared/pack/*" "chmod 666 $shared/pack/*" \
            'echo gitdir: dir >.git' 'rm -f .git' 'mv .git away' 'mv -f f .git' 'echo new >f'
        do sh -c "$write" 2>/dev/null && echo "$write" || true; done"#;
    assert_eq!(agent(&host, "t", script), "echo new >f");
    deliver(&host, "t");
}

#[test]
fn a_damaged_git_directory_is_reported_and_loses_no_file() {
    let (host, app) = Host::with_app(FILES, &[]);
    let base = app.git(&["rev-parse", "HEAD"]);
    let tree = app.sh("echo new >f; echo more >more; git add -A; git write-tree");
    let outside = host.file("outside", &format!("{base}\n"));
    let damages = [
        "find $G -mindepth 1 -delete",
        "echo garbage >$G/HEAD",
        "echo garbage >$G/index",
        "echo garbage >$G/$branch",
        "echo 'ref: HEAD' >$G/HEAD",
        "echo 'ref: ../../outside' >$G/HEAD",
        "git rev-parse HEAD:f >$G/$branch.new; mv $G/$branch.new $G/$branch",
        "echo 1111111111111111111111111111111111111111 >$G/$branch",
        "rm $G/HEAD; mkfifo $G/HEAD",
        "rm $G/index; mkfifo $G/index",
        "rm $G/$branch $G/packed-refs; mkfifo $G/packed-refs",
        "rm -f $commit; mkfifo $commit",
        &format!("ln -sf {outside} $G/HEAD"),
        "ln -sf /dev/zero $G/index",
        "rm -f $commit; ln -s /dev/zero $commit",
        "rm -rf $G/objects; ln -s objects $G/objects",
        "rm -f $commit; echo garbage >$commit",
        "truncate -s 5G $G/HEAD",
        "git hash-object -wt commit --literally f >$G/$branch",
        "git update-index --split-index; for x in $G/sharedindex.*; do rm $x; mkfifo $x; done",
    ];
    for (number, damage) in damages.iter().enumerate() {
        let task = format!("t{number}");
        let script = format!(
            "echo new >f; git commit -qam mine; echo more >more; branch=$(git symbolic-ref HEAD)
             commit=$G/objects/$(git rev-parse HEAD | sed 's|..|&/|'); {damage}"
        );
        println!("{damage}");
        agent(&host, &task, &script);
        let checkpoint = deliver(&host, &task);
        assert!(!history_was_read(&checkpoint));
        assert_eq!(checkpoint["repositories"][0]["tree"], tree);
        assert_eq!(checkpoint["repositories"][0]["head"], base);
        assert_eq!(review(&host, &task, "git status --porcelain"), " M f\n?? more");
    }
}

#[test]
fn what_a_checkpoint_does_not_need_of_the_git_directory_is_never_opened() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = "echo new >f; git commit -qam mine; git rev-parse HEAD
        for name in config commondir shallow info/exclude info/attributes info/grafts \
            objects/info/alternates objects/info/commit-graph
        do rm -f $G/$name; mkfifo $G/$name; done
        chmod 000 $G/HEAD $G/index $G/objects $G/refs";
    let head = agent(&host, "t", script);
    let checkpoint = deliver(&host, "t");
    assert!(history_was_read(&checkpoint));
    assert_eq!(checkpoint["repositories"][0]["head"], head);
}

#[test]
fn the_locks_of_a_fenced_git_do_not_stop_the_next_writer() {
    let (host, _app) = Host::with_app(FILES, &[]);
    // Git holds the index's lock while the editor runs.
    let script = r#"G=$(git rev-parse --absolute-git-dir); echo new >f; export G
        GIT_EDITOR='touch $G/HEAD.lock $G/config.lock $G/refs/heads/agent/t.lock Cargo.lock
                    basename $G/index.lock*; cat; :' git commit -a"#;
    let mut fenced = host.sh(&["run", "t"], script).start();
    assert_eq!(fenced.line(), "index.lock");
    let next = "git config a.b c; git commit -qam next; git log -1 --format=%s; ls Cargo.lock";
    assert_eq!(host.sh(&["run", "t", "--takeover"], next).ok(), "next\nCargo.lock");
    fenced.finish().exits(137);
}

#[test]
fn clearing_locks_follows_no_symlink() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let outside = host.file("outside.lock", "");
    let folder = host.folder().display();
    agent(&host, "t", &format!("ln -s {folder} $G/refs/out; ln -s {outside} $G/refs/x.lock"));
    agent(&host, "t", &format!("mv $G/refs $G/old; ln -s {folder} $G/refs"));
    host.sh(&["run", "t"], "true").ok();
    assert!(fs::exists(outside).unwrap());
}

#[test]
fn the_writer_after_one_that_wiped_its_git_directory_has_a_working_git_and_the_files() {
    let (host, _app) = Host::with_app(&[("f", "old\n")], &[]);
    host.sh(&["run", "t"], "echo new >f; rm -rf $(git rev-parse --absolute-git-dir)/*").ok();
    let script = "git status --porcelain; git branch --show-current; git commit -qam again";
    assert_eq!(host.sh(&["run", "t"], script).ok(), " M f\nagent/t");
}
