//! The command line, defined once. Each list of commands is deferred, so that a call builds the
//! arguments of just the one that it names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::agents::{AgentCommand, Work};
use super::audit::RecordCommand;
use super::grants::{GrantArgs, RevokeArgs};
use super::history::HistoryCommand;
use super::lifecycle::LifecycleCommand;
use super::task::TaskCommand;
use super::workspace::WorkspaceArgs;
use crate::protocol::Port;

pub const RUN_TTL: Duration = Duration::from_mins(30);
pub const SHELL_TTL: Duration = Duration::from_hours(8);

/// Run coding agents you do not trust, under leases that the kernel enforces.
#[derive(Parser)]
#[command(
    name = "leasehold",
    version,
    after_help = "The state root is $LEASEHOLD_ROOT, or /var/lib/leasehold."
)]
pub struct Cli<C: Subcommand = Command> {
    /// The workspace [default: the current folder's, or the only one]
    #[arg(short, long, global = true, env = "LEASEHOLD_WORKSPACE", value_name = "NAME")]
    pub workspace: Option<String>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: C,
}

#[derive(Subcommand)]
#[command(defer = true)]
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
    #[command(flatten)]
    Upkeep(super::upkeep::UpkeepCommand),
    /// Register the current repository as a workspace, with detected defaults
    Init(super::init::InitArgs),
    /// Register and list sets of repositories
    #[command(subcommand)]
    Workspace(Box<WorkspaceCommand>),
    /// Check, explain, compare and test policy files
    #[command(subcommand)]
    Policy(Box<super::policy::PolicyCommand>),
    /// Create tasks, and change what they are for
    #[command(subcommand)]
    Task(Box<TaskCommand>),
    /// Query and update a task's code indexes
    #[command(subcommand)]
    Index(Box<super::index::IndexCommand>),
    /// Show the commands in the bases' .leasehold.toml files, and approve them
    Trust {
        /// Approve the commands that were shown with this hash
        #[arg(value_name = "HASH")]
        named: Option<String>,
        /// The same as HASH
        #[arg(long, conflicts_with = "named")]
        hash: Option<String>,
    },
    #[command(flatten)]
    Frequent(Frequent),
    /// Run your shell under the task's write lease
    Shell {
        task: String,
        #[command(flatten)]
        lease: LeaseArgs,
        #[command(flatten)]
        ports: Ports,
    },
    /// Connect this terminal to a detached writer; Ctrl-] detaches again
    Attach { task: String },
    /// Print what the task's writers have printed
    Logs {
        task: String,
        /// Go on until the writer ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Fence the writer, and leave the task writable
    Stop {
        task: String,
        /// Give it this long after SIGTERM
        #[arg(long, default_value = "5s", value_parser = duration, value_name = "TIME")]
        grace: Duration,
    },
    /// Extend the lease
    Renew {
        task: String,
        /// End it this long from now
        #[arg(long, default_value = "30m", value_parser = duration, value_name = "TIME")]
        ttl: Duration,
    },
    /// Make an ignored file or folder part of the task's checkpoints
    Promote {
        task: String,
        #[arg(value_name = "REPO/PATH")]
        path: String,
    },
    /// Mount the frozen tree read-only in a folder that only you can enter, and print its path
    Open { task: String },
    /// Take that folder away
    Close { task: String },
    #[command(flatten)]
    Agents(AgentCommand),
    #[command(flatten)]
    Lifecycle(LifecycleCommand),
    #[command(flatten)]
    History(HistoryCommand),
    #[command(flatten)]
    Record(RecordCommand),
    /// Serve the commands for tasks as MCP tools on stdio, for an agent that coordinates them
    Mcp(super::coordinator::McpArgs),
    /// Run one turn that an orchestrator describes in JSON
    #[command(subcommand)]
    Job(super::job::JobCommand),
}

