//! `publish` pushes what was committed, and never over commits that it does not know.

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

/// Someone commits what `script` does on `agent/t` of the source.
fn they_push(owner: &User<'_>, script: &str) -> String {
    owner.sh(&format!(
        "cd app; git switch -q agent/t\n{script}
         git add -A; git commit -qm theirs; git rev-parse HEAD; git switch -q main"
    ))
}

#[test]
fn sync_takes_in_someone_elses_push_and_no_approval_carries_over_it() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.sudo(&["workspace", "update", "w", "--carry-approval"]).ok();
    owner.deliver("t");
    owner.sh("cd app; echo 1 >upstream; git add -A; git commit -qm upstream");
    they_push(&owner, "git merge -q --no-edit main; touch CODEOWNERS");
    owner.sh("cd app; echo 2 >upstream; git commit -qam upstream");
    owner.refused(PUBLISH, "conflict");

    let status = host.json(&["sync", "t"]);
    assert_eq!(
        [&status["stage"], &status["checkpoint"]["notices"][0]["path"]],
        ["review", "CODEOWNERS"]
    );
    let theirs = they_push(&owner, "echo later >g");
    owner.cli(&["sync", "t"]).ok();
    assert!(!owner.cli(&["diff", "t"]).ok().contains("upstream"));
    owner.deliver("t");
    let look = format!(
        "cd app; git merge-base --is-ancestor {theirs} agent/t; git switch -q agent/t; cat f g upstream"
    );
    assert_eq!(owner.sh(&look), "new\nlater\n2");
}

#[test]
fn after_an_abort_their_commit_is_unknown_again() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.deliver("t");
    let theirs = they_push(&owner, "echo theirs >f");
    owner.cli(&["back", "t"]).ok();
    owner.within("run", "t", "echo newer >f");
    owner.refused(&["sync", "t"], "conflict");
    owner.cli(&["abort", "t"]).ok();
    assert_eq!(owner.within("run", "t", "cat f"), "newer");
    host.commit("t");
    owner.refused(PUBLISH, "conflict");
    assert_eq!(owner.sh("git -C app rev-parse agent/t"), theirs);
}

#[test]
fn a_branch_that_was_deleted_or_put_back_is_pushed_again() {
    let host = Host::default();
    let owner = with_work(&host);
    owner.deliver("t");
    for change in ["-D agent/t", "-f agent/t main"] {
        owner.sh(&format!("git -C app branch {change}"));
        owner.cli(PUBLISH).ok();
        assert_eq!(owner.sh("git -C app show agent/t:f"), "new");
    }
}
