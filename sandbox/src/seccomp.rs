//! System calls that a sandbox may not make.
//!
//! Compiling a filter costs the kernel time, so the launcher installs all that it can live with
//! itself, once, and every init inherits it. What needs a capability is not listed: there is none.

use std::collections::BTreeMap;
use std::io;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

type Rules = Vec<(libc::c_long, Vec<SeccompRule>)>;

/// Linux 6.6 added `fchmodat2`, with this number on every architecture.
const SYS_FCHMODAT2: libc::c_long = 452;

/// The compiled filters.
pub(crate) struct Filters {
    inherited: [BpfProgram; 2],
    clone3: BpfProgram,
    setuid_files: [BpfProgram; 2],
}

impl Filters {
    pub fn compile() -> io::Result<Self> {
        let compile = || {
            Ok::<_, BackendError>(Self {
                inherited: [
                    filter(dangerous()?, libc::EPERM)?,
                    filter(socket_families()?, libc::EAFNOSUPPORT)?,
                ],
                // seccomp cannot read arguments that are in a struct. On ENOSYS, callers fall back
                // to the older call, whose arguments it can.
                clone3: filter(always(&[libc::SYS_clone3]), libc::ENOSYS)?,
                setuid_files: [
                    filter(setuid_modes()?, libc::EPERM)?,
                    filter(always(&[libc::SYS_openat2]), libc::ENOSYS)?,
                ],
            })
        };
        compile().map_err(io::Error::other)
    }

    pub fn install_in_launcher(&self) -> io::Result<()> {
        self.inherited.iter().try_for_each(install)
    }

    pub fn install_in_init(&self) -> io::Result<()> {
        install(&self.clone3)
    }

    /// Through a writable idmapped mount, a setuid file would be its host owner's.
    pub fn forbid_setuid_files(&self) -> io::Result<()> {
        self.setuid_files.iter().try_for_each(install)
    }
}

fn dangerous() -> Result<Rules, BackendError> {
    let mut rules = always(&[
        // io_uring does I/O that seccomp never sees, and holds files past its process.
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
        // Keyrings and the kernel's log have no namespace.
        libc::SYS_add_key,
        libc::SYS_keyctl,
        libc::SYS_request_key,
        libc::SYS_syslog,
        // Large parts of the kernel that ordinary programs do not use, and exploits do.
        libc::SYS_bpf,
        libc::SYS_perf_event_open,
        libc::SYS_userfaultfd,
        // With CAP_DAC_READ_SEARCH this would reach files outside the root.
        libc::SYS_open_by_handle_at,
        libc::SYS_setns,
    ]);
    // In a new namespace a process could hold a copy of a mount, which the fence would not see.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        rules.push((call, any_bit(0, &[libc::CLONE_NEWUSER as u64, libc::CLONE_NEWNS as u64])?));
    }
    Ok(rules)
}

/// Every family but Unix, IP and route netlink. Some, such as vsock, have no namespace.
fn socket_families() -> Result<Rules, BackendError> {
    let allowed = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family =
        allowed.iter().map(|&family| argument(0, Ne, family as u64)).collect::<Result<_, _>>()?;
    let other_netlink = vec![
        argument(0, Eq, libc::AF_NETLINK as u64)?,
        argument(2, Ne, libc::NETLINK_ROUTE as u64)?,
    ];
    let rules = vec![SeccompRule::new(other_family)?, SeccompRule::new(other_netlink)?];
    Ok(vec![(libc::SYS_socket, rules.clone()), (libc::SYS_socketpair, rules)])
}

/// Every call that gives a file a mode, with the place of that argument.
fn setuid_modes() -> Result<Rules, BackendError> {
    let mut calls = vec![
        (libc::SYS_fchmod, 1),
        (libc::SYS_fchmodat, 2),
        (SYS_FCHMODAT2, 2),
        (libc::SYS_openat, 3),
        (libc::SYS_mknodat, 2),
    ];
    #[cfg(target_arch = "x86_64")]
    calls.extend([
        (libc::SYS_chmod, 1),
        (libc::SYS_open, 2),
        (libc::SYS_creat, 1),
        (libc::SYS_mknod, 1),
    ]);
    let bits = [libc::S_ISUID.into(), libc::S_ISGID.into()];
    calls.into_iter().map(|(call, mode)| Ok((call, any_bit(mode, &bits)?))).collect()
}

fn always(calls: &[libc::c_long]) -> Rules {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

fn any_bit(index: u8, bits: &[u64]) -> Result<Vec<SeccompRule>, BackendError> {
    bits.iter().map(|&bit| SeccompRule::new(vec![argument(index, MaskedEq(bit), bit)?])).collect()
}

fn argument(index: u8, test: SeccompCmpOp, value: u64) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value)
}

/// Fails the calls that match with `errno`. A call of another architecture kills its process.
fn filter(rules: Rules, errno: i32) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<_, _> = rules.into_iter().collect();
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI counts as the same architecture, and offers each call under a second number.
        const X32: libc::c_long = 1 << 30;
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(errno as u32),
        architecture,
    )?
    .try_into()
}

/// Also sets `no_new_privs`.
fn install(program: &BpfProgram) -> io::Result<()> {
    seccompiler::apply_filter(program).map_err(io::Error::other)
}
