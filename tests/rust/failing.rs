//! Rank 1 fails in the way that the argument names, while the others wait for it.

use mpi_lite::Op;

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run(|world| {
        let how = std::env::args().nth(1).unwrap();
        match (world.rank(), how.as_str()) {
            (1, "error") => drop(std::fs::read("/nonexistent")?),
            (1, "panic") => panic!("the mesh is torn"),
            (1, "scope") => {
                let (data, mut room) = (vec![0u8; 1 << 20], [0]);
                world.scope(|scope| {
                    scope.send(&data, 0, 1)?;
                    scope.receive(&mut room, 0, 1)?;
                    scope.send(&data, 99, 1)
                })?;
            }
            (rank, "reduction") => {
                world.allreduce(1, Op::new(move |a, b| if rank == 1 { panic!("overflow") } else { a + b }))?;
            }
            _ => {}
        }
        Ok(world.barrier()?)
    })
}
