//! `verify`: a command in a disposable copy of a checkpoint. Only the task's own verify command
//! gives evidence, and only that waits for a slot.

use std::sync::Arc;

use leasehold_policies::Mode;

use super::launch::Order;
use super::{Caller, Context, Registered, review, setup};
use crate::cancel;
use crate::error::{Cannot, Code, Result};
use crate::executions::{Log, Taps};
use crate::names::Name;
use crate::protocol::{Argument, Command};
use crate::records::{Cause, Ending, Outcome, Task, Verified};
use crate::rules::commands;
use crate::rules::gates::{self, Verification};
use crate::store::Subject;
use crate::trees::{DisposableCopy, Frozen};

/// How much of the end of its output is kept.
const TAIL: usize = 16 << 10;

pub fn verify(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    command: Command,
) -> Result<Outcome> {
    let (_reading, task, frozen) = review::examine(cx, caller, workspace, name)?;
    if !command.argv.is_empty() {
        return in_a_copy(cx, caller, workspace, (&task, &frozen), command, None);
    }
    own(cx, caller, workspace, (&task, &frozen), command).map(|verified| verified.outcome)
}

/// The same for a caller with no streams, who gets the end of the output instead.
pub(super) fn quietly(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    argv: Vec<String>,
) -> Result<Verified> {
    let (_reading, task, frozen) = review::examine(cx, caller, workspace, name)?;
    let command =
        Command { argv: argv.into_iter().map(Argument::Text).collect(), ..Command::silent() };
    if command.argv.is_empty() {
        own(cx, caller, workspace, (&task, &frozen), command)
    } else {
        with_output(cx, caller, workspace, (&task, &frozen), command)
    }
}

/// The task's own verify command, once it has a slot.
fn own(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    (task, frozen): (&Task, &Frozen),
    command: Command,
) -> Result<Verified> {
    let name = &task.name;
    let script = script(workspace, task)?.ok_or_else(|| {
        Code::BadRequest.error(
            format_args!("the workspace {} has no verify command", task.workspace),
            format_args!("give one for this run: `leasehold verify {name} -- CMD`"),
        )
    })?;
    let ticket = cx.verifies.join(&workspace.record, task);
    ticket.wait(cx, caller)?;
    run(cx, caller, workspace, (task, frozen), script, command)
}

/// The task's verify command, if it has one. An error if that may not run.
pub(super) fn script(workspace: &Registered, task: &Task) -> Result<Option<String>> {
    commands::verify(&workspace.record, &task.supplied).map(commands::Script::trusted).transpose()
}

pub(super) fn verification(
    cx: &Context,
    workspace: &Registered,
    task: &Task,
) -> Result<Verification> {
    let Some(script) = commands::verify(&workspace.record, &task.supplied) else {
        return Ok(Verification::NotRequired);
    };
    let recipe = commands::recipe(&workspace.record, &task.supplied, &script.text);
    Ok(cx.store.verified(task, &recipe)?.map_or(Verification::Missing, Verification::Latest))
}

/// Runs `script` with the streams of `command`, and records the result. One that the supervisor
/// itself cut short says nothing of the checkpoint, and is returned unrecorded.
pub(super) fn run(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    (task, frozen): (&Task, &Frozen),
    script: String,
    command: Command,
) -> Result<Verified> {
    let recipe = commands::recipe(&workspace.record, &task.supplied, &script);
    let argv = ["sh", "-c", &script].map(|word| Argument::Text(word.into())).into();
    let verified = with_output(cx, caller, workspace, (task, frozen), Command { argv, ..command })?;
    if !is_cut_short(cx, caller) {
        cx.store.put_verified(task, cx.stamp(caller.uid()), &frozen.digest, &recipe, &verified)?;
    }
    Ok(verified)
}

/// The same with nobody watching, once it has its slot.
pub(super) fn run_unseen(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    task: &Task,
    script: String,
) -> Result<Verified> {
    let frozen = cx.trees.check_out(&workspace.record, task, gates::checkpoint(task)?)?;
    let verified = run(cx, caller, workspace, (task, &frozen), script, Command::silent())?;
    if is_cut_short(cx, caller) || verified.outcome.ending == Ending::Fenced(Cause::ClientGone) {
        return Err(cancel::cancelled());
    }
    Ok(verified)
}

fn with_output(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    (task, frozen): (&Task, &Frozen),
    command: Command,
) -> Result<Verified> {
    let log =
        Arc::new(Log::new(cx.root.scratch().join(format!("verify-{:016x}.log", super::random()?))));
    let outcome = in_a_copy(cx, caller, workspace, (task, frozen), command, Some(&log));
    let output = tail(&log);
    log.remove();

    let outcome = outcome?;
    let output = match &outcome.ending {
        Ending::SetupFailed(why) | Ending::NotRun(why) => why.clone(),
        _ => output,
    };
    Ok(Verified { outcome, output })
}

fn is_cut_short(cx: &Context, caller: &Caller) -> bool {
    caller.line.dismissed().is_some() || cx.executions().is_closing()
}

fn in_a_copy(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    (task, frozen): (&Task, &Frozen),
    command: Command,
    log: Option<&Arc<Log>>,
) -> Result<Outcome> {
    let workspace = &*workspace.for_task(task);
    // It never runs an agent, so never has a login.
    let (mut launch, _) =
        Order::new(caller, None, Mode::Verify, command)?.on_task(cx, caller, workspace, task)?;
    let setup = commands::setup(&workspace.record, &task.supplied)?;
    let run = |copy: DisposableCopy| {
        let tapped =
            log.map(|log| Taps::insert(&mut launch.stdio).map(|taps| (taps, Arc::clone(log))));
        let tapped = tapped.transpose().cannot("connect the command's output")?;
        let started = cx.executions().start(launch, Some(copy.workplace(&cx.trees)?))?;
        let recorded_as = (Subject::task(task), Mode::Verify);
        let outcome = caller.see_through(cx, started.as_ref(), recorded_as, tapped, None);
        // Deleting what a build wrote can take seconds.
        caller.drop_later((started, copy));
        outcome
    };
    if setup == task.setup && !frozen.outdates_setup {
        return run(frozen.warm_copy(&cx.trees)?);
    }
    let bases = frozen.cold_bases(gates::checkpoint(task)?)?;
    let bench = cx.trees.bench(&workspace.record, &bases)?;
    let set_up = setup
        .as_ref()
        .map(|setup| setup::run(cx, caller, workspace, setup, bench.workplace(&cx.trees)?));
    match set_up.transpose()?.filter(|outcome| outcome.status != 0) {
        Some(failed) => Ok(failed),
        None => run(frozen.copy_from(&cx.trees, &workspace.record, bench)?),
    }
}

/// Without colours and cursor movements.
fn tail(log: &Log) -> String {
    let mut kept = Vec::new();
    log.read(false, |bytes| {
        kept.extend_from_slice(bytes);
        kept.drain(..kept.len().saturating_sub(TAIL));
        true
    });
    String::from_utf8_lossy(&anstream::adapter::strip_bytes(&kept).into_vec()).into_owned()
}
