//! The table in `toolchains.toml`, and exposing what it lists for a project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::checkout::Checkout;
use super::exposure::Exposure;
use super::places::{self, beneath};
use super::runtime::Runtime;
use crate::error::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    needs: BTreeMap<String, Vec<String>>,
    runtime: Vec<Runtime>,
    folder: Vec<Folder>,
    programs: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Folder {
    need: String,
    at: Vec<String>,
    variables: Vec<String>,
    prefix: String,
    scratch: Vec<String>,
    read: Vec<String>,
    copy: Vec<String>,
    deny: Vec<String>,
    path: Vec<String>,
    set: BTreeMap<String, String>,
    /// Settings that a build may depend on, but that can hold a token.
    withheld: Vec<String>,
}

impl Table {
    pub fn load() -> Result<Self> {
        Ok(leasehold_policies::parse_toml("<toolchains>", include_str!("toolchains.toml"))?)
    }

    pub fn needs(&self, checkout: &Checkout<'_>) -> BTreeSet<&str> {
        let needed = self.needs.iter().filter(|(_, files)| files.iter().any(|f| checkout.uses(f)));
        needed.map(|(need, _)| need.as_str()).collect()
    }

    pub fn expose(&self, needs: &BTreeSet<&str>, checkout: &Checkout<'_>, to: &mut Exposure<'_>) {
        for runtime in self.runtime.iter().filter(|runtime| needs.contains(&*runtime.need)) {
            runtime.expose(checkout, to);
        }
        // Yarn 2 and later must not be pointed at the cache of Yarn 1.
        let berry = checkout.has(".yarnrc.yml");
        let needed = |need| match need {
            "berry" => berry,
            "yarn" if berry => false,
            need => needs.contains(need),
        };
        for folder in self.folder.iter().filter(|folder| needed(&folder.need)) {
            folder.expose(to);
        }
        for (name, folders) in self.programs.iter().filter(|(name, _)| needs.contains(&***name)) {
            program(name, folders, to);
        }
    }
}

impl Folder {
    fn expose(&self, to: &mut Exposure<'_>) {
        let found = to.owner.find(&self.at).into_iter().find(|folder| folder.is_dir());
        let Some(folder) = found.and_then(|folder| folder.canonicalize().ok()) else { return };
        if !to.admits(&folder) {
            return;
        }
        let parts = |patterns| beneath(&folder, patterns);
        to.scratch.extend(parts(&self.scratch));
        parts(&self.read).iter().for_each(|path| to.read(path));
        parts(&self.copy).iter().for_each(|path| to.copy(path));
        to.deny(&folder, &self.deny);
        parts(&self.path).iter().for_each(|path| to.search(path));
        let value = format!("{}{}", self.prefix, folder.display());
        self.variables.iter().for_each(|name| to.set(name, &value));
        self.set.iter().for_each(|(name, value)| to.set(name, value));
        for file in parts(&self.withheld) {
            to.note(format_args!(
                "{} can hold tokens, so it is not exposed; add it to `read` if builds need it",
                file.display()
            ));
        }
    }
}

/// Exposes one program, and not the folder that it shares with others.
fn program(name: &str, folders: &[String], to: &mut Exposure<'_>) {
    if to.which(name).is_some() {
        return;
    }
    let managed = places::managed(name).flat_map(|at| [format!("{at}/bin"), format!("{at}/*"), at]);
    let usual: Vec<_> =
        folders.iter().cloned().chain(["~/.local/bin".into()]).chain(managed).collect();
    let folders = to.owner.search_path().into_iter().chain(to.owner.find(&usual));
    let real =
        |file: PathBuf| Some((file.canonicalize().ok().filter(|real| real.is_file())?, file));
    let mut found = folders.filter_map(|folder| real(folder.join(name)));
    let Some((real, file)) = found.find(|(real, _)| !places::is_shim(real)) else { return };
    if let Some(package) = package_of(&real) {
        to.read(package);
        to.deny(package, &[".npmrc"]);
    }
    to.read(&file);
    file.parent().inspect(|folder| to.search(folder));
}

/// The npm package whose script `file` is.
fn package_of(file: &Path) -> Option<&Path> {
    let package = file.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    package.join("package.json").is_file().then_some(package)
}

/// Exposes the objects of the git dependencies in `Cargo.lock`, which Cargo checks out again.
/// The rest of each clone can hold a URL with a password.
pub fn cargo_git_dependencies(checkout: &Checkout<'_>, to: &mut Exposure<'_>) {
    let Some(home) = to.variables.get("CARGO_HOME").map(PathBuf::from) else { return };
    let lock = checkout.read("Cargo.lock").unwrap_or_default();
    let urls = lock.lines().filter_map(|line| line.strip_prefix("source = \"git+"));
    let names = urls.filter_map(|url| {
        let name = url.split(['?', '#']).next()?.trim_end_matches('/').rsplit('/').next()?;
        Some(name.trim_end_matches(".git").to_lowercase())
    });
    let names: BTreeSet<_> = names.collect();
    for clone in beneath(&home, &["git/db/*"]) {
        let name = clone.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.rsplit_once('-').is_some_and(|(name, _hash)| names.contains(name)) {
            to.scratch.insert(home.join("git"));
            let parts = beneath(&clone, &["HEAD", "objects", "packed-refs", "refs"]);
            parts.iter().for_each(|part| to.read(part));
        }
    }
}
