//! `init`, run as sudo runs it for a user with a private home folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use leasehold_tests::{Host, Repo, Run};

/// Has no entry in passwd.
const UID: &str = "61234";

struct User {
    host: Host,
    home: PathBuf,
}

impl User {
    /// `script` fills the home folder. Its `tool PATH WORD` makes a program that prints WORD.
    fn new(script: &str) -> Self {
        let host = Host::default();
        let user = Self { home: host.folder().join("home"), host };
        let tool = r#"tool() { mkdir -p "${1%/*}"; printf '#!/bin/sh\necho %s\n' "$2" >"$1"; chmod +x "$1"; }"#;
        user.sh(&format!("mkdir -m 700 home; cd home; {tool}\n{script}"));
        user
    }

    /// As root, in the folder above the home.
    fn sh(&self, script: &str) -> String {
        self.host.program("sh").args(["-ec", script]).ok()
    }

    fn repo(&self, folder: &str, files: &[(&str, &str)]) -> Repo {
        self.host.repo(&format!("home/{folder}"), files)
    }

    /// First gives the user all that is in their home.
    fn init(&self, repo: &Repo, args: &[&str]) -> Command {
        self.sh(&format!("chown -hR {UID}:{UID} home"));
        let mut init = self.host.cli(&["init"]);
        init.args(args).current_dir(&repo.path).env("SUDO_HOME", &self.home);
        init.envs([("SUDO_UID", UID), ("SUDO_GID", UID), ("PATH", "/usr/bin:/bin")]);
        init
    }

    fn file(&self, workspace: &str, name: &str) -> PathBuf {
        self.host.root().join("config").join(workspace).join(name)
    }

    fn settings(&self, workspace: &str) -> String {
        fs::read_to_string(self.file(workspace, "workspace.toml")).expect("a workspace file")
    }

    /// Runs `script` under the policy of the workspace `app`, with the user's home in `$H`.
    fn exec(&self, script: &str) -> String {
        let policy = self.file("app", "policy.toml").display().to_string();
        let script = format!("H={}; {script}", self.home.display());
        self.host.sh(&["exec", "--policy", &policy], &script).ok()
    }
}

#[test]
fn init_registers_the_checkout_for_the_sudo_user_and_leaves_it_untouched() {
    let user = User::new("");
    let repo = user.repo("My \"App\"", &[("Makefile", "check:\n\ttrue\n"), ("src/a", "a")]);
    repo.sh("git branch -m trunk; git switch -qc feature; git rm -q Makefile; git commit -qm x");
    let mut init = user.init(&repo, &[]);
    let listing = || user.sh("find home -printf '%p %U %C@\n'");
    let before = listing();
    init.current_dir(repo.path.join("src")).ok();

    assert_eq!(listing(), before);
    let settings = user.settings("My-App");
    for line in ["base = \"trunk\"", "owner = \"61234\"", "verify = \"make check\"", "# setup"] {
        assert!(settings.contains(&format!("\n{line}")), "{settings}");
    }
    let file = user.file("My-App", "policy.toml").metadata().unwrap();
    assert_eq!((file.uid(), file.mode() & 0o022), (0, 0));
    assert_eq!(user.host.sh(&["run", "t"], "ls").ok(), "Makefile\nsrc");
}

#[test]
fn a_second_run_keeps_the_files_and_a_namesake_gets_another_name() {
    let user = User::new("");
    let (one, other) = (user.repo("a/app", &[]), Repo::init(user.home.join("b/app")));
    user.init(&one, &["--dry-run"]).ok();
    assert!(!user.host.root().join("config").exists());
    for repo in [&one, &other] {
        user.init(repo, &[]).ok();
    }
    let edited = user.settings("app-2") + "# mine\n";
    fs::write(user.file("app-2", "workspace.toml"), &edited).unwrap();
    let again = user.init(&other, &["--verify", "true"]).run().exits(0);
    assert!(again.stderr.contains("leasehold workspace update app-2"), "{again:?}");
    assert_eq!(user.settings("app-2"), edited);
    user.init(&other, &["--json", "app"]).run().refused("conflict");
    assert_eq!(user.sh("ls root/config"), "app\napp-2");
}

#[test]
fn a_refused_init_writes_nothing() {
    let user = User::new("");
    let repo = user.repo("app", &[]);
    user.init(&repo, &["--json", "--base", "absent"]).run().refused("not_found");
    user.init(&repo, &["--json", "../x"]).run().refused("bad_request");
    user.init(&repo, &["--json"]).current_dir(&user.home).run().refused("not_found");
    // Root could read it, but git runs as the user.
    let mut init = user.init(&repo, &["--json"]);
    user.sh("chmod 0 home/app/.git/HEAD");
    init.run().refused("not_found");
    assert!(!user.host.root().join("config").exists());
}

