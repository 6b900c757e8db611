//! The arguments that name an agent in place of a command, and `ask` and `login`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use clap::{Args, Subcommand};

use super::args::Ports;
use super::client::{self, Client};
use super::drive::{self, DriveArgs};
use super::session::Session;
use crate::error::{Code, Result};
use crate::protocol::{AgentTurn, Reply, Request};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AgentCommand {
    /// Have one agent implement a task and another review it, until it waits for a person
    Drive(DriveArgs),
    /// Ask an agent about a task's code, which it can only read
    Ask {
        task: String,
        question: String,
        /// [default: the agent that wrote the task]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
    /// Sign in to an agent's subscription, for all of your own turns of it
    Login {
        agent: String,
        /// Forget the login instead
        #[arg(long)]
        remove: bool,
    },
}

// What is to run: a command, or an agent.
#[derive(Args)]
pub struct Work {
    /// Run this agent, such as codex or claude, in place of a command
    #[arg(long, value_name = "NAME", conflicts_with = "argv")]
    pub agent: Option<String>,
    /// What to tell the agent, besides the task's requirements
    #[arg(requires = "agent")]
    pub prompt: Option<String>,
    /// Let the agent work by itself, even on a terminal
    #[arg(long, requires = "agent")]
    pub headless: bool,
    #[command(flatten)]
    pub ports: Ports,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "agent", value_name = "CMD")]
    pub argv: Vec<OsString>,
}

impl Work {
    pub fn command(argv: Vec<OsString>, ports: Ports) -> Self {
        Self { agent: None, prompt: None, headless: false, ports, argv }
    }

    pub fn headless(agent: String, prompt: Option<String>) -> Self {
        Self {
            agent: Some(agent),
            prompt,
            headless: true,
            ..Self::command(Vec::new(), Ports { port: Vec::new() })
        }
    }

    /// Nobody is there to talk to an agent that is `detached`.
    pub fn session(self, client: &Client, detached: bool) -> Result<Session<'_>> {
        let interactive =
            !self.headless && !detached && io::stdin().is_terminal() && io::stdout().is_terminal();
        let agent = self.agent.map(|name| name.parse()).transpose()?.map(|name| AgentTurn {
            name,
            prompt: self.prompt,
            interactive,
        });
        Ok(Session { client, argv: self.argv, agent, ports: self.ports.port })
    }
}

/// Returns the exit status.
pub fn run(client: &Client, command: AgentCommand) -> Result<u8> {
    let outcome = match command {
        AgentCommand::Drive(args) => return drive::run(client, args),
        AgentCommand::Login { agent, remove: true } => {
            return client.ask(Request::Logout { agent: agent.parse()? });
        }
        AgentCommand::Login { agent, .. } => Work::headless(agent, None)
            .session(client, false)?
            .run(|command| Request::Login { command })?,
        AgentCommand::Ask { task, question, agent } => {
            let (agent, task) =
                (agent.map_or_else(|| writer_of(client, &task), Ok)?, task.parse()?);
            Work::headless(agent, Some(question))
                .session(client, false)?
                .run(|command| Request::Inspect { task, command })?
        }
    };
    Ok(client.output.outcome(&outcome, None))
}

pub fn writer_of(client: &Client, task: &str) -> Result<String> {
    let (Reply::Task(status), _) =
        client.call(Request::Status { task: Some(task.parse()?), all: false })?
    else {
        return Err(client::out_of_turn());
    };
    status.agents.first().filter(|_| status.agents.len() == 1).map(ToString::to_string).ok_or_else(
        || {
            Code::BadRequest.error(
                format_args!("{task} was not written by just one agent"),
                "name one to ask: `--agent NAME`",
            )
        },
    )
}
