//! `review` and `verify`: commands on a checkpoint. Any number can run at once.

use std::sync::Arc;

use leasehold_policies::Mode;
use leasehold_sandbox::Access;

use super::turn::Turn;
use super::{Caller, Context, Registered};
use crate::error::{Code, Result};
use crate::names::Name;
use crate::protocol::{Argument, Command};
use crate::records::{Outcome, Task};
use crate::rules::stages::{self, Action};
use crate::trees::Frozen;

pub fn review(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    command: Command,
) -> Result<Outcome> {
    let launch = caller.launch(command, &workspace.policy, Mode::Review, workspace.record.uid)?;
    let (task, frozen) = examine(cx, caller, workspace, name)?;
    let (view, workplace) = frozen.mount(&cx.trees, Access::Read)?;
    let started = cx.executions().start(launch, Some(workplace))?;
    let outcome = caller.see_through(cx, &started, Some(&task), Mode::Review);
    caller.drop_later((started, view, frozen));
    outcome
}

/// Only a run of the workspace's own command is evidence.
pub fn verify(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    mut command: Command,
) -> Result<Outcome> {
    let (task, frozen) = examine(cx, caller, workspace, name)?;
    let is_evidence = command.argv.is_empty();
    if is_evidence {
        let script = workspace.record.verify.as_deref().ok_or_else(|| {
            Code::BadRequest.error(
                format_args!("the workspace {} has no verify command", workspace.record.name),
                format_args!("give one for this run: `leasehold verify {name} -- CMD`"),
            )
        })?;
        command.argv = ["sh", "-c", script].map(|word| Argument::Text(word.into())).into();
    }
    let launch = caller.launch(command, &workspace.policy, Mode::Verify, workspace.record.uid)?;

    // The copy is gone before the reply: these are dropped here, the sandbox first.
    let (_copy, workplace) = frozen.mount(&cx.trees, Access::Write)?;
    let started = cx.executions().start(launch, Some(workplace))?;
    let outcome = caller.see_through(cx, &started, Some(&task), Mode::Verify)?;
    if is_evidence {
        cx.store.put_verified(&task, cx.stamp(caller.uid), &frozen.digest, &outcome)?;
    }
    Ok(outcome)
}

fn examine(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
) -> Result<(Task, Arc<Frozen>)> {
    let Turn { record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
    stages::next(&record.task, Action::Examine)?;
    let frozen = live.frozen(&record, workspace)?;
    Ok((record.task, frozen))
}
