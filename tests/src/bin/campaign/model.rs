//! The reference model: one workspace with one task at a time, written from docs/lifecycle.md and
//! docs/callers.md. It shares no code with the supervisor.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::Stage::*;
use crate::actions::{Action, Caller};

/// The first line of each file. Every repository has the same.
pub type Files = BTreeMap<String, String>;

/// Every writer changes this file, verify reads it, and upstream sometimes changes it too.
pub const SHARED: &str = "shared";
pub const MARKER: &str = "<<<<<<<";
pub const MAX_ROUNDS: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Implementing,
    Remediating,
    Conflict,
    Failed,
    Review,
    Approved,
    Committed,
    Merging,
    Integrated,
    Paused,
    Dropped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// Its place in [`Model::upstream`].
    pub base: usize,
    pub own: Files,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Task {
    pub stage: Stage,
    left: Option<Stage>,
    pub content: Content,
    pub ignored: Files,
    pub writer: Option<Caller>,
    pub approvers: BTreeSet<u32>,
    pub is_passed: bool,
    pub failed_rounds: u32,
    /// All that verify has run on.
    verified: Vec<Content>,
    before_sync: Option<(Content, Stage)>,
    /// Then its branch may have started again, and a push of it would be refused.
    pub has_gone_back: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub granted: BTreeSet<Caller>,
    /// The base branch, after each change.
    pub upstream: Vec<Files>,
    pub task: Option<Task>,
}

/// What an action does.
pub struct Prediction {
    /// Where a crash may leave it on the way, and last where it ends.
    pub steps: Vec<Model>,
    pub succeeds: bool,
}

impl Task {
    fn is_writable(&self) -> bool {
        matches!(self.stage, Implementing | Remediating | Conflict)
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self.stage, Failed | Review | Approved | Committed | Merging)
    }

    pub fn has_checkpoint(&self) -> bool {
        !matches!(self.left.unwrap_or(self.stage), Implementing | Remediating | Conflict)
    }

    pub fn is_unresolved(&self) -> bool {
        self.content.own.get(SHARED).is_some_and(|text| text == MARKER)
    }

    pub fn is_verified(&self) -> bool {
        self.has_checkpoint() && self.verified.contains(&self.content)
    }

    /// With no writer, and none of the evidence of its last freeze.
    fn start(&mut self, stage: Stage) {
        (self.stage, self.left, self.writer, self.is_passed) = (stage, None, None, false);
        self.approvers.clear();
    }
}

impl Model {
    pub fn new() -> Self {
        let upstream = vec![[(SHARED.into(), "base".into())].into()];
        Self { granted: [Caller::Root].into(), upstream, task: None }
    }

    pub fn files(&self, content: &Content) -> Files {
        self.upstream[content.base].clone().into_iter().chain(content.own.clone()).collect()
    }

    /// No writer outlives its supervisor.
    pub fn restarted(mut self) -> Self {
        self.task.iter_mut().for_each(|task| task.writer = None);
        self
    }

    pub fn predict(&self, caller: Caller, action: &Action) -> Prediction {
        let (mut after, mut steps) = (self.clone(), Vec::new());
        let succeeds = self.granted.contains(&caller)
            && caller.may(action)
            && after.apply(caller, action, &mut steps);
        steps.push(after);
        Prediction { steps, succeeds }
    }

    fn apply(&mut self, caller: Caller, action: &Action, steps: &mut Vec<Self>) -> bool {
        let latest = self.upstream.len() - 1;
        match action {
            Action::Register => {}
            Action::Grant(to) => drop(self.granted.insert(*to)),
            Action::Revoke(from) => {
                self.granted.remove(from);
                self.task.iter_mut().for_each(|task| _ = task.writer.take_if(|it| it == from));
            }
            Action::Upstream(own) => {
                self.upstream.push(self.files(&Content { base: latest, own: own.clone() }));
            }
            Action::New => {
                let content = Content { base: latest, own: Files::new() };
                self.task.get_or_insert(Task { content, ..Task::default() });
            }
            Action::Remove => return self.task.take().is_some(),
            _ => {
                let Some(mut task) = self.task.take() else { return false };
                let (before, mut on_the_way) = (self.clone(), Vec::new());
                let succeeds = self.act(&mut task, caller, action, &mut on_the_way);
                steps.extend(
                    on_the_way.into_iter().map(|it| Self { task: Some(it), ..before.clone() }),
                );
                self.task = Some(task);
                return succeeds;
            }
        }
        true
    }

