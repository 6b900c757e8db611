//! What the supervisor does, one file for each action or small family.
//!
//! An action reads as its rule: take the task's turn, ask `rules`, act, record. Actions block, so
//! each runs on a thread of its own.

pub mod approve;
mod caller;
pub mod commit;
mod context;
pub mod diff;
pub mod doctor;
pub mod exec;
pub mod freeze;
pub mod recover;
pub mod review;
pub mod run;
pub mod status;
pub mod task_new;
mod turn;
pub mod workspace;

pub use caller::Caller;
pub use context::{Context, Registered};
