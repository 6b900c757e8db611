//! Running a program, and saying what it printed when it does not do as expected.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A program in the background. Dropping it kills it.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

pub trait Run {
    fn run(&mut self) -> Ran;

    /// Starts it with pipes for all three streams.
    fn start(&mut self) -> Running;

    /// Its stdout, less the last newline. It must succeed.
    #[track_caller]
    fn ok(&mut self) -> String {
        self.run().exits(0).stdout.trim_end_matches('\n').to_owned()
    }
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    fn start(&mut self) -> Running {
        let child =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        Running { stdout: BufReader::new(child.stdout.take().expect("a pipe")), child }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// The error of a `--json` command that must have been refused with `code`, and with a hint.
    #[track_caller]
    pub fn refused(self, code: &str) -> Value {
        assert!(matches!(self.status, Some(1 | 125)) && self.stdout.is_empty(), "{self:?}");
        let printed: Value =
            serde_json::from_str(&self.stderr).unwrap_or_else(|_| panic!("{self:?}"));
        let error = &printed["error"];
        assert_eq!(error["code"], code, "{error}");
        assert!(error["hint"].as_str().is_some_and(|hint| !hint.is_empty()), "{error}");
        error.clone()
    }
}

impl Running {
    /// Waits for its next line of output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        if self.stdout.read_line(&mut line).expect("text") == 0 {
            panic!("it ended early: {:?}", self.finish());
        }
        line.trim_end().to_owned()
    }

    /// Closes its stdin, and waits for it to end.
    pub fn finish(&mut self) -> Ran {
        drop(self.child.stdin.take());
        let stdout = std::io::read_to_string(&mut self.stdout).expect("text");
        let stderr =
            self.child.stderr.take().map(|pipe| std::io::read_to_string(pipe).expect("text"));
        Ran {
            status: self.child.wait().expect("a status").code(),
            stdout,
            stderr: stderr.unwrap_or_default(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Waits for `holds`, for far longer than a loaded machine needs.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_mins(1), "never happened: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
