//! Ranks whose standard streams are closed, or are pipes with no reader.

mod support;

use support::{build_c, job, run};

fn run_on_each_transport(case: &str) {
    let program = build_c("tests/c/standard_streams.c");
    for transport in ["shm", "tcp"] {
        run(job(2, transport, &program).arg(case).env("MPI_LITE_LOG", "info")).success();
    }
}

#[test]
fn no_descriptor_of_the_library_takes_the_place_of_a_closed_stream() {
    run_on_each_transport("closed");
}

#[test]
fn no_write_of_the_library_raises_sigpipe() {
    run_on_each_transport("no-reader");
}
