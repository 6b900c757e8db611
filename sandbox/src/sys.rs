//! The system calls that no library wraps safely. All of the project's `unsafe` is here.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{self, Gid, Pid, Uid};
use rustix::thread;

/// The Landlock ABI of Linux 6.1, the oldest that sandboxes accept.
pub const MIN_LANDLOCK_ABI: u32 = 2;

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// `struct clone_args` of `linux/sched.h`.
#[derive(Default)]
#[repr(C)]
struct CloneArgs {
    flags: u64,
    pidfd: u64,
    child_tid: u64,
    parent_tid: u64,
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls: u64,
    set_tid: u64,
    set_tid_size: u64,
    cgroup: u64,
}

/// Runs `child` in a copy of this process, in new namespaces and in `cgroup`, then ends the copy.
///
/// Only the launcher calls this, after it has checked that it has one thread.
pub(crate) fn clone_sandbox(cgroup: BorrowedFd<'_>, child: impl FnOnce()) -> io::Result<()> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let namespaces = libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS;
    let args = CloneArgs {
        flags: namespaces as u64 | CLONE_INTO_CGROUP,
        exit_signal: libc::SIGCHLD as u64,
        cgroup: cgroup.as_raw_fd() as u64,
        ..CloneArgs::default()
    };
    // SAFETY: `args` is a valid `clone_args` that shares neither memory nor a stack, so this is a
    // fork. The caller has one thread, so the child holds no lock that another thread took.
    if check(unsafe { libc::syscall(libc::SYS_clone3, &args, size_of::<CloneArgs>()) })? == 0 {
        child();
        // SAFETY: `_exit` takes no pointers, and skips the exit handlers that are the parent's.
        unsafe { libc::_exit(0) }
    }
    Ok(())
}

/// Starts a child that sleeps in a new user namespace until it is killed.
pub(crate) fn clone_user_namespace() -> io::Result<Pid> {
    let args = CloneArgs {
        flags: libc::CLONE_NEWUSER as u64,
        exit_signal: libc::SIGCHLD as u64,
        ..CloneArgs::default()
    };
    // SAFETY: a fork, as above. The caller may have threads, so the child makes bare system calls
    // only: it neither allocates nor returns.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone3, &args, size_of::<CloneArgs>()) })?;
    Pid::from_raw(pid as i32).map_or_else(sleep_forever, Ok)
}

fn sleep_forever<T>() -> T {
    let _ = process::set_parent_process_death_signal(Some(process::Signal::KILL));
    loop {
        rustix::event::pause();
    }
}

/// Changes the attributes of the mount at `at` and of every mount beneath it, or of none.
pub(crate) fn set_mount_attributes(
    at: BorrowedFd<'_>,
    attributes: &libc::mount_attr,
) -> io::Result<()> {
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of::<libc::mount_attr>();
    // SAFETY: the path is a C string, and `attributes` is valid for `size` bytes. Both are only read.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            at.as_raw_fd(),
            c"".as_ptr(),
            flags,
            attributes,
            size,
        )
    };
    check(result).map(drop)
}

/// Brings up `lo` in this network namespace.
pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[0] = b'l' as libc::c_char;
    ifr_name[1] = b'o' as libc::c_char;
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, and `request` is one.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }.into())
        .map(drop)
}

/// The Landlock ABI version of this kernel. Fails where Landlock is missing or switched off.
pub fn landlock_abi() -> io::Result<u32> {
    const CREATE_RULESET_VERSION: u32 = 1;
    let none = std::ptr::null::<u8>();
    // SAFETY: with this flag the call takes a null ruleset, and touches no memory.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, none, 0, CREATE_RULESET_VERSION)
    };
    check(abi).map(|abi| abi as u32)
}

/// Marks every descriptor but stdio close-on-exec, so that no child inherits what this process did.
pub fn stop_inheriting_descriptors() -> io::Result<()> {
    // SAFETY: with CLOSE_RANGE_CLOEXEC nothing is closed, so no owner loses its descriptor.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Whether this process ignores the signal, as it does `SIGHUP` under `nohup`.
pub fn is_ignored(number: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with a null new action this only writes the current one to `action`.
    let read = unsafe { libc::sigaction(number, std::ptr::null(), &mut action) };
    read == 0 && action.sa_sigaction == libc::SIG_IGN
}

/// Gives `which` its default action, or ignores it.
pub(crate) fn set_ignored(which: Signal, ignored: bool) -> nix::Result<()> {
    // SAFETY: neither disposition runs code of ours in a signal handler.
    unsafe { signal(which, if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl }) }
        .map(drop)
}

/// With those that the C library keeps for itself, and that its `posix_spawn` would leave ignored.
pub(crate) fn every_signal() -> SigSet {
    // SAFETY: a `sigset_t` is an array of integers, for which any bits are valid.
    let every = unsafe {
        std::mem::transmute::<[u8; _], libc::sigset_t>([u8::MAX; size_of::<libc::sigset_t>()])
    };
    // SAFETY: all of it is initialised.
    unsafe { SigSet::from_sigset_t_unchecked(every) }
}

/// Has `command` run as this user, unconfined, and get `SIGTERM` when the thread that spawns it
/// ends, also by `kill -9`. On that signal git removes its lock files.
pub fn run_as(command: &mut Command, uid: u32, gid: u32, groups: &[u32]) {
    let (uid, gid) = (Uid::from_raw_unchecked(uid), Gid::from_raw_unchecked(gid));
    let groups: Vec<_> = groups.iter().copied().map(Gid::from_raw_unchecked).collect();
    let change = move || {
        // Else it could read, and type into, the terminal in which root started this program.
        process::setsid()?;
        thread::set_thread_groups(&groups)?;
        thread::set_thread_gid(gid)?;
        thread::set_thread_uid(uid)?;
        // A change of uid clears this, so it comes after.
        Ok(process::set_parent_process_death_signal(Some(process::Signal::TERM))?)
    };
    // SAFETY: `change` makes five system calls and allocates nothing, as code after a fork must.
    unsafe { command.pre_exec(change) };
}

/// After [`run_as`]: lets `command` finish, whatever becomes of this process.
pub fn let_finish(command: &mut Command) {
    // SAFETY: this makes one system call and allocates nothing, as code after a fork must.
    unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(None)?)) };
}

/// The supplementary groups that the process at the other end of `socket` had when it connected.
pub fn peer_groups(socket: BorrowedFd<'_>) -> io::Result<Vec<u32>> {
    let mut groups = vec![0u32; 64];
    loop {
        let mut bytes = size_of_val(&groups[..]) as libc::socklen_t;
        let (fd, into) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `bytes` bytes, which is the size of `groups`.
        let result = unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, into, &mut bytes)
        };
        let result = check(result.into());
        // Either way, `bytes` is now the size of the whole list.
        groups.resize(bytes as usize / size_of::<u32>(), 0);
        if !result.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::ERANGE)) {
            return result.map(|_| groups);
        }
    }
}

/// The UUID of the btrfs filesystem that holds `file`.
pub fn btrfs_uuid(file: BorrowedFd<'_>) -> io::Result<u128> {
    // `struct btrfs_ioctl_fs_info_args` of `linux/btrfs.h`, whose second 16 bytes are the UUID.
    type Info = [[u8; 16]; 64];
    let mut info: Info = [[0; 16]; 64];
    // SAFETY: `BTRFS_IOC_FS_INFO` reads and writes that struct alone, and `info` has its size.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::_IOR::<Info>(0x94, 31), &mut info) };
    check(result.into()).map(|_| u128::from_be_bytes(info[1]))
}
