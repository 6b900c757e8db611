//! Git as the supervisor uses it: the managed repositories, and the sources that they mirror.
//!
//! Root's git touches only managed repositories, and opens no tree or blob there. Whatever involves
//! a user's repository, the network or a key runs as the workspace's owner.

mod checkout;
mod exchange;
mod fetch;
pub mod filters;
mod landing;
mod lfs;
mod lfs_transport;
mod managed;
mod mend;
mod merge_lock;
mod objects;
mod owner;
mod packs;
pub mod program;
mod publishing;
mod source;
mod transport;

pub use checkout::Checkout;
pub use fetch::serve_upload_pack;
pub use landing::Landing;
pub use managed::Managed;
pub use merge_lock::MergeLock;
pub use owner::AsUser;
pub use packs::Packs;
pub use publishing::diagnosed;
pub use source::Source;
pub use transport::Transport;
