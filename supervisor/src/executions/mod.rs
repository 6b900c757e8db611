//! Executions: turning a policy, a command and some trees into a sandbox.

mod console;
mod disk;
mod execution;
mod furnish;
mod helper;
mod host_paths;
mod keys;
mod log;
mod plan;
mod ports;
mod sink;
mod spares;
mod symlinks;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leasehold_policies::{Mode, Policy};
use leasehold_sandbox::{Cgroups, Entry, Limits, Sandbox, Spec, Stream};

pub use self::console::{Console, Taps};
use self::disk::Disk;
pub use self::execution::Execution;
use self::furnish::{Furnisher, Furnishing};
pub use self::helper::memory_file;
pub use self::log::Log;
use self::ports::Listeners;
pub use self::sink::Sink;
use self::spares::Spares;
pub use crate::egress::Witness;
use crate::egress::{Egress, Ways};
use crate::error::{Cannot, Result};
use crate::protocol::{DESK, Port};
use crate::records::{Ending, Outcome};
use crate::state_root::StateRoot;

const USER: &str = "agent";
const HOME: &str = "/home/agent";
const BIN: &str = "/run/leasehold/bin";
/// This program, in every sandbox.
pub const PROGRAM: &str = "/run/leasehold/bin/leasehold";

/// The contents of a sandbox's root.
pub type Root = Vec<(PathBuf, Entry)>;

pub struct Executions {
    spares: Spares,
    furnisher: Arc<Furnisher>,
    disk: Arc<Disk>,
    egress: Egress,
}

/// A user's command, as it is to run.
pub struct Launch<'a> {
    pub policy: &'a Policy,
    pub mode: Mode,
    pub uid: u32,
    pub argv: Vec<OsString>,
    /// The caller's, for the policy to pick from.
    pub env: BTreeMap<String, String>,
    pub stdio: [Stream; 3],
    pub ports: Vec<Port>,
    /// A time limit besides the policy's.
    pub ttl: Option<Duration>,
    /// Whether it has a listener for its errands: see [`Execution::desk`].
    pub desk: bool,
    pub witness: Witness,
}

/// A task's trees, as one sandbox sees them.
pub struct Workplace {
    pub root: Root,
    pub cwd: PathBuf,
    /// Where what it writes to them goes.
    pub uppers: Vec<PathBuf>,
}

/// A command that could not be executed has an outcome at once.
pub type Started = std::result::Result<Execution, Outcome>;

type Launched = std::result::Result<Sandbox, leasehold_sandbox::Error>;

impl Executions {
    pub fn new(root: &StateRoot, cgroups: Cgroups) -> Result<Self> {
        let furnisher = Arc::new(Furnisher::new(root, cgroups)?);
        Ok(Self {
            spares: Spares::new(Arc::clone(&furnisher))?,
            furnisher,
            disk: Disk::new(root.path()).cannot("watch the free space")?,
            egress: Egress::new(root.program())?,
        })
    }

    /// With no `workplace` the command starts in its empty home.
    pub fn start(&self, launch: Launch<'_>, workplace: Option<Workplace>) -> Result<Started> {
        let time = launch.time_limit();
        let Launch { policy, mode, uid, argv, env, stdio, ports, desk, witness, .. } = launch;
        let listeners = Listeners::bind(&ports)?;
        let rules = policy.rules(mode);
        let ways = Ways::new(&rules.network, keys::credentials(policy, mode)?)?;
        let leasehold_policies::Limits { memory, pids, cpus, .. } = rules.limits;
        let limits = Limits { memory, pids, cpus, time: None };
        let furnishing = Furnishing {
            paths: Some(self.furnisher.paths(policy, mode, uid)?),
            listeners: ways.addresses().into_iter().chain(desk.then_some(DESK)).collect(),
            limits,
        };
        let Workplace { mut root, cwd, uppers } =
            workplace.unwrap_or(Workplace::at_home(Root::new()));

        let mut env = rules
            .environment
            .apply(env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        keys::withhold(policy, &mut env);
        root.extend(ways.announce(&mut env));
        let path = env.get("PATH").map_or(BIN.to_owned(), |path| format!("{BIN}:{path}"));
        env.extend(
            [("PATH", &*path), ("HOME", HOME), ("USER", USER), ("LOGNAME", USER)]
                .map(|(name, value)| (name.into(), value.into())),
        );

        let limits = Limits { time, ..limits };
        let spec = Spec { argv, env, cwd, uid, root, stdio, limits, read_any_mode: false };
        let writer = self.disk.expect(rules, uppers);
        match self.launch(furnishing, spec)? {
            Ok(mut sandbox) => {
                let watch = writer.map(|writer| writer.watch(sandbox.processes()));
                let mut doors = sandbox.take_listeners();
                let desk = doors.pop_if(|_| desk);
                let gate = self.egress.open(ways, doors, witness);
                let gate =
                    gate.map_err(|cause| leasehold_sandbox::Error::new("open the way out", cause));
                match gate.and_then(|gate| Ok((gate, listeners.forward_to(&sandbox)?))) {
                    Ok((gate, forwards)) => {
                        Ok(Ok(Execution::new(gate, forwards, desk, sandbox, watch)))
                    }
                    Err(error) => Err(sandbox.abandon(error).into()),
                }
            }
            Err(error) if error.is_exec() => Ok(Err(not_run(&error))),
            Err(error) => Err(error.into()),
        }
    }

    /// Checks that the host has what `policy` names, and that it may be exposed.
    pub fn check(&self, policy: &Policy) -> Result<()> {
        Mode::ALL.into_iter().try_for_each(|mode| self.furnisher.paths(policy, mode, 0).map(drop))
    }

    /// Kills every execution, and starts no more.
    pub fn close(&self) -> Result<()> {
        self.furnisher.close()
    }

    pub fn is_closing(&self) -> bool {
        self.furnisher.is_closing()
    }

    /// The next spare is made only once this has started, so that the two do not compete.
    fn launch(&self, furnishing: Furnishing, spec: Spec) -> Result<Launched> {
        let spare = self.spares.take(&furnishing).filter(|_| !self.is_closing());
        let launched = spare.map_or_else(|| self.furnisher.make(&furnishing), Ok)?.start(spec);
        self.spares.replace(furnishing);
        Ok(launched)
    }
}

impl Workplace {
    /// With no trees.
    pub fn at_home(root: Root) -> Self {
        Self { root, cwd: HOME.into(), uppers: Vec::new() }
    }
}

impl Launch<'_> {
    pub fn time_limit(&self) -> Option<Duration> {
        self.ttl.into_iter().chain(self.policy.rules(self.mode).limits.time).min()
    }
}

fn not_run(error: &leasehold_sandbox::Error) -> Outcome {
    let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    Outcome {
        status,
        ending: Ending::NotRun(error.to_string()),
        limits_hit: Vec::new(),
        enforced: None,
        overrun: None,
    }
}
