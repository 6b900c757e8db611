//! Running the `git` program.

use std::io::Write;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::thread;

use leasehold_sandbox::first_readable;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::cancel;
use crate::error::{Cannot, Error, Result};

/// Git with no configuration and no environment but what the caller adds.
pub fn bare() -> Command {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    git.env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_ATTR_NOSYSTEM", "1");
    git
}

/// Of what `git version` has said.
pub fn is_at_least(said: &str, oldest: [u32; 2]) -> bool {
    said.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok()).ge(oldest)
}

pub trait Run {
    /// Runs to the end with `input`, and returns the output. A failure carries git's own words.
    fn feed(&mut self, input: &[u8]) -> Result<Vec<u8>>;

    /// The output, as trimmed text.
    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.feed(b"")?).trim().to_owned())
    }
}

impl Run for Command {
    fn feed(&mut self, input: &[u8]) -> Result<Vec<u8>> {
        let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
        let child = self.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.cannot("run git").map_err(|error| error.with_hint("install git under /usr"))?;
        let output = thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take() {
                // If git stops reading, its status says why.
                thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
            }
            if let Some(client) = cancel::client() {
                let pid = Pid::from_child(&child);
                let process = pidfd_open(pid, PidfdFlags::empty())?;
                thread::Builder::new().spawn_scoped(scope, move || {
                    // The supervisor's gits lead their own groups, with whatever they have started.
                    if matches!(
                        first_readable(&[process.as_fd(), client.as_fd()], None),
                        Ok(Some(1))
                    ) {
                        let _ = kill_process_group(pid, Signal::TERM);
                    }
                })?;
            }
            child.wait_with_output()
        });
        let output = output.cannot("wait for git")?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = said
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with("warning: "))
            .take(6)
            .collect();
        let said = if lines.is_empty() { output.status.to_string() } else { lines.join("\n") };
        Err(Error::failed(format_args!("git: {}", said.trim_start_matches("fatal: "))))
    }
}
