//! MPI's semantics on untyped memory. The safe API and the C ABI are both thin layers over it.

mod buffer;
mod group;
mod port;

pub use buffer::{Access, Buffer};
pub use group::Group;
pub use port::Port;
