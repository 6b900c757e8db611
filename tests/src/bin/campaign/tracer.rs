//! Stopping the supervisor at a chosen step, from outside, so that it needs no switch of its own.

use std::collections::HashMap;
use std::fs;

use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// The calls by which a file gets its name, or a git is found to have ended.
const STEPS: &[(libc::c_long, &str)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, "a rename"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, "a link"),
    (libc::SYS_renameat, "a rename"),
    (libc::SYS_renameat2, "a rename"),
    (libc::SYS_linkat, "a link"),
    (libc::SYS_wait4, "the end of a git"),
];

#[derive(Default)]
struct Thread {
    /// The call that it has entered. It stops again on the way out.
    within: Option<String>,
    is_in_transaction: bool,
}

/// Traces every thread of `supervisor` until it dies. Calls `attached` first, and then `at` just
/// before each step and just after each transaction. Some step, or the reply, follows each step.
pub fn trace(supervisor: i32, attached: impl FnOnce(), mut at: impl FnMut(&str)) {
    let mut threads = HashMap::<Pid, Thread>::new();
    let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACECLONE;
    // A thread that is started meanwhile is traced already, or is in the next listing.
    for _ in 0..2 {
        for entry in fs::read_dir(format!("/proc/{supervisor}/task")).expect("a process").flatten()
        {
            let thread = Pid::from_raw(entry.file_name().to_string_lossy().parse().expect("an id"));
            if ptrace::seize(thread, options).and_then(|()| ptrace::interrupt(thread)).is_ok() {
                threads.insert(thread, Thread::default());
            }
        }
    }
    assert!(!threads.is_empty(), "this host allows no tracing");
    attached();
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)) {
        let (thread, signal) = match status {
            WaitStatus::PtraceSyscall(thread) => {
                threads.entry(thread).or_default().stop(thread).into_iter().for_each(&mut at);
                (thread, None)
            }
            WaitStatus::PtraceEvent(thread, ..) => (thread, None),
            WaitStatus::Stopped(thread, signal) => (thread, Some(signal)),
            _ => continue,
        };
        // It fails once the supervisor is killed.
        let _ = ptrace::syscall(thread, signal);
    }
}

impl Thread {
    /// The step that this stop is at, if any.
    fn stop(&mut self, thread: Pid) -> Option<&'static str> {
        let line = fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
        if self.within.take().as_ref() == Some(&line) {
            return None;
        }
        let mut words = self.within.insert(line).split(' ');
        let number: libc::c_long = words.next()?.parse().ok()?;
        let first = u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok()?;
        let is_log = || {
            fs::read_link(format!("/proc/{thread}/fd/{first}"))
                .is_ok_and(|file| file.ends_with("leasehold.db-wal"))
        };
        let writes_log = number == libc::SYS_pwrite64 && is_log();
        match (std::mem::replace(&mut self.is_in_transaction, writes_log), writes_log) {
            (false, true) => Some("a transaction"),
            (true, false) => Some("the end of a transaction"),
            _ => STEPS.iter().find(|(call, _)| *call == number).map(|(_, step)| *step),
        }
    }
}
