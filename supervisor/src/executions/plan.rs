//! From a policy's paths to a plan of the mounts that give a sandbox those, and no more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leasehold_policies::{Grant, GrantKind, Mode, Policy};

use super::symlinks::{Lookups, Owner, Resolved};
use crate::error::{Code, Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bind {
    pub kind: GrantKind,
    /// Whose files the sandbox sees as its own.
    pub as_owner: Option<Owner>,
}

/// Everything is mounted at its real path. The name that the policy used becomes a symlink to it.
#[derive(Default, PartialEq, Eq)]
pub struct Plan {
    pub binds: BTreeMap<PathBuf, Bind>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Which file each of those is, so that two plans differ if one was replaced.
    files: Vec<Option<Identity>>,
}

/// A device and an inode. A mount keeps its inode's number from being reused. A cover does not, so
/// there the time of the last change tells a new file from the old.
type Identity = ((u64, u64), Option<(i64, i64)>);

impl Plan {
    /// All that it learns of the host, it learns through `host`.
    pub fn new(policy: &Policy, mode: Mode, state_root: &Path, host: &Lookups) -> Result<Self> {
        let rules = &policy.rules(mode).filesystem;
        let (mut denied, mut missing) = (Vec::new(), Vec::new());
        for (path, origin) in rules.denials() {
            match host.resolve(path) {
                Ok(real) => {
                    // No mount holds a symlink in its place.
                    missing.extend(real.links.into_iter().map(|(link, _)| (link, origin)));
                    denied.push(real.path);
                }
                Err(_) => missing.push((path.to_owned(), origin)),
            }
        }
        denied.push(state_root.to_owned());
        denied.sort();
        denied.dedup_by(|later, earlier| later.starts_with(earlier));

        let mut plan = Self::default();
        // Scratch folders come last, as each depends on what the sandbox would have in its place.
        let (scratch, shown): (Vec<_>, Vec<_>) =
            rules.grants.iter().partition(|grant| grant.kind == GrantKind::Scratch);
        for grant in shown.into_iter().chain(scratch) {
            if grant.kind == GrantKind::Scratch {
                if !plan.has(&grant.path) {
                    plan.binds
                        .insert(grant.path.clone(), Bind { kind: grant.kind, as_owner: None });
                    continue;
                } else if grant.optional {
                    // A built-in policy covers nothing that a user's own asks to see.
                    continue;
                }
            }
            match target(policy, grant, state_root, host) {
                Ok(target) if denied.iter().any(|denied| target.path.starts_with(denied)) => {}
                Ok(target) => plan.grant(grant, target, host),
                Err(_) if grant.optional => {}
                Err(error) => return Err(error.about(&grant.origin)),
            }
        }
        plan.simplify();
        plan.hidden = denied.into_iter().filter(|path| plan.is_within_mount(path)).collect();
        if let Some((path, origin)) = missing.iter().find(|(path, _)| plan.lets_create(path, host))
        {
            return Err(Code::BadRequest.error(
                format_args!(
                    "{origin}: {} is denied but is missing or a symlink, so a sandbox could create it",
                    path.display()
                ),
                "make it a file or a folder on the host, or narrow the `write` above it",
            ));
        }
        plan.pin();
        let identify = |path: &PathBuf, is_covered: bool| {
            host.at(path).ok().map(|found| (found.file, is_covered.then_some(found.changed)))
        };
        let mounted = plan.binds.iter().filter(|(_, bind)| bind.kind != GrantKind::Scratch);
        let mounted = mounted.map(|(path, _)| identify(path, false));
        plan.files = mounted.chain(plan.hidden.iter().map(|path| identify(path, true))).collect();
        Ok(plan)
    }

    /// Whether `folder` is the sandbox's own, and nothing beneath it can be written.
    pub fn only_shows_parts_of(&self, folder: &Path) -> bool {
        let mut beneath = self.binds.iter().filter(|(path, _)| path.starts_with(folder));
        !self.has(folder) && beneath.all(|(_, bind)| bind.kind == GrantKind::Read)
    }

    fn grant(&mut self, grant: &Grant, target: Resolved, host: &Lookups) {
        let as_owner = Some(target.found.owner).filter(|&(uid, _)| match grant.kind {
            GrantKind::Scratch => false,
            // Reading root's files as root would open those that its permissions keep secret.
            GrantKind::Read => uid != 0 && !grant.optional,
            GrantKind::Copy | GrantKind::Write => true,
        });
        // Else a user could put a folder that they cannot read where the policy names one of theirs.
        let as_owner = as_owner.filter(|_| !host.may_be_planted(&target));
        if target.path != grant.path {
            self.links.insert(grant.path.clone(), target.path.clone());
        }
        let new = Bind { kind: grant.kind, as_owner };
        let bind = self.binds.entry(target.path).or_insert(new);
        if new.kind > bind.kind {
            *bind = new;
        }
    }

    /// Drops what another entry brings along anyway.
    fn simplify(&mut self) {
        let covered: Vec<_> = self
            .binds
            .iter()
            .filter(|(_, bind)| bind.kind != GrantKind::Scratch)
            .filter(|(path, bind)| self.above(path).is_some_and(|(_, above)| above == **bind))
            .map(|(path, _)| path.clone())
            .collect();
        self.binds.retain(|path, _| !covered.contains(path));
        let links = self.links.clone();
        let mut kept = links.clone();
        kept.retain(|path, _| {
            !self.is_within_mount(path)
                && !path.ancestors().skip(1).any(|above| links.contains_key(above))
        });
        self.links = kept;
    }

    /// Makes a mount point of each folder between a writable mount and an exception to it. Else an
    /// agent could rename such a folder, and the next sandbox would have no exception.
    fn pin(&mut self) {
        let mut pins = Vec::new();
        for path in self.binds.keys().chain(&self.hidden) {
            if let Some((top, bind @ Bind { kind: GrantKind::Write, .. })) = self.above(path) {
                pins.extend(
                    path.ancestors()
                        .skip(1)
                        .take_while(|folder| *folder != top)
                        .map(|folder| (folder.to_owned(), bind)),
                );
            }
        }
        self.binds.extend(pins);
    }

    /// Whether a sandbox could put something on the host at `missing`, where no mount can cover it.
    fn lets_create(&self, missing: &Path, host: &Lookups) -> bool {
        let is_writable = |path: &Path| {
            self.above(path).is_some_and(|(_, bind)| bind.kind == GrantKind::Write)
                && !self.hidden.iter().any(|hidden| path.starts_with(hidden))
        };
        // If it leads somewhere after all, it was made since the hidden paths were listed.
        is_writable(host.dead_end(missing).as_deref().unwrap_or(missing))
    }

    /// Whether a mount or a symlink already decides what is at `path`.
    pub fn has(&self, path: &Path) -> bool {
        self.binds.contains_key(path)
            || self.is_within_mount(path)
            || path.ancestors().any(|above| self.links.contains_key(above))
    }

    /// Whether the folder that holds `path` is the host's.
    fn is_within_mount(&self, path: &Path) -> bool {
        self.above(path).is_some_and(|(_, bind)| bind.kind != GrantKind::Scratch)
    }

    /// The nearest mount or scratch folder above `path`.
    fn above<'a>(&self, path: &'a Path) -> Option<(&'a Path, Bind)> {
        path.ancestors().skip(1).find_map(|folder| Some((folder, *self.binds.get(folder)?)))
    }
}

