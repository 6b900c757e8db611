//! Looking around the host, by name only: nothing that is found is run.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// What exists at `patterns` under `folder`. A part of a pattern may end in `*`.
pub fn beneath(folder: &Path, patterns: &[impl AsRef<str>]) -> Vec<PathBuf> {
    let matches = |pattern: &str| {
        let parts = pattern.split('/').filter(|part| !matches!(*part, "" | "."));
        parts.fold(vec![folder.to_owned()], |found, part| {
            found.iter().flat_map(|folder| children(folder, part)).collect()
        })
    };
    let found = patterns.iter().flat_map(|pattern| matches(pattern.as_ref()));
    found.filter(|path| path.exists()).collect()
}

/// The highest version comes first.
fn children(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some(start) = pattern.strip_suffix('*') else { return vec![folder.join(pattern)] };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| name.starts_with(start)).collect();
    names.sort_by_cached_key(|name| std::cmp::Reverse((version(name), name.clone())));
    names.iter().map(|name| folder.join(name)).collect()
}

/// The first dotted number in `text`: 3.12.1 in `cpython-3.12.1-linux`.
pub fn version(text: &str) -> Vec<u32> {
    let from_digit = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let number = from_digit.split(|c: char| !c.is_ascii_digit() && c != '.').next();
    number.unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect()
}

/// Where asdf and mise put the versions of the tool `name`.
pub fn managed(name: &str) -> impl Iterator<Item = String> {
    let homes = ["$ASDF_DATA_DIR", "~/.asdf", "$MISE_DATA_DIR", "~/.local/share/mise"];
    homes.into_iter().map(move |home| format!("{home}/installs/{name}/*"))
}

/// A version manager's stand-in, which works only with the manager and its settings.
pub fn is_shim(real: &Path) -> bool {
    real.parent().is_some_and(|folder| folder.ends_with("shims"))
        || ["volta-shim", "mise", "snap"].iter().any(|manager| real.ends_with(manager))
}

/// The start of a small, regular file.
pub fn text(path: &Path) -> Option<String> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    io::read_to_string(file.take(1 << 16)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_each_managers_names_and_sorted_as_numbers() {
        assert_eq!(version("cpython-3.12.1-linux-x86_64-gnu"), [3, 12, 1]);
        assert_eq!(version("go1.22"), [1, 22]);
        assert!(version("lts/iron").is_empty());

        let folder = tempfile::tempdir().unwrap();
        for name in ["v9.1.0/bin", "v20.1.0/bin", "v21.0.0", "other/bin"] {
            fs::create_dir_all(folder.path().join(name)).unwrap();
        }
        let expected = ["v20.1.0/bin", "v9.1.0/bin"].map(|name| folder.path().join(name));
        assert_eq!(beneath(folder.path(), &["v*/bin"]), expected);
    }
}
