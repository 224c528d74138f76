//! More programs that must not compile: safe code cannot get at the memory that the library lends out.

use mpi_lite::engine::Engine; // error: E0603
use mpi_lite::raw::Port; // error: E0432
use mpi_lite::raw::collective::Port as Inner; // error: E0603
use mpi_lite::raw::collective::{alltoall, broadcast}; // error: E0603

fn a_request_is_completed_behind_its_back(runtime: &mpi_lite::raw::Runtime) {
    runtime.lock().engine(); // error: E0624
}

fn an_algorithm_is_run_on_another_port(world: &mpi_lite::raw::Communicator) {
    world.collective(mpi_lite::raw::Collective::Barrier); // error: E0624
}
