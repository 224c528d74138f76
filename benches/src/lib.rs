//! OSU-style benchmarks.
