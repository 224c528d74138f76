//! Tag matching: the client of the engine that carries MPI's messages.

mod growth;
mod lists;
mod posted;
mod receive;
mod rts;
mod send;
mod unexpected;

pub use growth::{OutOfMemory, Stall};
pub use receive::{Matcher, Message};
pub use send::{eager_frame, send_eager};
pub use unexpected::Ticket;
#[cfg(any(test, fuzzing))]
pub use {posted::Posted, rts::Rts, unexpected::Unexpected};
