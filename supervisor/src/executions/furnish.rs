//! Making a sandbox as far as it does not depend on its task or its command: its namespaces, its
//! limits, its listeners, and most of its root.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use leasehold_policies::{Mode, Policy};
use leasehold_sandbox::{Access, Cgroups, Entry, Launcher, Limits, Mount, Shelf, Shelved, Vacant};
use parking_lot::Mutex;

use super::host_paths::HostPaths;
use super::plan::Plan;
use super::{HOME, PROGRAM, Root, USER};
use crate::error::{Code, Result};
use crate::state_root::StateRoot;

/// What is made ahead keeps the host's filesystems busy, so it is not kept for long.
pub const SHELF_LIFE: Duration = Duration::from_mins(1);

/// Enough of the host to run git, whatever the workspace's policy says.
const FOR_HELPERS: [&str; 6] =
    ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"];
/// Most of a policy's paths are here, so sandboxes that are alike share one assembly of them.
const ETC: &str = "/etc";
const BASHRC: &str = "/etc/bash.bashrc";
const PROMPT: &str = "PS1='\\u@\\h:\\w\\$ '\n";

/// Any sandbox with the same will do for a launch.
#[derive(Clone, PartialEq)]
pub struct Furnishing {
    /// `None` for a helper.
    pub paths: Option<Paths>,
    pub listeners: Vec<SocketAddr>,
    pub limits: Limits,
}

/// A policy's, for one uid. A launch gets the plan for the host as it is then, so what was made
/// ahead is used only while the host is as it was.
#[derive(Clone, PartialEq, Eq)]
pub struct Paths {
    uid: u32,
    plan: Arc<Plan>,
    mount_changes: u64,
}

pub struct Furnisher {
    host_paths: HostPaths,
    assemblies: Mutex<Vec<(Paths, Instant, Arc<Shelved>)>>,
    shelf: Shelf,
    launcher: Launcher,
    program: PathBuf,
    closing: AtomicBool,
}

impl Furnisher {
    pub fn new(root: &StateRoot, cgroups: Cgroups) -> Result<Self> {
        let mut launcher = Command::new(root.program());
        launcher.args(["internal", "launcher"]);
        Ok(Self {
            host_paths: HostPaths::new(root.path())?,
            assemblies: Mutex::default(),
            shelf: Shelf::new()?,
            launcher: Launcher::new(launcher, cgroups)?,
            program: root.program(),
            closing: AtomicBool::new(false),
        })
    }

    pub fn paths(&self, policy: &Policy, mode: Mode, uid: u32) -> Result<Paths> {
        let mount_changes = self.host_paths.mount_changes();
        Ok(Paths { uid, plan: self.host_paths.plan(policy, mode)?, mount_changes })
    }

    pub fn make(&self, Furnishing { paths, listeners, limits }: &Furnishing) -> Result<Vacant> {
        if self.is_closing() {
            return Err(Code::Unavailable
                .error("the supervisor is stopping", "run this again, which starts a new one"));
        }
        let mut vacant = self.launcher.prepare()?;
        vacant.limit(*limits)?;
        vacant.listen(listeners);
        let (uid, mut root) = match paths {
            Some(paths) => (paths.uid, self.root(paths)?),
            None => (0, for_helpers()?),
        };
        root.push((PROGRAM.into(), Entry::Mount(Mount::bind(&self.program, Access::Read)?)));
        vacant.furnish(uid, root);
        Ok(vacant)
    }

    /// Kills every sandbox, and makes no more.
    pub fn close(&self) -> Result<()> {
        self.closing.store(true, Ordering::SeqCst);
        Ok(self.launcher.kill_all()?)
    }

    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::SeqCst)
    }

    pub fn discard_stale(&self) {
        let now = self.host_paths.mount_changes();
        let is_stale = |(paths, made, _): &mut (Paths, Instant, _)| {
            paths.mount_changes != now || made.elapsed() > SHELF_LIFE
        };
        // Taken down after the lock is released.
        let _stale: Vec<_> = self.assemblies.lock().extract_if(.., is_stale).collect();
    }

    fn root(&self, paths: &Paths) -> Result<Root> {
        let Paths { uid, plan, .. } = paths;
        let mut root = self.host_paths.expose(plan, *uid, |path| !path.starts_with(ETC))?;
        root.push((HOME.into(), Entry::Scratch));
        if plan.only_shows_parts_of(ETC.as_ref()) {
            let (assembly, folder) = (self.assembly(paths)?, ETC.trim_start_matches('/'));
            let mounts = self.shelf.mounts(&[(&assembly, folder.as_ref(), Access::Read)])?;
            root.extend(mounts.into_iter().map(|mount| (ETC.into(), Entry::Mount(mount))));
        } else {
            root.extend(self.etc(paths)?);
        }
        Ok(root)
    }

    fn assembly(&self, paths: &Paths) -> Result<Arc<Shelved>> {
        if let Some((.., known)) = self.assemblies.lock().iter().find(|(of, ..)| of == paths) {
            return Ok(Arc::clone(known));
        }
        let new = Arc::new(self.shelf.assemble(paths.uid, self.etc(paths)?)?);
        self.assemblies.lock().push((paths.clone(), Instant::now(), Arc::clone(&new)));
        Ok(new)
    }

    /// With a user and a host name, in place of the host's own lists of them.
    fn etc(&self, Paths { uid, plan, .. }: &Paths) -> Result<Root> {
        let passwd = format!(
            "root:x:0:0::/root:/bin/false\nnobody:x:65534:65534::/:/bin/false\n{USER}:x:{uid}:{uid}::{HOME}:/bin/sh\n"
        );
        let files = [
            ("/etc/passwd", passwd),
            ("/etc/group", format!("root:x:0:\nnogroup:x:65534:\n{USER}:x:{uid}:\n")),
            ("/etc/hosts", "127.0.0.1 localhost leasehold\n::1 localhost ip6-localhost\n".into()),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ];
        let prompt = (!plan.has(BASHRC.as_ref())).then(|| (BASHRC, PROMPT.into()));
        let files =
            files.into_iter().chain(prompt).map(|(at, text)| (at.into(), Entry::File(text)));
        let exposed = self.host_paths.expose(plan, *uid, |path| path.starts_with(ETC))?;
        Ok(exposed.into_iter().chain(files).collect())
    }
}

fn for_helpers() -> Result<Root> {
    let entry = |path: &Path| match path.read_link() {
        Ok(target) => Ok((path.into(), Entry::Symlink(target))),
        Err(_) => Ok((path.into(), Entry::Mount(Mount::bind(path, Access::Read)?))),
    };
    FOR_HELPERS.map(Path::new).into_iter().filter(|path| path.exists()).map(entry).collect()
}
