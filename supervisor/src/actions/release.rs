//! `release`: recording where the base branches are, testing just that set of revisions, and only
//! on a pass proposing it to the release branch.
//!
//! Each pull request is from a branch of its own, so it stays at the tested revision.

use leasehold_policies::Mode;

use super::bases::{self, Pick};
use super::remotes::{Remote, Remotes};
use super::{Caller, Context, Registered, setup, task_new};
use crate::error::{Code, Result};
use crate::forge::job::Ask;
use crate::git::Source;
use crate::names::{Digest, Name, ObjectId};
use crate::parallel;
use crate::records::{Event, PullState, Release, Supplied, TaskRepository, Verified};
use crate::rules::{commands, postings};
use crate::trees::Target;

/// Repeating it changes nothing until a base branch moves, but for running a failed test again.
pub fn release(cx: &Context, caller: &Caller, workspace: &Registered) -> Result<Release> {
    let (registered, shared) = (&workspace.record, cx.shared.get(workspace.record.name.clone()));
    let into = registered.settings.release_branch.clone().ok_or_else(|| {
        Code::BadRequest.error(
            format_args!("{} has no release branch", registered.name),
            format_args!(
                "name it: `sudo leasehold workspace update {} --release-branch BRANCH`",
                registered.name
            ),
        )
    })?;
    let _held = shared.release.try_lock().ok_or_else(|| {
        Code::Busy.error("another release is under way", "try again when it is done")
    })?;
    let remotes = Remotes::new(cx, caller, registered);
    let last = cx.store.release(&registered.name)?.filter(|last| last.into == into);
    let names =
        registered.repositories.iter().filter(|it| it.within().is_none()).map(|it| &it.name);
    let last = last.filter(|last| last.revisions.iter().map(|(name, _)| name).eq(names));
    // Half of one set and all of the next would leave two releases open.
    let revisions = match last.as_ref().filter(|last| last.is_under_way) {
        Some(last) => {
            caller.note(
                "finishing the release that was cut short: the next call takes any later set",
            );
            last.revisions.clone()
        }
        None => revisions(&remotes)?,
    };
    let pick = |name: &Name| match registered.repository(name).ok()?.within() {
        Some(_) => Some(Pick::Latest),
        None => Some(Pick::At(Some(revisions.iter().find(|it| it.0 == *name)?.1.clone()))),
    };
    let targets = bases::targets(cx, caller, registered, pick)?;
    let supplied = bases::supplied(registered, &targets)?;
    let script = script(workspace, &supplied)?;

    let digest = Digest::of(serde_json::json!(revisions).to_string().as_bytes());
    let recipe = Digest::of(commands::recipe(registered, &supplied, &script).as_bytes());
    let passed = |it: &Release| it.tested.as_ref().is_some_and(Verified::passed);
    let release = match last.filter(|last| last.digest == digest) {
        Some(last) if last.recipe == recipe && passed(&last) => last,
        same_set => Release {
            digest: digest.clone(),
            revisions: revisions.clone(),
            into,
            recipe,
            tested: None,
            pulls: same_set.map(|last| last.pulls).unwrap_or_default(),
            is_under_way: false,
        },
    };
    let mut run = Run { remotes, release, script };
    let pending = run.pending()?;
    run.release.pulls.retain(|name, _| pending.iter().any(|it| it.name == *name));
    if pending.is_empty() && !run.release.is_under_way {
        return Err(Code::GateUnmet.error(
            format_args!("{} has all that the base branches have", run.release.into),
            "there is nothing to release until a task is merged",
        ));
    }
    run.release.is_under_way = passed(&run.release);
    run.save(Event::ReleaseIntended { digest, revisions })?;
    if !run.release.is_under_way {
        run.test(workspace, &targets, &supplied)?;
    }
    let proposed = run.propose(&pending);
    // What a retry cannot mend must not keep a later set waiting.
    if proposed.as_ref().err().is_none_or(|error| error.code == Code::Conflict) {
        run.release.is_under_way = false;
        run.save(Event::ReleaseEnded { digest: run.release.digest.clone() })?;
    }
    proposed.map(|()| run.release)
}

