//! Git reaches a remote as the owner, with their SSH agent, configuration and credential helpers.

use leasehold_tests::{Host, Run, Running, User, binary};

/// The key is only ever in the agent, and only their configuration knows what `forge` is.
const KEYS: &str = r#"mkdir .ssh
    for key in host key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    echo "[127.0.0.1]:2222 $(cat host.pub)" >.ssh/known_hosts
    printf 'Host forge\nHostName 127.0.0.1\nPort 2222\nBatchMode yes\n' >.ssh/config
    printf '%s\n' 'ListenAddress 127.0.0.1:2222' "HostKey $HOME/host" 'PidFile none' \
        "AuthorizedKeysFile $HOME/key.pub" 'StrictModes no' 'PasswordAuthentication no' >sshd_config
    { echo "owner:*:65534:65534::$HOME:/bin/sh"; cat /etc/passwd; } >passwd"#;

/// In namespaces of its own, where the owner has a home and a shell.
const SSHD: &str = "mount --bind passwd /etc/passwd; ip link set lo up
    exec setpriv --reuid 65534 --regid 65534 --clear-groups $(command -v sshd) -Def sshd_config 2>&1";

const MOVE_BASE: &str = "cd app; echo moved >f; git commit -qam moved; git push -q ../remote main";

fn with_remote(host: &Host) -> User<'_> {
    // `ssh-keygen` works only for a user who has an entry.
    let owner = User::new(host, 65_534);
    owner.repo("app", "echo old >f");
    owner.sh("git -C app tag v1; git clone -q --bare app remote");
    owner
}

fn start_agent(owner: &User<'_>) -> Running {
    let mut agent = owner.program("ssh-agent").args(["-D", "-a", "agent"]).start();
    agent.line();
    owner.sh("SSH_AUTH_SOCK=agent ssh-add -q key; rm key");
    agent
}

#[test]
fn fetch_and_push_use_the_owners_ssh_agent_and_configuration() {
    let host = Host::default();
    let owner = with_remote(&host);
    owner.sh(KEYS);
    let _agent = start_agent(&owner);
    let mut sshd = owner.sudo_program("unshare").args(["-mn", "sh", "-ec", SSHD]).start();
    while !sshd.line().contains("Server listening") {}
    // The supervisor starts beside the server.
    let beside = ["-m", "-n", "-t", &sshd.child.id().to_string()];
    host.program("nsenter").args(beside).arg(binary()).arg("status").ok();

    let socket = owner.home.join("agent");
    let add = ["--json", "workspace", "add", "w", "--repo", "app=forge:remote"];
    let error = owner.sudo(&add).run().refused("not_found").to_string();
    assert!(error.contains("Permission denied") && error.contains("SSH_AUTH_SOCK"), "{error}");
    owner.sudo(&add).env("SSH_AUTH_SOCK", &socket).ok();

    owner.sh(MOVE_BASE);
    owner.refused(&["task", "new", "t"], "not_found");
    owner.cli(&["task", "new", "t"]).env("SSH_AUTH_SOCK", &socket).ok();
    assert_eq!(owner.within("run", "t", "cat f; git tag; echo new >f"), "moved\nv1");
    owner.approve("t");
    owner.sh("git config --global gpg.format ssh; git config --global commit.gpgSign true
              git config --global user.signingKey ~/key.pub");
    for args in [&["commit", "t", "-m", "done"][..], &["publish", "t", "--no-pr"]] {
        owner.cli(args).run().exits(1);
        owner.cli(args).env("SSH_AUTH_SOCK", &socket).ok();
    }
    let pushed = "cd remote; git cat-file commit agent/t | grep -c ^gpgsig; git show agent/t:f";
    assert_eq!(owner.sh(pushed), "1\nnew");
    assert_eq!(owner.foreign_files(), "");
}

#[test]
fn fetch_and_push_use_the_owners_credential_helper() {
    let host = Host::default();
    let owner = with_remote(&host);
    let script = include_str!("fixtures/git_server.py");
    let mut server = owner.program("python3").args(["-c", script]).start();
    let source = format!("app=http://127.0.0.1:{}/remote", server.line());
    let add = ["--json", "workspace", "add", "w", "--repo", &source];
    owner.sudo(&add).run().refused("not_found");
    owner.sh("git config --global credential.helper '!echo username=me; echo password=made-up #'");
    owner.sudo(&add).ok();
    owner.sh(MOVE_BASE);
    assert_eq!(owner.within("run", "t", "cat f; echo new >f"), "moved");
    owner.deliver("t");
    assert_eq!(owner.sh("git -C remote show agent/t:f"), "new");
}

#[test]
fn a_shallow_remote_is_followed_and_pushed_to() {
    let host = Host::default();
    let owner = with_remote(&host);
    owner.sh("git -C app commit -q --allow-empty -m second; rm -rf remote
              git clone -q --bare --depth 1 file://$HOME/app remote
              git config --global url.file://$HOME/.insteadOf forge:");
    owner.register("forge:remote", &[]);
    owner.sh(MOVE_BASE);
    assert_eq!(owner.within("run", "t", "git log --format=%s; echo new >f"), "moved\nsecond");
    owner.deliver("t");
    assert_eq!(owner.sh("git -C remote show agent/t:f"), "new");
}

#[test]
fn a_stalled_remote_is_given_up_on_with_the_client_that_waited_for_it() {
    let host = Host::default();
    let (app, stalled) = (host.repo("app", &[("f", "")]), host.folder().join("stalled"));
    let script = format!(
        "for last; do :; done; test ! -e {0} || {{ echo >{0}; sleep 999; }}; eval \"$last\"",
        stalled.display()
    );
    let ssh = format!("sh {}", host.file("ssh", &script));
    let cli = |args: &[&str]| {
        let mut cli = host.cli(args);
        cli.env("GIT_SSH_COMMAND", &ssh).env("GIT_SSH_VARIANT", "simple");
        cli
    };
    cli(&["workspace", "add", "w", "--repo", &format!("mock:{}", app.source())]).ok();
    host.file("stalled", "");
    let waiting = cli(&["task", "new", "t"]).start();
    leasehold_tests::eventually("the remote stalls", || stalled.metadata().unwrap().len() > 0);
    drop(waiting);
    assert_eq!(host.json(&["task", "new", "t", "--no-fetch"])["stage"], "implementing");
}
