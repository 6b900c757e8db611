//! What a task's sandboxes are told of it, as Markdown.

use std::fmt::Write;

use leasehold_policies::Mode;

use crate::records::{Comment, Ending, Feedback, Purpose, Task, Verified};

/// Empty if there is nothing to tell. A reviewer is told nothing that a writer said or printed.
pub fn for_mode(task: &Task, mode: Mode) -> String {
    match mode {
        Mode::Write => purpose(task) + &earlier(task) + &to_do(task),
        Mode::Review => purpose(task) + &earlier(task),
        Mode::Inspect => purpose(task),
        _ => String::new(),
    }
}

/// All that reviewers and the verify command have found.
pub fn findings(task: &Task) -> String {
    let text =
        earlier(task) + &to_do(task) + &task.comments.iter().map(comment).collect::<String>();
    if text.is_empty() { "There are no findings.\n".into() } else { text }
}

fn earlier(task: &Task) -> String {
    let each = task.earlier.iter().map(|feedback| {
        format!(
            "# Found in the earlier checkpoint {}\n\n{}",
            feedback.digest.short(),
            said(feedback)
        )
    });
    each.collect()
}

fn said(Feedback { note, comments, .. }: &Feedback) -> String {
    let note = note.iter().map(|note| format!("## Why it was sent back\n\n{}", quoted(note)));
    note.chain(comments.iter().map(comment)).collect()
}

fn comment(comment: &Comment) -> String {
    format!("## Comment on {}\n\n{}", comment.place(), quoted(&comment.text))
}

fn purpose(task: &Task) -> String {
    let Purpose { title, requirements, issue } = &task.purpose;
    let mut text = String::new();
    let _ = title.as_ref().map(|title| writeln!(text, "# {title}\n"));
    let _ = issue.as_ref().map(|issue| writeln!(text, "Issue: {issue}\n"));
    let _ = requirements
        .as_ref()
        .map(|body| writeln!(text, "## Requirements\n\n{}\n", body.trim_end()));
    text
}

fn to_do(task: &Task) -> String {
    let mut text = String::new();
    if let Some(conflict) = &task.conflict {
        text += "## Conflicts\n\nThe base was merged in. In each of these files remove the conflict \
                 markers. If it has none, change it, remove it, or keep it with `git add`.\n\n";
        conflict.paths.iter().for_each(|path| text += &quoted(path));
    }
    let Some(feedback) = &task.feedback else { return text };
    text += &said(feedback);
    if let Some(Verified { outcome, output }) = &feedback.verify {
        let result = match outcome.status {
            0 => "passed".to_owned(),
            _ if outcome.ending == Ending::TimedOut => "ran out of time".to_owned(),
            status => format!("failed with status {status}"),
        };
        text += &format!("## Verify {result}\n\nThe end of its output:\n\n{}", quoted(output));
    }
    text
}

/// As a code block, so that nothing in it can pass for a heading of ours.
pub(super) fn quoted(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    text.trim_end().split(['\n', '\r']).map(|line| format!("    {line}\n")).collect::<String>()
        + "\n"
}
