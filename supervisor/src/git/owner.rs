//! Running git as a user, with their configuration, SSH agent and credential helpers.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::records::{Forge, User};

/// The variables by which a caller's shell may have pointed git at some other repository.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
/// All that goes from root's environment to another user's processes, where they could read it.
const FROM_ROOT: [&str; 3] = ["SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, Serialize, Deserialize)]
pub struct AsUser {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<u32>,
    /// Reaches only processes that have become that user.
    env: BTreeMap<String, String>,
    /// Settings that have git sign in to forges with their token files.
    sign_in: Vec<String>,
}

impl AsUser {
    /// `user`, for a call that `caller` made with the environment `env`.
    pub fn new(user: &User, caller: u32, env: &BTreeMap<String, String>) -> Self {
        // Variables such as `GIT_SSH_COMMAND` run programs, so no other caller has a say in them.
        let is_root = caller == 0;
        let is_theirs =
            caller == user.uid || is_root && env.get("SUDO_UID") == Some(&user.uid.to_string());
        let mut env = env.clone();
        env.retain(|name, _| {
            (is_theirs || is_root && FROM_ROOT.contains(&name.as_str()))
                && !REPOSITORY_VARIABLES.contains(&name.as_str())
        });
        if caller != user.uid || env.is_empty() {
            let identity = [
                ("HOME", &*user.home.to_string_lossy()),
                ("USER", &user.name),
                ("LOGNAME", &user.name),
            ]
            .map(|(name, value)| (name.into(), value.into()));
            env.extend(identity);
        }
        env.entry("PATH".into()).or_insert_with(|| PATH.into());
        let lookup = |name: CString| nix::unistd::getgrouplist(&name, user.gid.into()).ok();
        let groups = Some(&user.name)
            .filter(|_| user.uid != 0)
            .and_then(|name| lookup(CString::new(name.as_str()).ok()?));
        Self {
            uid: user.uid,
            gid: user.gid,
            groups: groups.into_iter().flatten().map(Into::into).collect(),
            env,
            sign_in: user.forges.iter().filter_map(sign_in).flatten().collect(),
        }
    }

    /// Who reads the repository at `path`. Its configuration can run programs, so in place of root
    /// it is whoever can write that.
    pub fn reader_of(&self, path: &Path) -> Self {
        match path.metadata() {
            Ok(found) if self.uid == 0 && found.uid() != 0 => Self {
                uid: found.uid(),
                gid: found.gid(),
                groups: Vec::new(),
                env: [("PATH".into(), PATH.into())].into(),
                sign_in: Vec::new(),
            },
            _ => self.clone(),
        }
    }

    /// Any program as this user, with no terminal.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).env("GIT_TERMINAL_PROMPT", "0").current_dir("/");
        leasehold_sandbox::run_as(&mut command, self.uid, self.gid, &self.groups);
        command
    }

    /// Git in `folder`, which it enters with this user's rights, and does not look above.
    pub fn git(&self, folder: &Path) -> Command {
        let mut git = self.command("git");
        git.env("GIT_OPTIONAL_LOCKS", "0");
        git.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder)).arg("-C").arg(folder);
        git.args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ]);
        git.args(self.sign_in.iter().flat_map(|setting| ["-c", setting]));
        git
    }
}

/// The token goes from its file to git by a pipe, and is in no argument or variable. The empty
/// setting drops the user's own helpers for this forge, which would otherwise store it.
fn sign_in(Forge { url, token_file, .. }: &Forge) -> Option<[String; 2]> {
    let path = token_file.as_ref()?.to_str()?.replace('\'', r"'\''");
    let print =
        format!("printf 'username=token\\npassword='; cat '{path}' | LC_ALL=C tr -cd '!-~'; echo");
    let helper = format!("!answer() {{ [ \"$1\" != get ] || {{ {print}; }}; }}; answer");
    Some(["", &helper].map(|value| format!("credential.{url}.helper={value}")))
}
