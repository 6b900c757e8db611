//! `exec`: a sandbox with no task.

use leasehold_policies::{Mode, Sources};

use super::launch::Order;
use super::{Caller, Context, spec};
use crate::error::Result;
use crate::protocol::Command;
use crate::records::{Outcome, digest_of};
use crate::store::Subject;

/// The setting that holds the uid of the sandboxes that belong to no workspace.
const UID: &str = "exec_uid";

pub fn exec(cx: &Context, caller: &Caller, policy: &Sources, command: Command) -> Result<Outcome> {
    let own = (*policy != Sources::default()).then(|| policy.resolve()).transpose()?;
    let (default, default_digest) = &cx.default_policy;
    let policy = own.as_ref().unwrap_or(default);
    let digest = own.as_ref().map_or_else(|| default_digest.clone(), digest_of);
    let subject = Subject::default().under(digest);
    let order = Order::new(caller, None, Mode::Exec, command)?;
    let (launch, _) = order.launch(cx, caller, (policy, uid(cx)?), subject.clone())?;
    let started = cx.executions().start(launch, None)?;
    let outcome = caller.see_through(cx, started.as_ref(), (subject, Mode::Exec), None, None);
    caller.drop_later(started);
    outcome
}

pub(super) fn uid(cx: &Context) -> Result<u32> {
    if let Some(uid) = cx.store.setting(UID)? {
        return Ok(uid);
    }
    let uid = spec::unused_uid(cx)?;
    cx.store.set(UID, &uid).map(|()| uid)
}