// Those that scripts call again and again. They are tried alone first: see `parse`.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Frequent {
    /// Run a command or an agent under the task's write lease, creating the task if it is new
    Run {
        task: String,
        #[command(flatten)]
        lease: LeaseArgs,
        #[command(flatten)]
        cmd: Work,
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
        /// Show only what the task has changed since this checkpoint
        #[arg(long, value_name = "DIGEST")]
        since: Option<String>,
        /// Include the content of binary files, for `git apply`
        #[arg(long)]
        binary: bool,
    },
    /// Run a command or an agent on the frozen task's read-only tree
    Review {
        task: String,
        #[command(flatten)]
        cmd: Work,
    },
    /// Run the workspace's verify command in a disposable copy of the frozen task
    Verify {
        task: String,
        #[command(flatten)]
        ports: Ports,
        /// Run this instead; it meets no gate
        #[arg(last = true, value_name = "CMD")]
        argv: Vec<OsString>,
    },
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
#[command(defer = true)]
pub enum WorkspaceCommand {
    /// Register a workspace
    Add(AddArgs),
    /// Read a workspace's files again, and change what the arguments name
    Update(WorkspaceArgs),
    /// Give a user or a group roles, in place of those that they had
    Grant(GrantArgs),
    /// Take a grant away, and fence what it allowed
    Revoke(RevokeArgs),
    /// List the workspaces
    List,
}

#[derive(Args)]
#[command(
    mut_arg("name", |name| name.required_unless_present("file")),
    mut_arg("repo", |repo| repo.required_unless_present("file"))
)]
pub struct AddArgs {
    #[command(flatten)]
    pub args: WorkspaceArgs,
}

#[derive(Args)]
pub struct LeaseArgs {
    /// Fence the current writer first
    #[arg(long)]
    pub takeover: bool,
    /// End the lease after this long [default: 30m, or 8h for a shell]
    #[arg(long, value_parser = duration, value_name = "TIME")]
    pub ttl: Option<Duration>,
    /// Return at once, and leave it running on a terminal of its own
    #[arg(short, long)]
    pub detach: bool,
    #[command(flatten)]
    pub grace: Grace,
}

#[derive(Args)]
pub struct Ports {
    /// Let the host's loopback reach this port of the sandbox's
    #[arg(long, value_parser = port, value_name = "[HOST_PORT:]PORT")]
    pub port: Vec<Port>,
}

#[derive(Args)]
pub struct Cmd {
    #[command(flatten)]
    pub ports: Ports,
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

/// Listing every command takes longer than all else that a call does. Help and errors need the list.
pub fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let Ok(Cli { workspace, json, command }) = Cli::try_parse_from(arguments) else {
        return Cli::try_parse_from(arguments);
    };
    Ok(Cli { workspace, json, command: Command::Frequent(command) })
}

impl Command {
    /// Whether the exit status is a sandboxed command's, so that ours must be 125.
    pub fn runs_a_command(&self) -> bool {
        matches!(
            self,
            Self::Frequent(
                Frequent::Run { .. }
                    | Frequent::Inspect { .. }
                    | Frequent::Review { .. }
                    | Frequent::Verify { .. }
                    | Frequent::Exec { .. }
            ) | Self::Shell { .. }
                | Self::Attach { .. }
                | Self::Agents(
                    AgentCommand::Ask { .. } | AgentCommand::Login { remove: false, .. }
                )
        )
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    // The parser would take `30M` for thirty months.
    let parsed = humantime::parse_duration(text)
        .ok()
        .filter(|time| !text.contains('M') && *time <= Duration::from_hours(24 * 366));
    parsed.ok_or_else(|| {
        "give a time of up to a year, with its unit, such as 90s, 30m or 2h".to_owned()
    })
}

fn port(text: &str) -> Result<Port, String> {
    let (host, sandbox) = text.split_once(':').unwrap_or((text, text));
    let number = |text: &str| {
        text.parse::<std::num::NonZeroU16>()
            .map(Into::into)
            .map_err(|_| "give a port from 1 to 65535".to_owned())
    };
    Ok(Port { host: number(host)?, sandbox: number(sandbox)? })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// Clap puts the doc comment of a deferred `Args` in the place of its command's.
    #[test]
    fn each_command_keeps_its_summary_when_its_arguments_are_built() {
        fn compare(listed: &clap::Command, built: &clap::Command) {
            assert_eq!(listed.get_about(), built.get_about(), "{}", listed.get_name());
            listed.get_subcommands().zip(built.get_subcommands()).for_each(|(a, b)| compare(a, b));
        }
        let mut built = <super::Cli>::command();
        built.build();
        compare(&<super::Cli>::command(), &built);
    }
}
