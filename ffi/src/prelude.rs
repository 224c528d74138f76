//! The names from the bottom layer that the objects and the calls use throughout.

pub use std::ffi::c_int;

pub use mpi_lite::raw;

pub(crate) use crate::abi;
pub use crate::abi::{
    Aint, Comm, Count, Datatype, Errhandler, File, Group, Info, Message, Offset, Op, Request, Win,
};
pub use crate::argument::{Array, ArrayOut, Memory, Out, Text, TextOut, length};
pub use crate::failure::{Failure, Result};
pub(crate) use crate::failure::{ensure, failure};
pub use crate::handle::{Handle, Object};
pub use crate::status::Status;
pub use crate::sync::lock;
