//! A repository's source: someone's checkout, a bare repository, or a URL. It is only ever read.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::program::{self, Run};
use crate::error::{Code, Error, Result};
use crate::names::ObjectId;

/// The variables by which whoever started the supervisor may have pointed git at a repository.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

pub struct Source<'a> {
    /// A URL, or an absolute path.
    pub location: &'a str,
    /// The supervisor's own program.
    pub program: &'a Path,
}

/// One line of `git ls-remote`.
struct Listed {
    name: String,
    /// An object id, or `ref: ` and another name.
    target: String,
}

impl Source<'_> {
    /// The branch on which tasks are based: `named`, or else the source's default branch.
    pub fn base_branch(&self, named: Option<&str>) -> Result<String> {
        let listed = self.list(&["HEAD", "refs/heads/*", "refs/remotes/origin/HEAD"])?;
        let branches: Vec<_> =
            listed.iter().filter_map(|line| line.name.strip_prefix("refs/heads/")).collect();
        let follow = |name: &str, prefix: &str| {
            listed
                .iter()
                .filter(|line| line.name == name)
                .find_map(|line| line.target.strip_prefix(prefix))
        };
        // In a checkout, HEAD is only the branch that someone is working on.
        let defaults = [
            follow("refs/remotes/origin/HEAD", "ref: refs/remotes/origin/"),
            follow("HEAD", "ref: refs/heads/"),
        ];
        let default = defaults.into_iter().flatten().find(|branch| branches.contains(branch));
        let hint = || {
            format!(
                "name one with `--base`: it has {}",
                branches.iter().take(8).copied().collect::<Vec<_>>().join(", ")
            )
        };
        match (named.or(default), &branches[..]) {
            (Some(branch), [])
                if git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) =>
            {
                Ok(branch.to_owned())
            }
            (Some(branch), _) if branches.contains(&branch) => Ok(branch.to_owned()),
            (Some(branch), _) => {
                Err(Code::NotFound.error(format_args!("{self} has no branch {branch:?}"), hint()))
            }
            (None, []) => Ok(self
                .ask_locally(&["symbolic-ref", "--short", "HEAD"])
                .unwrap_or_else(|| "main".to_owned())),
            (None, [only]) => Ok((*only).to_owned()),
            (None, _) => {
                Err(Code::BadRequest.error(format_args!("{self} has no default branch"), hint()))
            }
        }
    }

    /// Where `branch` is now. `None` if it has no commits.
    pub fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = format!("refs/heads/{branch}");
        // One process, where `ls-remote` takes four.
        if let Some(id) = self.ask_locally(&["show-ref", "--verify", "--hash", &name]) {
            return self.object_id(&id).map(Some);
        }
        let listed = self.list(&[&name])?;
        let tip = listed.iter().find(|line| line.name == name && !line.target.starts_with("ref: "));
        tip.map(|line| self.object_id(&line.target)).transpose()
    }

    /// Fetches `branch` to the ref `to` of `git_dir`, with the tags that point into it.
    pub fn fetch(&self, git_dir: &Path, branch: &str, to: &str) -> Result<()> {
        let settings = [
            "gc.auto=0",
            "maintenance.auto=false",
            "fetch.unpackLimit=1",
            "core.fsync=all",
            "core.hooksPath=/dev/null",
        ];
        let mut git = self.transport(&settings, "fetch");
        git.env("GIT_DIR", git_dir).args([
            "--quiet",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ]);
        git.args(["--", self.location, &format!("+refs/heads/{branch}:{to}")]);
        git.text().map(drop).map_err(|error| self.unreadable(error))
    }

    fn list(&self, patterns: &[&str]) -> Result<Vec<Listed>> {
        let mut git = self.transport(&[], "ls-remote");
        let text = git
            .args(["--symref", "--", self.location])
            .args(patterns)
            .text()
            .map_err(|error| self.unreadable(error))?;
        let lines = text.lines().filter_map(|line| line.split_once('\t'));
        Ok(lines
            .map(|(target, name)| Listed { name: name.to_owned(), target: target.to_owned() })
            .collect())
    }

    /// Git with the operator's own configuration, which holds their credential helpers.
    fn transport(&self, settings: &[&str], subcommand: &str) -> Command {
        let mut git = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            git.env_remove(variable);
        }
        git.env("GIT_TERMINAL_PROMPT", "0").current_dir("/");
        git.args(settings.iter().flat_map(|setting| ["-c", setting])).arg(subcommand);
        if self.path().is_some() {
            git.env("LEASEHOLD_PROGRAM", self.program)
                .arg(r#"--upload-pack="$LEASEHOLD_PROGRAM" internal upload-pack"#);
        }
        leasehold_sandbox::die_with_thread(&mut git);
        git
    }

    /// `None` if the source is not on this host, or git fails.
    fn ask_locally(&self, arguments: &[&str]) -> Option<String> {
        as_owner_of(self.path()?).ok()?.args(arguments).text().ok()
    }

    fn path(&self) -> Option<&Path> {
        Some(Path::new(self.location)).filter(|path| path.is_absolute() && path.is_dir())
    }

    fn object_id(&self, text: &str) -> Result<ObjectId> {
        text.parse().map_err(|_| {
            Code::Unsupported.error(
                format_args!("{self} has SHA-256 object ids, and Leasehold stores only SHA-1 ones"),
                "register a copy in git's default object format",
            )
        })
    }

    fn unreadable(&self, error: Error) -> Error {
        Code::NotFound.error(
            format_args!("cannot read {self}: {error}"),
            "check that it is a git repository, and that `git ls-remote` can reach it",
        )
    }
}

/// Without the password that a URL may hold.
impl std::fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::records::without_credentials(self.location))
    }
}

/// Git in the repository at `path`, as the user who owns it: its configuration is theirs, and
/// must gain them nothing.
fn as_owner_of(path: &Path) -> io::Result<Command> {
    let owner = path.metadata()?;
    let mut git = program::bare();
    git.current_dir(path).env("GIT_CEILING_DIRECTORIES", path.parent().unwrap_or(path));
    if owner.uid() != 0 {
        git.uid(owner.uid()).gid(owner.gid());
    }
    Ok(git)
}

/// Becomes `git upload-pack` for a source on this host. Returns only if that fails.
pub fn serve_upload_pack(path: &Path) -> io::Error {
    let protocol = std::env::var_os("GIT_PROTOCOL").map(|version| ("GIT_PROTOCOL", version));
    as_owner_of(path)
        .map_or_else(|error| error, |mut git| git.envs(protocol).args(["upload-pack", "."]).exec())
}
