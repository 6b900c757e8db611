//! Choosing one of the versions of a runtime that a user has installed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::checkout::Checkout;
use super::exposure::{Exposure, SYSTEM_PATH};
use super::owner::Owner;
use super::places::{self, beneath, version};
use super::python;

/// A row of `toolchains.toml`. Each place is a prefix: the folder that holds `bin/PROGRAM`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    pub need: String,
    program: String,
    /// As asdf and mise call it.
    names: Vec<String>,
    /// In a repository.
    version_files: Vec<String>,
    /// Where the user's shell says that it is.
    active: Vec<String>,
    /// Files that name the user's default version.
    default_files: Vec<String>,
    defaults: Vec<String>,
    /// The last `*` is the version.
    installs: Vec<String>,
    /// Taken only when they are asked for by name.
    environments: Vec<String>,
    read: Vec<String>,
    /// Set to the prefix.
    variables: Vec<String>,
    set: BTreeMap<String, String>,
}

impl Runtime {
    pub fn expose(&self, checkout: &Checkout<'_>, to: &mut Exposure<'_>) {
        self.set.iter().for_each(|(name, value)| to.set(name, value));
        let chosen = self.choose(checkout, to).and_then(|prefix| prefix.canonicalize().ok());
        let Some(prefix) = chosen.filter(|prefix| to.admits(prefix)) else { return };
        // A virtual environment's program is a link to that of another prefix.
        let behind = self.prefix_of(&prefix.join("bin")).filter(|behind| *behind != prefix);
        for prefix in behind.filter(|behind| to.admits(behind)).iter().chain([&prefix]) {
            beneath(prefix, &self.read).iter().for_each(|part| to.read(part));
        }
        to.search(&prefix.join("bin"));
        self.variables.iter().for_each(|name| to.set(name, prefix.display()));
    }

    /// `None` leaves the system's.
    fn choose(&self, checkout: &Checkout<'_>, to: &mut Exposure<'_>) -> Option<PathBuf> {
        let owner = to.owner;
        let managed = self.names.iter().flat_map(|name| places::managed(name));
        let installs: Vec<_> = self.installs.iter().cloned().chain(managed).collect();
        let installs = self.find(owner, &installs);
        let environments = self.find(owner, &self.environments);
        let (active, defaults) = (self.find(owner, &self.active), self.find(owner, &self.defaults));

        if let Some(venv) = python::venv(checkout, owner).filter(|_| self.need == "python") {
            let behind = self.prefix_of(&venv.join("bin"))?;
            let mut known = [&installs, &environments, &active, &defaults].into_iter().flatten();
            if behind.starts_with("/usr") {
                return None;
            } else if known.any(|prefix| prefix.canonicalize().is_ok_and(|real| real == behind)) {
                return Some(behind);
            }
        }
        let named = |wanted: &str| {
            let exact = installs.iter().chain(&environments).find(|at| label(at) == wanted);
            let number = version(wanted);
            let near =
                |at: &&PathBuf| !number.is_empty() && version(&label(at)).starts_with(&number);
            exact.or_else(|| installs.iter().find(near)).cloned()
        };
        if let Some(wanted) = self.wanted(checkout) {
            match named(&wanted) {
                None if wanted == "system" => return None,
                None => to.note(format_args!(
                    "the project asks for {} {wanted}, which no version manager here has",
                    self.need
                )),
                found => return found,
            }
        }

        let system = |folder: &Path| SYSTEM_PATH.map(Path::new).contains(&folder);
        let mut in_path = owner.search_path().into_iter().take_while(|folder| !system(folder));
        let in_path = in_path.find_map(|folder| self.prefix_of(&folder));
        if let Some(prefix) = active.into_iter().next().or(in_path) {
            return Some(prefix).filter(|prefix| prefix != Path::new("/usr"));
        }
        match self.users_default(owner) {
            Some(wanted) if wanted == "system" => None,
            // An alias, such as `lts/*`, is taken for the newest.
            Some(wanted) => named(&wanted).or_else(|| installs.into_iter().next()),
            None if !defaults.is_empty() => defaults.into_iter().next(),
            // A Python is often installed for one project, but a Node to replace the system's.
            None if self.need == "python" && to.which(&self.program).is_some() => None,
            None => installs.into_iter().next(),
        }
    }

    fn find(&self, owner: &Owner, places: &[String]) -> Vec<PathBuf> {
        let found = owner.find(places).into_iter();
        found.filter(|prefix| prefix.join("bin").join(&self.program).is_file()).collect()
    }

    /// The prefix that the program in `folder` really belongs to.
    fn prefix_of(&self, folder: &Path) -> Option<PathBuf> {
        let real = folder.join(&self.program).canonicalize().ok();
        let real = real.filter(|real| !places::is_shim(real))?;
        Some(real.parent().filter(|bin| bin.ends_with("bin"))?.parent()?.to_owned())
    }

    /// The version that the project asks for. It only ever picks among the user's own.
    fn wanted(&self, checkout: &Checkout<'_>) -> Option<String> {
        // Such a file is often left uncommitted.
        let read = |name: &str| {
            let file = Some(checkout.path.join(name)).filter(|file| !file.is_symlink());
            checkout.read(name).or_else(|| places::text(&file?))
        };
        let own = self.version_files.iter().find_map(|name| first_word(&read(name)?));
        let shared = [".tool-versions", "mise.toml", ".mise.toml", ".sdkmanrc"];
        own.or_else(|| shared.iter().find_map(|name| setting(&read(name)?, &self.names))).or_else(
            || setting(&read("environment.yml").filter(|_| self.need == "python")?, &["name"]),
        )
    }

    fn users_default(&self, owner: &Owner) -> Option<String> {
        let (own, shared) =
            (&self.default_files, ["~/.tool-versions", "~/.config/mise/config.toml"]);
        owner.find(own).iter().find_map(|file| first_word(&places::text(file)?)).or_else(|| {
            owner.find(&shared).iter().find_map(|file| setting(&places::text(file)?, &self.names))
        })
    }
}

/// The name that a version manager gave to an installation.
fn label(prefix: &Path) -> String {
    let mut names = prefix.iter().rev().map(|name| name.to_string_lossy());
    names.find(|name| !["installation", "go"].contains(&&**name)).unwrap_or_default().into_owned()
}

fn first_word(text: &str) -> Option<String> {
    let mut lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.find_map(|line| line.split_whitespace().next()).map(str::to_owned)
}

/// From a line such as `node 20`, `node = "20"` or `name: app`.
fn setting(text: &str, keys: &[impl AsRef<str>]) -> Option<String> {
    text.lines().find_map(|line| {
        let mut words = line.split(|c| " \t=:\"'[],".contains(c)).filter(|word| !word.is_empty());
        let key = words.next()?;
        words.next().filter(|_| keys.iter().any(|known| known.as_ref() == key)).map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_each_kind_of_file() {
        assert_eq!(first_word("# pinned\r\n\r\nv20.1\r\n").unwrap(), "v20.1");
        for text in ["ruby 3\nnodejs 20 18", "[tools]\nnode = \"20\"", "node = ['20', '18']"] {
            assert_eq!(setting(text, &["nodejs", "node"]).unwrap(), "20", "{text}");
        }
        assert_eq!(setting("# node 20\nnodes 3", &["node"]), None);
        assert_eq!(label("/fnm/node-versions/v20.1.0/installation".as_ref()), "v20.1.0");
    }
}
