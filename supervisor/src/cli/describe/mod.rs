//! Replies in words.

mod delivery;
mod history;
mod index;
mod task;

use std::fmt::{Display, Write as _};

use bytesize::ByteSize;
use leasehold_sandbox::Limit;
use nix::unistd::{Group, User};

pub use self::delivery::release;
pub use self::history::{event, log};
pub use self::index::indexes;
pub use self::task::{board, comment, details, next_step, verdict};
use super::text::{BAD, BOLD, GOOD, NOTE, line, paragraph};
use crate::protocol::{Check, CleanupInfo, TrustInfo, WorkspaceInfo};
use crate::records::{Cause, Grant, Grantee, Outcome, Reason, rfc3339 as time};

pub fn findings(checks: &[Check]) -> String {
    let finding = |Check { name, ok, detail, hint }: &Check| {
        let (style, mark) = if *ok { (GOOD, "ok") } else { (BAD, "FAIL") };
        let hint = hint
            .as_ref()
            .map(|hint| format!("     {NOTE}fix:{NOTE:#} {}\n", line(hint)))
            .unwrap_or_default();
        format!("{style}{mark:4}{style:#} {name:10}  {}\n{hint}", paragraph(detail))
    };
    checks.iter().map(finding).collect()
}

pub fn workspace(workspace: &WorkspaceInfo) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", workspace.name);
    row(&mut text, "owner", line(&workspace.owner));
    for repository in &workspace.repositories {
        let within = repository
            .within
            .as_ref()
            .map(|within| format!("{} of {}", within.path, within.parent));
        let follows = repository.base.clone().or(within).unwrap_or_default();
        row(
            &mut text,
            &repository.name,
            format_args!("{} ({})", line(&repository.source), line(&follows)),
        );
    }
    for forge in &workspace.forges {
        row(&mut text, "forge", format_args!("{} at {}", forge.kind, line(&forge.url)));
    }
    workspace.setup.as_ref().inspect(|command| row(&mut text, "setup", line(command)));
    workspace.verify.as_ref().inspect(|command| row(&mut text, "verify", line(command)));
    workspace.grants.iter().for_each(|granted| row(&mut text, "grant", grant(granted)));
    text
}

fn grant(Grant { to, roles }: &Grant) -> String {
    let roles: Vec<_> = roles.iter().map(ToString::to_string).collect();
    format!("{}: {}", grantee(*to), roles.join(", "))
}

fn grantee(grantee: Grantee) -> String {
    match grantee {
        Grantee::User(uid) => user(uid),
        Grantee::Group(gid) => match Group::from_gid(gid.into()) {
            Ok(Some(group)) => format!("group {}", line(&group.name)),
            _ => format!("gid {gid}"),
        },
    }
}

fn user(uid: u32) -> String {
    User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| format!("uid {uid}"), |user| line(&user.name))
}

fn row(text: &mut String, label: impl Display, value: impl Display) {
    let _ = writeln!(text, "  {label:10}  {value}");
}

pub fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::Ignored => "is left out: it is ignored",
        Reason::Included => "is left out: it came through .worktreeinclude",
        Reason::Special => "is left out: it is a FIFO or a socket",
        Reason::RefusedName => "is left out: git stores no such name",
        Reason::InSubmodule => "is a submodule: the files in it are left out, and kept in the task",
        Reason::NestedRepository => {
            "is a nested repository: its files are taken, and not its history"
        }
        Reason::UnreadableHistory => {
            "is damaged: the files are taken, and not the agent's commits or index"
        }
        Reason::Protected => "is protected, and changed: only a person's own approval lets it by",
        Reason::More => " has more that is left out than is listed",
    }
}

pub fn why_fenced(cause: Cause) -> &'static str {
    match cause {
        Cause::Takeover => "another writer took the task over",
        Cause::Freeze => "the task was frozen",
        Cause::Stop => "it was stopped",
        Cause::Drop => "the task was dropped",
        Cause::Finished => "it had said that its turn was over",
        Cause::Shelve => "the task was shelved",
        Cause::SentBack => "the task was sent back",
        Cause::Rebuild => "the task was synced, refreshed or restored",
        Cause::Cleanup => "the task was removed",
        Cause::Revoked => "its caller's grant was taken away",
        Cause::Suspect => "it may have held a file of the last writer's open",
        Cause::ClientGone => "its client went away",
        Cause::Shutdown => "the supervisor was stopped",
        Cause::Recovery => "the task was recovered",
    }
}

pub fn limit_hit(limit: Limit, outcome: &Outcome) -> String {
    let limits = outcome.enforced.map(|enforced| enforced.limits).unwrap_or_default();
    let [bound, found] = outcome.overrun.map_or([0; 2], |it| [it.bound, it.found]).map(ByteSize);
    match limit {
        Limit::Disk => format!(
            "the command was fenced at the disk limit of {bound}, with {found} of files. A task \
             keeps its files: delete some in a `run`, or raise `limits.disk`"
        ),
        Limit::MinFree => format!(
            "the command was fenced at the min_free limit of {bound}, with space or inodes for \
             {found} left on the host. A task keeps its files: delete some in a `run`, or make \
             room with `leasehold cleanup`"
        ),
        Limit::Memory => format!(
            "a process was killed at the memory limit of {}",
            ByteSize(limits.memory.unwrap_or_default())
        ),
        Limit::Pids => format!(
            "a new process was refused at the pids limit of {}",
            limits.pids.unwrap_or_default()
        ),
        Limit::Cpu => format!(
            "the command was slowed to the cpu limit of {} cores",
            limits.cpus.unwrap_or_default()
        ),
        Limit::Time => format!(
            "the command was fenced at the time limit of {}",
            humantime::format_duration(limits.time.unwrap_or_default())
        ),
    }
}

pub fn trust(info: &TrustInfo) -> String {
    let Some(hash) = &info.hash else {
        return "the bases supply no commands that this workspace would run\n".into();
    };
    let mut text = String::new();
    for (repository, commands) in &info.commands.0 {
        text += &format!("{BOLD}{repository}/.leasehold.toml{BOLD:#}\n");
        let inputs = commands.setup_inputs.iter().map(|pattern| ("input", pattern));
        let all = commands
            .setup
            .iter()
            .map(|script| ("setup", script))
            .chain(inputs)
            .chain(commands.verify.iter().map(|script| ("verify", script)));
        all.for_each(|(label, value)| row(&mut text, label, script(value)));
    }
    let (style, state) = if info.trusted { (GOOD, "approved") } else { (BAD, "not approved") };
    text + &format!("{hash} is {style}{state}{style:#}\n")
}

/// A shell takes a space that is not ASCII for part of a word, so it must not pass for one.
fn script(text: &str) -> String {
    let spell = |c: char| {
        if c.is_whitespace() && !c.is_ascii() { c.escape_default().to_string() } else { c.into() }
    };
    line(text).chars().map(spell).collect()
}

pub fn cleanup(info: &CleanupInfo) -> String {
    let [removed, archived, kept] = if info.dry_run {
        ["would remove", "would archive", "would keep"]
    } else {
        ["removed", "archived", "kept"]
    };
    let mut text = String::new();
    info.kept.iter().for_each(|(task, why)| text += &format!("{kept} {task}: {}\n", line(why)));
    info.archived.iter().for_each(|task| text += &format!("{archived} {task}\n"));
    info.removed.iter().for_each(|task| text += &format!("{removed} {task}\n"));
    text + &format!("{removed} {} unused layers\n", info.layers_removed)
}
