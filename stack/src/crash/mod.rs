//! Reports of fatal signals.
//!
//! A crashed process may have a smashed stack, a corrupt heap and locks that nobody will release. So the handler
//! does all that could fail in copies of the process, and then lets the signal take its course.

mod fault;
mod handler;
mod report;

pub use handler::report_crashes;
pub use report::explain_crash;
