//! A host's memory on the heap, in parts so small that a few frames fill them.

use std::ptr::NonNull;
use std::sync::Arc;

use super::doorbell::{Doorbell, Presence};
use super::host_fence::FenceCounts;
use super::ping_pong::PingPongBuffers;
use super::ring::{Control, LargeRings, Ring, Slot, Storage};
use super::sync::AtomicU64;

pub const BOUNCE_BYTES: usize = 512;
const LARGE_SLOTS: usize = 4;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub slots: usize,
    pub ping_pong_bytes: usize,
    pub pool_bytes: usize,
    pub large_rings: usize,
}

/// Memory for payloads.
struct Bytes(NonNull<[u8]>);

impl Bytes {
    fn new(len: usize) -> Self {
        Self(Box::leak(vec![0; len].into_boxed_slice()).into())
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the ranks that used it are gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// What one rank uses to send to another.
struct Direction {
    control: Control,
    slots: Vec<Slot>,
    bounce: Bytes,
    ping_pong: Bytes,
}

struct Member {
    presence: Presence,
    rung: [AtomicU64; 1],
    pool: Bytes,
    large_slots: Vec<Slot>,
    large_bounce: Bytes,
    /// By receiver.
    to: Vec<Direction>,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Member {}
// SAFETY: loom checks that the ranks' accesses do not race.
unsafe impl Sync for Member {}

#[derive(Clone)]
pub struct Segment(Arc<[Member]>, Arc<FenceCounts>);

impl Segment {
    pub fn new(ranks: usize, sizes: Sizes) -> Self {
        let direction = |_| Direction {
            control: Control::default(),
            slots: (0..sizes.slots).map(|_| Slot::default()).collect(),
            bounce: Bytes::new(BOUNCE_BYTES),
            ping_pong: Bytes::new(sizes.ping_pong_bytes),
        };
        let member = |rank| Member {
            presence: Presence::default(),
            rung: Default::default(),
            // Only the first rank sends long payloads.
            pool: Bytes::new(if rank == 0 { sizes.pool_bytes } else { 0 }),
            large_slots: (0..sizes.large_rings * LARGE_SLOTS).map(|_| Slot::default()).collect(),
            large_bounce: Bytes::new(sizes.large_rings * BOUNCE_BYTES),
            to: (0..ranks).map(direction).collect(),
        };
        Self((0..ranks).map(member).collect(), Arc::default())
    }

    pub fn fence_counts(&self) -> NonNull<FenceCounts> {
        NonNull::from(&*self.1)
    }

    pub fn pool(&self, member: usize) -> NonNull<u8> {
        self.0[member].pool.0.cast()
    }

    pub fn ping_pong(&self, me: usize, peer: usize) -> PingPongBuffers {
        let (lower, upper) = (me.min(peer), me.max(peer));
        let halves = [self.0[lower].to[upper].ping_pong.0, self.0[upper].to[lower].ping_pong.0];
        PingPongBuffers::new(halves.map(NonNull::cast), halves[0].len(), me == lower)
    }

    pub unsafe fn doorbell(&self, member: usize) -> Doorbell {
        let Member { presence, rung, .. } = &self.0[member];
        // SAFETY: both start zeroed, and the caller keeps the segment.
        unsafe { Doorbell::new(presence.into(), rung[..].into()) }
    }

    pub unsafe fn ring(&self, from: usize, to: usize) -> Ring {
        let Direction { control, slots, bounce, .. } = &self.0[from].to[to];
        // SAFETY: the parts start zeroed, their lengths are powers of two, and the caller keeps the segment.
        unsafe { Ring::new(control.into(), Storage::new(slots[..].into(), bounce.0), self.large_rings(from)) }
    }

    pub unsafe fn large_rings(&self, member: usize) -> LargeRings {
        let Member { large_slots, large_bounce, .. } = &self.0[member];
        let slots = NonNull::slice_from_raw_parts(NonNull::from(&large_slots[..]).cast(), LARGE_SLOTS);
        let bounce = NonNull::slice_from_raw_parts(large_bounce.0.cast(), BOUNCE_BYTES);
        // SAFETY: as above, and the models that have large rings have smaller ones of their own.
        unsafe { LargeRings::new(Storage::new(slots, bounce), large_slots.len() / LARGE_SLOTS) }
    }
}
