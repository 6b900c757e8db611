//! From nothing, or from what a crash left, to a supervisor that can take calls.

use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold_sandbox::{Cgroups, Hierarchies};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{host, last_stop};
use crate::actions::{Clock, Context, recover};
use crate::error::{Cannot, Code, Result};
use crate::executions::Executions;
use crate::names::Digest;
use crate::records::Time;
use crate::state_root::StateRoot;
use crate::store::{self, Store};
use crate::trees::{self, Trees};

/// The setting that lists the cgroups that supervisors of this root made, and may have left.
const CGROUPS: &str = "cgroups";
/// Set for a supervisor that has moved into a systemd scope of its own.
const IN_SCOPE: &str = "LEASEHOLD_IN_SCOPE";
/// A longer log is set aside at the next start.
const MAX_LOG: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Log {
    Stderr,
    /// `log` in the state root.
    File,
}

/// Also returns the lock that keeps a second supervisor off this root.
pub fn start(root: &StateRoot, log: Log) -> Result<(File, Context)> {
    host::requirements().into_iter().try_for_each(|(_, found)| found.map(drop))?;
    move_to_a_delegated_scope()?;
    rustix::process::umask(0o022.into());
    leasehold_sandbox::stop_inheriting_descriptors().cannot("shed descriptors")?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .cannot("raise the limit on open files")?;

    let (root, lock) = claim(root)?;
    start_logging(&root, log).cannot("open the log")?;
    open(root, "/proc/self/exe".as_ref(), &Hierarchies::own()?, Arc::new(now)).map(|cx| (lock, cx))
}

pub(super) fn now() -> Time {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// All of a start that is not about this process. `program` is the `leasehold` that launches
/// sandboxes, and that they run. Their cgroups go beneath `own`.
pub(super) fn open(
    root: StateRoot,
    program: &Path,
    own: &Hierarchies,
    clock: Clock,
) -> Result<Context> {
    let store = Store::open(&root.state())?;
    let cgroups = replace_cgroups(&root, &store, own)?;
    install_program(program, &root.program()).cannot("copy this program into the state root")?;
    let trees = Trees::new(&root, Executions::new(&root, cgroups)?)?;
    let cx = Context::new(root, store, trees, clock)?;
    recover::settle_all(&cx, last_stop::find(&cx.root))?;
    last_stop::begin(&cx.root);
    Ok(cx)
}

/// For a supervisor that must exit while one of its threads is stuck.
pub fn abandon(cx: &Context) {
    let removed = cx.store.setting(CGROUPS).map(|made| remove_cgroups(made.unwrap_or_default()));
    tracing::warn!(?removed, "an action did not finish; the next start settles it");
}

/// Systemd owns every cgroup that it has not delegated. Does not return if it has to move.
fn move_to_a_delegated_scope() -> Result<()> {
    let delegated =
        |own: Hierarchies| rustix::fs::getxattr(own.v2(), "trusted.delegate", &mut [0; 8]).is_ok();
    if !Path::new("/run/systemd/system").exists()
        || env::var_os(IN_SCOPE).is_some()
        || delegated(Hierarchies::own()?)
    {
        return Ok(());
    }
    let mut scope = Command::new("systemd-run");
    scope.args([
        "--scope",
        "--quiet",
        "--collect",
        "--property=Delegate=yes",
        "--description=Leasehold",
        "--",
    ]);
    scope
        .arg(env::current_exe().cannot("find this program")?)
        .args(env::args_os().skip(1))
        .env(IN_SCOPE, "1");
    Err(scope.exec())
        .cannot("run systemd-run")
        .map_err(|error| error.with_hint("run `leasehold serve` in a unit with Delegate=yes"))
}

/// Makes the state root ours and locks it. A root that is of no use is left as it was.
pub(super) fn claim(named: &StateRoot) -> Result<(StateRoot, File)> {
    let path = named.path();
    let unusable = |cause: io::Error| {
        let message = format_args!("cannot use {} as the state root: {cause}", path.display());
        Code::BadRequest.error(
            message,
            "set LEASEHOLD_ROOT to a new folder in a place that only root can write",
        )
    };
    let is_new = !path.exists();
    fs::create_dir_all(path).map_err(unusable)?;
    let root = named.resolved().map_err(unusable)?;
    let found = root.path().metadata().map_err(unusable)?;
    let is_empty = fs::read_dir(path).map_err(unusable)?.next().is_none();
    if !is_empty && (found.uid() != 0 || found.mode() & 0o022 != 0) {
        return Err(unusable(io::Error::other("other users can change what is in it")));
    }

    if let Some(above) = root.path().ancestors().skip(1).find(|above| !keeps_its_entries(above)) {
        let _ = is_new.then(|| fs::remove_dir(path));
        return Err(unusable(io::Error::other(format!(
            "other users can replace it, through {}",
            above.display()
        ))));
    }

    // The folder is the lock, so that taking it writes nothing.
    let lock = File::open(root.path()).map_err(unusable)?;
    lock.try_lock().map_err(|_| {
        let message = format_args!("a supervisor is already running on {}", path.display());
        Code::Busy
            .error(message, "stop it with `leasehold shutdown`, or set another LEASEHOLD_ROOT")
    })?;
    let taken = root.own_folders().into_iter().find(|folder| folder.symlink_metadata().is_ok());
    if let Some(folder) = taken.filter(|_| !root.mark().exists()) {
        return Err(unusable(io::Error::other(format!("{} is not Leasehold's", folder.display()))));
    }
    store::check_format(&root.state())?;
    root.room().give_up_if_full();
    trees::check_filesystem(root.path()).inspect_err(|_| {
        let _ = is_new.then(|| fs::remove_dir(path));
    })?;
    if is_empty {
        chown(path, Some(0), Some(0))
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o711)))
            .map_err(unusable)?;
    }
    if !root.mark().exists() {
        let mark = File::create(root.mark()).and_then(|mark| mark.sync_all());
        mark.and_then(|()| lock.sync_all()).map_err(unusable)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(root.state()).map_err(unusable)?;
    Ok((root, lock))
}

