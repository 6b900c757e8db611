//! The helper: this same program, run in a sandbox as the workspace's uid, to do everything that
//! means reading a repository's content. Root only hands it mounts, and takes back its report.

mod capture;
mod checkout;
mod diff;
mod edits;
pub mod job;
mod objects;

use std::io::{self, Write};

use serde::Serialize;

use self::job::Job;
use self::objects::Objects;
use crate::error::{Cannot, Result};
use crate::git::program::{self, Run};

/// Does the job, with any bulk output on stdout and the report on stderr.
pub fn main(job: &str) -> Result<()> {
    let report = serde_json::from_str(job).cannot("read the job").and_then(|job| match job {
        Job::GitVersion => json(program::bare().arg("--version").text()?),
        Job::Checkout(job) => json(checkout::run(&Objects::open()?, &job)?),
        Job::Capture(job) => json(capture::run(&Objects::open()?, &job)?),
        Job::Diff(job) => json(diff::run(&Objects::open()?, &job)?),
    });
    io::stderr().write_all(json(report)?.to_string().as_bytes()).cannot("report")
}

fn json(value: impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).cannot("write the report")
}
