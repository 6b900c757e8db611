//! The helper: this same program, run in a sandbox as the workspace's uid, to do everything that
//! means reading a repository's content. Root only hands it mounts, and takes back its report.

mod bundle;
mod capture;
mod checkout;
mod diff;
mod difference;
mod edits;
mod fsck;
pub mod fsmonitor;
mod guides;
mod harvest;
mod hidden;
pub mod job;
mod landed;
mod leftovers;
mod lines;
mod objects;
mod pack;
mod rebase;
mod refill;
mod repack;
mod staleness;
mod survey;
mod three_way;
pub mod watching;

use std::io::{self, Write};

use serde::Serialize;

use self::job::{Job, Order};
use self::objects::Objects;
use crate::error::{Cannot, Result};
use crate::git::program::{self, Run};

/// Does the job on stdin, with any bulk output on stdout and the report on stderr.
pub fn main() -> Result<()> {
    let report = serde_json::from_reader(io::stdin().lock()).cannot("read the job").and_then(work);
    io::stderr().write_all(json(report)?.to_string().as_bytes()).cannot("report")
}

fn work(Order { settings, job }: Order) -> Result<serde_json::Value> {
    match job {
        Job::GitVersion => json(program::bare().arg("--version").text()?),
        Job::Unbundle(reference) => json(bundle::unpack(&reference)?),
        Job::BundlePatch => json(bundle::print_patch()?),
        Job::Survey(known, tree) => json(survey::run(&Objects::open(settings)?, known, tree)?),
        Job::Checkout(job) => json(checkout::run(&Objects::open(settings)?, &job)?),
        Job::Capture(job) => json(capture::run(&Objects::open_for_output(settings)?, &job)?),
        Job::Diff(job) => json(diff::run(&Objects::open_for_output(settings)?, &job)?),
        Job::LiveTree(job) => {
            json(capture::working_tree(&Objects::open_for_output(settings)?, &job)?.0.to_string())
        }
        Job::Harvest(job) => json(harvest::run(&Objects::open(settings)?, &job)?),
        Job::Rebase(job) => json(rebase::run(&Objects::open_for_output(settings)?, &job)?),
        Job::Refill(job) => json(refill::run(&Objects::open(settings)?, &job)?),
        Job::Landed(job) => json(landed::run(&Objects::open(settings)?, &job)?),
        Job::Guides(tree) => json(guides::read(&Objects::open(settings)?, &tree)?),
        Job::Repack(packs) => json(repack::run(&Objects::open_for_output(settings)?, &packs)?),
        Job::Salvage => json(fsck::salvage(&Objects::open_for_output(settings)?)?),
        Job::Incomplete(ids, ends) => {
            json(fsck::incomplete(&Objects::open(settings)?, ids, &ends)?)
        }
        Job::IsSameLayer => json(fsck::is_same_layer()),
        Job::Lines(trees, path) => json(lines::count(&Objects::open(settings)?, &trees, &path)?),
        Job::Relink(tree, links) => {
            json(edits::relink(&Objects::open_for_output(settings)?, &tree, &links)?)
        }
    }
}

fn json(value: impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).cannot("write the report")
}
