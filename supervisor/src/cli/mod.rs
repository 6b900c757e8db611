//! The command line: a front end that turns arguments into a call, and the reply into output.

mod agents;
mod args;
mod audit;
mod client;
mod coordinator;
mod describe;
mod diff;
mod drive;
mod files;
mod forges;
mod grants;
mod history;
mod index;
mod init;
mod inside;
mod internal;
mod job;
mod lifecycle;
mod mcp;
mod policy;
mod render;
mod session;
mod settings;
mod stdio;
mod supervisor;
mod task;
mod text;
mod upkeep;
mod workspace;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use self::agents::Work;
use self::args::{AddArgs, Cli, Cmd, Command, Frequent, LeaseArgs, WorkspaceCommand};
use self::client::Client;
use self::render::Output;
use self::workspace::WorkspaceArgs;
use crate::error::{Code, Result};
use crate::names::{Digest, Name};
use crate::protocol::{self, LeaseTerms, Reply, Request, TrustInfo};
use crate::state_root::StateRoot;

const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED_TO_RUN: u8 = 125;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(status) = internal::main(&arguments).or_else(|| inside::main(&arguments)) {
        return status;
    }
    let Cli { workspace, json, command } = match args::parse(&arguments) {
        Ok(cli) => cli,
        Err(error) => return usage(&error, &arguments),
    };
    let (output, refused) =
        (Output { json }, if command.runs_a_command() { REFUSED_TO_RUN } else { REFUSED });
    let workspace = workspace.filter(|name| !name.is_empty()).map(|name| name.parse()).transpose();
    let status = workspace.and_then(|workspace| {
        run(&Client::new(StateRoot::from_environment(), workspace, output), command)
    });
    ExitCode::from(status.unwrap_or_else(|error| {
        output.error(&error);
        refused
    }))
}

fn usage(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    if !error.use_stderr() || !wants_json(arguments) {
        error.exit();
    }
    Output { json: true }.error(&Code::BadRequest.error(gist(error), "see `leasehold help`"));
    ExitCode::from(USAGE)
}

fn wants_json(arguments: &[OsString]) -> bool {
    arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}