/// Where each base branch is on its forge, whatever a checkout may have.
fn revisions(remotes: &Remotes<'_>) -> Result<Vec<(Name, ObjectId)>> {
    let mut revisions = Vec::new();
    for repository in &remotes.workspace.repositories {
        let (name, Some(branch)) = (&repository.name, repository.branch()) else { continue };
        let commit = branch_tip(remotes, name, &remotes.of(name)?, branch)?;
        remotes.cx.managed(&remotes.workspace.name, name)?.keep("release", &commit)?;
        revisions.push((name.clone(), commit));
    }
    Ok(revisions)
}

fn branch_tip(
    remotes: &Remotes<'_>,
    name: &Name,
    remote: &Remote,
    branch: &str,
) -> Result<ObjectId> {
    remotes.fetch(name, &remote.location, branch)?.ok_or_else(|| {
        Code::NotFound.error(
            format_args!("{name}: {} has no branch {branch}", remote.place),
            "create it there, or name another with `--base` or `--release-branch`",
        )
    })
}

/// The integration command, or else the verify command.
fn script(workspace: &Registered, supplied: &Supplied) -> Result<String> {
    let verify = || commands::verify(&workspace.record, supplied).map(commands::Script::trusted);
    workspace.record.settings.integration.clone().map(Ok).or_else(verify).unwrap_or_else(|| {
        Err(Code::BadRequest.error(
            "nothing is released untested, and there is no integration or verify command",
            format_args!(
                "give one: `sudo leasehold workspace update {} --integration CMD`",
                workspace.record.name
            ),
        ))
    })
}

struct Run<'a> {
    remotes: Remotes<'a>,
    release: Release,
    script: String,
}

/// A repository whose release branch lacks its revision.
struct Pending {
    name: Name,
    remote: Remote,
    commit: ObjectId,
}

