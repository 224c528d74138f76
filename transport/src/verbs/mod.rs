//! InfiniBand and RoCE, through reliable connections of libibverbs, which is opened at run time.

pub(crate) mod adapter;
mod choose;
mod device;
mod events;
mod queue_pair;
mod sys;

pub(crate) use choose::choose;
pub use choose::devices;
pub(crate) use device::Verbs;
