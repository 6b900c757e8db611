//! `approve`.

use super::{Caller, Context, Registered};
use crate::error::Result;
use crate::names::{Digest, Name};
use crate::records::{Approval, Event, Task};
use crate::rules::gates;
use crate::rules::stages::{self, Action};

pub fn approve(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    named: &Digest,
) -> Result<Task> {
    let mut turn = cx.turn(&workspace.record.name, name, caller.uid)?;
    let record = &mut turn.record;
    let stage = stages::next(&record.task, Action::Approve)?;
    let digest = gates::approve(&record.task, named)?.digest.clone();
    if record.task.approval.is_none() {
        record.task.stage = stage;
        record.task.approval =
            Some(Approval { digest: digest.clone(), uid: caller.uid, at: cx.now() });
        record.save(&Event::Approved { digest: &digest })?;
    }
    Ok(turn.record.task)
}
