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
//! let table = Report::new(recorder.summary("node1")).table();
//! assert!(table.lines().any(|row| row.contains("800 B") && row.contains("MPI_Send")), "{table}");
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
