//! More eager credit for senders whose receiver waits for something else.
//!
//! Programs count on any number of short sends being buffered. A slow receiver must still not be
//! flooded. So the extra credit depends on how long the receiver has waited since it last took one of
//! that sender's messages, and is withheld from the credit that it returns afterwards.

use mpi_lite_transport::{Peer, Transport};

use super::Engine;
use super::frame::Frame;
use super::link::cost;

/// What a receiver takes beyond the allowance with no wait at all.
const FIRST_EXCESS: usize = 256 << 10;
/// Times the square of the ticks waited: 4 MiB after a second, and 400 MiB after ten.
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

impl<T: Transport> Engine<T> {
    /// Whether some peer's short send waits for credit from this rank.
    #[inline(always)]
    pub fn has_starved_senders(&self) -> bool {
        !self.protocol.starved.is_empty()
    }

    /// Set while memory alone keeps a sender out of credit.
    pub fn out_of_memory(&self) -> Option<OutOfMemory> {
        self.protocol.out_of_memory.filter(|_| self.has_starved_senders())
    }

    /// Whether the engine will send nothing more until a frame arrives or the program makes a call.
    pub fn is_at_rest(&self) -> bool {
        self.is_quiet() && (!self.has_starved_senders() || self.out_of_memory().is_some())
    }

    /// Doubles what each sender that is out of credit may have here beyond its allowance, if that is due.
    ///
    /// `share` gives the memory that unexpected messages may take, from the bytes that they take now.
    pub fn extend_credit(&mut self, stall: Stall, share: impl Fn(usize) -> usize) {
        let (protocol, mut next) = (&mut self.protocol, Peer(0));
        let (mut room, mut refusal) = (None, None);
        while let Some((peer, id)) = protocol.first_starved(next) {
            next = Peer(peer.0 + 1);
            let (allowance, weight) = (protocol.links.allowance, cost(protocol.requests[id].len));
            let link = protocol.links.get(peer);
            match stall {
                Stall::Tick => link.stalled = link.stalled.saturating_add(1),
                Stall::Sleep(awaited) if awaited == Some(peer) => {
                    link.stalled = link.stalled.saturating_mul(2).saturating_add(1);
                }
                Stall::Sleep(_) => {}
            }
            let held = link.held;
            let excess = FIRST_EXCESS.max(2 * (held + weight).saturating_sub(allowance));
            if excess > FIRST_EXCESS + usize::from(link.stalled).pow(2) * EXCESS_PER_SQUARE_TICK {
                continue;
            }
            let (room, limit) = room.get_or_insert_with(|| {
                let all: usize = protocol.links.links.iter().map(|link| link.held).sum();
                let limit = share(all.saturating_sub(protocol.unexpected.len() * cost(0)));
                (limit.saturating_sub(all), limit)
            });
            // Free memory wavers, so ever smaller steps towards the limit would never end.
            if *room < weight.max(held / 16) {
                refusal = Some(*limit);
                continue;
            }
            let step = (allowance + excess - held).min(*room);
            *room -= step;
            protocol.fetch_starved(peer, held + step);
            let link = protocol.links.get(peer);
            let credit = (held + step).saturating_sub(link.held.max(allowance + link.lent));
            link.lent += credit;
            protocol.links.outbox(peer).replies.extend((credit > 0).then_some(Frame::Credit(credit)));
        }
        if room.is_some() {
            let holdings = (0..).map(Peer).zip(&protocol.links.links).map(|(peer, link)| (link.held, peer));
            let largest = refusal.and_then(|share| Some((share, holdings.max()?)));
            protocol.out_of_memory =
                largest.map(|(share, (held, sender))| OutOfMemory { sender, held, share });
        }
        self.transmit();
    }
}
