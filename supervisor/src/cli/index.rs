//! `index`, and the files that define its providers.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use leasehold_policies::parse_toml;

use super::files;
use crate::error::Result;
use crate::protocol::{IndexScope, IndexVerb, Request};
use crate::records::Indexer;

const BUILT_IN: &[(&str, &str)] = &[
    ("codebase-memory-mcp", include_str!("../../indexers/codebase-memory-mcp.toml")),
    ("ctags", include_str!("../../indexers/ctags.toml")),
    ("gitnexus", include_str!("../../indexers/gitnexus.toml")),
];
/// In a list of providers, it drops those before it.
const NONE: &str = "none";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum IndexCommand {
    /// Ask a task's indexes, building those that are missing
    Query {
        #[command(flatten)]
        subject: Subject,
        /// One of those that `index status` lists
        query: String,
        /// What the query takes, such as a name
        words: Vec<String>,
    },
    /// Show which indexes a task has, whether they are fresh, and the queries
    Status(Subject),
    /// Build the indexes of a task's latest checkpoint, or of its base
    Update(Subject),
}

#[derive(Args)]
pub struct Subject {
    task: String,
    #[command(flatten)]
    scope: IndexScope,
}

impl IndexCommand {
    pub fn request(self) -> Result<Request> {
        let (Subject { task, scope }, verb) = match self {
            Self::Query { subject, query, words } => {
                (subject, IndexVerb::Query { name: query.parse()?, words })
            }
            Self::Status(subject) => (subject, IndexVerb::Status),
            Self::Update(subject) => (subject, IndexVerb::Update),
        };
        Ok(Request::Index { task: task.parse()?, order: scope.order(verb)? })
    }
}

/// A built-in provider's name stays as it is.
pub fn absolute(named: &Path) -> PathBuf {
    let is_name = BUILT_IN.iter().map(|it| it.0).chain([NONE]).any(|it| named.as_os_str() == it);
    if is_name { named.into() } else { files::absolute_file(named) }
}

/// Files are found from `folder`. A later provider takes the place of an earlier one of its name.
pub fn indexers(folder: &Path, named: &[PathBuf]) -> Result<Vec<Indexer>> {
    let mut all = Vec::<Indexer>::new();
    for path in named.rsplit(|path| path.as_os_str() == NONE).next().unwrap_or_default() {
        let indexer: Indexer = match BUILT_IN.iter().find(|(name, _)| path.as_os_str() == *name) {
            Some((name, text)) => parse_toml(name, text)?,
            None => files::extended(&folder.join(path), BUILT_IN)?,
        };
        match all.iter_mut().find(|earlier| earlier.name == indexer.name) {
            Some(earlier) => *earlier = indexer,
            None => all.push(indexer),
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_provider_loads_under_its_own_name() {
        for (name, _) in BUILT_IN {
            assert_eq!(indexers(Path::new(""), &[name.into()]).unwrap()[0].name.as_str(), *name);
        }
    }
}
