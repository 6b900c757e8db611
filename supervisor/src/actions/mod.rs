//! What the supervisor does, one file for each action or small family.
//!
//! An action reads as its rule: take the task's turn, ask `rules`, act, record. Actions block, so
//! each runs on a thread of its own.

pub mod approve;
mod attend;
mod attest;
pub mod audit;
pub mod backup;
mod bases;
mod caller;
pub mod chores;
pub mod cleanup;
pub mod comment;
pub mod commit;
mod context;
mod desk;
pub mod diff;
pub mod doctor;
pub mod events;
pub mod exec;
mod following;
pub mod freeze;
pub mod fsck;
pub mod grants;
pub mod index;
mod intents;
mod issues;
pub mod job;
mod landed;
mod launch;
mod layers;
pub mod lease;
mod live;
pub mod login;
pub mod merge;
mod merge_pulls;
pub mod prepare;
pub mod promote;
mod proposal;
pub mod publish;
pub mod pulls;
mod queue;
mod rebuild;
pub mod recover;
pub mod release;
mod remotes;
mod repack;
pub mod review;
pub mod rounds;
pub mod run;
mod setup;
pub mod shelve;
mod spec;
pub mod status;
pub mod sync;
pub mod task_new;
mod theirs;
pub mod trust;
mod turn;
mod verdict;
pub mod verify;
pub mod wishes;
pub mod workspace;

pub use caller::Caller;
pub use context::{Clock, Context, Registered};

use crate::error::{Cannot, Result};

fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .cannot("draw a random number")?;
    Ok(u64::from_ne_bytes(bytes))
}
