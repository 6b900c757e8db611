//! Reading what users write: policy files, workspace files, and the sources that they name.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use leasehold_policies::{MAX_FILE_BYTES, Sources, parse_toml};
use serde::Deserialize;

use super::args::WorkspaceArgs;
use crate::error::{Code, Result};
use crate::protocol::{RepositorySpec, WorkspaceSpec};

/// Paths in it are relative to the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkspaceFile {
    name: Option<String>,
    /// As for `--repo`.
    #[serde(alias = "repo")]
    repos: Vec<String>,
    base: Option<String>,
    verify: Option<String>,
    policy: Option<PathBuf>,
    #[serde(rename = "owner")]
    _owner: Option<String>,
    #[serde(rename = "setup")]
    _setup: Option<String>,
    #[serde(rename = "submodules")]
    _submodules: Vec<String>,
}

pub fn policy(path: Option<&Path>) -> Result<Sources> {
    let Some(path) = path else { return Ok(Sources::default()) };
    Ok(Sources::gather(&std::path::absolute(path).unwrap_or_else(|_| path.into()), read)?)
}

pub fn workspace(args: WorkspaceArgs) -> Result<WorkspaceSpec> {
    let file: WorkspaceFile =
        args.file.as_deref().map(workspace_file).transpose()?.unwrap_or_default();
    let beside_file = args.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let name = args.name.or(file.name).ok_or_else(|| {
        Code::BadRequest.error(
            "the workspace has no name",
            "give one after `workspace add`, or as `name` in the file",
        )
    })?;
    let (repos, folder) =
        if args.repo.is_empty() { (file.repos, beside_file) } else { (args.repo, Path::new("")) };
    let base = args.base.or(file.base);
    Ok(WorkspaceSpec {
        name: name.parse()?,
        repositories: repos
            .iter()
            .map(|text| repository(text, folder, base.clone()))
            .collect::<Result<_>>()?,
        verify: args.verify.or(file.verify),
        policy: policy(args.policy.or(file.policy.map(|path| beside_file.join(path))).as_deref())?,
    })
}

fn workspace_file(path: &Path) -> Result<WorkspaceFile> {
    let text = read(path).map_err(|cause| {
        Code::BadRequest.error(
            format_args!("cannot read {}: {cause}", path.display()),
            "name a TOML file of up to 1 MiB, saved as UTF-8",
        )
    })?;
    Ok(parse_toml(&path.display().to_string(), &text)?)
}

/// From `[REPO=]URL_OR_PATH`.
fn repository(text: &str, folder: &Path, base: Option<String>) -> Result<RepositorySpec> {
    let named = text.split_once('=').filter(|(name, _)| !name.contains(['/', ':']));
    let (name, location) = named.map_or((None, text), |(name, location)| (Some(name), location));
    let source =
        match folder.join(location.strip_prefix("file://").unwrap_or(location)).canonicalize() {
            Ok(path) => path.to_string_lossy().trim_end_matches("/.git").to_owned(),
            Err(_) if location.contains(':') => location.to_owned(),
            Err(cause) => {
                let message = format_args!("cannot find the repository {location}: {cause}");
                return Err(
                    Code::NotFound.error(message, "give the path of a git repository, or its URL")
                );
            }
        };
    let last = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let name = match name {
        Some(name) => name.parse()?,
        None => last.trim_end_matches(".git").parse().map_err(|error: crate::error::Error| {
            error.with_hint("give the repository a name of letters, digits, `.`, `_` and `-`: `--repo NAME=SOURCE`")
        })?,
    };
    Ok(RepositorySpec { name, source, base })
}

fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        Err(io::Error::other("it is over 1 MiB"))
    } else {
        Ok(text)
    }
}
