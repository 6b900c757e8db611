//! `status`. It takes no task's turn, so it answers while an action is under way.

use std::path::Path;

use super::{Context, Registered, verify};
use crate::error::Result;
use crate::names::Name;
use crate::protocol::{BoardRow, Digested, LeaseStatus, RepositoryStatus, TaskStatus};
use crate::records::{Stage, Summary, Task};
use crate::rules::gates::{self, Verification};
use crate::rules::stages;
use crate::trees::TREES;

/// Archived tasks are on it only with `all`.
pub fn board(cx: &Context, workspace: &Registered, all: bool) -> Result<Vec<BoardRow>> {
    let workspace = &workspace.record.name;
    let row = |Summary { name, stage, title, digest, .. }| BoardRow {
        lease: stages::is_writable(stage).then(|| lease(cx, workspace, &name)).flatten(),
        task: name,
        workspace: workspace.clone(),
        stage,
        title,
        checkpoint: digest.map(|digest| Digested { digest }),
    };
    let tasks = cx.store.summaries(workspace)?.into_iter();
    Ok(tasks.filter(|task| all || task.stage != Stage::Archived).map(row).collect())
}

pub fn status(cx: &Context, workspace: &Registered, task: Task) -> Result<TaskStatus> {
    let repositories = task.repositories.iter().map(|repository| RepositoryStatus {
        name: repository.name.clone(),
        path: Path::new(TREES).join(task.place_of(repository)).display().to_string(),
        branch: task.branch(),
        base: repository.base.commit.clone(),
        commit: repository.commit.clone(),
        published: repository.published.clone(),
        merged: repository.merged.clone(),
        pull: repository.pull.clone(),
        promoted: repository.promoted.clone(),
        git_dir: cx.root.git_dir(&task.workspace, &repository.name).display().to_string(),
    });
    let (settings, verification) =
        (&workspace.record.settings, verify::verification(cx, workspace, &task)?);
    let approvals_missing = gates::approvals_missing(settings, &task);
    Ok(TaskStatus {
        repositories: repositories.collect(),
        stage: task.shown_stage(),
        lease: lease(cx, &task.workspace, &task.name),
        workspace_membership: workspace.record.membership,
        interrupted: task.interrupted == Some(task.generation),
        unchanged: task.is_unchanged(),
        verify_required: !matches!(verification, Verification::NotRequired),
        verify_met: verification.is_met(&task),
        verify_queued: cx.verifies.holds_back(&task),
        verify: verification.latest(),
        max_rounds: settings.max_rounds,
        approval: task.approvals.last().filter(|_| approvals_missing == 0).cloned(),
        approvals_missing,
        note: task.feedback.as_ref().and_then(|feedback| feedback.note.clone()),
        conflicts: task.conflict.map(|conflict| conflict.paths).unwrap_or_default(),
        task: task.name,
        workspace: task.workspace,
        purpose: task.purpose,
        membership: task.membership,
        expires: task.expires,
        blocked: task.blocked,
        failure: task.failure,
        generation: task.generation,
        last_run: task.last_run,
        checkpoint: task.checkpoint,
        unverified: task.unverified,
        failed_rounds: task.failed_rounds,
        pass: task.pass,
        approvals: task.approvals,
        agents: task.agents,
        requests: task.requests,
        verdicts: task.verdicts,
        rejections: task.rejections,
        comments: task.comments,
        feedback: task.feedback,
    })
}

fn lease(cx: &Context, workspace: &Name, task: &Name) -> Option<LeaseStatus> {
    let slot = cx.slots.peek(&(workspace.clone(), task.clone()))?;
    let held = slot.held.lock();
    held.as_ref().map(|held| LeaseStatus { lease: held.lease.clone(), pid: held.writer.pid() })
}
