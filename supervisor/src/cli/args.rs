//! The command line, defined once.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

/// Run coding agents you do not trust, under leases that the kernel enforces.
#[derive(Parser)]
#[command(
    name = "leasehold",
    version,
    after_help = "The state root is $LEASEHOLD_ROOT, or /var/lib/leasehold."
)]
pub struct Cli {
    /// The workspace [default: the current folder's, or the only one]
    #[arg(short, long, global = true, env = "LEASEHOLD_WORKSPACE", value_name = "NAME")]
    pub workspace: Option<String>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check the host, and say how to fix what is missing
    Doctor,
    /// Run the supervisor in the foreground
    Serve {
        /// Log to the state root, and report on stdout once started
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Stop the supervisor, fencing every sandbox
    Shutdown,
    /// Register the current repository as a workspace, with detected defaults
    Init(super::init::InitArgs),
    /// Register and list sets of repositories
    #[command(subcommand)]
    Workspace(WorkspaceCommand),
    /// Create tasks
    #[command(subcommand)]
    Task(TaskCommand),
    /// Run a command under the task's write lease, creating the task if it is new
    Run {
        task: String,
        /// Fence the current writer first
        #[arg(long)]
        takeover: bool,
        /// End the lease after this long
        #[arg(long, default_value = "30m", value_parser = duration, value_name = "TIME")]
        ttl: Duration,
        #[command(flatten)]
        grace: Grace,
        #[command(flatten)]
        cmd: Cmd,
    },
    /// Run a command on the live tree, read-only; this is not a review
    Inspect {
        task: String,
        #[command(flatten)]
        cmd: Cmd,
    },
    /// Fence the writer, take a checkpoint, and print its digest
    Freeze {
        task: String,
        #[command(flatten)]
        grace: Grace,
    },
    /// Show the checkpoint, or else the live tree, against the base
    Diff {
        task: String,
        /// Include the content of binary files, for `git apply`
        #[arg(long)]
        binary: bool,
    },
    /// Run a command on the frozen task's read-only tree
    Review {
        task: String,
        #[command(flatten)]
        cmd: Cmd,
    },
    /// Run the workspace's verify command in a disposable copy of the frozen task
    Verify {
        task: String,
        /// Run this instead; it meets no gate
        #[arg(last = true, value_name = "CMD")]
        argv: Vec<OsString>,
    },
    /// Approve a checkpoint, if it is the current one
    Approve {
        task: String,
        /// The digest that you reviewed, or its first 12 hex digits
        #[arg(long, value_name = "DIGEST")]
        checkpoint: String,
    },
    /// Lift the freeze, and void the approval
    Back {
        task: String,
        /// What should change
        #[arg(short, long, value_name = "NOTE", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Commit the approved checkpoint on the task's branches
    Commit {
        task: String,
        /// The commit message
        #[arg(short, long, allow_hyphen_values = true)]
        message: String,
    },
    /// Try a blocked task's fence again
    Recover { task: String },
    /// Show the board, or one task
    Status { task: Option<String> },
    /// Run a command in a sandbox with no task
    Exec {
        /// A policy file [default: the built-in `default`]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        cmd: Cmd,
    },
}

#[derive(Subcommand)]
pub enum WorkspaceCommand {
    /// Register a workspace
    Add(WorkspaceArgs),
    /// List the workspaces
    List,
}

#[derive(Args, Default)]
pub struct WorkspaceArgs {
    #[arg(required_unless_present = "file")]
    pub name: Option<String>,
    /// A repository; REPO defaults to the last part of the path, less `.git`
    #[arg(long, num_args = 1.., value_name = "[REPO=]URL_OR_PATH", required_unless_present = "file")]
    pub repo: Vec<String>,
    /// The branch on which tasks are based [default: each repository's default branch]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// The shell command that must pass before a commit
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,
    /// A policy file [default: the built-in `default`]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Take all of this from a TOML file; other arguments override it
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Create a task from a freshly fetched base
    New {
        task: String,
        /// Use the base as it was last fetched
        #[arg(long)]
        no_fetch: bool,
    },
}

#[derive(Args)]
pub struct Cmd {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub argv: Vec<OsString>,
}

#[derive(Args)]
pub struct Grace {
    /// Give the current writer this long after SIGTERM
    #[arg(long, default_value = "0s", value_parser = duration, value_name = "TIME")]
    pub grace: Duration,
}

impl Command {
    /// Whether the exit status is a sandboxed command's, so that ours must be 125.
    pub fn runs_a_command(&self) -> bool {
        matches!(
            self,
            Self::Run { .. }
                | Self::Inspect { .. }
                | Self::Review { .. }
                | Self::Verify { .. }
                | Self::Exec { .. }
        )
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    // The parser would take `30M` for thirty months.
    let parsed = humantime::parse_duration(text)
        .ok()
        .filter(|time| !text.contains('M') && *time <= Duration::from_hours(24 * 366));
    parsed.ok_or_else(|| {
        "give a time of up to a year, with its unit, such as 90s, 30m or 2h".to_owned()
    })
}
