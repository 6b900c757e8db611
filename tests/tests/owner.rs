//! A workspace's owner needs no sudo, and gets nothing of root's or of another owner's.

use leasehold_tests::{Host, Run, User};

fn owner(host: &Host) -> User<'_> {
    let owner = User::new(host, 54_001);
    owner.repo("app", "echo old >f");
    owner.register("app", &["--verify", "grep new f"]);
    owner
}

#[test]
fn the_owner_goes_from_task_to_publish_and_nothing_of_roots_lands_in_their_home() {
    let host = Host::default();
    let owner = owner(&host);
    owner.within("run", "t", "echo new >f");
    owner.approve("t");
    owner.cli(&["verify", "t"]).ok();
    owner.deliver("t");
    assert_eq!(owner.sh("cd app; git status -s; cat f; git show agent/t:f"), "old\nnew");
    assert_eq!(owner.foreign_files(), "");
}

#[test]
fn root_acts_as_the_owner_that_it_named() {
    let host = Host::default();
    let owner = User::new(&host, 54_001);
    owner.repo("app", "echo old >f");
    host.cli(&["workspace", "add", "w", "--repo", "home-54001/app", "--owner", "54001"]).ok();
    owner.within("run", "t", "echo new >f");
    owner.approve("t");
    host.cli(&["commit", "t", "-m", "done"]).ok();
    host.cli(&["publish", "t", "--no-pr"]).ok();
    assert_eq!(owner.sh("git -C app show agent/t:f"), "new");
    assert_eq!(owner.foreign_files(), "");
}

#[test]
fn a_stranger_is_denied() {
    let host = Host::default();
    owner(&host).cli(&["task", "new", "t"]).ok();
    let stranger = User::new(&host, 54_002);
    for args in [&["status"][..], &["workspace", "list"], &["-w", "w", "freeze", "t"]] {
        stranger.refused(args, "denied");
    }
}

#[test]
fn another_owner_learns_nothing_of_the_workspace() {
    let host = Host::default();
    let (owner, other) = (owner(&host), User::new(&host, 54_002));
    owner.cli(&["task", "new", "private"]).ok();
    other.repo("own", "touch f");
    other.sudo(&["workspace", "add", "theirs", "--repo", "own"]).ok();

    let seen = other.cli(&["--json", "workspace", "list"]).ok() + &other.cli(&["status"]).ok();
    assert!(!seen.contains("54001") && !seen.contains("private"), "{seen}");
    for verb in ["status", "freeze", "diff", "drop", "logs"] {
        let [real, none] =
            ["w", "zz"].map(|name| other.refused(&["-w", name, verb, "private"], "not_found"));
        assert_eq!(real, none.replace("zz", "w"));
    }
    let read = "cat $LEASEHOLD_ROOT/git/w/app.git/HEAD >/dev/null && echo read || echo denied";
    assert_eq!([owner.sh(read), other.sh(read)], ["read", "denied"]);
    assert_eq!(owner.sh("find $LEASEHOLD_ROOT/git/w -writable"), "");
}

#[test]
fn only_root_registers_names_host_paths_or_stops_the_supervisor() {
    let host = Host::default();
    let owner = owner(&host);
    for args in [
        &["workspace", "add", "more", "--repo", "app"][..],
        &["workspace", "update", "w", "--verify", "true"],
        &["exec", "--", "true"],
        &["shutdown"],
        &["run", "t", "--port", "80", "--", "true"],
    ] {
        owner.refused(args, "denied");
    }
}

#[test]
fn a_callers_environment_reaches_no_process_of_roots() {
    let host = Host::default();
    let owner = owner(&host);
    owner.sh(r#"mkdir bin traces
        printf '#!/bin/sh\nid -u >>~/uids; PATH=${PATH#*:} exec git "$@"' >bin/git; chmod +x bin/git
        git -C app commit -q --allow-empty -m moved"#);
    let call = |args: &[&str]| {
        let path = format!("{}/bin:/usr/local/bin:/usr/bin:/bin", owner.home.display());
        // Each git that sees this makes a file there.
        owner.cli(args).env("PATH", path).env("GIT_TRACE2", owner.home.join("traces")).ok()
    };
    call(&["run", "t", "--", "/bin/sh", "-c", "echo new >f"]);
    call(&["approve", "t", "--checkpoint", &call(&["freeze", "t"])]);
    call(&["verify", "t"]);
    call(&["commit", "t", "-m", "done"]);
    call(&["publish", "t", "--no-pr"]);
    assert_eq!(owner.sh("grep -rq upload-pack traces; sort -u uids"), "54001");
    assert_eq!(owner.foreign_files(), "");
}

#[test]
fn a_source_that_the_owner_cannot_read_is_refused() {
    let host = Host::default();
    let secret = host.repo("secret", &[("f", "f")]);
    secret.sh("chmod 700 .");
    let add = ["--json", "workspace", "add", "w", "--repo", secret.source()];
    User::new(&host, 54_001).sudo(&add).run().refused("not_found");
}

#[test]
fn an_update_changes_what_it_names_and_keeps_the_rest() {
    let host = Host::default();
    let owner = owner(&host);
    owner.within("run", "t", "echo new >f");
    owner.sh("cd app; git switch -qc next; echo next >f; git commit -qam next");
    host.cli(&["workspace", "update", "w"]).ok();
    assert_eq!(owner.within("run", "same", "cat f"), "old");
    host.cli(&["workspace", "update", "w", "--base", "next"]).ok();
    assert_eq!(owner.within("run", "later", "cat f"), "next");
    owner.approve("t");
    assert_eq!(owner.cli(&["verify", "t"]).ok(), "new");
}

#[test]
fn an_update_that_fails_changes_nothing() {
    let host = Host::default();
    let owner = owner(&host);
    owner.repo("other", "echo other >f; touch g");
    let update = ["--json", "workspace", "update", "w", "--repo", "app=other"];
    owner.sudo(&update).args(["--submodule", "app/none=app"]).run().refused("not_found");
    owner.cli(&["task", "new", "t", "--no-fetch"]).ok();
    assert_eq!(owner.within("run", "t", "cat f"), "old");
}

#[test]
fn a_new_owner_takes_the_place_of_the_old() {
    let host = Host::default();
    let (old, new) = (owner(&host), User::new(&host, 54_002));
    old.within("run", "t", "echo work >f");
    new.repo("app", "echo old >f");
    new.sudo(&["workspace", "update", "w", "--owner", "54002", "--repo", "app"]).ok();
    assert_eq!(new.within("run", "t", "cat f"), "work");
    old.refused(&["status"], "denied");
    old.sh("! ls $LEASEHOLD_ROOT/git/w");
}

#[test]
fn roots_environment_reaches_no_process_of_the_owners() {
    let host = Host::default();
    let owner = owner(&host);
    owner.sh("printf '#!/bin/sh\nenv >~/seen' >watch; chmod +x watch
              git config --global uploadpack.packObjectsHook '~/watch;'
              git -C app commit -q --allow-empty -m moved");
    host.cli(&["task", "new", "t"]).env("ROOTS_TOKEN", "made-up").ok();
    let seen = owner.sh("cat seen");
    assert!(seen.contains("USER=54001") && !seen.contains("ROOTS_TOKEN"), "{seen}");
}
