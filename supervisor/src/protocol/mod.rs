//! Every request and reply, once. A connection carries one [`Call`], as a line of JSON; then
//! [`Update`]s come back until one is `Done`, and [`Control`]s may go the other way.

mod audit;
mod command;
mod errand;
mod index;
mod job;
mod reply;
mod request;
mod status;
mod upkeep;
mod workspace;

pub use audit::*;
pub use command::*;
pub use errand::*;
pub use index::*;
pub use job::*;
pub use reply::*;
pub use request::*;
pub use status::*;
pub use upkeep::*;
pub use workspace::*;

/// A client and a supervisor talk only if theirs are equal, except to shut down.
pub const VERSION: u32 = 2;