fn target(policy: &Policy, grant: &Grant, state_root: &Path, host: &Lookups) -> Result<Resolved> {
    let path = grant.path.display();
    let target = host.resolve(&grant.path).map_err(|cause| {
        Code::BadRequest.error(
            format_args!("cannot expose {path}: {cause}"),
            "create it, or take it out of the policy",
        )
    })?;
    if target.path.starts_with(state_root) {
        return Err(Code::Denied.error(
            format_args!("{path} is in the state root"),
            "no policy can expose that: take it out",
        ));
    }
    if matches!(grant.kind, GrantKind::Copy | GrantKind::Scratch) && !target.found.is_folder {
        return Err(Code::BadRequest.error(
            format_args!("{path} is not a folder"),
            "`copy` and `scratch` take folders: name the one that holds it, or use `read`",
        ));
    }
    // Whoever made a symlink must not gain by it what they could not read themselves.
    if let Some((link, _)) = target.links.iter().find(|(link, uid)| {
        ![0, target.found.owner.0].contains(uid) || is_writable_by_agents(policy, link, host)
    }) {
        return Err(Code::Denied.error(
            format_args!(
                "{path} leads through {}, a symlink that an agent or another user could have made",
                link.display()
            ),
            "name the real path in the policy",
        ));
    }
    grant.check_target(&target.path).map_err(Error::from)?;
    Ok(target)
}

/// Whether `path`, whose folders are no symlinks, is within what a sandbox of any mode can write.
pub fn is_writable_by_agents(policy: &Policy, path: &Path, host: &Lookups) -> bool {
    let grants = Mode::ALL.iter().flat_map(|&mode| &policy.rules(mode).filesystem.grants);
    let mut writable = grants.filter(|grant| grant.kind == GrantKind::Write);
    writable.any(|grant| host.resolve(&grant.path).is_ok_and(|real| path.starts_with(real.path)))
}
