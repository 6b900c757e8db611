//! Planning and making the mounts of a policy's paths.

use std::collections::VecDeque;
use std::collections::hash_map::{self, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasehold_policies::{GrantKind, Mode, Policy};
use leasehold_sandbox::{Access, Entry, IdMap, Mount};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Root;
use super::plan::{Bind, Plan};
use super::symlinks::{Lookups, Owner, Seen};
use crate::error::{Cannot, Result};

const PLANS_KEPT: usize = 16;

pub struct HostPaths {
    state_root: PathBuf,
    /// The mount table, and how often it has been found changed.
    mounts: Mutex<(File, u64)>,
    /// Newest first.
    plans: Mutex<VecDeque<Arc<Planned>>>,
    /// By owner and sandbox uid.
    idmaps: Mutex<HashMap<(Owner, u32), IdMap>>,
}

/// A plan, with all that it was made from.
struct Planned {
    policy: Policy,
    mode: Mode,
    seen: Seen,
    plan: Arc<Plan>,
}

impl HostPaths {
    pub fn new(state_root: &Path) -> Result<Self> {
        let table = File::open("/proc/self/mountinfo").cannot("watch the mount table")?;
        let (plans, idmaps) = Default::default();
        Ok(Self {
            state_root: state_root.to_owned(),
            mounts: Mutex::new((table, 0)),
            plans,
            idmaps,
        })
    }

    /// A number that rises whenever the host's mounts have changed, maybe beneath a planned path.
    pub fn mount_changes(&self) -> u64 {
        let (table, changes) = &mut *self.mounts.lock();
        let news = poll(&mut [PollFd::new(table, PollFlags::PRI)], Some(&Timespec::default()));
        *changes += u64::from(news != Ok(0));
        *changes
    }

    /// For the host as it is now. An earlier plan serves only if each of its lookups, made again,
    /// gives what it did.
    pub fn plan(&self, policy: &Policy, mode: Mode) -> Result<Arc<Plan>> {
        let is_alike = |known: &Arc<Planned>| {
            let has_same_paths =
                |it| known.policy.rules(it).filesystem == policy.rules(it).filesystem;
            known.mode == mode && Mode::ALL.into_iter().all(has_same_paths)
        };
        let known = self.plans.lock().iter().find(|known| is_alike(known)).cloned();
        if let Some(known) = known.filter(|known| known.seen.still_holds()) {
            return Ok(Arc::clone(&known.plan));
        }

        let host = Lookups::default();
        let plan = Arc::new(Plan::new(policy, mode, &self.state_root, &host)?);
        let (policy, seen) = (policy.clone(), host.finish());
        let mut plans = self.plans.lock();
        plans.retain(|known| !is_alike(known));
        plans.push_front(Arc::new(Planned { policy, mode, seen, plan: Arc::clone(&plan) }));
        plans.truncate(PLANS_KEPT);
        Ok(plan)
    }

    /// The entries of `plan` whose paths are `wanted`.
    pub fn expose(&self, plan: &Plan, uid: u32, wanted: impl Fn(&Path) -> bool) -> Result<Root> {
        let mut root = Root::new();
        for (path, &bind) in plan.binds.iter().filter(|(path, _)| wanted(path)) {
            root.push((path.clone(), self.entry(path, bind, uid)?));
        }
        let links = plan.links.iter().map(|(path, target)| (path, Entry::Symlink(target.clone())));
        let rest = links.chain(plan.hidden.iter().map(|path| (path, Entry::Hidden)));
        root.extend(rest.filter(|(path, _)| wanted(path)).map(|(path, it)| (path.clone(), it)));
        Ok(root)
    }

    fn entry(&self, path: &Path, Bind { kind, as_owner }: Bind, uid: u32) -> Result<Entry> {
        let (access, entry): (_, fn(Mount) -> Entry) = match kind {
            GrantKind::Scratch => return Ok(Entry::Scratch),
            GrantKind::Read => (Access::Read, Entry::Mount),
            GrantKind::Copy => (Access::Read, Entry::Copy),
            GrantKind::Write => (Access::Write, Entry::Mount),
        };
        let mut mount = Mount::bind(path, access)?;
        if let Some(Err(error)) = as_owner.map(|owner| self.idmap(&mut mount, owner, uid)) {
            // The sandbox is then a stranger to these files, which gives it less, never more.
            tracing::debug!(?path, %error, "exposed without an idmap");
        }
        Ok(entry(mount))
    }

    fn idmap(&self, mount: &mut Mount, owner: Owner, uid: u32) -> Result<()> {
        let mut idmaps = self.idmaps.lock();
        let map = match idmaps.entry((owner, uid)) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(IdMap::new(owner, uid)?),
        };
        Ok(mount.idmap(map)?)
    }
}
