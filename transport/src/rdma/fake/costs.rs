//! What the fake device's work would cost on hardware, in virtual time. Times are in nanoseconds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mpi_lite_transport::Peer;

/// 200 Gb/s.
pub const LINK_PER_BYTE: f64 = 0.04;
const LATENCY: f64 = 1000.0;
/// UCX's estimate for registering memory, here with deregistering it included.
const REGISTRATION: (f64, f64) = (16_000.0, 0.06);
/// A copy into or out of a slot, at 10 GB/s.
const COPY_PER_BYTE: f64 = 0.1;
/// Posting a request, taking a completion, or polling in vain.
const CALL: f64 = 100.0;

/// What keeps a rank's core busy. Lengths are in bytes.
pub enum Work {
    Register(usize),
    /// A call, with a copy of this length.
    Call(usize),
}

/// Each rank's time. The fabrics of a job's rails share it.
#[derive(Clone, Default)]
pub struct Clocks(Arc<Mutex<HashMap<Peer, f64>>>);

impl Clocks {
    pub fn now(&self, rank: Peer) -> f64 {
        self.0.lock().unwrap().get(&rank).copied().unwrap_or(0.0)
    }

    pub fn spend(&self, rank: Peer, work: Work) {
        *self.0.lock().unwrap().entry(rank).or_default() += match work {
            Work::Register(len) => REGISTRATION.0 + REGISTRATION.1 * len as f64,
            Work::Call(len) => CALL + COPY_PER_BYTE * len as f64,
        };
    }
}

/// The times of one fabric.
pub struct Costs {
    pub clocks: Clocks,
    /// By sender: when its link has sent all that it was given.
    link_free: HashMap<Peer, f64>,
}

impl Costs {
    pub fn new(clocks: &Clocks) -> Self {
        Self { clocks: clocks.clone(), link_free: HashMap::new() }
    }

    /// When `len` bytes that `from` sends now arrive, and when it learns of that.
    pub fn transmit(&mut self, from: Peer, len: usize) -> [f64; 2] {
        let free = self.link_free.entry(from).or_default();
        *free = free.max(self.clocks.now(from)) + LINK_PER_BYTE * len as f64;
        [*free + LATENCY, *free + 2.0 * LATENCY]
    }
}
