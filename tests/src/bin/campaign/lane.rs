//! One workspace, and its model, taken through the same actions.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::actions::{self, Action, Caller, USERS};
use crate::model::{Content, Model};
use crate::world::World;

/// The supervisor was killed, so what became of the last action is not known.
pub struct Down;

#[derive(Serialize, Deserialize)]
pub struct Lane {
    /// Of its workspace.
    pub name: String,
    /// A bare repository, and perhaps a checkout too.
    pub repositories: Vec<String>,
    pub model: Model,
    /// The task's name, which is new for each.
    pub task: String,
    /// Each repository's commit for each of [`Model::upstream`], as far as they have been seen.
    pub bases: Vec<Vec<String>>,
    /// Those of the task that the supervisor has shown.
    pub checkpoints: Vec<Checkpoint>,
    /// What was begun, and has had no answer.
    pending: Option<(Caller, Action)>,
    /// Whether files that no checkpoint holds may be lost.
    pub loses_power: bool,
    /// How many actions it has begun, and the latest.
    pub count: u32,
    history: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub digest: String,
    pub content: Content,
    pub trees: Vec<String>,
}

impl Lane {
    /// With its sources, and no workspace yet.
    pub fn new(world: &World, name: &str, has_checkout: bool) -> Self {
        let repositories = ["bare", "checkout"].into_iter().take(1 + usize::from(has_checkout));
        let lane = Self {
            name: name.into(),
            repositories: repositories.map(Into::into).collect(),
            model: Model::new(),
            task: "t0".into(),
            bases: Vec::new(),
            checkpoints: Vec::new(),
            pending: None,
            loses_power: false,
            count: 0,
            history: Vec::new(),
        };
        lane.make_sources(world);
        lane
    }

    pub fn registered(world: &World, name: &str, has_checkout: bool) -> Self {
        let mut lane = Self::new(world, name, has_checkout);
        lane.play(world, [Action::Register].into_iter().chain(USERS.map(Action::Grant)));
        lane
    }

    /// As root, while nothing kills the supervisor.
    pub fn play(&mut self, world: &World, actions: impl IntoIterator<Item = Action>) {
        for action in actions {
            assert!(self.perform(world, Caller::Root, action).is_ok(), "the supervisor is down");
        }
    }

    pub fn step(&mut self, world: &World, rng: &mut Rng) -> Result<(), Down> {
        let frozen: Vec<_> = self.checkpoints.iter().map(|it| it.content.clone()).collect();
        let (caller, action) = actions::choose(rng, &self.model, &frozen, self.count);
        self.perform(world, caller, action)
    }

    /// The supervisor must answer as the model does, and then show what the model has.
    pub fn perform(&mut self, world: &World, caller: Caller, action: Action) -> Result<(), Down> {
        let mut prediction = self.model.predict(caller, &action);
        self.count += 1;
        self.note(format!("{caller:?}: {action:?}"));
        self.pending = Some((caller, action.clone()));
        world.remember(self);

        let ran = self.carry_out(world, caller, &action);
        let succeeded = ran.status == Some(0);
        if world.is_down() && !(succeeded && prediction.succeeds) {
            return Err(Down);
        }
        let is_fault = ["failed", "damaged", "busy", "blocked", "unavailable", "limit"]
            .iter()
            .any(|code| ran.stderr.contains(&format!(r#""code":"{code}""#)));
        assert!(succeeded == prediction.succeeds && !is_fault, "{ran:?}\n{}", self.story());
        let is_allowed = self.model.granted.contains(&caller) && caller.may(&action);
        let is_denied =
            ["denied", "there is no workspace"].iter().any(|it| ran.stderr.contains(it));
        assert_eq!(is_denied, !is_allowed, "{ran:?}\n{}", self.story());

        world.tally(&self.model, &action, succeeded);
        self.settle(world, prediction.steps.pop().expect("an end"));
        if succeeded && matches!(action, Action::Publish) {
            self.check_published(world)?;
        }
        let status = self.status(world)?;
        if let Err(difference) = self.compare(&self.model, status.as_ref()) {
            panic!("{difference}\n{}", self.story());
        }
        world.unless_down(|| self.learn(world, status.as_ref()));
        world.remember(self);
        if world.is_down() { Err(Down) } else { Ok(()) }
    }

    /// After a restart the task must be as before the last action, or as that would leave it, and
    /// repeating the action must finish it.
    pub fn recover(&mut self, world: &World) {
        let (pending, mut states) = (self.pending.take(), vec![self.model.clone()]);
        states.extend(pending.iter().flat_map(|(who, it)| self.model.predict(*who, it).steps));
        let Ok(status) = self.status(world) else { panic!("the supervisor is down") };
        let (mut states, mut differences) = (states.into_iter().map(Model::restarted), Vec::new());
        let found = states.find(|it| {
            self.compare(it, status.as_ref()).map_err(|why| differences.push(why)).is_ok()
        });
        let found =
            found.unwrap_or_else(|| panic!("after a restart: {differences:#?}\n{}", self.story()));
        self.note("a restart".into());
        self.settle(world, found);
        self.learn(world, status.as_ref());
        self.check_checkpoints(world);

        let is_unsynced =
            self.loses_power && self.model.task.as_ref().is_some_and(|it| !it.has_checkpoint());
        let is_worth_repeating = |(_, action): &(_, Action)| {
            !is_unsynced
                || matches!(
                    action,
                    Action::Remove | Action::Upstream(_) | Action::Grant(_) | Action::Revoke(_)
                )
        };
        if let Some((caller, action)) =
            pending.filter(|_| states.next().is_some()).filter(is_worth_repeating)
        {
            assert!(self.perform(world, caller, action).is_ok(), "the supervisor is down");
        }
        if is_unsynced && self.model.task.is_some() {
            let latest = self.checkpoints.last().map(|it| it.content.clone());
            self.play(world, [latest.map_or(Action::Remove, Action::Rewind)]);
        }
        self.check_files(world);
    }

    fn settle(&mut self, world: &World, model: Model) {
        if self.model.task.is_some() && model.task.is_none() {
            self.task = format!("t{}", self.count);
            self.checkpoints.clear();
        }
        (self.model, self.pending) = (model, None);
        if self.bases.len() < self.model.upstream.len() {
            self.bases.push(self.tips(world));
        }
    }

    pub fn note(&mut self, line: String) {
        self.history.push(line);
        self.history.drain(..self.history.len().saturating_sub(30));
    }

    pub fn story(&self) -> String {
        format!("in {}/{}, after:\n  {}", self.name, self.task, self.history.join("\n  "))
    }
}
