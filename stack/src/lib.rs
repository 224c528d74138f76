//! Call stacks for reports on deadlocks, crashes and profiles.
//!
//! A rank [`take`]s a stack as text that holds only files and offsets, which is cheap. Whoever prints the
//! report [`resolve`]s all stacks together, and so reads each file once however many ranks there are.
//!
//! ```
//! let traces = mpi_lite_stack::resolve(&[&mpi_lite_stack::take()]);
//! assert!(traces[0].callers().count() > 0);
//! ```

mod call_site;
mod child;
mod crash;
mod debugger;
mod frame;
mod module;
mod python;
mod symbols;
mod take;
mod text;
mod trace;

pub use call_site::call_site;
pub use crash::{explain_crash, report_crashes};
pub use debugger::{is_traced, stop_in_debugger};
pub use frame::Frame;
pub use take::take;
pub use trace::{Trace, resolve};
