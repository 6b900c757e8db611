//! What the end-to-end tests and the benchmark share: the real binary, on a state root of its own,
//! with real git repositories. All of it needs root, and fails without.

mod disk;
mod downloads;
mod gates;
mod host;
mod mcp;
pub mod model;
pub mod record;
mod repo;
mod run;
mod terminal;
mod user;

pub use disk::LoopDisk;
pub use downloads::downloaded;
pub use gates::Gates;
pub use host::{Host, binary};
pub use mcp::Mcp;
pub use repo::{Repo, git};
pub use run::{Ran, Run, Running, eventually};
pub use terminal::Terminal;
pub use user::User;
