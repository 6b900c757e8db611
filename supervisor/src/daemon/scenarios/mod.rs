//! The promises of a task's life, and all that depends on time. Each scenario has a supervisor in
//! this process, with a manual clock, on the real kernel and git.

mod cgroup;
mod damage;
mod merges;
mod restarts;
mod slots;
mod steps;
mod supervisor;
mod syncs;
mod time;
mod turns;
mod world;

pub use self::steps::*;
pub use self::supervisor::Supervisor;
pub use self::world::World;
use crate::error::Code;
use crate::protocol::Request;
use crate::records::Stage::*;
