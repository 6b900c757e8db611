//! Showing what `init` is about to do, and asking whether to.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::proposal::Proposal;
use crate::cli::text::NOTE;
use crate::cli::text::line;
use crate::error::{Cannot, Result};

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// One line on stderr. Stdout is for the workspace, once it is registered.
pub fn row(label: &str, text: impl Display) {
    let (style, text) = (NOTE.bold(), line(&text.to_string()));
    let _ = writeln!(anstream::stderr(), "{style}{label:>10}{style:#}  {text}");
}

pub fn show(Proposal { name, checkout, setup, verify, exposure, .. }: &Proposal<'_>) {
    row("workspace", name);
    row("repository", checkout.path.display());
    row("base", &checkout.base);
    checkout.submodules.iter().for_each(|path| row("submodule", path));
    row("owner", &exposure.owner.name);
    row("setup", setup.as_deref().unwrap_or("(none)"));
    row("verify", verify.as_deref().unwrap_or("(none)"));
    row("reads", "the system's programs and libraries");
    for (label, paths) in
        [("reads", &exposure.read), ("copies", &exposure.copy), ("hides", &exposure.deny)]
    {
        paths.iter().for_each(|path| row(label, path.display()));
    }
    exposure.notes.iter().for_each(|note| row("note", note));
}

/// `usually` is the answer that Enter alone gives.
pub fn confirm(question: &str, usually: bool) -> Result<bool> {
    let _ = write!(io::stderr(), "{question} {} ", if usually { "[Y/n]" } else { "[y/N]" });
    let mut answer = String::new();
    let read = io::stdin().read_line(&mut answer).cannot("read the answer")?;
    let answer = answer.trim().to_lowercase();
    Ok(read > 0 && (answer == "y" || answer == "yes" || answer.is_empty() && usually))
}

/// Prints each file's path and text.
pub fn print(files: &[(PathBuf, String)], json: bool) {
    let mut stdout = io::stdout();
    if json {
        let file = |(path, text): &(PathBuf, _)| serde_json::json!({"path": path.to_string_lossy(), "text": text});
        let files: Vec<_> = files.iter().map(file).collect();
        let _ = writeln!(stdout, "{}", serde_json::json!({"files": files}));
        return;
    }
    for (path, text) in files {
        let lines: Vec<_> = text.lines().map(line).collect();
        let _ = writeln!(stdout, "\n# {}\n{}", line(&path.to_string_lossy()), lines.join("\n"));
    }
}
