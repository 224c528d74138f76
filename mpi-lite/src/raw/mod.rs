//! MPI's semantics on untyped memory. The safe API and the C ABI are both thin layers over it.

mod buffer;
mod buffered;
mod cartesian;
mod channel;
pub mod collective;
mod communicator;
mod completion;
mod construct;
mod datatype;
mod exchange;
mod group;
mod op;
mod p2p;
mod port;
mod runtime;
mod transfer;

pub use buffer::{Access, Buffer, Plain};
pub use buffered::SendBuffer;
pub use cartesian::{Axis, Cartesian, balance_dimensions};
pub use channel::{BlockingPort, Collective, TaskPort};
pub use communicator::Communicator;
pub use completion::Patience;
pub use datatype::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, SubarrayAxis};
pub use group::{Group, Likeness};
pub(crate) use op::UserFunction;
pub use op::{Op, Operator, Reduction};
pub use p2p::{Claimed, SendMode};
pub use port::Port;
pub use runtime::{Call, Locked, Runtime, Waiter};

pub use crate::engine::{ANY_SOURCE, ANY_TAG, Context, Outcome, PROC_NULL, RequestId, Status};
