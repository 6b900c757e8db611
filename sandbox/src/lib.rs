//! Confined Linux process trees that can be fenced.
//!
//! A [`Spec`] goes in and a [`Sandbox`] comes out: new mount, PID, network, IPC, UTS and cgroup
//! namespaces, a root that holds only what the spec lists, Landlock, seccomp, an unprivileged uid
//! and cgroup limits. [`Sandbox::fence`] ends it and has the kernel prove that it can write no
//! more. Nothing here is best effort: what the host cannot enforce is an [`Error`].
//!
//! The caller must be root, on Linux 6.1 or later. `examples/confine.rs` is a whole program.
//!
//! ```text
//! caller ── Launcher ──> launcher process ── clone3 ──> init (pid 1) ──> command
//!    └───────────── Sandbox: spec, mounts, signals, reports ───┘
//! ```

#![warn(missing_docs)]

mod cgroup;
mod channel;
mod error;
mod fence;
mod idmap;
mod init;
mod launcher;
mod message;
mod mount;
mod namespace;
mod network;
mod overlay;
mod sandbox;
mod seccomp;
mod service;
mod shelf;
mod spec;
#[allow(unsafe_code)]
mod sys;

pub use cgroup::{Cgroups, Hierarchies, Processes};
pub use channel::{Channel, Received};
pub use error::Error;
pub use fence::{Fenced, Unconfirmed};
pub use idmap::IdMap;
pub use launcher::{Launcher, serve_launches};
pub use mount::{Access, Mount, descriptor_path};
pub use network::Network;
pub use overlay::{Overlay, Upper, prove_unused};
pub use sandbox::{Enforcement, Exit, Limit, Sandbox, Vacant, first_readable};
pub use service::confine_service;
pub use shelf::{Shelf, Shelved};
pub use spec::{Entry, Limits, Spec, Stream, WindowSize};
pub use sys::{
    MIN_LANDLOCK_ABI, btrfs_uuid, is_ignored, landlock_abi, let_finish, peer_groups, run_as,
    stop_inheriting_descriptors,
};
