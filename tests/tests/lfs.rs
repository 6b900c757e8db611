//! Git LFS: real content in every view, pointers in commits, objects pushed.

use leasehold_tests::{Host, Run, User};

const LOOK: &str = "cat *.bin; git status --porcelain";

/// With the checkout `app`, whose history has an object that its tip does not.
fn owner(host: &Host) -> User<'_> {
    let owner = User::new(host, 54_001);
    owner.sh("git lfs install --skip-repo");
    owner.repo(
        "app",
        "git lfs track '*.bin'; echo past >a.bin; git add -A; git commit -qm past
                       echo a >a.bin; echo b >b.bin",
    );
    owner
}

fn registered(host: &Host) -> User<'_> {
    let owner = owner(host);
    owner.register("app", &[]);
    owner
}

#[test]
fn every_view_has_the_real_content_and_a_clean_status() {
    let host = Host::default();
    let owner = registered(&host);
    // With new times, git has to run the filter to tell.
    assert_eq!(owner.within("run", "t", &format!("touch *.bin; {LOOK}")), "a\nb");
    assert_eq!(owner.within("inspect", "t", LOOK), "a\nb");
    owner.within("run", "t", "echo edited >a.bin; echo c >c.bin; git add -A; git commit -qm mine");
    owner.within("run", "t", "touch *.bin");
    assert_eq!(owner.within("inspect", "t", LOOK), "edited\nb\nc");
    owner.approve("t");
    for verb in ["review", "verify"] {
        assert_eq!(owner.within(verb, "t", LOOK), "edited\nb\nc");
    }
}

#[test]
fn an_agents_git_can_bring_back_a_file_of_the_base() {
    let host = Host::default();
    let script = format!("echo x >a.bin; git stash -q; rm b.bin; git checkout -q .; {LOOK}");
    assert_eq!(registered(&host).within("run", "t", &script), "a\nb");
}

#[test]
fn commits_hold_pointers_and_publish_pushes_the_objects() {
    for source in ["app", "bare"] {
        let host = Host::default();
        let owner = owner(&host);
        owner.sh("git init -q --bare bare; git -C app push -q file://$HOME/bare main");
        owner.register(source, &[]);
        owner.within("run", "t", "echo edited >a.bin; echo c >c.bin");
        assert!(owner.cli(&["diff", "t"]).ok().contains("+oid sha256:"));
        owner.deliver("t");
        let clone = format!("git clone -qb agent/t file://$HOME/{source} clone; cd clone");
        let pointers = "git grep -l '^oid sha256:' HEAD";
        assert_eq!(
            owner.sh(&format!("{clone}; {LOOK}; {pointers}")),
            "edited\nb\nc\nHEAD:a.bin\nHEAD:b.bin\nHEAD:c.bin"
        );
        assert_eq!(owner.foreign_files(), "");
    }
}

#[test]
fn a_moved_base_brings_its_objects() {
    let host = Host::default();
    let owner = registered(&host);
    owner.within("run", "t", "true");
    owner.sh("cd app; echo moved >a.bin; git commit -qam moved");
    assert_eq!(owner.within("run", "next", LOOK), "moved\nb");
    assert_eq!(owner.within("run", "t", LOOK), "a\nb");
}

#[test]
fn a_base_that_leaves_files_out_of_a_fetch_still_has_them_all() {
    let host = Host::default();
    let owner = owner(&host);
    owner.sh(
        "cd app; git config -f .lfsconfig lfs.fetchExclude a.bin; git add -A; git commit -qm x",
    );
    owner.register("app", &[]);
    assert_eq!(owner.within("run", "t", LOOK), "a\nb");
}

#[test]
fn a_source_that_lacks_an_object_is_refused_until_it_has_it() {
    let host = Host::default();
    let owner = registered(&host);
    owner.sh("cd app; echo moved >a.bin; git commit -qam moved; mv .git/lfs ../away");
    assert!(owner.refused(&["task", "new", "t"], "failed").contains("git lfs fetch"));
    owner.refused(&["status", "t"], "not_found");
    owner.sh("rm -rf app/.git/lfs; mv away app/.git/lfs");
    assert_eq!(owner.within("run", "t", LOOK), "moved\nb");
}