    fn act(
        &mut self,
        task: &mut Task,
        caller: Caller,
        action: &Action,
        steps: &mut Vec<Task>,
    ) -> bool {
        let is_sound = !self.files(&task.content)[SHARED].starts_with("bad");
        let meets_verify = task.is_passed || task.is_verified() && is_sound;
        let (is_open, is_aside) =
            (task.is_writable() || task.is_frozen(), matches!(task.stage, Paused | Dropped));
        let may_write = |takeover: bool| task.is_writable() && (takeover || task.writer.is_none());
        match action {
            Action::Write { files, takeover } if may_write(*takeover) => {
                for (name, text) in files.clone() {
                    let place = if name.ends_with(".log") {
                        &mut task.ignored
                    } else {
                        &mut task.content.own
                    };
                    place.insert(name, text);
                }
                task.writer = None;
            }
            Action::Hold { takeover } if may_write(*takeover) => task.writer = Some(caller),
            Action::Stop => task.writer = None,
            Action::Freeze | Action::Done if task.is_writable() && task.is_unresolved() => {
                task.writer = None;
                return false;
            }
            Action::Freeze if task.is_writable() => task.start(Review),
            Action::Freeze if task.is_frozen() => {}
            Action::Done if task.stage == Review && meets_verify => {}
            Action::Done if task.is_writable() || task.stage == Review => {
                task.start(Review);
                steps.push(task.clone());
                task.verified.push(task.content.clone());
                steps.push(task.clone());
                task.failed_rounds = if is_sound { 0 } else { task.failed_rounds + 1 };
                match task.failed_rounds {
                    0 => {}
                    1..MAX_ROUNDS => task.start(Remediating),
                    _ => task.stage = Failed,
                }
            }
            Action::Verify if task.is_frozen() || task.stage == Integrated => {
                task.verified.push(task.content.clone());
                return is_sound;
            }
            Action::Pass if task.stage == Failed => {
                (task.stage, task.is_passed, task.failed_rounds) = (Review, true, 0);
            }
            Action::Approve(content)
                if matches!(task.stage, Review | Approved | Committed)
                    && *content == task.content =>
            {
                task.approvers.insert(caller as u32);
                task.stage = task.stage.max(Approved);
            }
            Action::Back if task.is_frozen() => {
                task.start(Remediating);
                task.failed_rounds = 0;
            }
            Action::Commit(_) if task.stage == Approved && meets_verify => task.stage = Committed,
            Action::Commit(_) | Action::Publish if task.stage == Committed => {}
            Action::Merge if task.stage == Integrated => {}
            Action::Merge if matches!(task.stage, Committed | Merging) => {
                return self.merge(task, steps);
            }
            Action::Sync if is_open => return self.sync(task),
            Action::Abort if task.stage == Conflict => {
                let (content, stage) = task.before_sync.take().expect("a sync");
                task.start(if stage == Conflict { Remediating } else { reopened(stage) });
                (task.content, task.has_gone_back) = (content, true);
            }
            Action::Shelve if is_open || task.stage == Paused => set_aside(task, Paused),
            Action::Drop if is_open || is_aside => set_aside(task, Dropped),
            Action::Restore if is_aside => {
                task.stage = reopened(task.left.take().expect("a stage"))
            }
            Action::Rewind(content) if is_open || is_aside => {
                task.start(Review);
                (task.content, task.has_gone_back) = (content.clone(), true);
            }
            _ => return false,
        }
        true
    }

    /// Only what was approved on the latest base is merged.
    fn merge(&mut self, task: &mut Task, steps: &mut Vec<Task>) -> bool {
        let has_change = !task.content.own.is_empty();
        if has_change && task.content.base != self.upstream.len() - 1 {
            self.sync(task);
            return false;
        }
        steps.push(Task { stage: Merging, ..task.clone() });
        task.stage = Integrated;
        self.upstream.extend(has_change.then(|| self.files(&task.content)));
        true
    }

    fn sync(&self, task: &mut Task) -> bool {
        let (before, latest) = (task.content.clone(), self.upstream.len() - 1);
        if before.base == latest {
            return true;
        }
        task.writer = None;
        if task.is_unresolved() {
            return false;
        }
        task.content.base = latest;
        if before.own.contains_key(SHARED)
            && self.upstream[before.base][SHARED] != self.upstream[latest][SHARED]
        {
            task.content.own.insert(SHARED.into(), MARKER.into());
            task.before_sync = Some((before, task.stage));
            task.start(Conflict);
            return false;
        }
        task.start(match task.stage {
            Implementing => Implementing,
            Remediating | Conflict => Remediating,
            _ => Review,
        });
        true
    }
}

fn set_aside(task: &mut Task, stage: Stage) {
    (task.left, task.stage, task.writer) = (task.left.or(Some(task.stage)), stage, None);
    task.approvers.clear();
}

/// No task goes back to a stage that rested on an approval.
fn reopened(left: Stage) -> Stage {
    if matches!(left, Approved | Committed | Merging) { Review } else { left }
}