impl Run<'_> {
    fn save(&self, event: Event) -> Result<()> {
        let Remotes { cx, caller, workspace, .. } = self.remotes;
        cx.store.put_release(&workspace.name, &self.release, cx.stamp(caller.uid()), event)
    }

    /// In the order of their merges.
    fn pending(&self) -> Result<Vec<Pending>> {
        let (Self { remotes, release, .. }, mut pending) = (self, Vec::new());
        for name in remotes.in_merge_order(release.revisions.iter().map(|(name, _)| name.clone())) {
            let Some((_, commit)) = release.revisions.iter().find(|it| it.0 == name) else {
                continue;
            };
            let (remote, managed) =
                (remotes.of(&name)?, remotes.cx.managed(&remotes.workspace.name, &name)?);
            let released = branch_tip(remotes, &name, &remote, &release.into)?;
            // A squash leaves only the same tree.
            let is_same = managed.tree_of(Some(&released))? == managed.tree_of(Some(commit))?;
            if !is_same && !managed.contains(Some(&released), Some(commit))? {
                let fork = managed.fork(Some(&released), Some(commit))?;
                if managed.tree_of(fork.as_ref())? != managed.tree_of(Some(&released))? {
                    remotes.caller.note(format_args!(
                        "{name}: {} has changes of its own, which are not tested with this set",
                        release.into
                    ));
                }
                pending.push(Pending { name, remote, commit: commit.clone() });
            }
        }
        Ok(pending)
    }

    /// In a disposable copy, as a verify. A failure is an error.
    fn test(
        &mut self,
        workspace: &Registered,
        targets: &[Target<'_>],
        supplied: &Supplied,
    ) -> Result<()> {
        let Remotes { cx, caller, workspace: registered, .. } = self.remotes;
        let shared = cx.shared.get(registered.name.clone());
        let _layers_stay = shared.layers.read();
        let (setup, mut repositories) = (commands::setup(registered, supplied)?, Vec::new());
        let bases = setup::bases(cx, caller, workspace, targets, setup.as_ref(), || Ok(()))?;
        for (target, base) in targets.iter().zip(bases) {
            let mut repository = TaskRepository::new(target.repository, base);
            task_new::include(cx, caller, registered, &mut repository)?;
            repositories.push(repository);
        }
        let (narrowed, copy) = (
            workspace.narrowed(&bases::narrowings(targets)?),
            cx.trees.bench(registered, &repositories)?,
        );
        let what = (Mode::Verify, "the integration command");
        let tested = setup::run_script(
            cx,
            caller,
            &narrowed,
            what,
            &self.script,
            copy.workplace(&cx.trees)?,
        )?;

        let (digest, Verified { outcome, output }) = (self.release.digest.clone(), tested.clone());
        (self.release.is_under_way, self.release.tested) = (tested.passed(), Some(tested));
        self.save(Event::ReleaseTested { digest: digest.clone(), outcome: outcome.clone() })?;
        if !self.release.is_under_way {
            // An earlier command may have passed this set.
            self.release.pulls.keys().try_for_each(|name| self.report(name))?;
        }
        self.release.is_under_way.then_some(()).ok_or_else(|| {
            Code::GateUnmet.error(
                format_args!(
                    "the integration command {} on the revision set {}\n{}",
                    outcome.failure(),
                    digest.short(),
                    output.trim_end()
                ),
                "no pull request was opened: mend the base branches with a task, and release again",
            )
        })
    }

    fn propose(&mut self, pending: &[Pending]) -> Result<()> {
        let Remotes { cx, workspace, ref owner, .. } = self.remotes;
        let (branch, base) = (
            format!("leasehold/release-{}", self.release.digest.short()),
            self.release.into.clone(),
        );
        parallel::map(pending, |Pending { name, remote, commit }| {
            let (managed, source) =
                (cx.managed(&workspace.name, name)?, Source::writable(&remote.location, owner)?);
            let pushed = cx.transport.publish(&managed, &source, &branch, (None, commit));
            pushed.map_err(|error| error.about(name))?.map_err(|tip| {
                Code::Conflict.error(
                    format_args!("{name}: {branch} is at {}, which was not tested", tip.short()),
                    "it was not overwritten: delete or rename that branch, and release again",
                )
            })
        })?;

        let order: Vec<_> = pending.iter().map(|it| it.name.clone()).collect();
        let (forge, mut open) = (self.remotes.forge()?, Vec::new());
        for it @ Pending { name, remote, commit } in pending {
            // A second time, for one to follow a pull request that someone has closed.
            for _ in 0..2 {
                let text = postings::release(&self.release, &self.script, &order, name);
                let ask = Ask::OpenPull { head: branch.clone(), base: base.clone(), text };
                let found = forge.ask(&remote.place, ask).map_err(|error| error.about(name))?;
                let pull = remote.pull(found, commit);
                if self.release.pulls.insert(name.clone(), pull.clone()).as_ref() != Some(&pull) {
                    self.save(Event::Pull { repository: name.clone(), pull: pull.clone() })?;
                }
                open.extend(pull.is_open().then_some((it, pull.number)));
                if pull.state != PullState::Closed {
                    break;
                }
            }
        }
        open.into_iter().try_for_each(|(Pending { name, remote, .. }, number)| {
            let text = postings::release(&self.release, &self.script, &order, name);
            let describe = Ask::Describe { number, base: base.clone(), text, retitle: false };
            forge.tell(&remote.place, describe).map_err(|error| error.about(name))?;
            self.report(name)
        })
    }

    /// Gives that repository's revision the result of the test.
    fn report(&self, name: &Name) -> Result<()> {
        let Self { remotes, release, .. } = self;
        let revision = release.revisions.iter().find(|(it, _)| it == name);
        let Some((_, commit)) = revision.cloned() else { return Ok(()) };
        let report = Ask::Report { commit, statuses: vec![postings::integration(release)] };
        remotes.forge()?.tell(&remotes.of(name)?.place, report).map_err(|error| error.about(name))
    }
}
