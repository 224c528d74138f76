//! The C ABI: handles and argument checks over `mpi_lite::raw`. Start with `entry.rs`.

#[macro_use]
mod failure;
#[macro_use]
mod entry;

mod argument;
mod attribute;
mod buffered;
mod collective;
mod comm;
mod comm_create;
mod completion;
mod datatype;
mod environment;
mod errhandler;
mod error_code;
mod generalized;
mod group;
mod handle;
mod hints;
mod info;
mod integer;
mod name;
mod op;
mod ordered;
mod p2p;
mod probe;
mod process;
mod request;
mod startup;
mod status;
mod table;
mod topology;
mod unsupported;
mod unwind;

/// The constants of `mpi.h`, without their prefix.
#[allow(dead_code)]
mod abi {
    use crate::prelude::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// What every file of entry points needs.
mod prelude {
    pub use std::ffi::c_int;

    pub use mpi_lite::raw;

    pub use crate::argument::{Aint, Array, ArrayOut, Count, Memory, Out, Text, TextOut, length};
    pub use crate::failure::{Failure, Result};
    pub use crate::handle::{Comm, Datatype, Errhandler, Group, Handle, Info, Message, Object, Op, Request};
    pub use crate::status::Status;
    pub(crate) use crate::{abi, lock};
}

/// A panic ends the job, so poison is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
