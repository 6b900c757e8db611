//! A project's Python packages, with no network to install them from.

use std::path::{Path, PathBuf};

use super::checkout::Checkout;
use super::commands::Commands;
use super::exposure::Exposure;
use super::owner::Owner;
use super::places::beneath;

const PYTEST_IS_NAMED_IN: [&str; 6] = [
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "requirements.txt",
    "requirements-dev.txt",
    "Pipfile",
];

/// The virtual environment that the user made for the project.
pub fn venv(checkout: &Checkout<'_>, owner: &Owner) -> Option<PathBuf> {
    let is_venv = |folder: &Path| folder.join("pyvenv.cfg").is_file();
    let inside = [".venv", "venv", "env"].into_iter().find_map(|name| {
        let folder = checkout.path.join(name);
        (is_venv(&folder) && checkout.is_untracked(name)).then_some(folder)
    });
    let found = inside.or_else(|| owner.find(&["$VIRTUAL_ENV"]).into_iter().find(|at| is_venv(at)));
    found?.canonicalize().ok()
}

/// `tree` is the repository's path in a sandbox. With no `setup`, nothing is made in it.
pub fn plan(checkout: &Checkout<'_>, tree: &str, setup: bool, to: &mut Exposure<'_>) -> Commands {
    let mut commands = Commands::default();
    let venv = venv(checkout, to.owner);
    let uv = to.which("uv").is_some() && to.variables.contains_key("UV_CACHE_DIR");
    if setup && uv && checkout.has("uv.lock") {
        commands.setup.push("uv sync --frozen".into());
        to.tree_path = Some(format!("{tree}/.venv/bin"));
        commands.verify.extend(tests(checkout, true));
        return commands;
    }

    if !venv.is_some_and(|venv| borrow(&venv, to)) {
        let Some(python) = to.which("python3") else {
            to.note("no python3 was found: install it, or add it to the policy");
            return commands;
        };
        to.note("Python has only the packages that are installed for the interpreter itself");
        user_packages(&python, to);
        // Debian has no `python` but in a venv, and no pip for one.
        if setup && checkout.files().next().is_some() {
            let make = "python3 -m venv --without-pip --system-site-packages .venv";
            commands.setup.push(format!("{make} && echo '*' >.venv/.gitignore"));
            to.tree_path = Some(format!("{tree}/.venv/bin"));
        }
    }
    // In place of an editable install, which would name the user's checkout.
    let in_src = checkout.files().any(|file| file.starts_with("src/") && file.ends_with(".py"));
    let sources = if in_src { format!("{tree}/src") } else { tree.to_owned() };
    to.tree_variables.insert("PYTHONPATH".into(), sources);
    commands.verify.extend(tests(checkout, to.which("pytest").is_some()));
    commands
}

/// Exposes `venv` at its own path, which its scripts name.
fn borrow(venv: &Path, to: &mut Exposure<'_>) -> bool {
    let python = venv.join("bin/python3").canonicalize();
    if !python.is_ok_and(|python| python.starts_with(venv) || to.can_run(&python)) {
        to.note(format_args!("{} is not exposed: its Python is not a known one", venv.display()));
        return false;
    } else if !to.admits(venv) {
        return false;
    }
    // Not the top, which can hold a pip.conf.
    let parts = beneath(venv, &["bin", "include", "lib", "lib64", "share", "pyvenv.cfg"]);
    parts.iter().for_each(|part| to.read(part));
    // The link may lead through an alias, such as uv's for a minor version.
    for link in beneath(venv, &["bin/python*"]).iter().filter_map(|link| link.read_link().ok()) {
        if link.is_absolute() && link.canonicalize().is_ok_and(|real| to.can_run(&real)) {
            to.read(&link);
        }
    }
    let behind = std::mem::take(&mut to.path);
    to.search(&venv.join("bin"));
    behind.iter().for_each(|folder| to.search(folder));
    true
}

/// Exposes what `pip install --user` installed.
fn user_packages(python: &Path, to: &mut Exposure<'_>) {
    let Some(name) = python.canonicalize().ok().and_then(|real| Some(real.file_name()?.to_owned()))
    else {
        return;
    };
    let base = to.owner.home.join(".local");
    let packages = base.join("lib").join(name).join("site-packages");
    if packages.is_dir() {
        to.read(&packages);
        to.set("PYTHONUSERBASE", base.display());
        if packages.join("pytest").is_dir() {
            to.read(&base.join("bin/pytest"));
            to.search(&base.join("bin"));
        }
    }
}

/// `installed` says whether a sandbox has pytest, should the project want it.
fn tests(checkout: &Checkout<'_>, installed: bool) -> Option<String> {
    let is_test = |file: &&str| {
        let name = file.rsplit('/').next().unwrap_or(file);
        name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    let tests: Vec<_> = checkout.files().filter(is_test).collect();
    let first = tests.first()?;
    let names = |file: &&str, word| checkout.read(file).is_some_and(|text| text.contains(word));
    let wanted = checkout.has("pytest.ini")
        || PYTEST_IS_NAMED_IN.iter().any(|file| names(file, "pytest"))
        || !tests.iter().take(8).any(|file| names(file, "unittest"));
    if wanted {
        // Unittest would find none of pytest's tests, and before Python 3.12 that is a pass.
        return installed.then(|| "python3 -m pytest".into());
    }
    let folder = ["tests", "test"].into_iter().find(|folder| {
        first.starts_with(&format!("{folder}/")) && !checkout.has(&format!("{folder}/__init__.py"))
    });
    Some(match folder {
        Some(folder) => format!("python3 -m unittest discover -s {folder}"),
        None => "python3 -m unittest".into(),
    })
}
