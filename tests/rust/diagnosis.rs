//! A program that hangs, crashes or wastes time. The test finds the lines by their `at:` marks.

use std::hint::black_box;

use mpi_lite::Comm;

#[inline(never)]
fn fetch(world: &Comm) -> mpi_lite::Result<u8> {
    Ok(world.receive_value::<u8>(0, 7)?.0 + 1) // at: fetch
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn main() -> mpi_lite::Result<()> {
    let test = std::env::args().nth(1).unwrap();
    mpi_lite::run(|world| {
        match (&*test, world.rank()) {
            // SAFETY: none; it is meant to crash.
            ("crash", 1) => unsafe { black_box(16 as *mut u8).write_volatile(1) }, // at: crash
            ("overflow", 1) => _ = black_box(recurse(0)),
            ("profile", 0) => world.send(&[1u8], 1, 7)?, // at: send
            _ => _ = fetch(world)?,
        }
        Ok(())
    })
}
