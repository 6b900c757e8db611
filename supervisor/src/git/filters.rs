//! Which filter drivers git gets. They come only from the operator's registration, never from a
//! repository or its configuration, and they run only in sandboxes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Source;
use crate::error::{Code, Result};
use crate::names::Name;
use crate::records::{Filter, Repository, Workspace};

pub const LFS: &str = "lfs";
/// Git LFS writes even to answer `git status`, and an observer's git directory is read-only.
const LFS_DRIVER: &str = r#"test -w "$(git rev-parse --git-dir)" || set -- -c lfs.storage=/tmp/.lfs
exec git "$@" lfs filter-process"#;

/// The drivers for one repository.
#[derive(Default)]
pub struct Drivers(Vec<(String, Filter, Audience)>);

#[derive(PartialEq, Eq)]
enum Audience {
    Everyone,
    /// It needs files that no agent may see, or only stands in for one that is missing.
    HelpersOnly,
}

impl Drivers {
    /// `used` are the filters that the base's attributes name.
    pub fn new(workspace: &Workspace, repository: &Name, used: &[String]) -> Self {
        let registered =
            workspace.repositories.iter().find(|registered| registered.name == *repository);
        let at_source = registered.and_then(|registered| registered.source_filters.as_ref());
        let names: BTreeSet<_> = used
            .iter()
            .map(String::as_str)
            .chain(workspace.filters.keys().map(Name::as_str))
            // A task may be the first to use one that the owner's git runs.
            .chain(at_source.into_iter().flatten().map(String::as_str).filter(|name| *name != LFS))
            .collect();
        let driver = |name: &str| match workspace
            .filters
            .iter()
            .find(|(known, _)| known.as_str() == name)
        {
            Some((_, filter)) if *filter == Filter::default() => None,
            Some((_, filter)) if filter.read.is_empty() => {
                Some((filter.clone(), Audience::Everyone))
            }
            Some((_, filter)) => Some((filter.clone(), Audience::HelpersOnly)),
            None if name == LFS => Some((
                Filter { process: Some(LFS_DRIVER.into()), ..Filter::default() },
                Audience::Everyone,
            )),
            // The owner's own git skips it too.
            None if at_source.is_some_and(|names| !names.iter().any(|known| known == name)) => None,
            // Skipping it could store in plain text what is meant to be encrypted.
            None => {
                let fail = || Some("echo 'that filter is not registered' >&2; false".to_owned());
                Some((
                    Filter { clean: fail(), smudge: fail(), ..Filter::default() },
                    Audience::HelpersOnly,
                ))
            }
        };
        Self(
            names
                .into_iter()
                .filter_map(|name| {
                    driver(name).map(|(filter, audience)| (name.to_owned(), filter, audience))
                })
                .collect(),
        )
    }

    pub fn has_lfs(&self) -> bool {
        self.0.iter().any(|(name, ..)| name == LFS)
    }

    /// For a helper's git, as `KEY=VALUE`.
    pub fn settings(&self) -> Vec<String> {
        let each = self.0.iter().flat_map(|(name, filter, _)| {
            // Git would start a driver in the agent's tree, where `./seal` or `python3 -m seal` is the
            // agent's code. Git LFS runs nothing from there, and needs to be there.
            let away = if name == LFS { "" } else { "cd / || exit; " };
            keys(filter).map(move |(key, value)| match key {
                "required" => format!("filter.{name}.{key}={value}"),
                _ => format!("filter.{name}.{key}={away}{value}"),
            })
        });
        each.collect()
    }

    /// For an agent's git, as a part of its configuration file.
    pub fn config(&self) -> String {
        let mut text = String::new();
        for (name, filter, _) in
            self.0.iter().filter(|(.., audience)| *audience == Audience::Everyone)
        {
            text += &format!("[filter \"{name}\"]\n");
            for (key, value) in keys(filter) {
                text += &format!(
                    "\t{key} = \"{}\"\n",
                    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
                );
            }
        }
        text
    }

    /// The host paths that they need.
    pub fn reads(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().flat_map(|(_, filter, _)| &filter.read)
    }
}

/// Refuses to go on skipping one of the `used` filters once the source's own git runs it.
pub fn check_skipped(
    workspace: &Workspace,
    repository: &Repository,
    source: &Source<'_>,
    used: &[String],
) -> Result<()> {
    let drivers = Drivers::new(workspace, &repository.name, used);
    let mut skipped = used.iter().filter(|name| {
        !drivers.0.iter().any(|(known, ..)| known == *name)
            && !workspace.filters.keys().any(|known| known.as_str() == *name)
    });
    let runs = |name: &&String| source.checkout().is_some_and(|it| it.filters().contains(name));
    let Some(name) = skipped.find(runs) else { return Ok(()) };
    Err(Code::Conflict.error(
        format_args!("{source} now runs the filter {name}, which is not registered"),
        format_args!(
            "register it with `leasehold workspace update {} --filter {name}.clean=CMD \
             --filter {name}.smudge=CMD`, or skip it with `--filter {name}=none`",
            workspace.name
        ),
    ))
}

/// Every driver is required: git would otherwise store a file as it is when its driver fails.
fn keys(filter: &Filter) -> impl Iterator<Item = (&'static str, &str)> {
    let [clean, smudge] =
        [&filter.clean, &filter.smudge].map(|command| command.as_deref().unwrap_or("cat"));
    let process = filter.process.as_deref().map(|command| ("process", command));
    [("clean", clean), ("smudge", smudge), ("required", "true")].into_iter().chain(process)
}
