//! MPI-IO.

mod access;
mod manage;
