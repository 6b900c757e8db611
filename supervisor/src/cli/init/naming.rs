//! A workspace's name, which is also that of the folder with its files.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::places;
use crate::error::{Code, Result};
use crate::names::Name;
use crate::state_root::StateRoot;

pub const WORKSPACE_FILE: &str = "workspace.toml";

/// What `init` needs of a workspace file that it wrote before.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    #[serde(alias = "repo")]
    repos: Vec<String>,
}

pub fn folder(root: &StateRoot, name: &Name) -> PathBuf {
    root.path().join("config").join(name)
}

/// `given`, else the name that this checkout got before, else the first free one like `repo`.
pub fn workspace(root: &StateRoot, given: Option<Name>, repo: &Name, top: &Path) -> Result<Name> {
    let file = |name: &Name| folder(root, name).join(WORKSPACE_FILE);
    let is_free = |name: &Name| !file(name).exists() && !root.git_dirs(name).exists();
    let is_ours = |name: &Name| -> Result<bool> {
        let Some(text) = places::text(&file(name)) else { return Ok(false) };
        let Written { repos } =
            leasehold_policies::parse_toml(&file(name).to_string_lossy(), &text)?;
        let sources = repos.iter().flat_map(|repo| repo.splitn(2, '=').skip(1).chain([&**repo]));
        Ok(sources.map(Path::new).any(|source| source == top))
    };
    if let Some(name) = given {
        if is_free(&name) || is_ours(&name)? {
            return Ok(name);
        }
        let message = format_args!("the workspace {name} exists, and `init` did not make it here");
        return Err(Code::Conflict.error(message, "choose another name"));
    }

    let entries = fs::read_dir(root.path().join("config")).into_iter().flatten().flatten();
    let mut known: Vec<Name> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    known.sort();
    if let Some(name) = known.into_iter().find(|name| is_ours(name).unwrap_or(false)) {
        return Ok(name);
    }
    let (mut name, mut count) = (repo.clone(), 1);
    // A file that an edit has broken is reported, as it may be this checkout's.
    while !is_free(&name) && !is_ours(&name)? {
        count += 1;
        name = format!("{repo}-{count}").parse()?;
    }
    Ok(name)
}

/// A valid name that is like `text`, with room for a number after it.
pub fn like(text: &str) -> Result<Name> {
    if let Some(name) = text.parse().ok().filter(|_| text.len() <= 56) {
        return Ok(name);
    }
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined: String = words.collect::<Vec<_>>().join("-").chars().take(56).collect();
    if joined.is_empty() { "project" } else { &joined }.parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_name_gives_a_valid_name() {
        for (folder, name) in [
            ("my_app.rs", "my_app.rs"),
            ("My App (2)", "My-App-2"),
            (".dotfiles", "dotfiles"),
            ("a..b.lock", "a-b-lock"),
            ("项目", "project"),
            (&"x".repeat(64), &"x".repeat(56)),
        ] {
            assert_eq!(like(folder).unwrap().as_str(), name);
        }
    }
}
