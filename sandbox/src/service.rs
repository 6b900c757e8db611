//! Confining a process that serves a sandbox from outside, and so keeps the host's network.

use std::io;

use rustix::fs::{Mode, OFlags, open};
use rustix::process::{
    Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit, setsid,
};

use crate::Error;
use crate::error::Step;
use crate::init::privileges;
use crate::init::ruleset::Ruleset;
use crate::seccomp::Filters;

/// Makes this process, which is root and has one thread, run as `uid` with no capabilities, under
/// a sandbox's seccomp filters. It can then allocate `memory` bytes, and read the files at or
/// beneath those of `readable` that exist. It can write and execute no file, cannot be traced, and
/// dies with the thread that started it.
pub fn confine_service(uid: u32, readable: &[&str], memory: u64) -> Result<(), Error> {
    require_one_thread()?;
    setsid().step("leave the terminal")?;
    let mut ruleset = Ruleset::new()?;
    let locate = |path: &&str| open(*path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    readable.iter().filter_map(locate).try_for_each(|path| ruleset.allow_reading_files(path))?;
    setrlimit(Resource::Data, Rlimit { current: Some(memory), maximum: Some(memory) })
        .step("limit memory")?;
    privileges::narrow()?;
    privileges::drop_to(uid, false)?;
    // A change of uid clears this, so it comes after.
    set_parent_process_death_signal(Some(Signal::KILL)).step("tie the service to its parent")?;
    ruleset.enforce()?;
    let filters = Filters::compile().step("compile the seccomp filters")?;
    filters
        .install_in_launcher()
        .and_then(|()| filters.install_in_init())
        .step("install a seccomp filter")
}

/// Credentials, Landlock and seccomp are each thread's own, and a fork copies only one.
pub(crate) fn require_one_thread() -> Result<(), Error> {
    match std::fs::read_dir("/proc/self/task").step("count threads")?.count() {
        1 => Ok(()),
        _ => Err(Error::new("confine this process", io::Error::other("it has started threads"))),
    }
}