#[test]
fn toolchains_and_caches_are_exposed_without_the_credentials_beside_them() {
    let user = User::new(
        "tool .cargo/bin/cargo cargo; tool .local/bin/uv uv; tool .local/bin/other made-up
        tool .nvm/versions/node/v18.2.0/bin/node 18; tool .nvm/versions/node/v20.1.0/bin/node 20
        tool miniforge3/bin/python3 conda; tool sdk/go1.22.0/bin/go go; tool .cargo/registry/c c
        for file in .cargo/credentials.toml .cargo/config.toml .cargo/git/db/dep-1/config \
            .cargo/git/db/dep-1/FETCH_HEAD .npmrc .npm/_logs/log .netrc .condarc \
            .nvm/versions/node/v18.2.0/etc/npmrc miniforge3/.condarc miniforge3/pip.conf \
            miniforge3/conda-meta/history .cache/uv/git-v0/db/config go/pkg/mod/cache/vcs/config
        do tool ./$file made-up; done
        tool .cargo/git/db/dep-1/objects/o o; tool .npm/_cacache/n n",
    );
    let lock = "source = \"git+https://example.com/dep.git#1\"";
    let mut files = vec![("Cargo.lock", lock), (".nvmrc", "18\n"), (".go-version", "1.22")];
    files.extend(["Cargo.toml", "web/package.json", "go.mod", "uv.lock"].map(|name| (name, "")));
    files.push(("pyproject.toml", ""));
    let shown = user.init(&user.repo("app", &files), &["--no-setup"]).run().exits(0).stderr;
    assert!(shown.contains("/.cargo/bin\n") && shown.contains("/.cargo/registry\n"), "{shown}");

    assert_eq!(user.exec("cargo; node; python3; uv; go"), "cargo\n18\nconda\nuv\ngo");
    assert_eq!(user.exec("grep -rls made-up $H || true"), "");
    let caches = "$CARGO_HOME/registry/c; $CARGO_HOME/git/db/dep-1/objects/o
        $npm_config_cache/_cacache/n; touch $CARGO_HOME/lock $CARGO_HOME/registry/new";
    assert_eq!(user.exec(caches), "c\no\nn");
}

#[test]
fn a_repository_cannot_choose_what_is_exposed_or_run() {
    let user =
        User::new("tool secret/bin/node made-up; tool .nvm/versions/node/v20.0.0/bin/node 20");
    let venv = format!("home = {}/secret/bin", user.home.display());
    let repo = user.repo(
        "app",
        &[
            ("package.json", r#"{"dependencies": {"a": "1"}, "scripts": {"test": "a"}}"#),
            (".nvmrc", "../../../secret\x1b[2J"),
            ("setup.py", ""),
            (".venv/pyvenv.cfg", &venv),
            (".leasehold.toml", "setup = 'touch ran'\nverify = 'touch ran'"),
        ],
    );
    repo.sh("ln -s ../../secret .venv/lib; mkdir .venv/bin; ln -s /bin/sh .venv/bin/python3");
    repo.commit(&[]);
    let shown = user.init(&repo, &[]).run().exits(0).stderr;
    assert!(shown.contains("`leasehold trust`") && !shown.contains('\x1b'), "{shown}");
    let settings = user.settings("app");
    assert!(!settings.contains("\nsetup") && !settings.contains("\nverify"), "{settings}");
    assert_eq!(user.exec("node; ls -A $H"), "20\n.nvm");
}

#[test]
fn python_has_the_packages_of_the_users_venv_and_the_tasks_own_sources() {
    let user = User::new("");
    let test = "import unittest, dep, own\nclass T(unittest.TestCase):\n def test(self): pass";
    let files = [("setup.py", ""), ("src/own.py", ""), ("tests/test_a.py", test)];
    let repo = user.repo("app", &files);
    repo.sh("/usr/bin/python3 -m venv --without-pip .venv; echo made-up >.venv/pip.conf
        cd .venv/lib/*/site-packages; touch dep.py");
    user.init(&repo, &[]).ok();

    let script = "python -c 'import dep, own; print(own.__file__)'; rm -rf src/__pycache__";
    assert_eq!(user.host.sh(&["run", "t"], script).ok(), "/workspace/app/src/own.py");
    assert_eq!(user.exec("grep -rls made-up $H || true"), "");
    user.host.freeze("t");
    let verified = user.host.cli(&["verify", "t"]).run().exits(0);
    assert!(verified.stderr.contains("Ran 1 test"), "{verified:?}");
    assert_eq!(user.host.sh(&["review", "t"], "echo ${PYTHONPATH-unset}").ok(), "unset");
}

#[test]
fn initialised_submodules_and_output_that_is_not_ignored_are_reported() {
    let user = User::new("");
    let package = r#"{"dependencies": {"a": "1"}}"#;
    let files = [("Cargo.toml", ""), ("package.json", package), (".gitignore", "/target/\n")];
    let repo = user.repo("app", &files);
    for folder in ["app/lib/inner", "app/lib", "app/unused"] {
        user.repo(folder, &[("a", "a")]);
    }
    repo.commit(&[]);
    repo.sh("rm -r unused; mkdir unused; git switch -q --detach");
    let ran = user.init(&repo, &["--dry-run"]).run().exits(0);
    assert!(ran.stdout.contains("submodules = [\n    \"app/lib\",\n    \"app/lib/inner\",\n]"));
    assert!(ran.stderr.contains("add node_modules") && !ran.stderr.contains("add target"));
}
