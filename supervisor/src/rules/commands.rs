//! Which setup and verify commands a task has: the workspace's own, or else those that its bases
//! supply, which run only once a person has approved them.

use crate::error::{Code, Result};
use crate::records::{Commands, Setup, Supplied, Workspace};

/// Patterns, as in a `.gitignore`, of the manifests and lock files that setup commands read.
const USUAL_INPUTS: &str = "*.lock *.lockb *-lock.* *.lockfile .leasehold.toml .tool-versions \
    Cargo.toml rust-toolchain* **/.cargo/config* \
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc* .nvmrc patches/ *.tgz *.whl \
    pyproject.toml setup.py setup.cfg Pipfile *requirements*.txt requirements/ constraints*.txt environment.y*ml .python-version \
    go.mod go.sum go.work Gemfile composer.json pom.xml *.gradle *.gradle.kts \
    Makefile makefile GNUmakefile *.mk CMakeLists.txt meson.build configure*";

/// A shell script, to be run where commands start.
pub struct Script {
    pub text: String,
    pub is_trusted: bool,
}

impl Script {
    /// Its text, if it may run.
    pub fn trusted(self) -> Result<String> {
        self.is_trusted.then_some(self.text).ok_or_else(|| {
            Code::Untrusted.error(
                "nobody has approved the commands in .leasehold.toml",
                "`leasehold trust` shows them, and approves them",
            )
        })
    }
}

pub fn verify(workspace: &Workspace, supplied: &Supplied) -> Option<Script> {
    script(workspace, supplied, |commands| commands.verify.as_ref())
}

/// All the commands that the result of the script `verify` rests on. It is evidence for no others.
pub fn recipe(workspace: &Workspace, supplied: &Supplied, verify: &str) -> String {
    let setup =
        script(workspace, supplied, |commands| commands.setup.as_ref()).map(|setup| setup.text);
    serde_json::json!([verify, setup, workspace.commands.setup_inputs]).to_string()
}

pub fn setup(workspace: &Workspace, supplied: &Supplied) -> Result<Option<Setup>> {
    let Some(script) = script(workspace, supplied, |commands| commands.setup.as_ref()) else {
        return Ok(None);
    };
    let all = || {
        std::iter::once(&workspace.commands)
            .chain(supplied.0.values().filter(|_| workspace.commands.setup.is_none()))
    };
    // A file that the command names, such as its script, is an input too.
    let words = all()
        .flat_map(|commands| &commands.setup)
        .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c)));
    let named = words.filter_map(pattern_of);
    let listed = all().flat_map(|commands| &commands.setup_inputs).cloned();
    let inputs =
        USUAL_INPUTS.split_whitespace().map(str::to_owned).chain(named).chain(listed).collect();
    Ok(Some(Setup { script: script.trusted()?, inputs }))
}

/// The pattern for a word that looks like a file of the tree, such as `deps.txt` or `./bootstrap`.
fn pattern_of(word: &str) -> Option<String> {
    let (folder, name) = word.rsplit_once('/').unwrap_or(("", word));
    match name.trim_matches('.') {
        "" => None,
        stem if stem.contains('.') => Some(name.to_owned()),
        _ if folder.is_empty() || folder.starts_with('/') => None,
        _ => Some(format!("**/{}", word.trim_start_matches("../").trim_start_matches("./"))),
    }
}

fn script(
    workspace: &Workspace,
    supplied: &Supplied,
    pick: fn(&Commands) -> Option<&String>,
) -> Option<Script> {
    if let Some(own) = pick(&workspace.commands) {
        return Some(Script { text: own.clone(), is_trusted: true });
    }
    let each = supplied.0.iter().filter_map(|(name, commands)| {
        Some(format!(
            "(cd /workspace/{name} && exec sh -c '{}')",
            pick(commands)?.replace('\'', r"'\''")
        ))
    });
    let text = each.reduce(|all, next| format!("{all} && {next}"))?;
    Some(Script { text, is_trusted: workspace.trusted.contains(&supplied.digest()) })
}
