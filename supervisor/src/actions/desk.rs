//! The desk: where one execution's errands are answered, for as long as it runs.
//!
//! Each errand is an ordinary action, done for whoever started the execution, and bound to the
//! lease or the checkpoint that it was started on.

use std::io::{self, Read, Seek};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use leasehold_policies::Mode;
use leasehold_sandbox::first_readable;

use super::{
    Caller, Context, comment, diff, grants, index, promote, status, verdict, verify, wishes,
};
use crate::cancel::{self, Line, STALL, Users};
use crate::error::{Cannot, Code, Result};
use crate::executions::Execution;
use crate::names::Name;
use crate::protocol::{Errand, Expected, IndexVerb, NewComment, Reply, TaskStatus};
use crate::records::{Cause, Task};
use crate::rules::callers::Identity;
use crate::rules::{brief, errands};

/// At one time, and in all.
const MOST_AT_ONCE: usize = 8;
const MOST_ERRANDS: u32 = 10_000;
const MAX_PATCH: u64 = 2 << 20;
const MAX_ERRAND_MIB: usize = 1;
/// How long a writer has to end by itself, once it has asked for something that takes a fence.
const TIME_TO_EXIT: Duration = Duration::from_secs(10);

pub(super) struct Desk {
    workspace: Name,
    task: Name,
    mode: Mode,
    agent: Option<Name>,
    who: Identity,
    expected: Expected,
    pub said_done: AtomicBool,
    count: AtomicU32,
    errands: Arc<Users<()>>,
}

impl Desk {
    /// `task` is as it is when the execution starts.
    pub fn new(caller: &Caller, task: &Task, mode: Mode, agent: Option<Name>) -> Self {
        let expected = Expected {
            lease: task
                .lease
                .as_ref()
                .filter(|_| mode == Mode::Write)
                .map(|lease| lease.generation),
            checkpoint: task
                .checkpoint
                .as_ref()
                .filter(|_| mode == Mode::Review)
                .map(|it| it.digest.clone()),
            ..Expected::default()
        };
        Self {
            workspace: task.workspace.clone(),
            task: task.name.clone(),
            mode,
            agent,
            who: caller.who.clone(),
            expected,
            said_done: AtomicBool::new(false),
            count: AtomicU32::new(0),
            errands: Arc::default(),
        }
    }

    /// Takes one connection, and answers it on a thread of `scope`.
    pub fn take<'s>(
        &'s self,
        cx: &'s Context,
        scope: &'s Scope<'s, '_>,
        listener: &TcpListener,
        execution: &'s Execution,
    ) {
        let Ok(line) = listener
            .accept()
            .and_then(|(stream, _)| prepare(stream))
            .cannot("take a call")
            .and_then(|fd| Line::new(fd.into()))
        else {
            return;
        };
        if self.errands.len() >= MOST_AT_ONCE
            || self.count.fetch_add(1, Ordering::SeqCst) >= MOST_ERRANDS
        {
            let refusal = Code::Limit
                .error("a sandbox can make 8 calls at once, and 10,000 in all", "make fewer");
            let _ = line.channel.send(&Err::<Reply, _>(refusal), &[]);
            return;
        }
        let present = self.errands.enter(&line, ());
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let ends_turn = self.serve(cx, &line);
            let ends = [execution.ended(), line.dismissal.as_fd()];
            if ends_turn
                && matches!(
                    first_readable(&ends, Instant::now().checked_add(TIME_TO_EXIT)),
                    Ok(None)
                )
            {
                execution.blame(Cause::Finished);
                drop(execution.fence(Duration::ZERO));
            }
            drop(present);
        });
    }

    /// Once the command has ended.
    pub fn close(&self) {
        let _ = self.errands.dismiss(Cause::ClientGone, |()| true);
    }

    /// True if the writer's turn is now to end.
    fn serve(&self, cx: &Context, line: &Arc<Line>) -> bool {
        let mut caller = Caller::new(self.who.clone(), Arc::clone(line), Vec::new());
        (caller.expected, caller.agent, caller.is_told) =
            (self.expected.clone(), self.agent.clone(), false);
        let errand = line.request(MAX_ERRAND_MIB, |_| Ok(()));
        let answer = errand.and_then(|(errand, _)| {
            cancel::for_client(Some(Arc::clone(line)), || self.answer(cx, &caller, errand))
        });
        let ends_turn = matches!(answer, Ok((_, true)));
        let _ = line.channel.send(&answer.map(|(reply, _)| reply), &[]);
        caller.finish(cx);
        ends_turn
    }

    fn answer(&self, cx: &Context, caller: &Caller, errand: Errand) -> Result<(Reply, bool)> {
        let (right, name) = errands::row(&errand);
        if !errands::offered(self.mode).any(|offered| offered == name) {
            return Err(errands::not_offered(name));
        }
        let admitted = grants::admit(cx, caller, &self.workspace, (right, name))?;
        let (workspace, task) = (&*admitted.workspace, &self.task);
        let said = |text: &str| Reply::Text(text.to_owned());
        let reply = match errand {
            Errand::Offered => {
                Reply::Offered(errands::offered(self.mode).map(str::to_owned).collect())
            }
            Errand::Status => Reply::Task(
                within(status::status(cx, workspace, cx.task(&self.workspace, task)?)?).into(),
            ),
            Errand::Findings => Reply::Text(brief::findings(&cx.task(&self.workspace, task)?)),
            Errand::Done => {
                verify::script(workspace, &cx.task(&self.workspace, task)?)?;
                self.said_done.store(true, Ordering::SeqCst);
                return Ok((
                    said("End your turn now. The work is then frozen and verified."),
                    true,
                ));
            }
            Errand::Promote { path } => promote::promote(cx, caller, workspace, task, &path)
                .map(|_| said("It will be delivered."))?,
            Errand::Request { what, text } => {
                let (answer, ends_turn) = wishes::request(cx, caller, workspace, task, what, text)?;
                return Ok((said(answer), ends_turn));
            }
            Errand::Diff { since } => {
                let since = since.map(|digest| digest.parse()).transpose()?;
                let (_, patch) = diff::diff(cx, caller, workspace, task, since.as_ref(), false)?;
                Reply::Text(start_of(patch).cannot("read a patch")?)
            }
            Errand::Index { query, words, scope } => {
                let name = query.map(|name| name.parse()).transpose()?;
                let verb = name.map_or(IndexVerb::Status, |name| IndexVerb::Query { name, words });
                Reply::Index(index::index(cx, caller, workspace, task, &scope.order(verb)?)?)
            }
            Errand::Comment { path, line, text } => Reply::Comment(comment::comment(
                cx,
                caller,
                workspace,
                task,
                NewComment { digest: None, path, line, text },
            )?),
            Errand::Verify { command } => {
                Reply::Verified(verify::quietly(cx, caller, workspace, task, command)?)
            }
            Errand::Verdict { decision, checkpoint, summary } => said(verdict::verdict(
                cx,
                caller,
                workspace,
                task,
                &checkpoint.parse()?,
                decision,
                summary,
            )?),
        };
        Ok((reply, false))
    }
}

