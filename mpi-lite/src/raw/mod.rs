//! MPI's semantics on untyped memory. The safe API and the C ABI are both thin layers over it.

mod buffered;
mod cartesian;
pub mod collective;
mod communicator;
mod completion;
mod construct;
mod datatype;
mod disconnect;
mod exchange;
mod finalize;
mod generalized;
mod graph;
mod group;
mod history;
mod op;
mod p2p;
mod persistent;
pub(crate) mod placement;
mod profile;
mod sides;
mod tiling;
mod topology;
pub mod window;

pub use buffered::SendBuffer;
pub use cartesian::{Axis, Cartesian, balance_dimensions};
pub use communicator::Communicator;
pub use completion::Patience;
pub use datatype::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, Run, SubarrayAxis};
pub use generalized::{Cleanup, Generalized};
pub use graph::{Adjacency, Edge, Graph, Neighbour};
pub use group::{Group, Likeness};
pub(crate) use op::UserFunction;
pub use op::{Op, Operator, Reduction};
pub use p2p::{Claimed, SendMode, SignedTag};
pub use persistent::Persistent;
pub use topology::Topology;
pub use window::Window;

pub use mpi_lite_profile::Span;

pub use crate::buffer::{Access, Buffer, Plain};
pub use crate::collective_kind::Collective;
pub use crate::engine::{ANY_SOURCE, ANY_TAG, Context, Outcome, PROC_NULL, RequestId, Status};
pub use crate::runtime::{Locked, Runtime, SharedMemory, Waiter};
pub use crate::signature::Signature;
