//! The user for whom `init` works: whoever ran sudo, else root.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::User;

use super::places::beneath;
use crate::error::{Code, Result};

pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    /// The user's name, or else the uid.
    pub name: String,
    pub home: PathBuf,
    /// Those that sudo let through.
    pub variables: BTreeMap<String, String>,
}

impl Owner {
    pub fn from_environment() -> Result<Self> {
        let variables: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let id = |name: &str| {
            let parse = |text: &String| {
                text.parse().ok().filter(|&id| id != u32::MAX).ok_or_else(|| {
                    let message = format_args!("{name} is {text:?}, which is not an id");
                    Code::BadRequest.error(message, "run `sudo leasehold init` from your own shell")
                })
            };
            variables.get(name).map(parse).transpose()
        };
        let uid: u32 = id("SUDO_UID")?.unwrap_or(0);
        let user = User::from_uid(uid.into()).ok().flatten();
        let gid = user.as_ref().map(|user| user.gid.as_raw()).or(id("SUDO_GID")?).unwrap_or(uid);

        // Sudo makes HOME root's.
        let named = |name| variables.get(name).map(PathBuf::from);
        let listed = user.as_ref().map(|user| user.dir.clone());
        let homes = [named("HOME").filter(|_| uid == 0), listed, named("SUDO_HOME"), named("HOME")];
        let home = homes.into_iter().flatten().find_map(|home| home.canonicalize().ok());
        let name = user.map_or_else(|| uid.to_string(), |user| user.name);
        Ok(Self { uid, gid, name, home: home.unwrap_or_else(|| "/nonexistent".into()), variables })
    }

    /// Git as this user, with their configuration, but running no program that it names.
    pub fn git(&self, folder: &Path) -> Command {
        let mut git = Command::new("git");
        git.env_clear().envs(self.variables.get("PATH").map(|path| ("PATH", path)));
        git.env("HOME", &self.home).env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        git.args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"]);
        git.current_dir("/").arg("-C").arg(folder);
        if self.uid != 0 {
            git.uid(self.uid).gid(self.gid);
        }
        git
    }

    /// What exists at `places`, each of which starts with `/`, `~` or a `$VARIABLE`.
    pub fn find(&self, places: &[impl AsRef<str>]) -> Vec<PathBuf> {
        let find = |place: &str| {
            let (start, rest) = place.split_once('/').unwrap_or((place, ""));
            let folder = match start {
                "" => Path::new("/"),
                "~" => &self.home,
                variable => Path::new(self.variables.get(variable.strip_prefix('$')?)?),
            };
            folder.is_absolute().then(|| beneath(folder, &[rest]))
        };
        let found = places.iter().filter_map(|place| find(place.as_ref())).flatten();
        found.filter(|path| self.reaches(path)).collect()
    }

    /// The folders in PATH, which sudo has usually reset.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let folders = self.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
        folders.filter(|folder| folder.is_absolute() && self.reaches(folder)).collect()
    }

    /// Whether the folders on the way to `path` let this user through. A variable may be root's.
    fn reaches(&self, path: &Path) -> bool {
        let open = |folder: &Path| {
            folder.metadata().is_ok_and(|found| {
                let search = if found.gid() == self.gid { 0o010 } else { 0o001 };
                found.uid() == self.uid || found.mode() & search != 0
            })
        };
        self.uid == 0 || path.canonicalize().is_ok_and(|real| real.ancestors().skip(1).all(open))
    }
}
