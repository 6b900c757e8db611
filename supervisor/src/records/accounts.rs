//! The names of a host's users and groups. Records hold numbers, which mean others on another host.

use nix::unistd;
use serde::{Deserialize, Serialize};

use super::{Grantee, User};

/// Each with its name, if the host knew one.
#[derive(Default, Serialize, Deserialize)]
pub struct Accounts(Vec<(Grantee, Option<String>)>);

impl Accounts {
    /// Their place in a backup, which is whole only if it ends with them.
    pub const FILE: &str = "accounts.json";

    /// Notes what this host calls `who`.
    pub fn add(&mut self, who: Grantee) {
        if self.0.iter().all(|(known, _)| *known != who) {
            self.0.push((who, name_of(who)));
        }
    }

    /// Who that is on this host: whoever has the name, or the same number if it has none on either.
    pub fn here(&self, who: Grantee) -> Option<Grantee> {
        let name =
            self.0.iter().find(|(known, _)| *known == who).and_then(|(_, name)| name.as_ref());
        match (who, name) {
            (Grantee::User(0), _) => Some(who),
            (_, None) => name_of(who).is_none().then_some(who),
            (Grantee::User(_), Some(name)) => {
                Some(Grantee::User(unistd::User::from_name(name).ok()??.uid.into()))
            }
            (Grantee::Group(_), Some(name)) => {
                Some(Grantee::Group(unistd::Group::from_name(name).ok()??.gid.into()))
            }
        }
    }

    pub fn uid_here(&self, uid: u32) -> Option<u32> {
        if let Grantee::User(uid) = self.here(Grantee::User(uid))? { Some(uid) } else { None }
    }

    /// The same for an owner, with the group and home that they have here. Root if there is none.
    pub fn owner_here(&self, owner: &User) -> User {
        let Some(uid) = self.uid_here(owner.uid) else {
            // Without the owner's ways to sign in, which may be commands.
            return User::new(0, 0, "root".into(), "/root".into());
        };
        match unistd::User::from_uid(uid.into()) {
            Ok(Some(it)) => User { uid, gid: it.gid.into(), home: it.dir, ..owner.clone() },
            _ => owner.clone(),
        }
    }
}

fn name_of(who: Grantee) -> Option<String> {
    match who {
        Grantee::User(uid) => Some(unistd::User::from_uid(uid.into()).ok()??.name),
        Grantee::Group(gid) => Some(unistd::Group::from_gid(gid.into()).ok()??.name),
    }
}
