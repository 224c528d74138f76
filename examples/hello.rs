//! Each rank says who it is, and all add up their numbers.
//!
//!     cargo build --example hello && mpi-lite run -n 3 target/debug/examples/hello

use mpi_lite::Op;

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run(|world| {
        println!("hello from rank {} of {} on {}", world.rank(), world.size(), world.host());
        if let Some(sum) = world.reduce(world.rank(), Op::SUM, 0)? {
            println!("the ranks add up to {sum}");
        }
        Ok(())
    })
}
