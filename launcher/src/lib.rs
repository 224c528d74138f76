//! Starts, serves and ends jobs.
