//! Holding what the supervisor shows, and what git has, to the model.

use std::collections::BTreeSet;
use std::path::Path;

use leasehold_tests::{Run, git};
use serde_json::{Value, json};

use crate::actions::Caller;
use crate::lane::{Checkpoint, Down, Lane};
use crate::model::{Files, Model};
use crate::world::World;

const LIST: [&str; 4] = ["--", "sh", "-ec", "cd /workspace; grep -Hm1 '' */*"];

impl Lane {
    /// `None` if there is no task, or only the record of one whose setup was cut short.
    pub fn status(&self, world: &World) -> Result<Option<Value>, Down> {
        if !self.model.granted.contains(&Caller::Maintainer) {
            return Ok(None);
        }
        let ran = self.call(world, Caller::Maintainer, &["status", &self.task]);
        match serde_json::from_str::<Value>(&ran.stdout) {
            _ if world.is_down() => Err(Down),
            Ok(status) => Ok(Some(status).filter(|it| it["failure"].is_null())),
            Err(_) => {
                ran.refused("not_found");
                Ok(None)
            }
        }
    }

    pub fn compare(&self, model: &Model, status: Option<&Value>) -> Result<(), String> {
        let (Some(task), Some(status)) = (&model.task, status) else {
            let is_same = model.task.is_none() && status.is_none();
            return is_same
                .then_some(())
                .ok_or(format!("expected {:?}, found {status:?}", model.task));
        };
        let digest = status["checkpoint"]["digest"].as_str();
        // Equal content gives an equal digest, and other content another.
        let known = self
            .checkpoints
            .iter()
            .find(|it| it.content == task.content || Some(&*it.digest) == digest);
        let is_right = |it: &Checkpoint| it.content == task.content && Some(&*it.digest) == digest;
        let approvers: BTreeSet<_> =
            each(&status["approvals"], "uid").filter_map(Value::as_u64).collect();
        let found = json!({
            "stage": status["stage"],
            "writer": status["lease"]["uid"],
            "bases": Vec::from_iter(each(&status["repositories"], "base")),
            "checkpoint": digest.map(|_| known.is_none_or(is_right)),
            "approvers": approvers,
            "passed": !status["pass"].is_null(),
            "verified": !status["verify"].is_null(),
            "failed_rounds": status["failed_rounds"],
        });
        let expected = json!({
            "stage": task.stage,
            "writer": task.writer.map(|caller| caller as u32),
            "bases": self.bases.get(task.content.base),
            "checkpoint": task.has_checkpoint().then_some(true),
            "approvers": task.approvers,
            "passed": task.is_passed,
            "verified": task.is_verified(),
            "failed_rounds": task.failed_rounds,
        });
        (found == expected).then_some(()).ok_or(format!("expected {expected}\n   found {found}"))
    }

    /// Notes the task's checkpoint if it is new. That must hold just the model's files.
    pub fn learn(&mut self, world: &World, status: Option<&Value>) {
        let (Some(task), Some(status)) = (&self.model.task, status) else { return };
        let Some(digest) = status["checkpoint"]["digest"].as_str() else { return };
        if self.checkpoints.iter().all(|known| known.digest != digest) {
            let trees =
                each(&status["checkpoint"]["repositories"], "tree").filter_map(Value::as_str);
            let trees = trees.map(Into::into).collect();
            let new = Checkpoint { digest: digest.into(), content: task.content.clone(), trees };
            self.check_checkpoint(world, &new);
            self.checkpoints.push(new);
        }
    }

    pub fn check_checkpoints(&self, world: &World) {
        if !self.checkpoints.is_empty() {
            let log = self.call(world, Caller::Root, &["log", &self.task]).exits(0).stdout;
            for checkpoint in &self.checkpoints {
                assert!(log.contains(&checkpoint.digest), "{log}\n{}", self.story());
                self.check_checkpoint(world, checkpoint);
            }
        }
    }

    fn check_checkpoint(&self, world: &World, Checkpoint { content, trees, .. }: &Checkpoint) {
        for (name, tree) in self.repositories.iter().zip(trees) {
            let git_dir = world.host.root().join(format!("git/{}/{name}.git", self.name));
            assert_eq!(stored(&git_dir, tree), self.model.files(content), "{}", self.story());
        }
    }

    /// The live tree, the review tree and the base branches.
    pub fn check_files(&self, world: &World) {
        let shown = |verb: &str| {
            let ran = self.call(world, Caller::Root, &[&[verb, &self.task], &LIST[..]].concat());
            assert_eq!(ran.status, Some(0), "{ran:?}\n{}", self.story());
            let mut files = parse(ran.stdout.lines());
            files.retain(|name, _| !(self.loses_power && name.ends_with(".log")));
            files
        };
        let everywhere = |files: Files| -> Files {
            let within = |repository: &String| {
                Vec::from_iter(
                    files.iter().map(|(name, text)| (format!("{repository}/{name}"), text.clone())),
                )
            };
            self.repositories.iter().flat_map(within).collect()
        };
        if let Some(task) = &self.model.task {
            let mut files = self.model.files(&task.content);
            if task.is_frozen() {
                assert_eq!(shown("review"), everywhere(files.clone()), "{}", self.story());
            }
            if !self.loses_power {
                files.extend(
                    task.ignored.clone().into_iter().chain([("setup.log".into(), "made".into())]),
                );
            }
            assert_eq!(shown("inspect"), everywhere(files), "{}", self.story());
        }
        for (name, tip) in self.repositories.iter().zip(self.bases.last().into_iter().flatten()) {
            let source = self.source(world, name);
            let log = git(&source, &["log", "-n40", "--format=%H %s", "main"]).ok();
            let commits: Vec<_> =
                log.lines().filter_map(|line| line.split_once(" commit ")).collect();
            let is_each_once =
                commits.len() == BTreeSet::from_iter(commits.iter().map(|it| it.1)).len();
            assert!(log.starts_with(tip) && is_each_once, "{log}\n{}", self.story());
            assert_eq!(
                Some(&stored(&source, "main")),
                self.model.upstream.last(),
                "{}",
                self.story()
            );
            if name == "checkout" {
                assert_eq!(git(&source, &["status", "--porcelain"]).ok(), "", "{}", self.story());
            }
        }
    }

    pub fn check_published(&self, world: &World) -> Result<(), Down> {
        let (status, task) = self.status(world)?.zip(self.model.task.as_ref()).expect("a task");
        for (name, commit) in self.repositories.iter().zip(each(&status["repositories"], "commit"))
        {
            if !commit.is_null() {
                let pushed = stored(&self.source(world, name), &format!("agent/{}", self.task));
                assert_eq!(pushed, self.model.files(&task.content), "{}", self.story());
            }
        }
        Ok(())
    }
}

fn each<'a>(list: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().into_iter().flatten().map(move |item| &item[field])
}

fn stored(git_dir: &Path, tree: &str) -> Files {
    let lines = git(git_dir, &["grep", "-m1", "", tree, "--", ":!.gitignore"]).ok();
    parse(lines.lines().map(|line| &line[tree.len() + 1..]))
}

/// Each is `NAME:TEXT`. Of a conflict's marker, the label is left out.
fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Files {
    let words = lines.filter_map(|line| line.split(' ').next()?.split_once(':'));
    words.map(|(name, text)| (name.into(), text.into())).collect()
}
