//! MPI's semantics on untyped memory. The safe API and the C ABI are both thin layers over it.

mod buffer;
mod datatype;
mod group;
mod info;
mod op;
mod port;

pub use buffer::{Access, Buffer};
pub use datatype::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, SubarrayAxis};
pub use group::Group;
pub use info::Info;
pub use op::{Kernel, Op, Operator, Reduction};
pub use port::Port;
