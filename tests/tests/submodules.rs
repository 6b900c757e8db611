//! A registered submodule is a repository of the task, at the commit that its parent pins.

use leasehold_tests::{Host, Run, User};

const LOOK: &str = "cat vendor/lib/l; git status --porcelain";
const LIB: &[&str] = &["--submodule", "app/vendor/lib"];

/// `app` pins `lib`, which has since moved on, and pins `deep`.
fn owner(host: &Host) -> User<'_> {
    let owner = User::new(host, 54_001);
    owner.repo("deep", "echo deep >d");
    owner.repo("lib", "echo pinned >l; git submodule -q add ~/deep deep");
    owner.repo("app", "echo f >f; git submodule -q add ~/lib vendor/lib; touch vendor/note");
    owner.sh("git -C app submodule -q update --init --recursive
              cd lib; echo later >l; git commit -qam later");
    owner
}

#[test]
fn it_is_at_the_pinned_commit_in_every_view() {
    for submodule in ["app/vendor/lib", "app/vendor/lib=lib"] {
        let host = Host::default();
        let owner = owner(&host);
        owner.register("app", &["--submodule", submodule]);
        let script = format!("{LOOK}; git submodule status | cut -c1");
        for verb in ["run", "inspect", "review", "verify"] {
            assert_eq!(owner.within(verb, "t", &script), "pinned\n ", "{verb}");
            owner.approve("t");
        }
    }
}

#[test]
fn a_nested_change_is_diffed_committed_pinned_and_published() {
    let host = Host::default();
    let owner = owner(&host);
    let options = ["--submodule", "app/vendor/lib=lib", "--submodule", "app/vendor/lib/deep=deep"];
    owner.register("app", &options);
    owner.within("run", "t", "cd vendor/lib/deep; echo new >d; git commit -qam mine");
    assert!(owner.cli(&["diff", "t"]).ok().contains("+++ b/vendor/lib/deep/d\n"));
    owner.deliver("t");
    assert_eq!(owner.within("review", "t", "cat vendor/lib/deep/d"), "new");
    let clone = "git clone -q --recursive -b agent/t app clone; cd clone/vendor/lib
                 cat l deep/d; git -C deep log --format=%s";
    assert_eq!(owner.sh(clone), "pinned\nnew\ndone\nbase");
}

#[test]
fn one_from_a_checkout_is_published_there_and_a_later_round_keeps_its_pin() {
    let host = Host::default();
    let owner = owner(&host);
    owner.register("app", LIB);
    owner.within("run", "t", "echo new >vendor/lib/l");
    owner.deliver("t");
    owner.cli(&["back", "t"]).ok();
    owner.within("run", "t", "echo new >f");
    owner.deliver("t");
    let script = format!("cd app; git switch -q agent/t; git submodule -q update -N; {LOOK}");
    assert_eq!(owner.sh(&script), "new");
    assert_eq!(owner.foreign_files(), "");
}

#[test]
fn a_pin_that_moves_upstream_is_followed_by_new_tasks_only() {
    let host = Host::default();
    let owner = owner(&host);
    owner.register("app", LIB);
    owner.within("run", "t", "true");
    owner.sh("cd app; git submodule -q update --remote; git commit -qam moved");
    assert_eq!(owner.within("run", "next", LOOK), "later");
    assert_eq!(owner.within("run", "t", LOOK), "pinned");
    owner.sh("cd app; git rm -qf vendor/lib; git commit -qm gone");
    assert_eq!(owner.within("run", "last", "ls vendor"), "note");
}

#[test]
fn renaming_the_folder_above_it_keeps_the_pin_and_the_work() {
    let host = Host::default();
    let owner = owner(&host);
    owner.register("app", LIB);
    owner.within("run", "t", "echo new >vendor/lib/l; mv vendor third");
    assert_eq!(owner.within("run", "t", "cat ../app-vendor-lib/l"), "new");
    assert!(owner.cli(&["diff", "t"]).ok().contains("-Subproject commit"));
    owner.within("run", "t", "mv third vendor");
    assert_eq!(owner.within("run", "t", "cat vendor/lib/l"), "new");
    owner.deliver("t");
    assert_eq!(owner.sh("git -C app diff --name-status main agent/t"), "M\tvendor/lib");
}

#[test]
fn an_unregistered_one_is_empty_with_a_hint_that_works() {
    let host = Host::default();
    let owner = owner(&host);
    owner.register("app", &[]);
    let said = owner.cli(&["task", "new", "t"]).run().exits(0).stderr;
    assert!(said.contains("workspace update w --submodule app/vendor/lib"), "{said}");
    owner.sudo(&["workspace", "update", "w"]).args(LIB).ok();
    assert_eq!(owner.within("run", "next", LOOK), "pinned");
    assert_eq!(owner.within("run", "t", "ls -A vendor/lib; git status --porcelain"), "");
}

#[test]
fn a_path_that_is_no_submodule_is_refused() {
    let host = Host::default();
    let owner = owner(&host);
    for (path, code) in
        [("app/f", "bad_request"), ("x/y=lib", "bad_request"), ("app/f=lib", "not_found")]
    {
        let add = ["--json", "workspace", "add", "w", "--repo", "app", "--submodule", path];
        owner.sudo(&add).run().refused(code);
    }
}
