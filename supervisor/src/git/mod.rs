//! Git as the supervisor uses it: the managed repositories, and the sources that they mirror.
//! Nothing here opens a tree or blob that an agent wrote, or an agent's git directory.

mod managed;
pub mod program;
mod source;

pub use managed::Managed;
pub use source::{Source, serve_upload_pack};
