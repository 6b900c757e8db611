//! `diff`.

use std::fs::File;

use leasehold_policies::Mode;

use super::turn::Turn;
use super::{Caller, Context, Registered};
use crate::error::Result;
use crate::names::Name;
use crate::protocol::DiffInfo;
use crate::rules::stages::{self, Action};
use crate::trees::Compared;

pub fn diff(
    cx: &Context,
    caller: &Caller<'_>,
    workspace: &Registered,
    name: &Name,
    binary: bool,
) -> Result<(DiffInfo, File)> {
    let Turn { mut record, mut live } = cx.turn(&workspace.record.name, name, caller.uid)?;
    stages::next(&record.task, Action::Look)?;
    if let Some(checkpoint) = &record.task.checkpoint {
        drop(live);
        let (patch, _) = cx.trees.diff(
            &workspace.record,
            &record.task,
            Compared::Checkpoint(checkpoint),
            binary,
        )?;
        let verify = super::review::evidence(cx, workspace, &record.task)?;
        let needs_verify =
            verify.is_some_and(|latest| latest.is_none_or(|outcome| outcome.status != 0));
        let (digest, notices) = (checkpoint.digest.clone(), checkpoint.notices.clone());
        return Ok((
            DiffInfo { checkpoint: Some(digest), provisional: false, needs_verify, notices },
            patch,
        ));
    }

    let view = live.mounted(&mut record)?.view();
    drop(live);
    let max_file_size = workspace.policy.rules(Mode::Write).limits.file_size;
    let (patch, notices) = cx.trees.diff(
        &workspace.record,
        &record.task,
        Compared::Live { view: &view, max_file_size },
        binary,
    )?;
    Ok((DiffInfo { checkpoint: None, provisional: true, needs_verify: false, notices }, patch))
}
