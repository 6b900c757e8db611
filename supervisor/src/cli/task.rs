//! `task`: creating a task, and saying what it is for.

use std::io::{self, Read};
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::args::Grace;
use crate::error::{Code, Result};
use crate::protocol::{NewTask, Request};
use crate::records::{Issue, Purpose};
use crate::rules::texts::{self, MAX_REQUIREMENTS};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TaskCommand {
    /// Create a task from a freshly fetched base
    New(NewArgs),
    /// The same, but remove it again unless something starts in it within 5 minutes
    Prepare(NewArgs),
    /// Change a writable task's title, requirements or issue
    Edit {
        task: String,
        #[command(flatten)]
        purpose: PurposeArgs,
    },
    /// Take in the workspace's repositories and setup as they are now, and void the evidence
    Refresh {
        task: String,
        #[command(flatten)]
        grace: Grace,
    },
}

#[derive(Args)]
pub struct NewArgs {
    task: String,
    /// Use the base as it was last fetched
    #[arg(long)]
    no_fetch: bool,
    #[command(flatten)]
    purpose: PurposeArgs,
}

#[derive(Args)]
pub struct PurposeArgs {
    /// One line that says what it is for
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What is to be done; writers and reviewers find it in /run/leasehold/task.md
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    requirements: Option<String>,
    /// Read the requirements from a file, or with `-` from stdin
    #[arg(long, conflicts_with = "requirements", value_name = "FILE")]
    requirements_file: Option<PathBuf>,
    /// The issue that it is for, whose text is a new task's requirements; REPO may also be OWNER/NAME
    #[arg(long, value_parser = issue, value_name = "[REPO#]NUMBER")]
    issue: Option<Issue>,
}

impl TaskCommand {
    pub fn request(self) -> Result<Request> {
        Ok(match self {
            Self::New(args) => Request::TaskNew(args.read()?),
            Self::Prepare(args) => Request::TaskPrepare(args.read()?),
            Self::Edit { task, purpose } => {
                Request::TaskEdit { task: task.parse()?, purpose: purpose.read()? }
            }
            Self::Refresh { task, grace } => {
                Request::TaskRefresh { task: task.parse()?, grace: grace.grace }
            }
        })
    }
}

impl NewArgs {
    fn read(self) -> Result<NewTask> {
        Ok(NewTask {
            task: self.task.parse()?,
            fetch: !self.no_fetch,
            purpose: self.purpose.read()?,
        })
    }
}

impl PurposeArgs {
    fn read(self) -> Result<Purpose> {
        let from_file = self.requirements_file.map(requirements).transpose()?;
        let tidy = |text: String| {
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned()
        };
        Ok(Purpose {
            title: self.title.map(tidy),
            requirements: self.requirements.or(from_file).map(tidy),
            issue: self.issue,
        })
    }
}

fn requirements(path: PathBuf) -> Result<String> {
    let mut bytes = Vec::new();
    let source: io::Result<Box<dyn Read>> = if path.as_os_str() == "-" {
        Ok(Box::new(io::stdin()))
    } else {
        std::fs::File::open(&path).map(|file| Box::new(file) as _)
    };
    let read =
        source.and_then(|source| source.take(MAX_REQUIREMENTS as u64 + 1).read_to_end(&mut bytes));
    texts::check_length("requirements text", bytes.len(), MAX_REQUIREMENTS)?;
    read.and_then(|_| String::from_utf8(bytes).map_err(io::Error::other)).map_err(|cause| {
        Code::BadRequest.error(
            format_args!("cannot read {}: {cause}", path.display()),
            "name a text file, saved as UTF-8",
        )
    })
}

pub fn issue(text: &str) -> Result<Issue, String> {
    let (repository, number) = text.trim().rsplit_once('#').unwrap_or(("", text.trim()));
    let number = number
        .parse::<std::num::NonZeroU64>()
        .map_err(|_| "write it as `app#12`, or as `12` where there is one repository")?;
    Ok(Issue { repository: repository.to_owned(), number: number.into() })
}
