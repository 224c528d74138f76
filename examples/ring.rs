//! Passes a token around all ranks. Each one adds its rank to it. Any of them may run `ring.c` instead.
//!
//!     cargo build --example ring && mpi-lite run -n 4 target/debug/examples/ring

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);

        if rank == 0 {
            let mut token = [0i32];
            world.send_receive(&[0i32], next, &mut token, previous, 0)?;
            println!("the token went around {size} ranks and came back as {}", token[0]);
        } else {
            let (token, _) = world.receive_value::<i32>(previous, 0)?;
            world.send(&[token + rank as i32], next, 0)?;
        }
        Ok(())
    })
}
