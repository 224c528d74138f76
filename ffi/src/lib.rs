//! The C ABI: handles and argument checks over `mpi_lite::raw`. Start with `entry.rs`.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `call/` | The exported functions. |
//! | `entry`, `raise` | How a function is exported, and how its failure reaches an error handler. |
//! | `object/` | What each kind of handle stands for. |
//! | The rest | The ABI's types, argument checks, handle tables and the process's state. |

#[allow(dead_code)] // The library has no use for some constants.
mod abi;
mod argument;
mod call;
mod entry;
mod error_code;
mod failure;
mod handle;
mod object;
mod ordered;
mod prelude;
mod process;
mod raise;
mod startup;
mod status;
mod sync;
mod table;
mod unwind;
