//! A communicator's latest collective calls.
//!
//! Two ranks that each take themselves for the root both send, and neither receives. Their messages then stay
//! in the queue of unexpected ones, where a later call compares them with this history.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use mpi_lite_transport::Peer;

use crate::collective_kind::Collective;
use crate::engine::{Envelope, Lane};
use crate::error::{Error, ErrorClass};
use crate::signature::Signature;

/// One cache line of them.
const CALLS: usize = 8;
/// No tag is negative.
const NO_CALL: u64 = u64::MAX;

/// MPI forbids two threads to begin collectives on one communicator at once, so plain loads and stores do.
pub struct History {
    begun: AtomicU32,
    /// The tag and the signature of each, by its number.
    calls: [AtomicU64; CALLS],
}

impl History {
    pub fn new() -> Self {
        Self { begun: AtomicU32::new(0), calls: [const { AtomicU64::new(NO_CALL) }; CALLS] }
    }

    /// Counts the next call without recording it, and gives its number.
    #[inline(always)]
    pub fn reserve(&self) -> u32 {
        let number = self.begun.load(Ordering::Relaxed);
        self.begun.store(number.wrapping_add(1), Ordering::Relaxed);
        number
    }

    /// Records the next call, and gives the tag of its messages.
    #[inline(always)]
    pub fn begin(&self, kind: Collective, signature: Signature) -> i32 {
        let number = self.reserve();
        let tag = kind.tag(number);
        self.calls[number as usize % CALLS]
            .store((tag as u64) << 32 | u64::from(signature.0), Ordering::Relaxed);
        tag
    }

    /// The error, if an unexpected `message` on this communicator is of a call that `me` made in another way.
    /// Each call gives one such error at most.
    pub fn check(&self, me: Peer, message: Envelope) -> Option<Error> {
        (message.lane() == Lane::Collective).then_some(())?;
        let (theirs, number) =
            Collective::from_tag(message.tag()).filter(|(kind, _)| !kind.is_persistent())?;
        let slot = &self.calls[number as usize % CALLS];
        let call = Some(slot.load(Ordering::Relaxed)).filter(|&call| call != NO_CALL)?;
        let (ours, _) = Collective::from_tag((call >> 32) as i32).filter(|&(_, made)| made == number)?;
        let ranks @ [our_rank, their_rank] = [me.0 as i32, message.source()];
        let (class, text) = if ours == theirs {
            let found = Signature::compare(ours, [Signature(call as u32), message.signature()], [None; 2])?;
            (found.class, found.between(ranks, ours))
        } else {
            (
                ErrorClass::Other,
                format!(
                    "rank {our_rank} called {} where rank {their_rank} called {}",
                    ours.name(),
                    theirs.name()
                ),
            )
        };
        slot.store(NO_CALL, Ordering::Relaxed);
        Some(Error::new(class, format!("in collective call {} on this communicator, {text}", number + 1)))
    }
}
