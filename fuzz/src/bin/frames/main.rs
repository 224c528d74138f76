//! What ranks send each other: the engine's frames, the deadlock detector's signals, and ranks' states.
#![no_main]

mod deadlock;
mod engine;
#[path = "../../../../mpi-lite/tests/internal/garbled/puppet.rs"]
mod puppet;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    engine::play(bytes);
    deadlock::signal(bytes);
    let states: Vec<_> = bytes.split(|&byte| byte == 0).take(24).map(|state| Some(state.to_vec())).collect();
    assert!(mpi_lite::deadlock::report(&states).len() <= mpi_lite::transport::bootstrap::MAX_VALUE);
});