/// Without the usage that follows it.
fn gist(error: &clap::Error) -> String {
    let text = error.render().to_string();
    text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// Returns the exit status.
fn run(client: &Client, command: Command) -> Result<u8> {
    let output = client.output;
    let ask = |request| client.ask(request);
    // Runs a command on a task, after which `status` says what is next.
    let on_task = |task: String, work: Work, request: fn(Name, protocol::Command) -> Request| {
        let (name, session) = (task.parse()?, work.session(client, false)?);
        Ok(output.outcome(
            &session.run(|command| request(name, command))?,
            Some(format!("leasehold status {task}")),
        ))
    };
    match command {
        Command::Doctor => client.show(&Reply::Checks(supervisor::doctor(client))),
        Command::Serve { on_demand } => supervisor::serve(&client.root, on_demand).map(|()| 0),
        Command::Shutdown => {
            supervisor::shutdown(client).and_then(|()| client.show(&Reply::Stopped))
        }
        Command::Frequent(Frequent::Exec { policy, cmd: Cmd { argv, ports } }) => {
            let (policy, session) = (
                files::policy(policy.as_deref())?,
                Work::command(argv, ports).session(client, false)?,
            );
            Ok(output.outcome(&session.run(|command| Request::Exec { policy, command })?, None))
        }

        Command::Upkeep(command) => upkeep::run(client, command),
        Command::Policy(command) => policy::run(client, *command),

        Command::Init(args) => {
            // The supervisor makes the state root, in which `init` writes its files.
            if rustix::process::geteuid().is_root() && !args.dry_run {
                client.connect()?;
            }
            init::prepare(&client.root, args, output)?
                .map_or(Ok(0), |file| ask(WorkspaceArgs::from_file(file).add()?))
        }
        Command::Workspace(command) => ask(match *command {
            WorkspaceCommand::Add(AddArgs { args }) => args.add()?,
            WorkspaceCommand::Update(args) => args.update(client)?,
            WorkspaceCommand::Grant(args) => args.request()?,
            WorkspaceCommand::Revoke(args) => args.request()?,
            WorkspaceCommand::List => Request::WorkspaceList,
        }),
        Command::Trust { hash, named } => {
            trust(client, hash.or(named).map(|hash| hash.parse()).transpose()?)
        }

        Command::Task(command) => ask(command.request()?),
        Command::Frequent(Frequent::Run { task, lease, cmd }) => {
            write(client, task.parse()?, lease, args::RUN_TTL, cmd)
        }
        Command::Shell { task, lease, ports } => write(
            client,
            task.parse()?,
            lease,
            args::SHELL_TTL,
            Work::command(vec![shell()], ports),
        ),
        Command::Attach { task } => {
            match session::attach(client, Request::Attach { task: task.parse()? })? {
                Some(outcome) => {
                    Ok(output.outcome(&outcome, Some(format!("leasehold status {task}"))))
                }
                None => ask(Request::Status { task: Some(task.parse()?), all: false }),
            }
        }
        Command::Logs { task, follow } => client
            .stream(Request::Logs { task: task.parse()?, follow }, |log| {
                session::print_log(output, log)
            }),
        Command::Stop { task, grace } => ask(Request::Stop { task: task.parse()?, grace }),
        Command::Renew { task, ttl } => ask(Request::Renew { task: task.parse()?, ttl }),
        Command::Frequent(Frequent::Inspect { task, cmd: Cmd { argv, ports } }) => {
            on_task(task, Work::command(argv, ports), |task, command| Request::Inspect {
                task,
                command,
            })
        }
        Command::Promote { task, path } => ask(Request::Promote { task: task.parse()?, path }),

        Command::Frequent(Frequent::Freeze { task, grace }) => {
            ask(Request::Freeze { task: task.parse()?, grace: grace.grace })
                .inspect(|_| output.next(format_args!("leasehold diff {task}")))
        }
        Command::Frequent(Frequent::Diff { task, since, binary }) => {
            let since = since.map(|digest| digest.parse()).transpose()?;
            diff::show(
                output,
                &task,
                client.call(Request::Diff { task: task.parse()?, since, binary })?,
            )
        }
        Command::Frequent(Frequent::Review { task, cmd }) => {
            on_task(task, cmd, |task, command| Request::Review { task, command })
        }
        Command::Frequent(Frequent::Verify { task, ports, argv }) => {
            on_task(task, Work::command(argv, ports), |task, command| Request::Verify {
                task,
                command,
            })
        }
        Command::Open { task } => ask(Request::Open { task: task.parse()? }).inspect(|_| {
            output.next(format_args!(
                "open that folder in your editor, then `leasehold close {task}`"
            ))
        }),
        Command::Close { task } => ask(Request::Close { task: task.parse()? }),
        Command::Agents(command) => agents::run(client, command),
        Command::Index(command) => ask(command.request()?),
        Command::Mcp(args) => coordinator::serve(client, args).map(|()| 0),
        Command::Job(command) => job::run(client, command),
        Command::Lifecycle(command) => ask(command.request()?),
        Command::History(command) => history::run(client, command),
        Command::Record(command) => audit::run(client, command),
    }
}

/// `run` and `shell`.
fn write(
    client: &Client,
    task: Name,
    lease: LeaseArgs,
    usual_ttl: std::time::Duration,
    work: Work,
) -> Result<u8> {
    let LeaseArgs { takeover, ttl, detach, grace } = lease;
    let lease = LeaseTerms { detach, takeover, ttl: ttl.unwrap_or(usual_ttl), grace: grace.grace };
    let session = work.session(client, detach)?;
    let request = |command| Request::Run { task: task.clone(), lease, command };
    match if detach { session.detach(request)? } else { Some(session.run(request)?) } {
        Some(outcome) => {
            Ok(client.output.outcome(&outcome, Some(format!("leasehold freeze {task}"))))
        }
        None if client.output.json => client.ask(Request::Status { task: Some(task), all: false }),
        None => {
            client
                .output
                .next(format_args!("leasehold logs -f {task}, or leasehold attach {task}"));
            Ok(0)
        }
    }
}

/// The caller's own, if it is where sandboxes see programs.
fn shell() -> OsString {
    let is_usable = |path: &OsString| {
        ["/usr", "/bin"].iter().any(|top| Path::new(path).starts_with(top))
            && Path::new(path).is_file()
    };
    std::env::var_os("SHELL")
        .into_iter()
        .chain(["/bin/bash".into()])
        .find(is_usable)
        .unwrap_or_else(|| "/bin/sh".into())
}

/// A person at a terminal approves just what they were shown.
fn trust(client: &Client, digest: Option<Digest>) -> Result<u8> {
    let (reply, _) = client.call(Request::Trust { digest })?;
    client.show(&reply)?;
    match reply {
        Reply::Trust(TrustInfo { hash: Some(hash), trusted: false, .. }) if !client.output.json => {
            if init::can_ask() && init::confirm("Approve these commands?", false)? {
                return trust(client, Some(hash));
            }
            client.output.next(format_args!("leasehold trust {}", hash.hex()));
        }
        _ => client.output.next("leasehold run TASK -- CMD"),
    }
    Ok(0)
}
