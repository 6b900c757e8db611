//! `status`. It takes no task's turn, so it answers while an action is under way.

use super::{Context, Registered};
use crate::error::Result;
use crate::protocol::{LeaseStatus, RepositoryStatus, TaskStatus};
use crate::records::Task;

pub fn board(cx: &Context, workspace: &Registered) -> Result<Vec<TaskStatus>> {
    cx.store
        .tasks(&workspace.record.name)?
        .into_iter()
        .map(|task| status(cx, workspace, task))
        .collect()
}

pub fn status(cx: &Context, workspace: &Registered, task: Task) -> Result<TaskStatus> {
    let repositories = task.repositories.iter().map(|repository| RepositoryStatus {
        name: repository.name.clone(),
        branch: task.branch(),
        base: repository.base.commit.clone(),
        commit: repository.commit.clone(),
        published: repository.published.clone(),
        promoted: repository.promoted.clone(),
        git_dir: cx.root.git_dir(&task.workspace, &repository.name).display().to_string(),
    });
    let slot = cx.slot(&task.workspace, &task.name);
    let lease = slot
        .held
        .lock()
        .as_ref()
        .map(|held| LeaseStatus { lease: held.lease.clone(), pid: held.writer.pid() });
    let verify = super::review::evidence(cx, workspace, &task)?;
    Ok(TaskStatus {
        repositories: repositories.collect(),
        stage: task.shown_stage(),
        lease,
        verify_required: verify.is_some(),
        verify: verify.flatten(),
        task: task.name,
        workspace: task.workspace,
        blocked: task.blocked,
        failure: task.failure,
        last_run: task.last_run,
        checkpoint: task.checkpoint,
        approval: task.approval,
        note: task.note,
    })
}
