//! From each request to its action, and from the result to a reply.

use std::os::fd::OwnedFd;

use tokio::sync::Notify;

use crate::actions::*;
use crate::error::{Code, Result};
use crate::protocol::{Call, Reply, Request, VERSION};
use crate::records::Task;
use crate::rules::callers;

pub fn dispatch(
    cx: &Context,
    caller: &Caller<'_>,
    call: Call,
    stop: &Notify,
    attached: &mut Vec<OwnedFd>,
) -> Result<Reply> {
    callers::admit(caller.uid, &call.request)?;
    if call.version != VERSION && !matches!(call.request, Request::Shutdown) {
        return Err(Code::Unavailable.error(
            "the supervisor is of another version",
            "restart it: `leasehold shutdown`, then this again",
        ));
    }
    // The only way to a workspace, and it finds none that the caller may not use.
    let picked = cx.pick_workspace(caller.uid, call.workspace.as_ref(), &call.folders);
    let w = || picked.as_deref().map_err(Clone::clone);
    let shown = |task: Result<Task>| {
        status::status(cx, w()?, task?).map(|status| Reply::Task(Box::new(status)))
    };

    match call.request {
        Request::Doctor => Ok(Reply::Checks(doctor::doctor(cx))),
        Request::Shutdown => {
            stop.notify_one();
            Ok(Reply::Stopped)
        }
        Request::Exec { policy, command } => {
            exec::exec(cx, caller, &policy, command).map(Reply::Outcome)
        }

        Request::WorkspaceAdd(spec) => workspace::add(cx, caller, *spec).map(Reply::Workspace),
        Request::WorkspaceUpdate(spec) => {
            workspace::update(cx, caller, *spec).map(Reply::Workspace)
        }
        Request::WorkspaceList => Ok(Reply::Workspaces(workspace::list(cx, caller))),
        Request::Trust { digest } => {
            trust::trust(cx, caller, w()?, digest.as_ref()).map(Reply::Trust)
        }

        Request::TaskNew { task, fetch } => {
            shown(task_new::task_new(cx, caller, w()?, &task, fetch))
        }
        Request::Run { task, lease, command } => {
            run::run(cx, caller, w()?, &task, &lease, command).map(Reply::Outcome)
        }
        Request::Inspect { task, command } => {
            run::inspect(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        Request::Attach { task } => lease::attach(cx, caller, w()?, &task).map(Reply::Outcome),
        Request::Logs { task, follow } => {
            lease::logs(cx, caller, w()?, &task, follow).map(|()| Reply::Logged)
        }
        Request::Stop { task, grace } => shown(lease::stop(cx, caller, w()?, &task, grace)),
        Request::Renew { task, ttl } => shown(lease::renew(cx, caller, w()?, &task, ttl)),
        Request::Promote { task, path } => shown(promote::promote(cx, caller, w()?, &task, &path)),
        Request::Recover { task } => shown(recover::recover(cx, caller, w()?, &task)),

        Request::Freeze { task, grace } => {
            freeze::freeze(cx, caller, w()?, &task, grace).map(Reply::Checkpoint)
        }
        Request::Diff { task, binary } => {
            diff::diff(cx, caller, w()?, &task, binary).map(|(info, patch)| {
                attached.push(patch.into());
                Reply::Diff(info)
            })
        }
        Request::Review { task, command } => {
            review::review(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        Request::Verify { task, command } => {
            review::verify(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        Request::Open { task } => review::open(cx, caller, w()?, &task).map(Reply::Opened),
        Request::Close { task } => shown(review::close(cx, caller, w()?, &task)),
        Request::Approve { task, digest } => {
            shown(approve::approve(cx, caller, w()?, &task, &digest))
        }
        Request::Back { task, note } => shown(freeze::back(cx, caller, w()?, &task, note)),
        Request::Commit { task, message } => {
            shown(commit::commit(cx, caller, w()?, &task, &message))
        }
        Request::Publish { task } => shown(publish::publish(cx, caller, w()?, &task)),

        Request::Drop { task } => shown(cleanup::drop_task(cx, caller, w()?, &task)),
        Request::Restore { task } => shown(cleanup::restore(cx, caller, w()?, &task)),
        Request::Cleanup { dry_run, force } => {
            cleanup::cleanup(cx, caller, w()?, dry_run, &force).map(Reply::Cleanup)
        }

        Request::Status { task: Some(task) } => shown(cx.task(&w()?.record.name, &task)),
        Request::Status { task: None } if picked.is_ok() || call.workspace.is_some() => {
            status::board(cx, w()?).map(Reply::Board)
        }
        Request::Status { task: None } => {
            let boards: Result<Vec<_>> =
                cx.workspaces(caller.uid).iter().map(|each| status::board(cx, each)).collect();
            Ok(Reply::Board(boards?.into_iter().flatten().collect()))
        }
    }
}
