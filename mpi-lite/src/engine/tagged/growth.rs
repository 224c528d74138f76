//! More eager credit for senders whose receiver waits for something else.
//!
//! Programs count on any number of short sends being buffered. A slow receiver must still not be
//! flooded. So the extra credit depends on how long the receiver has waited since it last took one of
//! that sender's messages, and is withheld from the credit that it returns afterwards.

use mpi_lite_transport::Peer;

use super::receive::Matcher;
use crate::engine::common::Common;
use crate::engine::peers::cost;

/// What a receiver takes beyond the credit limit with no wait at all.
const FIRST_EXCESS: usize = 256 << 10;
/// The excess may grow by this times the square of the ticks waited: 4 MiB after a second, and 400 MiB after ten.
const EXCESS_PER_SQUARE_TICK: usize = 168 << 10;

/// Why a receiver considers more credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It has waited or polled for another tick.
    Tick,
    /// It is about to sleep, and can do nothing until it hears from this peer, if one is named.
    /// Then that peer's sends must finish first, and there is no reason to go slowly.
    Sleep(Option<Peer>),
}

/// A receiver has no memory for more unexpected messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The sender that it holds the most of.
    pub sender: Peer,
    /// The credit that those messages take.
    pub held: usize,
    /// What it may hold of all senders.
    pub share: usize,
}

impl Matcher {
    /// Doubles what each sender that is out of credit may have here beyond its credit limit, if that is due.
    ///
    /// `share` gives the memory that unexpected messages may take, from the bytes that they take now.
    /// The result is set if a lack of memory keeps some sender out of credit.
    pub fn extend_credit(
        &mut self,
        common: &mut Common,
        stall: Stall,
        share: impl Fn(usize) -> usize,
    ) -> Option<OutOfMemory> {
        let (mut next, mut memory, mut is_full) = (Peer(0), None, false);
        while let Some((peer, id)) = self.first_out_of_credit(next) {
            next = Peer(peer.0 + 1);
            let (credit_limit, weight) = (common.peers.credit_limit, cost(common.requests[id].len));
            // A sender that has gone on to another send is not blocked in the first, and may only have lost its core.
            let is_blocked =
                self.out_of_credit.range((peer, id)..).nth(1).is_none_or(|&(sender, _)| sender != peer);
            let state = common.peers.get(peer);
            state.stalled_ticks = match stall {
                Stall::Tick => state.stalled_ticks.saturating_add(1),
                Stall::Sleep(awaited) if awaited == Some(peer) && is_blocked => {
                    state.stalled_ticks.saturating_mul(2).saturating_add(1)
                }
                Stall::Sleep(_) => state.stalled_ticks,
            };
            let held = state.held;
            let excess = FIRST_EXCESS.max(2 * (held + weight).saturating_sub(credit_limit));
            if excess > FIRST_EXCESS + usize::from(state.stalled_ticks).pow(2) * EXCESS_PER_SQUARE_TICK {
                // The receiver has not waited long enough for that much.
                continue;
            }
            let (free, _) = memory.get_or_insert_with(|| {
                let all: usize = common.peers.states.iter().map(|(_, state)| state.held).sum();
                let limit = share(all.saturating_sub(self.unexpected.len() * cost(0)));
                (limit.saturating_sub(all), limit)
            });
            // Free memory wavers, so ever smaller steps towards the limit would never end.
            if *free < weight.max(held / 16) {
                is_full = true;
                continue;
            }
            let step = (credit_limit + excess - held).min(*free);
            *free -= step;
            self.clear_out_of_credit(common, peer, held + step);
            let state = common.peers.get(peer);
            let credit = (held + step).saturating_sub(state.held.max(credit_limit + state.extra_credit));
            state.extra_credit += credit;
            common.peers.give_credit(peer, credit);
        }
        let (_, share) = memory.filter(|_| is_full)?;
        let (held, sender) = common.peers.states.iter().map(|(sender, state)| (state.held, sender)).max()?;
        Some(OutOfMemory { sender, held, share })
    }
}
