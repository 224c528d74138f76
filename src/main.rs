//! The `mpi-lite` command.

fn main() {}
