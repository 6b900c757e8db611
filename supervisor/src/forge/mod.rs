//! Issues and pull requests on GitHub, Gitea and Forgejo.
//!
//! The supervisor holds no token and reads no forge's reply. A [`Session`] starts [`client`] as the
//! workspace's owner, gives it orders, and gets back the few plain values in [`job`].

pub mod client;
pub mod job;
mod place;
mod session;

pub use place::Place;
pub use session::Session;
