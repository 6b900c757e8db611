//! `run`, under the write lease, and `inspect`, which only looks at the same tree.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leasehold_policies::Mode;

use super::turn::Turn;
use super::{Caller, Context, Registered, task_new};
use crate::error::{Code, Result};
use crate::executions::{Execution, Launch};
use crate::names::Name;
use crate::protocol::{Command, LeaseStatus, LeaseTerms};
use crate::records::{Cause, Event, Lease, Outcome};
use crate::rules::gates;
use crate::rules::stages::{self, Action};

pub fn run(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    terms: &LeaseTerms,
    command: Command,
) -> Result<Outcome> {
    if terms.ttl.is_zero() {
        return Err(Code::BadRequest
            .error("a lease of no time would end at once", "give a time such as `--ttl 30m`"));
    }
    let launch = caller.launch(command, &workspace.policy, Mode::Write, workspace.record.uid)?;
    let launch = Launch { ttl: Some(terms.ttl), ..launch };
    let turn = task_new::turn_creating(cx, caller, &workspace.record, name, true)?;
    let writer = match grant(cx, turn, terms, launch)? {
        Ok(writer) => writer,
        Err(not_run) => return Ok(not_run),
    };

    let outcome = caller.attend(cx, &writer);

    // Every lease ends in a fence. Whoever took the task over has seen to it already.
    let place = cx.place_at_last(&workspace.record.name, name);
    let Turn { mut record, mut live } =
        place.with(cx, cx.task(&workspace.record.name, name)?, caller.uid);
    let current = live.worktree.as_ref().and_then(|worktree| worktree.writer());
    if current.is_some_and(|current| Arc::ptr_eq(current, &writer)) && record.task.blocked.is_none()
    {
        drop(live.quiesce(&mut record, Cause::ClientGone, Duration::ZERO)?);
    }
    caller.drop_later(writer);
    outcome
}

fn grant(
    cx: &Context,
    turn: Turn<'_>,
    terms: &LeaseTerms,
    launch: Launch<'_>,
) -> Result<Result<Arc<Execution>, Outcome>> {
    let Turn { mut record, mut live } = turn;
    stages::next(&record.task, Action::Write)?;
    if let Some(held) = record.slot.lease.lock().as_ref().filter(|_| !terms.takeover) {
        return Err(gates::lease_held(&record.task, &held.lease, cx.now()));
    }
    let quiet = live.quiesce(&mut record, Cause::Takeover, terms.grace)?;

    let holder =
        launch.argv.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    let lease = Lease {
        generation: record.task.generation + 1,
        holder: holder.to_string_lossy().chars().take(64).collect(),
        started: cx.now(),
        expires: cx.now().saturating_add(launch.time_limit().unwrap_or_default().as_secs()),
    };
    (record.task.generation, record.task.lease) = (lease.generation, Some(lease.clone()));
    record.save(&Event::LeaseGranted { lease: &lease })?;

    // Held across the start, so that no `status` can miss a command that is running.
    let mut shown = record.slot.lease.lock();
    let started = quiet.start_writer(&cx.trees, &record.task, launch);
    if let Ok(Ok(writer)) = &started {
        *shown = Some(LeaseStatus { lease, pid: writer.pid() });
    } else {
        drop(shown);
        // No command ran, so there is nothing to fence, only the lease to close.
        drop(live.quiesce(&mut record, Cause::ClientGone, Duration::ZERO)?);
    }
    started
}

pub fn inspect(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    command: Command,
) -> Result<Outcome> {
    let launch = caller.launch(command, &workspace.policy, Mode::Inspect, workspace.record.uid)?;
    let (task, view) = {
        let Turn { mut record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
        stages::next(&record.task, Action::Look)?;
        let view = live.mounted(&mut record)?.view();
        (record.task, view)
    };
    let started = cx.executions().start(launch, Some(view.read_only(&cx.trees)?))?;
    let outcome = caller.see_through(cx, &started, Some(&task), Mode::Inspect);
    caller.drop_later((started, view));
    outcome
}
