//! From each request to its action, and from the result to a reply.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;

use tokio::sync::Notify;

use crate::actions::*;
use crate::error::{Code, Result};
use crate::protocol::{Call, Reply, Request, VERSION};
use crate::records::{Event, Task};
use crate::rules::callers::{self, Right};
use crate::store::{Selection, Subject};

pub fn dispatch(
    cx: &Context,
    caller: &Caller,
    call: Call,
    stop: &Notify,
    attached: &mut Vec<OwnedFd>,
) -> Result<Reply> {
    let (right, command) = callers::row(&call.request);
    if right == Right::Administer && caller.uid() != 0 {
        let refused = Event::Refused { command: command.to_owned() };
        cx.store.note(cx.stamp(caller.uid()), Subject::default(), refused)?;
        return Err(callers::lacks(caller.uid(), right, command));
    }
    if call.version != VERSION && !matches!(call.request, Request::Shutdown) {
        return Err(Code::Unavailable.error(
            "the supervisor is of another version",
            "restart it: `leasehold shutdown`, then this again",
        ));
    }
    // The only way to a workspace, and it leads to none in which the caller lacks this right.
    let admitted = cx
        .pick_workspace(&caller.who, call.workspace.as_ref(), &call.folders)
        .and_then(|picked| grants::admit(cx, caller, &picked.record.name, (right, command)));
    let w = || admitted.as_ref().map(|admitted| &admitted.workspace).map_err(Clone::clone);
    let shown = |task: Result<Task>| {
        status::status(cx, w()?, task?).map(|status| Reply::Task(Box::new(status)))
    };
    let described = |workspace| Reply::Workspace(Box::new(workspace));

    use Request::*;
    match call.request {
        Doctor => Ok(Reply::Checks(doctor::doctor(cx))),
        Shutdown => {
            stop.notify_one();
            Ok(Reply::Stopped)
        }
        Fsck => fsck::fsck(cx, caller).map(Reply::Fsck),
        Backup => backup::backup(cx, caller).map(Reply::Backup),
        Exec { policy, command } => exec::exec(cx, caller, &policy, command).map(Reply::Outcome),

        WorkspaceAdd(spec) => workspace::add(cx, caller, *spec).map(described),
        WorkspaceUpdate(spec) => workspace::update(cx, caller, *spec).map(described),
        WorkspaceList => Ok(Reply::Workspaces(workspace::list(cx, caller))),
        WorkspaceGrant { name, to, roles } => {
            grants::set(cx, caller, &name, to, roles).map(described)
        }
        WorkspaceRevoke { name, from } => {
            grants::set(cx, caller, &name, from, BTreeSet::new()).map(described)
        }
        Agents => Ok(Reply::Agents(crate::rules::agents::names(&w()?.record))),
        Login { command } => login::login(cx, caller, w()?, command).map(Reply::Outcome),
        Logout { agent } => login::logout(cx, caller, w()?, agent)
            .map(|()| Reply::Text("the login is removed".into())),
        Trust { digest } => trust::trust(cx, caller, w()?, digest.as_ref()).map(Reply::Trust),

        TaskNew(new) => shown(task_new::task_new(cx, caller, w()?, new)),
        TaskPrepare(new) => shown(prepare::prepare(cx, caller, w()?, new)),
        TaskEdit { task, purpose } => shown(task_new::edit(cx, caller, w()?, &task, purpose)),
        Run { task, lease, command } => {
            run::run(cx, caller, w()?, &task, &lease, command).map(Reply::Outcome)
        }
        Inspect { task, command } => {
            run::inspect(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        JobSubmit(job) => job::submit(cx, caller, w()?, &job).map(|it| Reply::Job(it.into())),
        Attach { task } => lease::attach(cx, caller, w()?, &task).map(Reply::Outcome),
        Logs { task, follow } => {
            lease::logs(cx, caller, w()?, &task, follow).map(|()| Reply::Logged)
        }
        Stop { task, grace } => shown(lease::stop(cx, caller, w()?, &task, grace)),
        Renew { task, ttl } => shown(lease::renew(cx, caller, w()?, &task, ttl)),
        Promote { task, path } => shown(promote::promote(cx, caller, w()?, &task, &path)),
        Recover { task } => shown(recover::recover(cx, caller, w()?, &task)),

        Freeze { task, grace } => {
            freeze::freeze(cx, caller, w()?, &task, grace).map(Reply::Checkpoint)
        }
        Done { task, grace } => shown(rounds::done(cx, caller, w()?, &task, grace)),
        Pass { task, reason } => shown(rounds::pass(cx, caller, w()?, &task, reason)),
        Diff { task, since, binary } => {
            let (info, patch) = diff::diff(cx, caller, w()?, &task, since.as_ref(), binary)?;
            attached.push(patch.into());
            Ok(Reply::Diff(info))
        }
        Index { task, order } => index::index(cx, caller, w()?, &task, &order).map(Reply::Index),
        Review { task, command } => {
            review::review(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        Verify { task, command } => {
            verify::verify(cx, caller, w()?, &task, command).map(Reply::Outcome)
        }
        Open { task } => review::open(cx, caller, w()?, &task).map(Reply::Opened),
        Close { task } => shown(review::close(cx, caller, w()?, &task)),
        Comment { task, comment } => {
            comment::comment(cx, caller, w()?, &task, comment).map(Reply::Comment)
        }
        Uncomment { task, id } => shown(comment::uncomment(cx, caller, w()?, &task, id)),
        Approve { task, digest } => shown(approve::approve(cx, caller, w()?, &task, &digest)),
        Back { task, note } => shown(freeze::back(cx, caller, w()?, &task, note)),

        Sync { task, fetch, grace } => shown(sync::sync(cx, caller, w()?, &task, fetch, grace)),
        Abort { task, grace } => shown(sync::abort(cx, caller, w()?, &task, grace)),
        TaskRefresh { task, grace } => shown(sync::refresh(cx, caller, w()?, &task, grace)),
        Commit { task, message } => {
            let committed = commit::commit(cx, caller, w()?, &task, &message)?;
            shown(Ok(wishes::after_commit(cx, caller, w()?, committed)))
        }
        Publish { task, how } => shown(publish::publish(cx, caller, w()?, &task, how)),
        Feedback { task } => shown(pulls::feedback(cx, caller, w()?, &task)),
        Release => release::release(cx, caller, w()?).map(|it| Reply::Release(it.into())),
        Decline { task } => shown(wishes::decline(cx, caller, w()?, &task)),
        Merge { task } => shown(merge::merge(cx, caller, w()?, &task)),

        Shelve { task, grace } => shown(shelve::shelve(cx, caller, w()?, &task, grace)),
        Drop { task } => shown(shelve::drop_task(cx, caller, w()?, &task)),
        Restore { task, checkpoint } => {
            shown(shelve::restore(cx, caller, w()?, &task, checkpoint.as_ref()))
        }
        Cleanup { dry_run, force } => {
            cleanup::cleanup(cx, caller, w()?, dry_run, &force).map(Reply::Cleanup)
        }

        Why { task } => audit::why(cx, w()?, &task).map(Reply::Denials),
        AuditLog { filter, signed } => {
            let named = call.workspace.is_some().then(w).transpose()?;
            let named = named.map(|workspace| &workspace.record.name);
            audit::log(cx, caller, named, &filter, signed).map(|()| Reply::Logged)
        }
        AuditVerify { from, heads } => {
            audit::verify(cx, caller, from.as_ref(), &heads).map(Reply::Intact)
        }
        AuditHead => audit::head(cx).map(Reply::Head),
        AuditKey => Ok(Reply::Key(audit::key(cx))),

        Log { task } => events::log(cx, w()?, &task).map(Reply::Log),
        Events { task, after, follow } => {
            let selection = Selection { workspace: &w()?.record.name, task: task.as_ref() };
            events::events(cx, caller, selection, after, follow).map(|()| Reply::Logged)
        }
        Wait { task, stages, timeout } => {
            shown(events::wait(cx, caller, w()?, &task, &stages, timeout))
        }
        Status { task: Some(task), .. } => shown(cx.task(&w()?.record.name, &task)),
        Status { all, .. } if admitted.is_ok() || call.workspace.is_some() => {
            status::board(cx, w()?, all).map(Reply::Board)
        }
        Status { all, .. } => {
            let boards: Result<Vec<_>> = cx
                .workspaces(&caller.who)
                .iter()
                .map(|each| status::board(cx, each, all))
                .collect();
            Ok(Reply::Board(boards?.into_iter().flatten().collect()))
        }
    }
}
