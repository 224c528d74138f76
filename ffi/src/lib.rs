//! The C ABI: handles and argument checks over `mpi_lite::raw`.
