//! `init`: writes a workspace file and a policy for the checkout that holds the current folder.
//!
//! The only program that it runs is git, as the owner. It finds toolchains by their files' names.

mod checkout;
mod commands;
mod documents;
mod exposure;
mod naming;
mod owner;
mod places;
mod proposal;
mod python;
mod report;
mod runtime;
mod toolchains;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use self::checkout::Checkout;
pub use self::owner::Owner;
use self::proposal::Proposal;
pub use self::report::{can_ask, confirm};
use super::render::Output;
use crate::error::{Cannot, Code, Result};
use crate::state_root::StateRoot;

#[derive(clap::Args)]
pub struct InitArgs {
    /// The workspace's name [default: that of the repository's folder]
    pub name: Option<String>,
    /// The branch on which tasks are based [default: the repository's default branch]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// The shell command that prepares the base for tasks [default: detected]
    #[arg(long, value_name = "CMD", value_parser = command)]
    pub setup: Option<String>,
    /// Detect no setup command
    #[arg(long, conflicts_with = "setup")]
    pub no_setup: bool,
    /// The shell command that must pass before a commit [default: detected]
    #[arg(long, value_name = "CMD", value_parser = command)]
    pub verify: Option<String>,
    /// Print the two files as they would be written now, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    pub yes: bool,
}

/// Returns the workspace file to register, or `None` after a dry run or a declined prompt.
pub fn prepare(root: &StateRoot, args: InitArgs, output: Output) -> Result<Option<PathBuf>> {
    if !rustix::process::geteuid().is_root() {
        return Err(
            Code::Denied.error("only root registers workspaces", "run `sudo leasehold init`")
        );
    }
    let owner = Owner::from_environment()?;
    let top = checkout::top(&owner, &std::env::current_dir().cannot("find the current folder")?)?;
    let repo = naming::like(&top.file_name().unwrap_or_default().to_string_lossy())?;
    let given = args.name.as_deref().map(str::parse).transpose()?;
    let name = naming::workspace(root, given, &repo, &top)?;
    let folder = naming::folder(root, &name);
    let (file, policy) = (folder.join(naming::WORKSPACE_FILE), folder.join(documents::POLICY_FILE));
    let tell = |label, text: String| (!output.json).then(|| report::row(label, text));
    let how = format!("edit them as root, then run `sudo leasehold workspace update {name}`");

    if file.exists() && policy.exists() && !args.dry_run {
        tell("kept", format!("the files in {}: {how}", folder.display()));
        if args.base.is_some() || args.setup.is_some() || args.verify.is_some() || args.no_setup {
            tell("note", "the options change nothing in files that exist".into());
        }
        return Ok(Some(file));
    }

    let checkout = Checkout::open(&owner, top, args.base.clone())?;
    let proposal = Proposal::new((name, repo), &owner, checkout, &args)?;
    let files =
        [(policy, documents::policy(&proposal)), (file.clone(), documents::workspace(&proposal))];
    let ask = !args.yes && !args.dry_run && report::can_ask();
    if ask || !output.json {
        report::show(&proposal);
    }
    if args.dry_run {
        report::print(&files, output.json);
        return Ok(None);
    }
    if ask && !confirm("Register this workspace?", true)? {
        tell("note", "nothing was written".into());
        return Ok(None);
    }
    for (path, text) in &files {
        let is_new = !path.exists();
        if is_new {
            create(&folder, path, text).cannot(format_args!("write {}", path.display()))?;
        }
        tell(if is_new { "wrote" } else { "kept" }, path.display().to_string());
    }
    tell("to change", how);
    Ok(Some(file))
}

/// The file appears whole or not at all, as a later run keeps whatever it finds.
fn create(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    let draft = path.with_extension(format!("{}.new", std::process::id()));
    let written = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)
        .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
        .and_then(|()| fs::hard_link(&draft, path));
    written.and(fs::remove_file(&draft))
}

fn command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give a shell command") } else { Ok(text.to_owned()) }
}
