//! The record of a rank's large rings.

use crate::Peer;
use crate::shm::ring::LargeRings;

/// What one large ring is used for.
#[derive(Clone, Copy)]
pub enum Use {
    Free,
    /// `sent` is how many frames the pair had sent at the last look.
    Lent {
        peer: Peer,
        sent: u32,
    },
    /// It is free once `peer` has consumed this frame.
    Recalled {
        peer: Peer,
        last_frame: u32,
    },
}

/// Who uses each of this rank's large rings.
pub struct Lender {
    pub uses: Vec<Use>,
    /// A clock: it ticks when a pair has sent `FRAMES_PER_REVIEW` more frames through its own ring.
    pub reviews: u32,
    /// When idle borrowers were last looked for.
    pub recalled_at: u32,
}

impl Lender {
    pub fn new(rings: LargeRings) -> Self {
        Self { uses: vec![Use::Free; rings.count()], reviews: 0, recalled_at: 0 }
    }
}
