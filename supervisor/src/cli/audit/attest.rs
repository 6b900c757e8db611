//! `attest`: the statement in a commit of the current folder's repository.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use git2::{ObjectType, Oid};
use serde::Serialize;

use crate::audit::statement::{Commit, Decision, Facts, Person, Verify};
use crate::cli::render::Output;
use crate::cli::text::{GOOD, line};
use crate::error::{Code, Result};
use crate::git::program::Run;
use crate::names::{Digest, ObjectId};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum AttestCommand {
    /// Check a commit's signed statement, and say who approved it; exit 1 if it does not hold
    Verify {
        commit: String,
        /// What `audit key` printed
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Print a commit's in-toto statement in its DSSE envelope, unchecked, for other tools
    Envelope { commit: String },
}

#[derive(Serialize)]
struct Attested<'a> {
    commit: &'a ObjectId,
    tree: &'a ObjectId,
    parents: &'a [ObjectId],
    key: Digest,
    #[serde(flatten)]
    facts: Facts,
}

pub fn run(output: Output, command: AttestCommand) -> Result<()> {
    let (name, key) = match command {
        AttestCommand::Verify { commit, key } => (commit, Some(super::read_key(&key)?)),
        AttestCommand::Envelope { commit } => (commit, None),
    };
    let object = read(&name)?;
    // Git does not hash what it reads, so the id that is shown is worked out here.
    let id = ObjectId::from(Oid::hash_object(ObjectType::Commit, &object)?);
    let show = || {
        let commit = Commit::parse(&object).ok_or_else(|| {
            Code::NotFound.error("it has no statement", "Leasehold did not make this commit")
        })?;
        let Some(key) = key else {
            return commit.envelope().and_then(|it| output.result(&it, &it.line()));
        };
        let (facts, Commit { tree, parents, .. }) = (commit.verify(&key)?, &commit);
        let attested = Attested { commit: &id, tree, parents, key: key.id(), facts };
        output.result(&attested, &describe(&attested))
    };
    show().map_err(|error| error.about(format_args!("commit {}", id.short())))
}

/// The commit itself, and not one that a `refs/replace` of the clone puts in its place.
fn read(name: &str) -> Result<Vec<u8>> {
    let git = |arguments: &[&str]| {
        Command::new("git").arg("--no-replace-objects").args(arguments).feed(b"")
    };
    let found = git(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
    found.and_then(|id| git(&["cat-file", "commit", String::from_utf8_lossy(&id).trim()])).map_err(
        |error| {
            Code::NotFound.error(
                format_args!("cannot read the commit {name}: {error}"),
                "run this in a clone that has it",
            )
        },
    )
}

fn describe(Attested { commit, tree, key, facts, .. }: &Attested<'_>) -> String {
    let mut text = format!("{GOOD}attested{GOOD:#} {commit}, by the key {}\n", key.short());
    let mut row = |label: &str, value: &str| _ = writeln!(text, "  {label:11}  {}", line(value));
    let under = |policy: &Option<Digest>| {
        policy.as_ref().map(|it| format!(", under the policy {}", it.short())).unwrap_or_default()
    };
    facts.approvers.iter().for_each(|approver| row("approved by", &decision(approver)));
    for writer in &facts.writers {
        row("written by", &(person(&writer.who) + &under(&writer.policy)));
    }
    let verdict = |Verify { command, status, policy }: &Verify| match status {
        Some(0) => format!("`{command}` passed{}", under(policy)),
        Some(status) => format!("`{command}` failed with status {status}{}", under(policy)),
        None => format!("`{command}` was not run"),
    };
    row("verify", &facts.verify.as_ref().map_or_else(|| "there is no command".into(), verdict));
    facts.pass.iter().for_each(|pass| row("let by", &decision(pass)));
    row("task", &facts.task);
    row("checkpoint", facts.checkpoint.as_str());
    row("tree", tree.as_str());
    row("base", facts.base.as_ref().map_or("none", ObjectId::as_str));
    row("policy", facts.policy.as_str());
    row("record", &format!("entry {}, {}", facts.record.id, facts.record.hash));
    text
}

fn decision(Decision { who, at, entry, carried_from, agent, reason }: &Decision) -> String {
    let carried = carried_from.as_ref().map(|seen| format!(", carried over from {}", seen.short()));
    let reason = reason.as_ref().map(|reason| format!(": {reason}"));
    let more = carried.or(reason).unwrap_or_default();
    let agent = agent.as_ref().map(|agent| format!("the agent {agent}, for ")).unwrap_or_default();
    format!("{agent}{} at {at}, in entry {entry}{more}", person(who))
}

fn person(Person { uid, name }: &Person) -> String {
    name.as_ref().map_or_else(|| format!("uid {uid}"), |name| format!("{name} (uid {uid})"))
}
