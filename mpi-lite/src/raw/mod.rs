//! MPI's semantics on untyped memory. The safe API and the C ABI are both thin layers over it.

mod buffer;
mod cartesian;
pub mod collective;
mod datatype;
mod group;
mod info;
mod op;
mod port;

pub use buffer::{Access, Buffer};
pub use cartesian::{Axis, Cartesian, balance_dimensions};
pub use datatype::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, SubarrayAxis};
pub use group::{Group, Likeness};
pub use info::Info;
pub use op::{Kernel, Op, Operator, Reduction};
pub use port::Port;
