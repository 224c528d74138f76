//! Where a job spends its time.
//!
//! Each rank has a [`Recorder`]. At the end, the ranks merge their [`Summary`]s, whose size is bounded for any
//! job, and one of them makes the [`Report`].
//!
//! ```
//! use mpi_lite_profile::{Recorder, Report};
//!
//! let recorder = Recorder::new(0, 2);
//! let span = recorder.span("MPI_Send");
//! recorder.count_sent(1, 800);
//! drop(span);
//! assert!(Report::new(recorder.summary("node1")).table().contains("800 B  MPI_Send"));
//! ```

mod page;
mod recorder;
mod report;
mod summary;
mod units;

pub use page::page;
pub use recorder::{Recorder, Span};
pub use report::Report;
pub use summary::Summary;
