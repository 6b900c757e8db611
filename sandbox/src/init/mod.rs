//! Process 1 of a sandbox: builds it, gives up its privileges, then runs the command.

mod command;
pub(crate) mod privileges;
pub(crate) mod root;
pub(crate) mod ruleset;
mod spawn;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use rustix::process::{
    PidfdFlags, Signal, chdir, getpid, pidfd_open, set_parent_process_death_signal, umask,
};

use crate::error::Step;
use crate::message::{Instruction, Report};
use crate::seccomp::Filters;
use crate::{Channel, Error, network, sys};

/// When this returns init exits, and the kernel kills every other process of the sandbox.
pub(crate) fn run(channel: &Channel, v1_cgroups: Vec<OwnedFd>, filters: &Filters) {
    let report = live(channel, v1_cgroups, filters).unwrap_or_else(Report::Failed);
    let _ = channel.send(&report, &[]);
}

fn live(channel: &Channel, v1_cgroups: Vec<OwnedFd>, filters: &Filters) -> Result<Report, Error> {
    // First all that needs no spec, while the caller is still making one.
    for tasks in v1_cgroups {
        rustix::io::write(tasks, b"0").step("join a cgroup")?;
    }
    // Only now, so that the namespace's root is the sandbox's own group in every hierarchy.
    unshare(CloneFlags::CLONE_NEWCGROUP).step("create the cgroup namespace")?;
    rustix::system::sethostname(b"leasehold").step("set the host name")?;
    sys::raise_loopback().step("bring up the loopback interface")?;
    filters.install_in_init().step("install a seccomp filter")?;
    let mut ruleset = ruleset::Ruleset::new()?;
    root::build_skeleton(&mut ruleset)?;

    // The fence needs the mount namespace after its last process is gone, so hand it over before
    // anything is writable.
    {
        let pidfd = pidfd_open(getpid(), PidfdFlags::empty()).step("open init's pidfd")?;
        let namespace = File::open("/proc/self/ns/mnt").step("open the mount namespace")?;
        channel.send(&Report::Ready, &[pidfd.as_fd(), namespace.as_fd()]).step("report")?;
    }

    let (mut writes_as_another, mut handles) = (false, Vec::new());
    let (plan, fds) = loop {
        let (instruction, fds) = channel.receive().step("receive the spec")?;
        let (layout, plan) = match instruction {
            Instruction::Listen(addresses) => {
                handles = addresses.iter().map(network::listen).collect::<Result<_, _>>()?;
                continue;
            }
            Instruction::Place(layout) => (layout, None),
            Instruction::Run(layout, plan) => (layout, Some(plan)),
        };
        let mut fds = fds.into_iter();
        root::fill(&layout, &mut fds, |beneath, access| ruleset.allow(beneath, access))?;
        writes_as_another |= layout.writes_as_another;
        if let Some(plan) = plan {
            break (plan, fds);
        }
    };
    umask(0o022.into());

    // While still root: an earlier command may have left this folder with mode 000.
    chdir(&plan.cwd).step(format_args!("enter {}", plan.cwd.display()))?;

    privileges::drop_to(plan.uid, plan.read_any_mode)?;
    // A change of uid clears this, so it comes after. If the launcher died just now, the caller
    // still holds the sandbox; if the caller died, the channel says so.
    set_parent_process_death_signal(Some(Signal::KILL)).step("tie init to the launcher")?;
    let landlock_abi = ruleset.enforce()?;
    if writes_as_another {
        filters.forbid_setuid_files().step("install a seccomp filter")?;
    }

    let (command, its_handles) = command::Running::start(plan, fds)?;
    let listeners = handles.len();
    handles.extend(its_handles);
    channel
        .send(
            &Report::Started { landlock_abi, listeners },
            &handles.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        )
        .step("report")?;
    drop(handles);
    command.supervise(channel).map(Report::Exited).step("supervise the command")
}
