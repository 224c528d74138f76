//! The handle types and constants of `mpi.h`, without their prefix.

use std::ffi::c_int;
use std::fmt::{self, Display};

/// `MPI_Aint`.
pub type Aint = i64;
/// `MPI_Count`.
pub type Count = i64;
/// `MPI_Offset`.
pub type Offset = i64;
const _: () = assert!(size_of::<Aint>() == size_of::<usize>(), "the C ABI needs a 64-bit target");

macro_rules! handle_types {
    ($($kind:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $kind(pub usize);

        impl Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match constant_name(self.0) {
                    Some(name) => f.write_str(name),
                    None => write!(f, "handle {:#x}", self.0),
                }
            }
        }
    )*};
}

handle_types!(Comm, Datatype, Errhandler, File, Group, Info, Message, Op, Request, Win);

/// The name of a predefined handle, such as `MPI_INT`.
pub fn constant_name(handle: usize) -> Option<&'static str> {
    HANDLE_NAMES.iter().find(|(bits, _)| *bits == handle).map(|(_, name)| *name)
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
