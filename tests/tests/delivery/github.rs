//! A mock of GitHub Enterprise over real git repositories. Each exchange with its API is held to
//! GitHub's OpenAPI description.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use leasehold_tests::{Repo, Run, Running, downloaded, git};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::front::{Message, URL};
use crate::world::PEOPLE;

pub const TOKENS: [&str; 3] = ["made-up-0123456789", "made-up-colleague", "made-up-stranger"];
/// Short, so that every list has several.
const PAGE: usize = 2;

static DESCRIPTION: LazyLock<Mutex<Running>> = LazyLock::new(|| {
    let mut node = Command::new("node");
    Mutex::new(node.args(["-e", include_str!("openapi.cjs")]).arg(downloaded("forges")).start())
});

pub struct GitHub {
    /// Has `OWNER/NAME.git`.
    pub folder: PathBuf,
    pub problems: Mutex<Vec<String>>,
    /// What was posted, by the path that lists it.
    lists: Mutex<BTreeMap<String, Vec<Value>>>,
}

/// One request's view of one repository.
struct Scope<'a> {
    name: &'a str,
    git: Repo,
    lists: &'a mut BTreeMap<String, Vec<Value>>,
}

/// Returns the whole reply, and the problems.
pub fn judge(
    method: &str,
    target: &str,
    body: &Value,
    status: u16,
    reply: &Value,
) -> (Value, Vec<String>) {
    let exchange = json!({"method": method.to_lowercase(), "target": target, "body": body, "status": status, "reply": reply});
    let mut node = DESCRIPTION.lock().unwrap();
    writeln!(node.child.stdin.as_mut().unwrap(), "{exchange}").unwrap();
    let mut judged: Value = serde_json::from_str(&node.line()).unwrap();
    (judged["reply"].take(), serde_json::from_value(judged["problems"].take()).unwrap())
}

impl GitHub {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, problems: Mutex::default(), lists: Mutex::default() }
    }

    pub fn answer(&self, request: &Message) -> Message {
        let token = match request.header("authorization").split_once(' ') {
            Some(("Basic", both)) if !request.is_api() => {
                let both = String::from_utf8(BASE64_STANDARD.decode(both).unwrap()).unwrap();
                both.split_once(':').unwrap().1.to_owned()
            }
            Some(("Bearer", token)) if !request.header("user-agent").is_empty() => token.into(),
            _ => String::new(),
        };
        match (TOKENS.iter().position(|it| *it == token), request.target().strip_prefix("/api/v3"))
        {
            (None, _) => Message::error(401, "Bad credentials").with("www-authenticate", "Basic"),
            (Some(person), Some(target)) => self.api(request, target, person),
            (Some(_), None) => self.git(request),
        }
    }

    fn git(&self, request: &Message) -> Message {
        let (path, query) = request.target().split_once('?').unwrap_or((request.target(), ""));
        let mut backend = git(&self.folder, &["http-backend"]);
        backend.env("GIT_PROJECT_ROOT", &self.folder).env("GIT_HTTP_EXPORT_ALL", "1");
        backend.env("PATH_INFO", path).env("QUERY_STRING", query).env("REMOTE_USER", "someone");
        backend
            .env("REQUEST_METHOD", request.method())
            .env("CONTENT_TYPE", request.header("content-type"));
        backend.env("HTTP_CONTENT_ENCODING", request.header("content-encoding"));
        let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        backend.stdin.take().unwrap().write_all(&request.body).unwrap();
        let printed =
            [b"HTTP/1.1 200 OK\r\n", &*backend.wait_with_output().unwrap().stdout].concat();
        Message::read(&*printed, true).unwrap()
    }

    fn api(&self, request: &Message, target: &str, person: usize) -> Message {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let decoded = percent_decode_str(query).decode_utf8().unwrap();
        let asked: BTreeMap<_, _> =
            decoded.split('&').filter_map(|it| it.split_once('=')).collect();
        let parts: Vec<_> = path.split('/').skip(2).collect();
        let (name, mut lists) = (parts[..2].join("/"), self.lists.lock().unwrap());
        let git = Repo { path: self.folder.join(format!("{name}.git")) };
        let mut scope = Scope { name: &name, git, lists: &mut lists };
        let (status, mut reply) = match request.method() {
            "GET" => scope.get(&parts[2..], &asked),
            method => scope.change(method, &parts[2..], &request.json(), person),
        };

        let page = asked.get("page").map_or(1, |page| page.parse().unwrap());
        let within =
            ["/statuses", "/check_runs", ""].into_iter().find(|it| reply.pointer(it).is_some());
        let mut has_more = false;
        if let Some(Value::Array(all)) = reply.pointer_mut(within.unwrap()) {
            has_more = all.len() > page * PAGE;
            *all = all.drain(..).skip((page - 1) * PAGE).take(PAGE).collect();
        }
        let (reply, problems) = judge(request.method(), target, &request.json(), status, &reply);
        self.problems
            .lock()
            .unwrap()
            .extend(problems.iter().map(|it| format!("{}: {it}", request.first)));
        let query = query.split("&page=").next().unwrap();
        let next = format!(r#"<{URL}/api/v3{path}?{query}&page={}>; rel="next""#, page + 1);
        let reply = Message::reply(status, &reply);
        if has_more { reply.with("link", next) } else { reply }
    }
}

