//! What the supervisor does, one file for each action or small family.
//!
//! An action reads as its rule: take the task's turn, ask `rules`, act, record. Actions block, so
//! each runs on a thread of its own.

pub mod approve;
mod bases;
mod caller;
pub mod cleanup;
pub mod commit;
mod context;
pub mod diff;
pub mod doctor;
pub mod exec;
pub mod freeze;
pub mod lease;
pub mod promote;
pub mod publish;
pub mod recover;
pub mod review;
pub mod run;
mod setup;
pub mod status;
pub mod task_new;
pub mod trust;
mod turn;
pub mod workspace;

pub use caller::Caller;
pub use context::{Context, Registered};

use crate::error::{Cannot, Result};

fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .cannot("draw a random number")?;
    Ok(u64::from_ne_bytes(bytes))
}
