//! The commands that move a task from stage to stage. Each is one request.

use clap::Subcommand;

use super::args::Grace;
use crate::error::Result;
use crate::protocol::{NewComment, Publication, Request};
use crate::records::Issue;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum LifecycleCommand {
    /// Freeze, and queue the verify command; a failure sends the task back
    Done {
        task: String,
        #[command(flatten)]
        grace: Grace,
    },
    /// Let a task whose last round of verify failed on to review; this is not an approval
    Pass {
        task: String,
        /// Why, for the record
        #[arg(short, long, value_name = "REASON", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Comment on a line of the checkpoint
    Comment {
        task: String,
        /// The file as `diff` names it, and the line
        #[arg(value_parser = place, value_name = "PATH:LINE")]
        place: (String, u64),
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
        /// Refuse unless this is the current checkpoint
        #[arg(long, value_name = "DIGEST")]
        checkpoint: Option<String>,
    },
    /// Remove a comment
    Uncomment { task: String, id: u32 },
    /// Approve a checkpoint, if it is the current one
    Approve {
        task: String,
        /// The digest that you reviewed, or its first 12 hex digits
        #[arg(long, value_name = "DIGEST")]
        checkpoint: String,
    },
    /// Lift the freeze, void the approval, and hand the comments and verify output to the next writer
    Back {
        task: String,
        /// What should change
        #[arg(short, long, value_name = "NOTE", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Merge the moved base into the task
    Sync {
        task: String,
        /// Use the base as it was last fetched
        #[arg(long)]
        no_fetch: bool,
        #[command(flatten)]
        grace: Grace,
    },
    /// Undo a sync that conflicted
    Abort {
        task: String,
        #[command(flatten)]
        grace: Grace,
    },
    /// Commit the approved checkpoint on the task's branches
    Commit {
        task: String,
        /// The commit message
        #[arg(short, long, allow_hyphen_values = true)]
        message: String,
    },
    /// Fast-forward each source's base branch to the committed task, or merge its pull requests
    Merge { task: String },
    /// Push the committed task's branches, and open or update a pull request for each
    Publish {
        task: String,
        /// Only push, to each source, which need not be on a forge
        #[arg(long, conflicts_with_all = ["issue", "new_issue"])]
        no_pr: bool,
        /// Link this issue; REPO may also be OWNER/NAME
        #[arg(long, value_parser = super::task::issue, value_name = "[REPO#]NUMBER")]
        issue: Option<Issue>,
        /// Create an issue for the task, if it has none
        #[arg(long, conflicts_with = "issue")]
        new_issue: bool,
        /// Create it in this repository [default: the one that is merged first]
        #[arg(long, requires = "new_issue", value_name = "REPO")]
        issue_in: Option<String>,
    },
    /// Ask the forge now for the comments, checks and merges of the task's pull requests
    Feedback { task: String },
    /// Test the base branches together, and on a pass propose just those revisions for release
    Release,
    /// Turn down what the task's writers have asked for
    Decline { task: String },
    /// Pause a task, and free its mounts
    Shelve {
        task: String,
        #[command(flatten)]
        grace: Grace,
    },
    /// Cancel a task, and keep its work
    Drop { task: String },
    /// Reopen a paused or dropped task as it was left, less its approval
    Restore {
        task: String,
        /// Go back to this checkpoint instead, on its own base; `log` lists them
        #[arg(long, value_name = "DIGEST")]
        checkpoint: Option<String>,
    },
    /// Try a blocked task's fence again
    Recover { task: String },
    /// Reclaim the space of ended tasks, orphans and unused layers
    Cleanup {
        /// Only say what would go, and what stays
        #[arg(long)]
        dry_run: bool,
        /// Delete this task, work and all
        #[arg(long, value_name = "TASK")]
        force: Vec<String>,
    },
}

impl LifecycleCommand {
    pub fn request(self) -> Result<Request> {
        let digest = |named: Option<String>| named.map(|digest| digest.parse()).transpose();
        Ok(match self {
            Self::Done { task, grace } => Request::Done { task: task.parse()?, grace: grace.grace },
            Self::Pass { task, message } => Request::Pass { task: task.parse()?, reason: message },
            Self::Comment { task, place: (path, line), message, checkpoint } => Request::Comment {
                task: task.parse()?,
                comment: NewComment { digest: digest(checkpoint)?, path, line, text: message },
            },
            Self::Uncomment { task, id } => Request::Uncomment { task: task.parse()?, id },
            Self::Approve { task, checkpoint } => {
                Request::Approve { task: task.parse()?, digest: checkpoint.parse()? }
            }
            Self::Back { task, message } => Request::Back { task: task.parse()?, note: message },
            Self::Sync { task, no_fetch, grace } => {
                Request::Sync { task: task.parse()?, fetch: !no_fetch, grace: grace.grace }
            }
            Self::Abort { task, grace } => {
                Request::Abort { task: task.parse()?, grace: grace.grace }
            }
            Self::Commit { task, message } => Request::Commit { task: task.parse()?, message },
            Self::Decline { task } => Request::Decline { task: task.parse()? },
            Self::Merge { task } => Request::Merge { task: task.parse()? },
            Self::Publish { task, no_pr, issue, new_issue, issue_in } => {
                let issue_in = issue_in.map(|name| name.parse()).transpose()?;
                Request::Publish {
                    task: task.parse()?,
                    how: Publication { no_pr, issue, new_issue, issue_in },
                }
            }
            Self::Feedback { task } => Request::Feedback { task: task.parse()? },
            Self::Release => Request::Release,
            Self::Shelve { task, grace } => {
                Request::Shelve { task: task.parse()?, grace: grace.grace }
            }
            Self::Drop { task } => Request::Drop { task: task.parse()? },
            Self::Restore { task, checkpoint } => {
                Request::Restore { task: task.parse()?, checkpoint: digest(checkpoint)? }
            }
            Self::Recover { task } => Request::Recover { task: task.parse()? },
            Self::Cleanup { dry_run, force } => Request::Cleanup {
                dry_run,
                force: force.iter().map(|task| task.parse()).collect::<Result<_>>()?,
            },
        })
    }
}

fn place(text: &str) -> Result<(String, u64), String> {
    let parts =
        text.rsplit_once(':').and_then(|(path, line)| Some((path.to_owned(), line.parse().ok()?)));
    parts.ok_or_else(|| "give a file and a line, such as src/main.rs:12".to_owned())
}
