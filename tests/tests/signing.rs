//! A trusted commit is the owner's: it has their identity, and their signature if they sign.

use leasehold_tests::{Host, Run, User};

/// `ssh-keygen` works only for a user who has an entry.
const NOBODY: u32 = 65_534;
const SIGN: &str = r#"ssh-keygen -q -t ed25519 -N '' -f key
    echo "owner@example.com $(cat key.pub)" >signers
    git config --global gpg.format ssh; git config --global user.signingKey ~/key
    git config --global gpg.ssh.allowedSignersFile ~/signers"#;

/// With the task `t` approved, after `script` in their home.
fn owner<'a>(host: &'a Host, source: &str, script: &str) -> User<'a> {
    let owner = User::new(host, NOBODY);
    owner.repo("app", "echo old >f");
    owner.sh(&format!("git clone -q --bare app bare\n{script}"));
    owner.register(source, &[]);
    owner.within("run", "t", "git config user.name Agent; echo new >f; git commit -qam mine");
    owner.approve("t");
    owner
}

/// The author, the committer and the state of the signature.
fn delivered(owner: &User<'_>, source: &str) -> String {
    owner.deliver("t");
    owner.sh(&format!("git -C {source} log -1 --format='%an %ae, %cn %ce, %G?' agent/t"))
}

#[test]
fn a_commit_has_the_owners_global_identity() {
    for source in ["app", "bare"] {
        let host = Host::default();
        let expected = "Owner owner@example.com, Owner owner@example.com, N";
        assert_eq!(delivered(&owner(&host, source, ""), source), expected);
    }
}

#[test]
fn the_identity_that_applies_in_their_checkout_comes_first() {
    let host = Host::default();
    let script = "git -C app config user.name Local; git config -f work user.email w@example.com
                  git config --global includeIf.gitdir:~/app/.path ~/work";
    let expected = "Local w@example.com, Local w@example.com, N";
    assert_eq!(delivered(&owner(&host, "app", script), "app"), expected);
}

#[test]
fn an_owner_with_no_identity_can_commit() {
    let host = Host::default();
    let shown = delivered(&owner(&host, "app", "rm .gitconfig"), "app");
    assert!(shown.starts_with("Leasehold leasehold@localhost, "), "{shown}");
}

#[test]
fn a_commit_is_signed_when_the_owner_signs() {
    for (source, config) in [("app", "-C app config"), ("bare", "config --global")] {
        let host = Host::default();
        let owner = owner(&host, source, &format!("{SIGN}; git {config} commit.gpgSign yes"));
        assert!(delivered(&owner, source).ends_with(", G"));
    }
}

#[test]
fn a_failing_signer_leaves_the_task_approved_and_a_retry_works() {
    let host = Host::default();
    let script = format!("{SIGN}; git config --global commit.gpgSign true; mv key away");
    let owner = owner(&host, "app", &script);
    let before = host.status("t");
    let error = owner.refused(&["commit", "t", "-m", "done"], "failed");
    assert!(error.contains("cannot sign the commit") && error.contains("/key"), "{error}");
    assert_eq!(host.status("t"), before);
    owner.sh("mv away key");
    owner.cli(&["commit", "t", "-m", "done"]).ok();
    assert!(delivered(&owner, "app").ends_with(", G"));
}

#[test]
fn a_signer_runs_as_the_owner_and_apart_from_the_supervisors_terminal() {
    let host = Host::default();
    // Its parent is git, which has no terminal if it leads a session of its own.
    let script = r#"git config --global commit.gpgSign true; git config --global gpg.program ~/signer
        echo '#!/bin/sh
              test $(cut -d" " -f6 /proc/$$/stat) = $PPID && id -u >~/seen; false' >signer
        chmod +x signer"#;
    let owner = owner(&host, "app", script);
    owner.refused(&["commit", "t", "-m", "done"], "failed");
    assert_eq!(owner.sh("cat seen"), NOBODY.to_string());
}

#[test]
fn a_signing_setting_that_git_cannot_read_gives_no_unsigned_commit() {
    let host = Host::default();
    let owner = owner(&host, "app", "git config --global commit.gpgSign ture");
    assert!(owner.refused(&["commit", "t", "-m", "done"], "failed").contains("ture"));
}
