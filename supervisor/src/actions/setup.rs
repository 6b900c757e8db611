//! Setup: run once on the bases, with its output shared by every task that it is still right for.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use leasehold_policies::Mode;
use leasehold_sandbox::{Stream, first_readable};
use serde::{Deserialize, Serialize};

use super::{Caller, Context, Registered, bases};
use crate::error::{Cannot, Code, Error, Result};
use crate::executions::{Launch, Workplace};
use crate::names::{Digest, Name};
use crate::parallel;
use crate::records::{Base, Ending, Event, Outcome, Setup, TaskRepository, Verified};
use crate::store::Subject;
use crate::trees::Target;

/// How much of the end of its output a failure shows.
const TAIL: usize = 4 << 10;
/// Longer than a tick of the clock that dates files, so that whatever comes next is newer.
const TICK: Duration = Duration::from_millis(20);

/// The latest output of a workspace's setup.
#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    /// Of all but the bases that it depends on.
    key: Digest,
    /// What setup saw, each with its output on top.
    pub bases: Vec<(Name, Base)>,
}

impl Output {
    pub fn load(cx: &Context, workspace: &Name) -> Result<Option<Self>> {
        cx.store.setting(&format!("setup/{workspace}"))
    }
}

/// The bases for `targets`, with the output of any `setup`. Calls `before_setup` if that has to run.
pub(super) fn bases(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    targets: &[Target<'_>],
    setup: Option<&Setup>,
    before_setup: impl FnOnce() -> Result<()>,
) -> Result<Vec<Base>> {
    let workspace = &*workspace.narrowed(&bases::narrowings(targets)?);
    match setup {
        Some(setup) => warm_bases(cx, caller, workspace, targets, setup, before_setup),
        None => {
            parallel::map(targets, |target| bases::check_out(cx, caller, &workspace.record, target))
        }
    }
}

fn warm_bases(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    targets: &[Target<'_>],
    setup: &Setup,
    before_setup: impl FnOnce() -> Result<()>,
) -> Result<Vec<Base>> {
    let (record, shared) = (&workspace.record, cx.shared.get(workspace.record.name.clone()));
    let _held = shared.setup.try_lock().unwrap_or_else(|| {
        caller.progress("waiting for setup");
        shared.setup.lock()
    });
    let names: Vec<_> = targets.iter().map(|target| &target.repository.name).collect();
    let key = Digest::of(
        serde_json::json!([setup, workspace.policy_digest(), record.filters, names])
            .to_string()
            .as_bytes(),
    );
    if let Some(output) = Output::load(cx, &record.name)?.filter(|output| output.key == key) {
        // With other rules, what was ignored might no longer be.
        let inputs = [&setup.inputs[..], &[".gitignore".to_owned()]].concat();
        let pairs: Vec<_> = targets.iter().zip(&output.bases).collect();
        let stacked = parallel::map(&pairs, |(target, (_, seen))| {
            cx.trees.stack_on(record, target, seen, &inputs, || {})
        })?;
        if let Some(bases) = stacked.into_iter().collect() {
            return Ok(bases);
        }
    }

    shared.is_tidy.store(false, Ordering::SeqCst);
    let cold = parallel::map(targets, |target| {
        Ok(TaskRepository::new(target.repository, bases::check_out(cx, caller, record, target)?))
    })?;
    before_setup()?;
    let bench = cx.trees.bench(record, &cold)?;
    let outcome = run(cx, caller, workspace, setup, bench.workplace(&cx.trees)?)?;
    if let Ending::SetupFailed(why) = outcome.ending {
        return Err(Code::SetupFailed
            .error(why, "no task was changed: mend setup, its policy or its base, and try again"));
    }
    let layers = bench.harvest(&cx.trees, record, &format!("setup-{:016x}", super::random()?))?;
    thread::sleep(TICK);

    let mut output = Output { key, bases: Vec::new() };
    for (TaskRepository { name, mut base, .. }, (layer, discarded)) in cold.into_iter().zip(layers)
    {
        if !discarded.is_empty() {
            caller.note(format_args!(
                "only the ignored files that setup makes are kept, so not, in {name}: {}",
                discarded.join(", ")
            ));
        }
        base.layers.insert(0, layer);
        output.bases.push((name, base));
    }
    cx.store.set(&format!("setup/{}", record.name), &output)?;
    Ok(output.bases.into_iter().map(|(_, base)| base).collect())
}

/// Runs `setup` in `workplace`, and fences it. A failure's ending holds the end of its output.
pub(super) fn run(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    setup: &Setup,
    workplace: Workplace,
) -> Result<Outcome> {
    let Verified { outcome, output } =
        run_script(cx, caller, workspace, (Mode::Setup, "setup"), &setup.script, workplace)?;
    if outcome.status == 0 {
        return Ok(outcome);
    }
    let why = format!("setup {}\n{}", outcome.failure(), output.trim_end());
    Ok(Outcome { ending: Ending::SetupFailed(why), ..outcome })
}

/// Runs a script that is the workspace's and no task's, which messages call `what`, and fences it.
pub(super) fn run_script(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    (mode, what): (Mode, &str),
    script: &str,
    workplace: Workplace,
) -> Result<Verified> {
    caller.progress(format_args!("running {what}"));
    let subject = Subject::workspace(&workspace.record.name);
    let (output, writer) = io::pipe().cannot("make a pipe")?;
    rustix::fs::fchmod(&writer, 0o602.into()).cannot("open up a pipe")?;
    let stdio = [
        Stream::Null,
        Stream::Descriptor(writer.try_clone().cannot("share a pipe")?.into()),
        Stream::Descriptor(writer.into()),
    ];
    let launch = Launch {
        policy: &workspace.policy,
        mode,
        uid: workspace.record.uid,
        argv: ["sh", "-c", script].map(Into::into).into(),
        // Every task shares the output, so no one caller's variables go into it.
        env: Default::default(),
        stdio,
        ports: Vec::new(),
        ttl: None,
        desk: false,
        witness: cx.witness(subject.clone(), mode, caller.uid()),
    };
    let execution = cx.executions().start(launch, Some(workplace))?.map_err(|_| {
        Error::failed(format_args!("{what} needs `sh`, which the policy does not expose"))
    })?;
    let (outcome, tail) = thread::scope(|scope| {
        let reader = thread::Builder::new()
            .spawn_scoped(scope, || tail(output, caller, what))
            .cannot("start a thread")?;
        let outcome = caller.attend(cx, &execution, true, None);
        let fenced = execution.fence(Duration::ZERO).cannot(format_args!("fence {what}"));
        Ok::<_, Error>((fenced.and(outcome)?, reader.join().unwrap_or_default()))
    })?;
    cx.store.note(
        cx.stamp(caller.uid()),
        subject,
        Event::Executed { mode, outcome: outcome.clone() },
    )?;
    Ok(Verified { outcome, output: tail })
}

/// Shows the latest line as progress, and returns the end of the output.
fn tail(mut output: io::PipeReader, caller: &Caller, what: &str) -> String {
    let (mut kept, mut buffer, mut shown) = (VecDeque::new(), vec![0; 64 << 10], Instant::now());
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        kept.extend(buffer.iter().take(count));
        kept.drain(..kept.len().saturating_sub(TAIL));
        // The last line before a long silence is shown too.
        let due = shown + Duration::from_millis(200);
        let is_quiet = || matches!(first_readable(&[output.as_fd()], Some(due)), Ok(None));
        if caller.interactive && (Instant::now() > due || is_quiet()) {
            let text = String::from_utf8_lossy(kept.make_contiguous());
            let line: String = text
                .trim_end()
                .rsplit(['\n', '\r'])
                .next()
                .unwrap_or_default()
                .trim()
                .chars()
                .take(60)
                .collect();
            caller.progress(format_args!("running {what}: {line}"));
            shown = Instant::now();
        }
    }
    String::from_utf8_lossy(kept.make_contiguous()).into_owned()
}