fn prepare(stream: TcpStream) -> io::Result<OwnedFd> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(STALL))?;
    stream.set_write_timeout(Some(STALL))?;
    Ok(stream.into())
}

/// Less what is about the host, and what a writer has said.
fn within(mut status: TaskStatus) -> TaskStatus {
    status.repositories.iter_mut().for_each(|repository| repository.git_dir.clear());
    status.requests.values_mut().for_each(|text| *text = None);
    status.lease.iter_mut().for_each(|lease| lease.pid = None);
    status
}

/// A patch that is cut says so, lest a reviewer take it for the whole change.
fn start_of(mut patch: std::fs::File) -> io::Result<String> {
    let (mut bytes, length) = (Vec::new(), patch.metadata()?.len());
    patch.rewind()?;
    patch.take(MAX_PATCH).read_to_end(&mut bytes)?;
    let cut = if length > MAX_PATCH {
        "\n# CUT SHORT after 2 MiB: read the rest of the change with git\n"
    } else {
        ""
    };
    Ok(format!("{}{cut}", String::from_utf8_lossy(&bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::scenarios::{Supervisor, World, name, run};

    /// Closing the desk stops most such errands. This one has got past that.
    #[test]
    fn an_errand_is_refused_under_any_lease_but_its_own() {
        let world = World::new(&["app"]);
        let (it, caller) =
            (Supervisor::plain(&world), || Caller::unattended(Identity::ROOT).unwrap());
        let desk_of = |gate: &str| {
            let writer = it.start(run("t", &format!("touch a.log; {}", world.gates.stop_at(gate))));
            world.gates.wait_for(gate);
            let task = it.cx().task(&name("w"), &name("t")).unwrap();
            (Desk::new(&caller(), &task, Mode::Write, None), writer)
        };
        let (old, writer) = desk_of("old");
        world.gates.open("old");
        writer.finish().unwrap();
        let (new, _writer) = desk_of("new");

        for (desk, is_refused) in [(old, true), (new, false)] {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            let sandbox = leasehold_sandbox::Channel::from(theirs);
            sandbox.send(&Errand::Promote { path: "app/a.log".into() }, &[]).unwrap();
            desk.serve(it.cx(), &Line::new(ours.into()).unwrap());
            let (answer, _): (Result<Reply>, _) = sandbox.receive().unwrap();
            assert_eq!(answer.err().map(|error| error.code), is_refused.then_some(Code::Conflict));
        }
    }
}
