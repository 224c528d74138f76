//! Transfers that must go on although no call makes progress. A failure is a test that gives up waiting.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use mpi_lite::testing::run;
use mpi_lite::transport::bootstrap::TransportKind;

use crate::{LONG, run_over};

/// Calls `meanwhile` until `condition` holds.
fn until(condition: impl Fn() -> bool, mut meanwhile: impl FnMut()) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the transfer stands still");
        meanwhile();
        thread::sleep(Duration::from_micros(100));
    }
}

#[test]
fn a_receiver_that_was_in_a_call_when_the_send_began_is_woken_again() {
    let meeting = std::sync::Barrier::new(2);
    run(2, |world| {
        for _ in 0..20 {
            world.barrier()?;
            if world.rank() == 0 {
                thread::sleep(Duration::from_micros(200));
                world.send(&[1u8], 1, 1)?;
                let request = world.start_send(vec![1u8; LONG], 1, 0)?;
                meeting.wait();
                request.wait()?;
            } else {
                world.receive_value::<u8>(0, 1)?;
                let request = world.start_receive(vec![0u8; LONG], 0, 0)?;
                // Printing a request makes no progress.
                until(|| format!("{request:?}").contains("Done"), || ());
                meeting.wait();
                request.wait()?;
            }
        }
        Ok(())
    });
}

#[test]
fn short_sends_do_not_hold_up_a_long_one() {
    let has_arrived = AtomicBool::new(false);
    run_over(TransportKind::Tcp, 3, |world| {
        world.barrier()?;
        match world.rank() {
            0 => {
                let request = world.start_send(vec![1u8; LONG], 1, 0)?;
                until(|| has_arrived.load(SeqCst), || world.send(&[1u8], 2, 0).unwrap());
                request.wait()?;
                world.send(&[0u8], 2, 0)?;
            }
            1 => {
                world.receive(&mut vec![0u8; LONG], 0, 0)?;
                has_arrived.store(true, SeqCst);
            }
            _ => while world.receive_value::<u8>(0, 0)?.0 != 0 {},
        }
        Ok(())
    });
}
