//! The command line: a front end that turns arguments into a call, and the reply into output.

mod args;
mod client;
mod diff;
mod files;
mod init;
mod internal;
mod render;
mod session;
mod stdio;
mod supervisor;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command, TaskCommand, WorkspaceCommand};
use self::client::Client;
use self::render::Output;
use crate::error::{Code, Result};
use crate::git::program::Run;
use crate::protocol::{self, Identity, LeaseTerms, Reply, Request};
use crate::state_root::StateRoot;

const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED_TO_RUN: u8 = 125;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(status) = internal::main(&arguments) {
        return status;
    }
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return usage(&error, &arguments),
    };
    let (output, refused) = (
        Output { json: cli.json },
        if cli.command.runs_a_command() { REFUSED_TO_RUN } else { REFUSED },
    );
    ExitCode::from(run(cli, output).unwrap_or_else(|error| {
        output.error(&error);
        refused
    }))
}

fn usage(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    if !error.use_stderr()
        || !arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json")
    {
        error.exit();
    }
    let text = error.render().to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Output { json: true }.error(&Code::BadRequest.error(message, "see `leasehold help`"));
    ExitCode::from(USAGE)
}

/// Returns the exit status.
fn run(cli: Cli, output: Output) -> Result<u8> {
    let workspace =
        cli.workspace.filter(|name| !name.is_empty()).map(|name| name.parse()).transpose()?;
    let client = Client { root: StateRoot::from_environment(), workspace };
    let ask = |request| client.call(request).and_then(|(reply, _)| output.reply(&reply));
    let sandboxed =
        |argv, next: Option<String>, request: &dyn Fn(protocol::Command) -> Result<Request>| {
            session::run(&client, argv, request).map(|outcome| output.outcome(&outcome, next))
        };
    match cli.command {
        Command::Doctor => output.reply(&Reply::Checks(supervisor::doctor(&client))),
        Command::Serve { on_demand } => supervisor::serve(&client.root, on_demand).map(|()| 0),
        Command::Shutdown => {
            supervisor::shutdown(&client).and_then(|()| output.reply(&Reply::Stopped))
        }
        Command::Init(args) => {
            client.connect()?;
            let Some(file) = init::prepare(&client.root, args, output)? else { return Ok(0) };
            let args = args::WorkspaceArgs { file: Some(file), ..Default::default() };
            ask(Request::WorkspaceAdd(files::workspace(args)?))
        }
        Command::Workspace(WorkspaceCommand::Add(args)) => {
            ask(Request::WorkspaceAdd(files::workspace(args)?))
        }
        Command::Workspace(WorkspaceCommand::List) => ask(Request::WorkspaceList),
        Command::Task(TaskCommand::New { task, no_fetch }) => {
            ask(Request::TaskNew { task: task.parse()?, fetch: !no_fetch })
        }
        Command::Run { task, takeover, ttl, grace, cmd } => {
            sandboxed(cmd.argv, Some(format!("leasehold freeze {task}")), &|command| {
                Ok(Request::Run {
                    task: task.parse()?,
                    lease: LeaseTerms { ttl, takeover, grace: grace.grace },
                    command,
                })
            })
        }
        Command::Inspect { task, cmd } => sandboxed(cmd.argv, None, &|command| {
            Ok(Request::Inspect { task: task.parse()?, command })
        }),
        Command::Freeze { task, grace } => {
            let status = ask(Request::Freeze { task: task.parse()?, grace: grace.grace })?;
            output.next(format_args!("leasehold diff {task}"));
            Ok(status)
        }
        Command::Diff { task, binary } => {
            diff::show(output, &task, client.call(Request::Diff { task: task.parse()?, binary })?)
        }
        Command::Review { task, cmd } => {
            sandboxed(cmd.argv, Some(format!("leasehold status {task}")), &|command| {
                Ok(Request::Review { task: task.parse()?, command })
            })
        }
        Command::Verify { task, argv } => {
            sandboxed(argv, Some(format!("leasehold status {task}")), &|command| {
                Ok(Request::Verify { task: task.parse()?, command })
            })
        }
        Command::Approve { task, checkpoint } => {
            ask(Request::Approve { task: task.parse()?, digest: checkpoint.parse()? })
        }
        Command::Back { task, message } => {
            ask(Request::Back { task: task.parse()?, note: message })
        }
        Command::Commit { task, message } => {
            ask(Request::Commit { task: task.parse()?, message, author: git_identity() })
        }
        Command::Recover { task } => ask(Request::Recover { task: task.parse()? }),
        Command::Status { task } => {
            ask(Request::Status { task: task.map(|task| task.parse()).transpose()? })
        }
        Command::Exec { policy, cmd } => sandboxed(cmd.argv, None, &|command| {
            Ok(Request::Exec { policy: files::policy(policy.as_deref())?, command })
        }),
    }
}

/// Who git would say is committing, if the caller has told it.
fn git_identity() -> Option<Identity> {
    let ident = std::process::Command::new("git")
        .args(["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"])
        .text()
        .ok()?;
    let (name, rest) = ident.split_once(" <")?;
    Some(Identity { name: name.to_owned(), email: rest.split_once('>')?.0.to_owned() })
}
