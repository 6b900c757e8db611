//! The commands that say where tasks are, and how they got there.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use clap::Subcommand;

use super::args::duration;
use super::client::Client;
use super::{describe, render};
use crate::error::Result;
use crate::protocol::Request;
use crate::records::Stage;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum HistoryCommand {
    /// Show the board, or one task
    Status {
        task: Option<String>,
        /// Show archived tasks too
        #[arg(long)]
        all: bool,
    },
    /// Show a task's checkpoints, and the evidence about them
    Log { task: String },
    /// Print all that has happened in the workspace, or to one task
    Events {
        task: Option<String>,
        /// Go on as more happens; with --json, each event is a line
        #[arg(short, long)]
        follow: bool,
        /// Start after the event with this id
        #[arg(long, default_value = "0", value_name = "ID")]
        after: u64,
    },
    /// Wait until a task is in a stage, and show it
    Wait {
        task: String,
        /// Any one of these will do
        #[arg(long, required = true, value_delimiter = ',', value_name = "STAGE")]
        stage: Vec<Stage>,
        /// Give up after this long
        #[arg(long, value_parser = duration, value_name = "TIME")]
        timeout: Option<Duration>,
    },
}

/// Returns the exit status.
pub fn run(client: &Client, command: HistoryCommand) -> Result<u8> {
    let named = |task: Option<String>| task.map(|task| task.parse()).transpose();
    match command {
        HistoryCommand::Status { task, all } => {
            client.ask(Request::Status { task: named(task)?, all })
        }
        HistoryCommand::Log { task } => client.ask(Request::Log { task: task.parse()? }),
        HistoryCommand::Wait { task, stage, timeout } => {
            client.ask(Request::Wait { task: task.parse()?, stages: stage, timeout })
        }
        HistoryCommand::Events { task, follow, after } => {
            let request = Request::Events { task: named(task)?, after, follow };
            // One value, unless it has no end.
            let form = match (client.output.json, follow) {
                (true, false) => Form::Array,
                (true, true) => Form::Lines,
                (false, _) => Form::Words { workspaces: false },
            };
            client.stream(request, |entries| render::printed(print(BufReader::new(entries), form)))
        }
    }
}

/// How entries are printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Words { workspaces: bool },
    Array,
    Lines,
}

/// `entries` has a line of JSON for each.
pub fn print(mut entries: BufReader<File>, form: Form) -> io::Result<()> {
    if form == Form::Lines {
        // Byte for byte, since the lines are hashed.
        return io::copy(&mut entries, &mut io::stdout()).map(drop);
    }
    let mut out = io::stdout().lock();
    out.write_all(if form == Form::Array { b"[" } else { b"" })?;
    for (number, line) in entries.lines().enumerate() {
        if let Form::Words { workspaces } = form {
            let words = describe::event(&serde_json::from_str(&line?)?, workspaces);
            anstream::stdout().write_all(words.as_bytes())?;
        } else {
            write!(out, "{}{}", if number == 0 { "" } else { "," }, line?)?;
        }
    }
    out.write_all(if form == Form::Array { b"]\n" } else { b"" })
}
