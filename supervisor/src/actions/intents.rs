//! Carrying out what a task's record says is under way. Each step can be repeated after a crash.

use super::turn::Record;
use crate::error::Result;
use crate::files::Scratch;
use crate::records::{Event, TaskRepository};
use crate::rules::callers::Identity;
use crate::rules::stages::Action;

impl Record<'_> {
    /// The commit had passed its gates, and some branches may have moved.
    pub fn finish_commit(&mut self) -> Result<()> {
        let (commits, branch) = (self.task.committing.clone(), self.task.branch());
        if commits.is_empty() {
            return Ok(());
        }
        for (name, commit) in &commits {
            let managed = self.cx.managed(&self.task.workspace, name)?;
            if let Some(repository) = self.task.repository_mut(name) {
                managed.move_branch(&branch, repository.tip(), Some(commit))?;
                (repository.commit, repository.theirs) = (Some(commit.clone()), None);
                repository.committed_on.clone_from(&repository.base.commit);
            }
        }
        self.task.committing.clear();
        self.advance(Action::Commit, Event::Committed { commits })
    }

    /// The new uppers exist, and the record names them. Returns the old ones, which dropping deletes.
    pub fn finish_rebuild(&mut self) -> Result<Vec<Scratch>> {
        let (cx, task, mut retired) = (self.cx, &self.task, Vec::new());
        let Some(before) = &task.rebuilding else { return Ok(retired) };
        let uid = cx.workspace(&Identity::ROOT, &task.workspace)?.record.uid;
        for old in before {
            let (new, managed) =
                (task.repository(&old.name), cx.managed(&task.workspace, &old.name)?);
            if new.is_none_or(|new| new.upper != old.upper) {
                retired.extend(cx.trees.carry_over(task, old, uid)?);
            }
            managed.move_branch(&task.branch(), old.tip(), new.and_then(TaskRepository::tip))?;
            if new.is_none() {
                managed.prune_worktree(&task.name)?;
            }
        }
        for new in &task.repositories {
            if !before.iter().any(|old| old.name == new.name) {
                cx.managed(&task.workspace, &new.name)?.move_branch(
                    &task.branch(),
                    None,
                    new.tip(),
                )?;
            }
            cx.trees.link_worktree(task, new)?;
        }
        self.task.rebuilding = None;
        self.save(Event::Rebuilt).map(|()| retired)
    }
}
