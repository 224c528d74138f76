//! The shipped ring, doorbell and sleep protocol under every ordering that the memory model allows.
//!
//! The source files are compiled here again, over loom's atomics, heap memory and a fake alarm.
//! `membarrier` stands in for a fence on both sides, and is modelled as that.
#![allow(dead_code, missing_docs)] // Only a part of each file is used.

#[path = "../src/copy.rs"]
mod copy;
#[path = "../src/shm/distance.rs"]
mod distance;
#[path = "../src/shm/doorbell.rs"]
mod doorbell;
#[path = "../src/shm/endpoint.rs"]
mod endpoint;
#[path = "../src/shm/fragmenter.rs"]
mod fragmenter;
#[path = "../src/shm/ping_pong.rs"]
mod ping_pong;
#[path = "../src/shm/pool.rs"]
mod pool;
#[path = "../src/shm/ring.rs"]
mod ring;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use endpoint::Shm;
use loom::sync::Notify;
use mpi_lite_transport::{
    Departure, Error, Event, GRAIN, Header, Limits, Peer, Sleep, Take, Transport, copy_bytes,
};

#[derive(Clone, Copy)]
struct Fence;

impl Fence {
    fn light(self) {
        sync::fence(SeqCst);
    }

    fn heavy(self) {
        sync::fence(SeqCst);
    }
}

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicU64, fence};

    #[derive(Default)]
    pub struct Handed<T>(loom::cell::UnsafeCell<T>);

    impl<T: Copy> Handed<T> {
        pub unsafe fn get(&self) -> T {
            // SAFETY: loom panics first if the access races.
            self.0.with(|value| unsafe { *value })
        }

        pub unsafe fn set(&self, value: T) {
            // SAFETY: as above.
            self.0.with_mut(|place| unsafe { *place = value });
        }
    }
}

mod alarm {
    /// By rank, which is also an alarm's name.
    pub struct Alarm(pub std::sync::Arc<Vec<loom::sync::Notify>>);

    impl Alarm {
        pub fn wake(&self, name: u64) {
            self.0[name as usize].notify();
        }

        pub fn descriptor(&self) -> i32 {
            0
        }

        pub fn clear(&self) {}

        pub fn is_gone(_: u64) -> bool {
            false
        }
    }
}

mod segment {
    use std::ptr::NonNull;

    use super::doorbell::{Doorbell, Presence};
    use super::ring::{Control, Ring, Slot};
    use super::sync::AtomicU64;

    #[derive(Default)]
    pub struct Memory {
        /// By sender and receiver. Two slots, so that a third frame reuses one.
        rings: [[(Control, [Slot; 2]); 3]; 3],
        doorbells: [(Presence, [AtomicU64; 1]); 3],
    }

    // SAFETY: that the ring's use of its cells is sound is what loom checks.
    unsafe impl Sync for Memory {}

    pub struct Segment(pub std::sync::Arc<Memory>);

    impl Segment {
        pub fn pool(&self, _: usize) -> NonNull<u8> {
            NonNull::dangling()
        }

        pub fn ping_pong(&self, me: usize, peer: usize) -> super::ping_pong::PingPongBuffers {
            super::ping_pong::PingPongBuffers::new([NonNull::dangling(); 2], 64, me < peer)
        }

        pub unsafe fn doorbell(&self, member: usize) -> Doorbell {
            let (presence, rung) = &self.0.doorbells[member];
            // SAFETY: the caller keeps the segment.
            unsafe { Doorbell::new(presence.into(), rung[..].into()) }
        }

        pub unsafe fn ring(&self, from: usize, to: usize) -> Ring {
            let (control, slots) = &self.0.rings[from][to];
            // SAFETY: the caller keeps the segment, and short frames never touch the spill area.
            unsafe {
                Ring::new(
                    control.into(),
                    slots[..].into(),
                    NonNull::slice_from_raw_parts(NonNull::dangling(), 256),
                )
            }
        }
    }
}

struct Rank {
    shm: Shm,
    me: usize,
    alarms: Arc<Vec<Notify>>,
}

impl Rank {
    /// A lost wake-up leaves every thread waiting here, which loom reports as a deadlock.
    fn sleep(&mut self) {
        match self.shm.begin_sleep() {
            Sleep::No => loom::thread::yield_now(),
            _ => self.alarms[self.me].wait(),
        }
        self.shm.end_sleep();
    }

    fn send(&mut self, to: u32, number: u8) {
        while !self.shm.send(Peer(to), [number.into(), 0], &[number; 8], Departure::Now) {
            self.sleep();
        }
    }

    fn receive(&mut self) -> (u32, u8) {
        loop {
            if let Some(Event::Frame { peer, header, payload }) = self.shm.poll(None) {
                assert_eq!(payload, [header[0] as u8; 8]);
                self.shm.release();
                return (peer.0, header[0] as u8);
            }
            self.sleep();
        }
    }
}

fn model(programs: &'static [fn(&mut Rank)]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let memory = Arc::new(segment::Memory::default());
        let alarms = Arc::new(programs.iter().map(|_| Notify::new()).collect::<Vec<_>>());
        let roster: Vec<_> = (0..programs.len() as u32).map(|rank| (Peer(rank), rank.into())).collect();
        let start = |(me, program): (usize, &'static fn(&mut Rank))| {
            let (segment, alarm) = (segment::Segment(Arc::clone(&memory)), alarm::Alarm(Arc::clone(&alarms)));
            let shm = Shm::new(Peer(me as u32), "", &roster, segment, alarm, Fence);
            let mut rank = Box::new(Rank { shm, me, alarms: Arc::clone(&alarms) });
            loom::thread::Builder::new().stack_size(1 << 16).spawn(move || program(&mut rank)).unwrap()
        };
        let threads: Vec<_> = programs.iter().enumerate().map(start).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_full_ring_wakes_both_ends_in_turn() {
    model(&[
        |rank| (1..=3).for_each(|number| rank.send(1, number)),
        |rank| (1..=3).for_each(|number| assert_eq!(rank.receive(), (0, number))),
    ]);
}

#[test]
fn a_reply_wakes_the_rank_that_asked() {
    model(&[
        |rank| {
            rank.send(1, 1);
            assert_eq!(rank.receive(), (1, 2));
        },
        |rank| {
            assert_eq!(rank.receive(), (0, 1));
            rank.send(0, 2);
        },
    ]);
}

#[test]
fn two_senders_share_one_doorbell() {
    model(&[
        |rank| assert_eq!(rank.receive().1 + rank.receive().1, 3),
        |rank| rank.send(0, 1),
        |rank| rank.send(0, 2),
    ]);
}
