//! A forge with some repositories, and the workspace `w` of a user who has a token for it. The
//! test's thread, and so its supervisor, moves to a network namespace that has only loopback.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leasehold_tests::{Host, Run, User};
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};

use crate::front::{Front, Message, URL};
use crate::gitea::GITEA;
use crate::github::{self, GitHub};

/// The workspace's owner, someone else who may write, and someone who may not.
pub const PEOPLE: [&str; 3] = ["owner", "colleague", "stranger"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gitea,
    GitHub,
}

pub struct World<'a> {
    pub kind: Kind,
    pub host: &'a Host,
    pub owner: User<'a>,
    pub front: Front,
    /// Owns the repositories. Each has `README.md` on its default branch, `develop`.
    pub org: String,
    pub tokens: [String; 3],
    github: Arc<GitHub>,
    names: Vec<&'static str>,
}

impl<'a> World<'a> {
    /// With the workspace, whose verify command passes. `options` go to `workspace add`.
    pub fn new(host: &'a Host, kind: Kind, names: &[&'static str], options: &[&str]) -> Self {
        let world = Self::unregistered(host, kind, names);
        world.register(&format!("{},token-file=token", world.forge()), options);
        world
    }

    pub fn unregistered(host: &'a Host, kind: Kind, names: &[&'static str]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        host.program("ip").args(["link", "set", "lo", "up"]).ok();
        let github = Arc::new(GitHub::new(host.folder().join("github")));
        let mock = Arc::clone(&github);
        let (front, tokens) = match kind {
            Kind::Gitea => (Front::start(|request| GITEA.answer(request)), GITEA.tokens.clone()),
            Kind::GitHub => {
                (Front::start(move |it| mock.answer(it)), github::TOKENS.map(Into::into))
            }
        };
        let (org, owner) =
            (format!("org{}", COUNT.fetch_add(1, Ordering::SeqCst)), User::new(host, 54_201));
        let world = Self { kind, host, owner, front, org, tokens, github, names: names.into() };
        world.save_token(&world.tokens[0]);
        if kind == Kind::Gitea {
            world.call(0, "POST /orgs", json!({"username": world.org}));
        }
        names.iter().for_each(|name| world.create(name));
        world
    }

    fn create(&self, name: &str) {
        let org = &self.org;
        if self.kind == Kind::GitHub {
            let bare = self.github.folder.join(format!("{org}/{name}.git"));
            let seed = self.host.repo(name, &[("README.md", "base\n")]);
            seed.sh(&format!("git branch -m develop; git clone -q --bare . {}", bare.display()));
        } else {
            let new = json!({"name": name, "auto_init": true, "default_branch": "develop"});
            self.call(0, &format!("POST /orgs/{org}/repos"), new);
            self.api(0, &format!("PUT {name}/collaborators/colleague"), json!({}));
        }
    }

    pub fn register(&self, forge: &str, options: &[&str]) {
        let mut add = self.cli(&["workspace", "add", "w", "--verify", "true", "--forge", forge]);
        add.args(options).arg("--repo").args(self.names.iter().map(|name| self.url(name))).ok();
    }

    pub fn forge(&self) -> String {
        format!("{}={URL}", self.pick("gitea", "github"))
    }

    pub fn pick<T>(&self, gitea: T, github: T) -> T {
        if self.kind == Kind::Gitea { gitea } else { github }
    }

    pub fn url(&self, name: &str) -> String {
        format!("{URL}/{}/{name}.git", self.org)
    }

    pub fn save_token(&self, token: &str) {
        self.owner.sh("touch token; chmod 600 token");
        fs::write(self.owner.home.join("token"), format!("{token}\n")).unwrap();
    }

    /// The owner's `sudo leasehold ARGS`, which starts a supervisor if need be.
    pub fn cli(&self, args: &[&str]) -> Command {
        self.owner.sudo(args)
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.cli(&["--json"]).args(args).ok()).unwrap()
    }

    /// The error as text. It must have `code`.
    #[track_caller]
    pub fn refused(&self, args: &[&str], code: &str) -> String {
        self.cli(&["--json"]).args(args).run().refused(code).to_string()
    }

    /// Takes the task `t` through a writer that runs `script` to its commit. Returns the digest.
    #[track_caller]
    pub fn work(&self, script: &str) -> String {
        self.host.write("t", script);
        self.host.commit("t")
    }

    /// That repository in the status of `t`.
    pub fn part(&self, name: &str) -> Value {
        let status = self.host.status("t");
        status["repositories"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
            .clone()
    }

    /// `line` is `METHOD PATH`. It goes straight to the forge, as one of [`PEOPLE`], and must succeed.
    #[track_caller]
    fn call(&self, person: usize, line: &str, body: Value) -> Value {
        let reply = self.attempt(person, line, body);
        assert!(reply.target().starts_with('2'), "{line}: {} {}", reply.first, reply.json());
        reply.json()
    }

    fn attempt(&self, person: usize, line: &str, body: Value) -> Message {
        let first = line.replacen(' ', self.pick(" /api/v1", " /api/v3"), 1) + " HTTP/1.1";
        let mut request =
            Message { first, ..Message::reply(0, &body) }.with("host", "127.0.0.1:3000");
        request.body.retain(|_| !body.is_null());
        let request = request
            .with("user-agent", "test")
            .with("authorization", format!("Bearer {}", self.tokens[person]));
        if self.kind == Kind::Gitea { GITEA.answer(&request) } else { self.github.answer(&request) }
    }

    /// The same for `METHOD REPO/PATH`.
    #[track_caller]
    pub fn api(&self, person: usize, line: &str, body: Value) -> Value {
        self.call(person, &line.replacen(' ', &format!(" /repos/{}/", self.org), 1), body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.api(0, &format!("GET {path}"), Value::Null)
    }

    /// Every page. `path` has a query.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let pages =
            (1..).map(|page| self.get(&format!("{path}&page={page}")).as_array().unwrap().clone());
        pages.take_while(|page| !page.is_empty()).flatten().collect()
    }

    pub fn pulls(&self, name: &str) -> Vec<Value> {
        self.list(&format!("{name}/pulls?state=all"))
    }

    /// Its only one.
    #[track_caller]
    pub fn pull(&self, name: &str) -> Value {
        let [only] = self.pulls(name).try_into().unwrap();
        only
    }

    /// Of all the repositories.
    pub fn issues(&self) -> Vec<Value> {
        let all = self.names.iter().flat_map(|name| self.list(&format!("{name}/issues?state=all")));
        all.filter(|it| it["pull_request"].is_null()).collect()
    }

    /// Each that was ever posted for the head of `pull`, as `CONTEXT STATE`, sorted.
    pub fn statuses(&self, name: &str, pull: &Value) -> Vec<String> {
        let (head, state) = (pull["head"]["sha"].as_str().unwrap(), self.pick("status", "state"));
        let all = self
            .list(&format!("{name}/commits/{head}/statuses?{}=2", self.pick("limit", "per_page")));
        let mut all: Vec<_> = all
            .iter()
            .map(|it| format!("{} {}", it["context"], it[state]).replace('"', ""))
            .collect();
        all.sort();
        all
    }

    /// As the colleague, on the forge's own page.
    pub fn merge_by_hand(&self, name: &str, pull: &Value) {
        let line = format!(
            "{} /repos/{}/{name}/pulls/{}/merge",
            self.pick("POST", "PUT"),
            self.org,
            pull["number"]
        );
        let body = self.pick(json!({"Do": "squash"}), json!({"merge_method": "squash"}));
        // Gitea refuses while it looks for conflicts.
        leasehold_tests::eventually("it is merged", || {
            self.attempt(1, &line, body.clone()).target() == "200"
        });
    }

    /// Runs `script` as the colleague, in their clone of `name`, after a fetch.
    #[track_caller]
    pub fn in_clone(&self, name: &str, script: &str) -> String {
        let url = self.url(name).replace("://", &format!("://colleague:{}@", self.tokens[1]));
        let script = format!(
            "test -d clone-{name} || git clone -q {url} clone-{name}; cd clone-{name}; git fetch -qp\n{script}"
        );
        self.host.program("sh").args(["-ec", &script]).ok()
    }

    /// The colleague commits what `script` does, and pushes that. Returns the commit.
    #[track_caller]
    pub fn push(&self, name: &str, branch: &str, script: &str) -> String {
        self.in_clone(name, &format!(
            "git checkout -q --detach origin/{branch}\n{script}
             git add -A; git commit -qm theirs; git push -q origin HEAD:{branch}; git rev-parse HEAD"
        ))
    }

    /// Makes `branch` where `develop` is.
    pub fn branch(&self, name: &str, branch: &str) {
        self.in_clone(name, &format!("git push -q origin origin/develop:refs/heads/{branch}"));
    }

    pub fn tip(&self, name: &str, branch: &str) -> String {
        self.in_clone(name, &format!("git rev-parse -q --verify origin/{branch} || true"))
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        let problems = self.github.problems.lock().unwrap();
        assert!(problems.is_empty() || std::thread::panicking(), "{problems:#?}");
    }
}
