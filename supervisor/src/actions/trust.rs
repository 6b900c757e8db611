//! `trust`: a person's approval, by hash, of the commands that the bases supply.

use super::{Caller, Context, Registered, bases};
use crate::error::{Code, Result};
use crate::names::Digest;
use crate::protocol::TrustInfo;
use crate::records::Event;

/// Without `named`, only shows them.
pub fn trust(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    named: Option<&Digest>,
) -> Result<TrustInfo> {
    let commands =
        bases::supplied(&workspace.record, &bases::targets(cx, caller, &workspace.record, true)?)?;
    let (digest, shared) = (commands.digest(), cx.shared.get(workspace.record.name.clone()));
    let _held = shared.record.lock();
    let mut record = cx.workspace(caller.uid, &workspace.record.name)?.record.clone();
    let mut trusted = record.trusted.contains(&digest);
    if named.is_some_and(|named| !named.names(&digest)) {
        return Err(Code::Conflict.error(
            "the commands are not the ones that were shown: the base has changed, or the hash is wrong",
            "read them again: `leasehold trust`",
        ));
    }
    if named.is_some() && !trusted {
        record.trusted.push(digest.clone());
        cx.save_workspace(record, caller.uid, &Event::Trusted { commands: &digest })?;
        trusted = true;
    }
    Ok(TrustInfo { hash: Some(digest).filter(|_| !commands.0.is_empty()), commands, trusted })
}
