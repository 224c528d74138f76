//! Prints `mpi.h`.

fn main() {
    print!("{}", mpi_lite_abi::header());
}
