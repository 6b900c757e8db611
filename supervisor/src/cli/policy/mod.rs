//! `policy`: questions about policy files. Only `test` needs root or a supervisor.

mod check;
mod diff;
mod explain;
mod machine;
mod print;
mod sarif;
mod show;
mod subject;
mod test;

use std::path::PathBuf;

use leasehold_policies::{BUILT_IN, Mode};
use serde_json::json;

pub use self::machine::ThisMachine;
use super::client::Client;
use crate::error::{Code, Result};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum PolicyCommand {
    /// Report errors and risky entries; exit 1 on an error
    Check(check::CheckArgs),
    /// Print what each mode gets, with the line behind each rule, and the digest
    Show(show::ShowArgs),
    /// Say whether a sandbox may read, write or reach something, and which line decides
    Explain(explain::ExplainArgs),
    /// Say what NEW widens and narrows; exit 1 if it allows more
    Diff {
        /// A policy file, or a built-in policy's name
        old: PathBuf,
        /// The same
        new: PathBuf,
        /// Take both as a repository's .leasehold.toml, which narrows this policy
        #[arg(long, value_name = "POLICY")]
        under: Option<PathBuf>,
    },
    /// Probe real sandboxes; exit 1 where the kernel and the policy disagree
    Test(test::TestArgs),
    /// List the built-in policies, or print one
    BuiltIn { name: Option<String> },
    /// Print the JSON Schema of a policy file
    Schema,
    /// Run `probe` in a sandbox under FILE, or with only the paths, variables and limits of a mode
    #[command(hide = true)]
    Rehearse {
        file: PathBuf,
        #[arg(value_parser = mode)]
        mode: Option<Mode>,
    },
    /// Take the steps on stdin, and print what came of each
    #[command(hide = true)]
    Probe,
}

/// Returns the exit status.
pub fn run(client: &Client, command: PolicyCommand) -> Result<u8> {
    let output = client.output;
    match command {
        PolicyCommand::Check(args) => check::run(output, &args),
        PolicyCommand::Show(args) => show::run(client, &args).map(|()| 0),
        PolicyCommand::Explain(args) => explain::run(client, args).map(|()| 0),
        PolicyCommand::Diff { old, new, under } => diff::run(output, old, new, under.as_deref()),
        PolicyCommand::Test(args) => test::run(client, &args),
        PolicyCommand::BuiltIn { name } => {
            let (value, text) = built_in(name.as_deref())?;
            output.result(&value, &text).map(|()| 0)
        }
        PolicyCommand::Schema => {
            let schema = json!(leasehold_policies::schema());
            output.result(&schema, &format!("{schema:#}\n")).map(|()| 0)
        }
        PolicyCommand::Rehearse { file, mode } => test::rehearse(client, &file, mode),
        PolicyCommand::Probe => test::probe().map(|()| 0),
    }
}

fn built_in(name: Option<&str>) -> Result<(serde_json::Value, String)> {
    let Some(name) = name else {
        let lines = BUILT_IN.map(|(name, text)| {
            let summary = text.lines().next().and_then(|line| line.split_once(": "));
            format!("{name:8} {}\n", summary.map_or("", |(_, summary)| summary))
        });
        return Ok((json!(BUILT_IN.map(|(name, _)| name)), lines.concat()));
    };
    let found = BUILT_IN.into_iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| {
        Code::NotFound.error(
            format_args!("there is no built-in policy `{name}`"),
            "`leasehold policy built-in` lists them",
        )
    })?;
    Ok((json!({"name": name, "text": text}), text.into()))
}

fn mode(name: &str) -> Result<Mode, String> {
    name.parse().map_err(|error: leasehold_policies::Error| error.hint)
}