/// Whether only root, or whoever could just now become root, can rename what is in `folder`.
fn keeps_its_entries(folder: &Path) -> bool {
    let invoker = env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
    folder.metadata().is_ok_and(|found| {
        let is_theirs = Some(found.uid()) == invoker;
        let others_write = if found.gid() == 0 || is_theirs { 0o002 } else { 0o022 };
        (found.uid() == 0 || is_theirs)
            && (found.mode() & others_write == 0 || found.mode() & 0o1000 != 0)
    })
}

fn start_logging(root: &StateRoot, log: Log) -> io::Result<()> {
    if log == Log::File {
        let path = root.log();
        if path.metadata().is_ok_and(|log| log.len() > MAX_LOG) {
            fs::rename(&path, path.with_extension("old"))?;
        }
        rustix::stdio::dup2_stderr(
            File::options().create(true).append(true).mode(0o600).open(path)?,
        )?;
    }
    let level = env::var("LEASEHOLD_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(tracing::Level::INFO);
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    Ok(())
}

/// Kills and removes what earlier supervisors left, and records the new cgroups before making them.
fn replace_cgroups(root: &StateRoot, store: &Store, own: &Hierarchies) -> Result<Cgroups> {
    let folder = root.path().metadata().cannot("read the state root")?;
    let name = format!(
        "leasehold-{}",
        Digest::of(format!("{} {}", folder.dev(), folder.ino()).as_bytes()).short()
    );

    // A copy of a state root lists the cgroups of the original, whose supervisor may be running.
    let mut earlier: Vec<Hierarchies> = store.setting(CGROUPS)?.unwrap_or_default();
    earlier.retain(|made| {
        made.v2().file_name().is_some_and(|made| made.to_string_lossy().starts_with(&name))
    });
    let mut made = remove_cgroups(earlier);
    let new = own.child(&format!("{name}-{}", std::process::id()));
    made.push(new.clone());
    store.set(CGROUPS, &made)?;
    Cgroups::create(new).map_err(|error| {
        Code::Unsupported.error(error, "start the supervisor alone in a writable cgroup that has the memory, pids and cpu controllers")
    })
}

/// Returns those that are still there.
fn remove_cgroups(mut made: Vec<Hierarchies>) -> Vec<Hierarchies> {
    made.retain(|cgroups| {
        Cgroups::remove(cgroups).inspect_err(|error| tracing::warn!(%error)).is_err()
    });
    made
}

/// Sandboxes and helpers run this copy, so an upgrade of the original changes nothing under them.
fn install_program(program: &Path, path: &Path) -> io::Result<()> {
    let (running, installed) = (fs::metadata(program)?, path.metadata());
    if installed.is_ok_and(|installed| {
        installed.len() == running.len() && installed.modified().ok() == running.modified().ok()
    }) {
        return Ok(());
    }
    let new = path.with_extension("new");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(program, &new)?;
    let copy = File::open(&new)?;
    copy.set_permissions(Permissions::from_mode(0o755))?;
    copy.set_modified(running.modified()?)?;
    copy.sync_all()?;
    fs::rename(new, path)
}