#[test]
fn an_object_that_does_not_match_its_name_is_not_stored() {
    let host = Host::default();
    let owner = registered(&host);
    let name = "0".repeat(64);
    let clean = format!(
        "lfs.clean=to=$(git config lfs.storage)/objects/00/00
         mkdir -p $to; echo wrong >$to/{name}; cat"
    );
    host.cli(&["workspace", "update", "w", "--filter", &clean]).ok();
    owner.within("run", "t", "echo c >c.bin");
    assert!(owner.refused(&["freeze", "t"], "failed").contains("does not match its name"));
    assert_eq!(owner.sh(&format!("find $LEASEHOLD_ROOT/git/w -name {name}")), "");
}

#[test]
fn an_agents_lfsconfig_has_no_say() {
    let host = Host::default();
    let owner = registered(&host);
    owner.sh("git init -q --bare decoy");
    let url = format!("file://{}/decoy", owner.home.display());
    owner.within("run", "t", &format!("git config -f .lfsconfig lfs.url {url}; echo c >c.bin"));
    owner.deliver("t");
    let holders = "grep -rlx c app/.git decoy | cut -d/ -f1";
    assert_eq!(owner.sh(holders), "app");
}

#[test]
fn a_linked_worktree_with_an_odd_path_gives_and_takes_objects() {
    let host = Host::default();
    let owner = owner(&host);
    owner.sh("git -C app worktree add -q --detach '../a b#c%文'");
    owner.register("a b#c%文", &[]);
    assert_eq!(owner.within("run", "t", &format!("{LOOK}; echo c >c.bin")), "a\nb");
    owner.deliver("t");
    assert_eq!(owner.sh("cd app; git switch -q agent/t; cat c.bin"), "c");
}

#[test]
fn root_can_own_a_workspace_on_another_users_checkout() {
    let host = Host::default();
    let user = owner(&host);
    host.cli(&["workspace", "add", "w", "--repo", "home-54001/app"]).ok();
    assert_eq!(host.sh(&["run", "t"], LOOK).ok(), "a\nb");
    assert_eq!(user.foreign_files(), "");
}

#[test]
fn the_bases_lfsconfig_names_the_server_for_a_remote() {
    let host = Host::default();
    let owner = owner(&host);
    owner.sh("git init -q --bare server; git config --global url.file://$HOME/.insteadOf forge:
              cd app; git config -f .lfsconfig lfs.url file://$HOME/server
              git add -A; git commit -qm server; git lfs push --all file://$HOME/server main
              git clone -q --bare . ../remote");
    owner.register("forge:remote", &[]);
    assert_eq!(owner.within("run", "t", &format!("{LOOK}; echo c >c.bin")), "a\nb");
    owner.deliver("t");
    assert_eq!(owner.sh("grep -rlx c remote server | cut -d/ -f1"), "server");
}

#[test]
fn a_submodule_gives_and_takes_objects() {
    let host = Host::default();
    let owner = owner(&host);
    owner.repo("top", "git submodule -q add file://$HOME/app lib");
    owner.register("top", &["--submodule", "app/lib"]);
    assert_eq!(owner.within("run", "t", &format!("cd lib; {LOOK}; echo c >c.bin")), "a\nb");
    owner.deliver("t");
    assert_eq!(owner.sh("cd top/lib; git switch -q agent/t; cat c.bin"), "c");
}

#[test]
fn fsck_fetches_a_damaged_object_again_and_spoils_no_layer_with_it() {
    let host = Host::default();
    let owner = registered(&host);
    owner.within("run", "t", "echo c >c.bin");
    host.freeze("t");
    host.shell("find root/git/*/*/lfs/objects -type f | while read -r it; do echo X >$it; done");
    let report = host.json(&["fsck"]).to_string();
    assert!(
        report.contains("damaged lfs/objects") && !report.contains("wrote the layer"),
        "{report}"
    );
    assert_eq!(owner.within("review", "t", "cat *.bin"), "a\nb\nc");
}
