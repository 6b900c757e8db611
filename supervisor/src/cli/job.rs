//! `job`: the front end for orchestrators, which reads and prints only JSON.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::Value;

use super::client::{Client, Heard, out_of_turn};
use super::render::Output;
use crate::error::{Cannot, Code, Result};
use crate::protocol::{Job, JobInput, Request};
use crate::rules::{jobs, texts};

const MAX_JOB: usize = 1 << 20;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum JobCommand {
    /// Run a job at most once, and print its result as JSON
    Submit {
        /// The job as JSON, or `-` for stdin
        file: PathBuf,
        /// The git bundle that the job describes
        #[arg(long, value_name = "FILE")]
        bundle: Option<PathBuf>,
    },
    /// Print the JSON Schema of a job
    Schema,
}

/// Returns the exit status, which is 0 whenever there is a result.
pub fn run(client: &Client, command: JobCommand) -> Result<u8> {
    let JobCommand::Submit { file, bundle } = command else {
        let schema = Job::schema();
        let text = serde_json::to_string_pretty(&schema).cannot("print")? + "\n";
        return client.output.result(&schema, &text).map(|()| 0);
    };
    let job = read(&file)?;
    if bundle.is_some() && !matches!(job.input, JobInput::Bundle(_)) {
        return Err(jobs::malformed("`--bundle` is for a job whose input is of the kind `bundle`"));
    }
    let bundle = bundle.as_deref().map(open).transpose()?;
    let workspace = client.workspace.clone().unwrap_or_else(|| job.workspace().clone());
    let client = Client::new(client.root.clone(), Some(workspace), Output { json: true });
    let attached: Vec<_> = bundle.iter().map(AsFd::as_fd).collect();
    match client.hear(&client.open(Request::JobSubmit(job.into()), &attached)?, || Ok(()))? {
        Heard::Done(reply, _) => client.show(&reply),
        Heard::Started(_) => Err(out_of_turn()),
    }
}

fn read(path: &Path) -> Result<Job> {
    let source: Box<dyn Read> =
        if path.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(open(path)?) };
    let mut text = Vec::new();
    source.take(MAX_JOB as u64 + 1).read_to_end(&mut text).map_err(|it| unreadable(path, it))?;
    texts::check_length("job", text.len(), MAX_JOB)?;
    let malformed = |cause| jobs::malformed(format_args!("the job is malformed: {cause}"));
    // First, since another version has other fields.
    let any: Value = serde_json::from_slice(&text).map_err(malformed)?;
    any.get("version").and_then(Value::as_u64).map_or(Ok(()), jobs::check_version)?;
    serde_json::from_slice(&text).map_err(malformed)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| unreadable(path, cause))
}

fn unreadable(path: &Path, cause: io::Error) -> crate::error::Error {
    let message = format_args!("cannot read {}: {cause}", path.display());
    Code::BadRequest.error(message, "name a file that you can read")
}
