//! Reading the keys of credential routes. No error here quotes a file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use leasehold_policies::{Mode, Policy};
use rustix::fs::{CWD, OFlags, ResolveFlags, openat2};

use super::plan::is_writable_by_agents;
use super::symlinks::Lookups;
use crate::egress::Credential;
use crate::error::{Code, Error, Result};

const MAX_BYTES: u64 = 8 << 10;
const STICKY: u32 = 0o1000;

/// The routes of `mode`, each with its key as the file is now.
pub fn credentials(policy: &Policy, mode: Mode) -> Result<Vec<Credential>> {
    // The policy language says so too. Verify runs whatever the agent wrote, unattended.
    let routes = policy.rules(mode).credentials.iter().filter(|_| mode.takes_credentials());
    let with_keys = routes.map(|(name, route)| {
        let key = read(&route.secret_file, policy).map_err(|error| {
            let file = route.secret_file.display();
            error.about(format_args!("{}: cannot use {file} for route {name}", route.origin))
        })?;
        Ok(Credential { name: name.clone(), route: route.clone(), key })
    });
    with_keys.collect()
}

/// The caller may well have a route's key in a variable that the policy passes, also to a mode
/// that has no route. A file that is no good holds no key that a route would use.
pub fn withhold(policy: &Policy, env: &mut BTreeMap<String, String>) {
    let routes = Mode::ALL.into_iter().flat_map(|mode| policy.rules(mode).credentials.values());
    for (file, prefix) in routes.map(|it| (&it.secret_file, &it.prefix)).collect::<BTreeSet<_>>() {
        let Ok(key) = read(file, policy) else { continue };
        env.retain(|_, value| value.trim().strip_prefix(prefix).unwrap_or(value.trim()) != key);
    }
}

fn read(path: &Path, policy: &Policy) -> Result<String> {
    let unreadable = |cause: io::Error| {
        Code::BadRequest.error(cause, "save the key in that file, with mode 600")
    };
    let host = Lookups::default();
    let target = host.resolve(path).map_err(unreadable)?;
    let (owner, _) = target.found.owner;
    if !target.path.is_file() {
        return Err(unreadable(io::Error::other("it is not a regular file")));
    }
    let mut steps = target.links.iter().map(|(link, _)| link).chain([&target.path]);
    let weak_spot = |step: &PathBuf| {
        let by_agents = is_writable_by_agents(policy, step, &host).then(|| step.clone());
        by_agents.or_else(|| changeable_by_others(step, owner))
    };
    if let Some(spot) = steps.find_map(weak_spot) {
        return Err(Code::Denied.error(
            format_args!("an agent or another user could change {}", spot.display()),
            "keep the key where only root or its owner can write, such as /etc/leasehold, with mode 600",
        ));
    }
    // Its owner could have swapped it since, for a way to what only root can read.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = openat2(CWD, &target.path, flags, 0.into(), ResolveFlags::NO_SYMLINKS);
    let (file, mut bytes) = (File::from(opened.map_err(|e| unreadable(e.into()))?), Vec::new());
    if !file.metadata().is_ok_and(|found| found.is_file() && found.uid() == owner) {
        return Err(unreadable(io::Error::other("it was replaced while it was read")));
    }
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    parse(&bytes)
}

/// The part of `path` that someone other than root and `owner` could have made or could change.
fn changeable_by_others(path: &Path, owner: u32) -> Option<PathBuf> {
    let others_write = |found: &Metadata| {
        let others = if found.gid() == 0 { 0o002 } else { 0o022 };
        !found.is_symlink() && found.mode() & others != 0
    };
    let mut below_is_roots = false;
    let is_weak = |part: &&Path| {
        let Ok(found) = part.symlink_metadata() else { return true };
        // In a folder such as /tmp nobody can replace root's entry, but anyone can be first.
        let is_kept = found.mode() & STICKY != 0 && below_is_roots;
        below_is_roots = found.uid() == 0;
        ![0, owner].contains(&found.uid()) || others_write(&found) && !is_kept
    };
    path.ancestors().find(is_weak).map(Path::to_owned)
}

/// Editors add line endings and byte order marks.
fn parse(bytes: &[u8]) -> Result<String> {
    let refuse = |problem| -> Error {
        Code::BadRequest.error(problem, "the file must hold the key alone, on one line, as UTF-8")
    };
    let key = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if bytes.len() as u64 > MAX_BYTES {
        Err(refuse("it is over 8 KiB"))
    } else if key.is_empty() {
        Err(refuse("it is empty"))
    } else if key.contains(&0) {
        Err(refuse("it is UTF-16 or binary"))
    } else if key.contains(&b'\n') {
        Err(refuse("it has several lines"))
    } else if !key.iter().all(u8::is_ascii_graphic) {
        Err(refuse("it has a space, or a character that is not printable ASCII"))
    } else {
        Ok(String::from_utf8_lossy(key).into_owned())
    }
}
