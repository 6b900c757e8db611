//! One connection: read the call, find out who made it, run its action, reply.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use leasehold_sandbox::Channel;
use tokio::sync::Notify;

use crate::actions::{self, Caller, Context};
use crate::error::{Code, Result};
use crate::protocol::{Call, Reply, Request, Update, VERSION};
use crate::records::Task;
use crate::rules::callers;

/// How long a client may take over one message, either way.
const STALL: Duration = Duration::from_secs(10);

pub fn serve(cx: &Context, stream: UnixStream, stop: &Notify) {
    let Ok(uid) = prepare(&stream) else { return };
    let channel = Channel::from(stream);
    let (call, descriptors) = match channel.receive::<Call>() {
        Ok((call, descriptors)) => (Ok(call), descriptors),
        Err(cause) => {
            let hint = "send one line of JSON, as this version of `leasehold` does";
            (
                Err(Code::BadRequest.error(format_args!("the request is malformed: {cause}"), hint)),
                Vec::new(),
            )
        }
    };
    let (caller, mut attached) = (Caller::new(uid, &channel, descriptors), None);
    let result = call.and_then(|call| dispatch(cx, &caller, call, stop, &mut attached));
    match &result {
        Err(error) if error.code == Code::Failed => {
            tracing::warn!(uid, error = ?error.message, "failed")
        }
        Err(error) => tracing::debug!(uid, error = ?error.message, "refused"),
        Ok(_) => {}
    }
    let _ = channel
        .send(&Update::Done(Box::new(result)), attached.as_ref().map(AsFd::as_fd).as_slice());
    cx.executions().restock();
}

/// Returns the caller's uid.
fn prepare(stream: &UnixStream) -> io::Result<u32> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(STALL))?;
    stream.set_write_timeout(Some(STALL))?;
    Ok(rustix::net::sockopt::socket_peercred(stream)?.uid.as_raw())
}

fn dispatch(
    cx: &Context,
    caller: &Caller<'_>,
    call: Call,
    stop: &Notify,
    attached: &mut Option<OwnedFd>,
) -> Result<Reply> {
    use actions::*;

    callers::admit(caller.uid, &call.request)?;
    if call.version != VERSION && !matches!(call.request, Request::Shutdown) {
        return Err(Code::Unavailable.error(
            "the supervisor is of another version",
            "restart it: `leasehold shutdown`, then this again",
        ));
    }
    let pick = || cx.pick_workspace(call.workspace.as_ref(), call.folder.as_deref());
    let shown = |task: Task| {
        let workspace = cx.workspace(&task.workspace)?;
        status::status(cx, &workspace, task).map(|status| Reply::Task(Box::new(status)))
    };
    match call.request {
        Request::Doctor => Ok(Reply::Checks(doctor::doctor(cx))),
        Request::Shutdown => {
            stop.notify_one();
            Ok(Reply::Stopped)
        }
        Request::WorkspaceAdd(spec) => workspace::add(cx, caller, spec).map(Reply::Workspace),
        Request::WorkspaceList => workspace::list(cx).map(Reply::Workspaces),
        Request::TaskNew { task, fetch } => {
            shown(task_new::task_new(cx, caller, &*pick()?, &task, fetch)?)
        }
        Request::Run { task, lease, command } => {
            run::run(cx, caller, &*pick()?, &task, &lease, command).map(Reply::Outcome)
        }
        Request::Inspect { task, command } => {
            run::inspect(cx, caller, &*pick()?, &task, command).map(Reply::Outcome)
        }
        Request::Freeze { task, grace } => {
            freeze::freeze(cx, caller, &*pick()?, &task, grace).map(Reply::Checkpoint)
        }
        Request::Diff { task, binary } => {
            let (info, patch) = diff::diff(cx, caller, &*pick()?, &task, binary)?;
            *attached = Some(patch.into());
            Ok(Reply::Diff(info))
        }
        Request::Review { task, command } => {
            review::review(cx, caller, &*pick()?, &task, command).map(Reply::Outcome)
        }
        Request::Verify { task, command } => {
            review::verify(cx, caller, &*pick()?, &task, command).map(Reply::Outcome)
        }
        Request::Approve { task, digest } => {
            shown(approve::approve(cx, caller, &*pick()?, &task, &digest)?)
        }
        Request::Back { task, note } => shown(freeze::back(cx, caller, &*pick()?, &task, note)?),
        Request::Commit { task, message, author } => {
            shown(commit::commit(cx, caller, &*pick()?, &task, &message, author)?)
        }
        Request::Recover { task } => shown(recover::recover(cx, caller, &*pick()?, &task)?),
        Request::Status { task: Some(task) } => shown(cx.task(&pick()?.record.name, &task)?),
        Request::Status { task: None } if call.workspace.is_some() => {
            status::board(cx, &*pick()?).map(Reply::Board)
        }
        Request::Status { task: None } => {
            // With no workspace to pick, the board is of them all.
            let workspaces =
                pick().map(|one| vec![one.record.clone()]).or_else(|_| cx.store.workspaces())?;
            let boards = workspaces
                .iter()
                .map(|workspace| status::board(cx, &*cx.workspace(&workspace.name)?));
            Ok(Reply::Board(boards.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()))
        }
        Request::Exec { policy, command } => {
            exec::exec(cx, caller, &policy, command).map(Reply::Outcome)
        }
    }
}
