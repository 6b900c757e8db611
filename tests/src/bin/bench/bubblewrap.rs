//! Bubblewrap, with the root that the default policy gives a sandbox.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use leasehold_policies::{Mode, Rules, Sources};
use leasehold_tests::Host;

use crate::fixture::which;

pub struct Bubblewrap(Vec<OsString>);

pub fn default_rules(mode: Mode) -> Rules {
    let sources = Sources::gather("bench.toml".as_ref(), |_| Ok("version = 1".into()));
    sources.and_then(|sources| sources.resolve()).expect("a policy").rules(mode).clone()
}

impl Bubblewrap {
    /// Only `/usr`, and `/bin` and the like, without which no program starts.
    pub fn minimal() -> Self {
        Self::exposing(&default_rules(Mode::Exec), |path| path.parent() == Some("/".as_ref()))
    }

    /// The host paths of `mode`, and `/proc`, `/dev` and `/tmp`.
    pub fn same_root(mode: Mode) -> Self {
        let rules = default_rules(mode);
        let mut this = Self::exposing(&rules, |_| true);
        for denied in rules.filesystem.deny.iter().filter(|path| path.is_dir()) {
            this.add("--tmpfs", &[denied]);
        }
        for (option, path) in [("--proc", "/proc"), ("--dev", "/dev"), ("--tmpfs", "/tmp")] {
            this.add(option, &[path.as_ref()]);
        }
        this
    }

    /// `bind` is `--bind` or `--ro-bind`.
    pub fn with_worktree(mut self, bind: &str, worktree: &Path) -> Self {
        let inside = Path::new("/workspace/app");
        self.add(bind, &[worktree, inside]);
        self.add("--chdir", &[inside]);
        self
    }

    pub fn command(&self, host: &Host, argv: &[&str]) -> Command {
        let mut command = host.program(which("bwrap"));
        command.args(&self.0).arg("--").args(argv);
        command
    }

    /// It makes no more mounts than Leasehold does: a symlink stays one, and its target is bound
    /// only if nothing else brings it along.
    fn exposing(rules: &Rules, wanted: impl Fn(&Path) -> bool) -> Self {
        let mut this = Self(vec!["--unshare-all".into()]);
        for (name, value) in rules.environment.apply([]) {
            this.0.extend(["--setenv".into(), name.into(), value.into()]);
        }
        let paths = rules.filesystem.grants.iter().map(|grant| grant.path.as_path());
        let mut found: Vec<_> = paths
            .filter(|path| wanted(path))
            .filter_map(|path| Some((path.canonicalize().ok()?, path)))
            .collect();
        found.sort();
        let mut bound = Vec::new();
        for (real, named) in &found {
            if !bound.iter().any(|above| real.starts_with(above)) {
                this.add("--ro-bind", &[real, real]);
                bound.push(real);
            }
            if real != named {
                this.add("--symlink", &[real, named]);
            }
        }
        this
    }

    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.0.push(option.into());
        self.0.extend(paths.iter().map(Into::into));
    }
}
