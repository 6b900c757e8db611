//! `comment` and `uncomment`. A comment is on a line of one checkpoint.

use std::path::Path;

use super::turn::Turn;
use super::{Caller, Context, Registered};
use crate::error::{Code, Result};
use crate::names::Name;
use crate::protocol::NewComment;
use crate::records::{Comment, Event, Task, TaskRepository};
use crate::rules::stages::Action;
use crate::rules::{gates, texts};
use crate::trees::TREES;

/// A file that the checkpoint removes has the lines that it had in the base.
pub fn comment(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    new: NewComment,
) -> Result<Comment> {
    let NewComment { digest, path, line, text } = new;
    texts::check("comment", &text, texts::MAX_COMMENT)?;
    let (Turn { mut record, live: _turn }, _) =
        cx.begin(caller, workspace, name, Action::Comment)?;
    let task = &record.task;
    let checkpoint = digest.map_or(gates::checkpoint(task), |named| gates::named(task, &named))?;
    if task.comments.len() >= texts::MAX_COMMENTS {
        let message = format_args!("{name} has {} comments already", texts::MAX_COMMENTS);
        return Err(
            Code::Limit.error(message, format_args!("hand them over with `leasehold back {name}`"))
        );
    }

    let mut found = None;
    for (repository, inside) in readings(task, &path) {
        let trees =
            vec![checkpoint.snapshot(&repository.name)?.tree.clone(), repository.base.tree.clone()];
        if let Some(lines) = cx.trees.lines(&workspace.record, &repository.name, trees, &inside)? {
            found = Some((repository.name.clone(), inside, lines));
            break;
        }
    }
    let look = format!("`leasehold diff {name}` shows the files and their lines");
    let (repository, path, lines) = found.ok_or_else(|| {
        Code::NotFound.error(format_args!("the checkpoint of {name} has no file {path:?}"), &look)
    })?;
    if !(1..=lines).contains(&line) {
        return Err(Code::BadRequest
            .error(format_args!("{path:?} has the lines 1 to {lines}, and no {line}"), look));
    }

    let (id, digest) = (task.comment_id.saturating_add(1), checkpoint.digest.clone());
    let comment = Comment {
        id,
        digest,
        repository,
        path,
        line,
        text,
        uid: caller.uid(),
        agent: caller.agent.clone(),
        author: None,
    };
    record.task.comment_id = id;
    record.task.comments.push(comment.clone());
    record.save(Event::Commented { comment: comment.clone() })?;
    Ok(comment)
}

/// What `path` can mean: a file from where commands start, as `diff` names it, or `REPO/PATH`.
fn readings<'a>(task: &'a Task, path: &str) -> Vec<(&'a TaskRepository, String)> {
    let (path, top) = (Path::new(path), task.repositories.iter().filter(|it| it.within.is_none()));
    let in_only = <[_; 1]>::try_from(top.collect::<Vec<_>>())
        .map(|[only]| Path::new(only.name.as_str()).join(path));
    let whole = path.strip_prefix(TREES).or(path.strip_prefix(".")).unwrap_or(path);
    let locate = |path: &Path| {
        let (repository, inside) = task.locate(path)?;
        let parts: Vec<_> = inside.iter().map(|part| part.to_string_lossy()).collect();
        Some((repository, parts.join("/")))
    };
    in_only.as_deref().into_iter().chain([whole]).filter_map(locate).collect()
}

/// Only its author may, or root or the workspace's owner.
pub fn uncomment(
    cx: &Context,
    caller: &Caller,
    workspace: &Registered,
    name: &Name,
    id: u32,
) -> Result<Task> {
    let (Turn { mut record, live: _turn }, _) =
        cx.begin(caller, workspace, name, Action::Comment)?;
    let comment =
        record.task.comments.iter().find(|comment| comment.id == id).ok_or_else(|| {
            Code::NotFound.error(
                format_args!("{name} has no comment {id}"),
                format_args!("`leasehold status {name}` lists those that it has"),
            )
        })?;
    if !caller.who.stands_for(comment.uid, &workspace.record) {
        return Err(Code::Denied.error(
            format_args!("comment {id} is uid {}'s", comment.uid),
            "ask them to remove it",
        ));
    }
    record.task.comments.retain(|comment| comment.id != id);
    record.save(Event::Uncommented { comment: id })?;
    Ok(record.task)
}
