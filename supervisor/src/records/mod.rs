//! What the supervisor remembers. These types are the stored format.

mod accounts;
mod agent;
mod base;
mod checkpoint;
mod configuration;
mod delivery;
mod denial;
mod event;
mod evidence;
mod grant;
mod indexer;
mod outcome;
mod stage;
mod task;
mod workspace;

pub use accounts::*;
pub use agent::*;
pub use base::*;
pub use checkpoint::*;
pub use configuration::*;
pub use delivery::*;
pub use denial::*;
pub use event::*;
pub use evidence::*;
pub use grant::*;
pub use indexer::*;
pub use outcome::*;
pub use stage::*;
pub use task::*;
pub use workspace::*;

/// Seconds since 1970.
pub type Time = u64;

pub fn rfc3339(at: Time) -> String {
    // The library takes no year past 9999.
    let at = std::time::UNIX_EPOCH + std::time::Duration::from_secs(at.min(253_402_300_799));
    humantime::format_rfc3339_seconds(at).to_string()
}

/// A policy's digest, as the record cites it.
pub fn digest_of(policy: &leasehold_policies::Policy) -> crate::names::Digest {
    crate::names::Digest::from_bytes(policy.digest())
}