impl Scope<'_> {
    fn list(&mut self, path: &str) -> &mut Vec<Value> {
        self.lists.entry(format!("{}/{path}", self.name)).or_default()
    }

    /// Issues and pull requests share their numbers. An open one follows its branch.
    fn numbered(&mut self) -> &mut Vec<Value> {
        let git = Repo { path: self.git.path.clone() };
        let all = self.list("issues");
        for pull in all.iter_mut().filter(|it| it["state"] == "open" && it["head"].is_object()) {
            pull["head"]["sha"] = git.git(&["rev-parse", text(&pull["head"]["ref"])]).into();
        }
        all
    }

    fn item(&mut self, number: &str) -> Option<&mut Value> {
        self.numbered().get_mut(number.parse::<usize>().ok()? - 1)
    }

    /// The tree, unless it conflicts.
    fn merged_tree(&self, pull: &Value) -> Option<String> {
        let sides = [text(&pull["base"]["ref"]), text(&pull["head"]["sha"])];
        let ran = git(&self.git.path, &["merge-tree", "--write-tree"]).args(sides).run();
        (ran.status == Some(0)).then(|| ran.stdout.trim().to_owned())
    }

    fn get(&mut self, path: &[&str], asked: &BTreeMap<&str, &str>) -> (u16, Value) {
        let as_issue = |it: &Value| {
            let mut issue =
                json!({"number": it["number"], "title": it["title"], "body": it["body"]});
            it.get("head").inspect(|_| issue["pull_request"] = json!({}));
            issue
        };
        let fits = |name, value: &Value| asked.get(name).is_none_or(|it| value == it);
        let is_wanted = |it: &&Value| asked.get("state") == Some(&"all") || it["state"] == "open";
        let found = match *path {
            ["issues"] => {
                Some(self.numbered().iter().rev().filter(is_wanted).map(as_issue).collect())
            }
            ["issues", number] => self.item(number).map(|it| as_issue(it)),
            ["pulls"] => {
                let all = self
                    .numbered()
                    .iter()
                    .rev()
                    .filter(is_wanted)
                    .filter(|it| it["head"].is_object());
                let fitting = all.filter(|it| {
                    fits("head", &it["head"]["label"]) && fits("base", &it["base"]["ref"])
                });
                Some(fitting.cloned().collect())
            }
            ["pulls", number] => self.item(number).cloned().map(|mut pull| {
                pull["mergeable"] = self.merged_tree(&pull).is_some().into();
                pull["mergeable_state"] = "clean".into();
                pull
            }),
            ["commits", commit, "status"] => {
                let all = self.list(&format!("statuses/{commit}")).iter();
                let latest: BTreeMap<_, _> =
                    all.map(|it| (it["context"].to_string(), it)).collect();
                Some(json!({"statuses": latest.into_values().collect::<Vec<_>>()}))
            }
            ["commits", commit, "statuses"] => {
                Some(json!(self.list(&format!("statuses/{commit}"))))
            }
            ["commits", commit, "check-runs"] => {
                let runs = self.list("check-runs").iter().rfind(|it| it["head_sha"] == commit);
                Some(json!({"check_runs": Vec::from_iter(runs)}))
            }
            _ => Some(json!(self.list(&path.join("/")))),
        };
        found.map_or((404, json!({"message": "Not Found"})), |found| (200, found))
    }

    fn change(&mut self, method: &str, path: &[&str], body: &Value, person: usize) -> (u16, Value) {
        let mut made = json!({"id": self.lists.values().flatten().count() + 1, "body": body["body"],
            "user": {"login": PEOPLE[person]}, "author_association": (["OWNER", "MEMBER", "NONE"][person])});
        match (method, path) {
            ("POST", ["issues" | "pulls"]) => self.open(body),
            ("PATCH", ["pulls", number]) => {
                let pull = self.item(number).unwrap();
                for (key, value) in body.as_object().unwrap() {
                    *(if key == "base" { &mut pull[key]["ref"] } else { &mut pull[key] }) =
                        value.clone();
                }
                (200, pull.clone())
            }
            ("PUT", ["pulls", number, "merge"]) => self.merge(number, body),
            ("POST", ["pulls", number, "reviews"]) => {
                for comment in body["comments"].as_array().into_iter().flatten() {
                    let mut line = made.clone();
                    ["path", "line", "body"]
                        .iter()
                        .for_each(|key| line[key] = comment[key].clone());
                    self.list(&format!("pulls/{number}/comments")).push(line);
                }
                made["state"] = "COMMENTED".into();
                (200, self.post(path, made))
            }
            ("POST", ["issues", _, "comments"]) => (201, self.post(path, made)),
            _ => (201, self.post(path, body.clone())),
        }
    }

    fn post(&mut self, path: &[&str], item: Value) -> Value {
        self.list(&path.join("/")).push(item.clone());
        item
    }

    fn open(&mut self, body: &Value) -> (u16, Value) {
        let number = self.numbered().len() + 1;
        let mut new = json!({"number": number, "title": body["title"], "body": body["body"], "state": "open"});
        if let Some(head) = body["head"].as_str() {
            let label = format!("{}:{head}", self.name.split('/').next().unwrap());
            if self
                .numbered()
                .iter()
                .any(|it| it["state"] == "open" && it["head"]["label"] == label)
            {
                let errors =
                    json!([{"code": "custom", "message": "A pull request already exists"}]);
                return (422, json!({"message": "Validation Failed", "errors": errors}));
            }
            let sha = self.git.git(&["rev-parse", head]);
            new["head"] = json!({"label": label, "ref": head, "sha": sha, "repo": {"id": 1}});
            new["base"] = json!({"ref": body["base"], "repo": {"id": 1}});
            new["html_url"] = format!("{URL}/{}/pull/{number}", self.name).into();
        }
        (201, self.post(&["issues"], new))
    }

    fn merge(&mut self, number: &str, body: &Value) -> (u16, Value) {
        let pull = self.item(number).unwrap().clone();
        let (base, head) = (text(&pull["base"]["ref"]), text(&pull["head"]["sha"]));
        if body["sha"].as_str().is_some_and(|sha| sha != head) {
            return (409, json!({"message": "Head branch was modified"}));
        }
        let Some(tree) = self.merged_tree(&pull).filter(|_| pull["state"] == "open") else {
            return (405, json!({"message": "Pull Request is not mergeable"}));
        };
        let second =
            if body["merge_method"] == "squash" { String::new() } else { format!("-p {head}") };
        self.git.sh(&format!("git update-ref refs/heads/{base} $(git commit-tree -m merged -p {base} {second} {tree})"));
        let pull = self.item(number).unwrap();
        (pull["state"], pull["merged_at"]) = ("closed".into(), "2020-01-01T00:00:00Z".into());
        (200, json!({"merged": true}))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
#[cfg_attr(not(feature = "forges"), ignore = "needs `tests/run --forges`")]
fn the_description_finds_what_github_would_not_take_or_say() {
    let merge =
        |method, target, body, reply| judge(method, target, &body, 200, &reply).1.join("; ");
    let (path, good) = ("/repos/a/b/pulls/1/merge", || json!({"merged": true}));
    assert_eq!(merge("PUT", path, json!({"merge_method": "squash"}), good()), "");
    for (problems, part) in [
        (merge("POST", path, json!({}), good()), "no such operation"),
        (merge("PUT", path, json!({"Do": "merge"}), good()), "no field Do"),
        (merge("PUT", path, json!({"merge_method": "fast"}), good()), "the request"),
        (merge("PUT", path, json!({}), json!({"merged": "yes"})), "the reply"),
        (merge("GET", "/repos/a/b/pulls?limit=50", Value::Null, json!([])), "no parameter limit"),
    ] {
        assert!(problems.contains(part), "{part}: {problems}");
    }
}
