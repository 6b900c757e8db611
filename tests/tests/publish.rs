//! `publish` pushes what was committed, and only ever moves a branch forward.

use leasehold_tests::{Host, Run, User};

const PUBLISH: &[&str] = &["publish", "t", "--no-pr"];

fn with_work(host: &Host) -> User<'_> {
    let owner = User::new(host, 54_001);
    owner.repo("app", "echo old >f");
    owner.register("app", &[]);
    owner.within("run", "t", "echo new >f; git commit -qam unreviewed");
    owner
}

#[test]
fn only_a_committed_task_is_published() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.refused(PUBLISH, "not_frozen");
    owner.approve("t");
    owner.refused(PUBLISH, "gate_unmet");
    assert_eq!(owner.sh("git -C app branch --list 'agent/*'"), "");
}

#[test]
fn a_later_round_appends_and_repeating_changes_nothing() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.deliver("t");
    owner.cli(&["back", "t"]).ok();
    owner.within("run", "t", "echo newer >f");
    owner.deliver("t");
    owner.cli(PUBLISH).ok();
    assert_eq!(owner.sh("cd app; git fsck; git log --format=%s agent/t"), "done\ndone\nbase");
}

#[test]
fn a_diverged_branch_is_never_overwritten() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.approve("t");
    owner.cli(&["commit", "t", "-m", "done"]).ok();
    owner.sh("cd app; git branch agent/t $(git commit-tree -p main -m theirs main^{tree})");
    assert!(owner.refused(PUBLISH, "conflict").contains("agent/t"));
    assert_eq!(owner.sh("git -C app log -1 --format=%s agent/t"), "theirs");
    owner.sh("git -C app branch -m agent/t theirs");
    owner.cli(PUBLISH).ok();
}

#[test]
fn root_pushes_into_no_other_users_repository() {
    let host = Host::default();
    let user = User::new(&host, 54_001);
    user.repo("app", "echo old >f");
    host.cli(&["workspace", "add", "w", "--repo", "home-54001/app"]).ok();
    host.sh(&["run", "t"], "echo new >f").ok();
    host.cli(&["approve", "t", "--checkpoint", &host.freeze("t")]).ok();
    host.cli(&["commit", "t", "-m", "done"]).ok();
    host.refused(PUBLISH, "denied");
    assert_eq!(user.foreign_files(), "");
}

#[test]
fn the_owners_push_settings_add_nothing_to_what_is_pushed() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.sh("for setting in push.followTags=true push.recurseSubmodules=only \
                  safe.bareRepository=explicit; do
                  git config --global ${setting%=*} ${setting#*=}
              done");
    owner.deliver("t");
    let refs = owner.sh("git -C app for-each-ref --format='%(refname:short)'");
    assert_eq!(refs, "agent/t\nmain");
}
