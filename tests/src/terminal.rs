//! A real terminal: a tmux server of the test's own, with a shell in it.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Host, Run, binary};

/// 100 columns by 30 rows, with `leasehold` on the PATH. Dropping it hangs up.
pub struct Terminal<'a> {
    host: &'a Host,
    /// Holds the server's socket.
    folder: TempDir,
}

impl<'a> Terminal<'a> {
    pub fn new(host: &'a Host) -> Self {
        let terminal = Self { host, folder: TempDir::new_in(host.folder()).expect("a folder") };
        let bin = terminal.folder.path();
        std::os::unix::fs::symlink(binary(), bin.join("leasehold")).expect("a link");
        let shell = format!("PATH={}:$PATH PS1='host> ' exec bash --norc", bin.display());
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", &shell]).ok();
        terminal.shows("host>");
        terminal
    }

    pub fn tmux(&self, args: &[&str]) -> Command {
        let mut tmux = self.host.program("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("tmux"));
        tmux.args(args).env("HOME", self.folder.path());
        tmux
    }

    /// Types a line, and presses Enter.
    pub fn enter(&self, line: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", line]).ok();
        self.press("Enter")
    }

    /// `key` is as tmux names it, such as `C-c`.
    pub fn press(&self, key: &str) -> &Self {
        self.tmux(&["send-keys", key]).ok();
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]).ok();
        self
    }

    /// What tmux makes of a format, such as `#{pane_title}`.
    pub fn state(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).ok()
    }

    /// With what has scrolled away.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]).ok()
    }

    /// Waits for `text`. What was typed is on the screen too, so it must not hold that.
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.wait(text, |screen| screen.contains(text))
    }

    /// Waits until the host's shell prompts again, and checks the last command's status.
    #[track_caller]
    pub fn exits(&self, status: u8) -> &Self {
        let answers = |screen: &str| screen.matches("\nstatus=").count();
        let before = answers(&self.screen());
        self.wait("a prompt", |screen| screen.trim_end().ends_with("host>"));
        self.enter("echo status=$?");
        self.wait("a status", |screen| {
            answers(screen) > before && screen.trim_end().ends_with("host>")
        });
        let screen = self.screen();
        let last = screen.rsplit("\nstatus=").next().and_then(|rest| rest.lines().next());
        assert_eq!(last.map(str::trim_end), Some(&*status.to_string()), "\n{screen}");
        self
    }

    #[track_caller]
    fn wait(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Self {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return self;
            }
            assert!(start.elapsed() < Duration::from_mins(1), "never shown: {what}\n{screen}");
            thread::sleep(Duration::from_millis(25));
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]).run();
    }
}
