//! Printing a patch for review.

use std::path::Path;

use super::capture;
use super::job::{Diff, DiffTarget};
use super::objects::{GIT_DIR, Objects};
use crate::error::{Cannot, Error, Result};
use crate::records::Notice;

pub fn run(objects: &Objects, job: &Diff) -> Result<Vec<Notice>> {
    let (to, notices) = match &job.to {
        DiffTarget::Tree(tree) => (tree.oid()?, Vec::new()),
        DiffTarget::Live(live) => {
            capture::working_tree(objects, live).and_then(|live| objects.pack().map(|()| live))?
        }
    };
    let mut git = objects.git(&["core.bare=true"]);
    git.current_dir(Path::new(GIT_DIR)).args(["diff-tree", "-r", "--patch", "--find-renames"]);
    git.args([format!("--src-prefix=a/{}", job.prefix), format!("--dst-prefix=b/{}", job.prefix)]);
    git.args(job.binary.then_some("--binary")).args([job.from.to_string(), to.to_string()]);
    // Git's detection of renames leaves the prefix off the names that it prints.
    git.args((!job.prefix.is_empty()).then_some("--no-renames"));
    let output = git.stdout(std::io::stdout()).output().cannot("run git")?;
    if !output.status.success() {
        return Err(Error::failed(format_args!(
            "git: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(notices)
}
