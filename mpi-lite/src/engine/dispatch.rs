//! Hands each arriving frame to the client that its kind names.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use mpi_lite_transport::{Destination, GRAIN, Header, Peer, Sink, Token};

use super::common::Common;
use super::envelope::Envelope;
use super::frame::Kind;
use super::one_sided::{Origin, Target};
use super::tagged::Matcher;

/// The engine's state apart from its fabric, which lends out frames while this changes.
pub struct Clients {
    pub common: Common,
    pub matcher: Matcher,
    pub origin: Origin,
    pub target: Target,
    /// What has arrived for the deadlock proof.
    pub signals: VecDeque<(Peer, Vec<u8>)>,
    /// A peer has sent a frame that makes no sense, which only another version or a corrupted path can cause.
    pub garbled: Option<Peer>,
    /// How many more frames that complete nothing this turn may take.
    pub frames_left: u32,
}

impl Clients {
    /// Says whether more frames are welcome in this turn. `None` if the frame makes no sense.
    #[inline(never)]
    fn on_frame(&mut self, from: Peer, header: Header, payload: &[u8]) -> Option<bool> {
        let (Self { common, matcher, origin, target, .. }, kind) = (&mut *self, Kind::of(header)?);
        common.traffic.consumed += u64::from(kind != Kind::Signal);
        match kind {
            Kind::Eager => unreachable!("the caller handles it"),
            Kind::EagerWithCredit => {
                common.peers.on_piggybacked_credit(from);
                matcher.on_eager(common, from, Envelope::of_frame(header), payload)?;
            }
            Kind::Rts => matcher.on_rts(common, from, header, payload)?,
            Kind::Cancel => matcher.on_cancel(common, from, header)?,
            Kind::Cancelled => common.on_cancelled(from, header)?,
            Kind::Cts => common.on_cts(from, header, payload)?,
            Kind::Data => {
                return common.on_data(from, header, payload).map(|is_done| !is_done && self.may_take_more());
            }
            Kind::Decline => common.on_decline(from, header)?,
            Kind::Copied => common.on_copied(from, header)?,
            Kind::Credit => common.peers.on_credit(from, header)?,
            Kind::Access => {
                return target
                    .on_access(common, from, header, payload)
                    .map(|answers| !answers && self.may_take_more());
            }
            Kind::Reply => {
                return origin
                    .on_reply(common, from, payload)
                    .map(|is_done| !is_done && self.may_take_more());
            }
            Kind::Refusal => origin.on_refusal(common, from, header, payload)?,
            Kind::Lock => target.on_lock(common, from, header)?,
            Kind::Granted => common.on_granted(from, header)?,
            Kind::Unlock => target.on_unlock(common, from, header)?,
            Kind::KeyWanted => target.on_key_wanted(common, from, header),
            Kind::Key => origin.on_key(from, header, payload)?,
            Kind::Signal => {
                self.signals.push_back((from, (payload.len() <= GRAIN).then(|| payload.to_vec())?))
            }
        }
        // Each of these may have an answer, or may have ended a wait.
        Some(false)
    }

    /// Counts a frame that has completed nothing, and says whether this turn may take another.
    #[inline(always)]
    fn may_take_more(&mut self) -> bool {
        self.frames_left = self.frames_left.saturating_sub(1);
        self.frames_left > 0
    }
}

impl Sink for Clients {
    #[inline(always)]
    fn frame(&mut self, from: Peer, header: Header, payload: &[u8]) -> ControlFlow<()> {
        let wants_more = if self.garbled.is_some() {
            // A later message must not complete the receive that the lost one was for.
            Some(false)
        } else if Kind::Eager.marks(header) {
            self.common.traffic.consumed += 1;
            match self.matcher.on_eager(&mut self.common, from, Envelope::from_header(header), payload) {
                // The caller's wait may be over, so go on only if other receives are posted. Polling an empty slot
                // takes its cache line from the sender, and a frame that is left for a later receive saves a copy.
                Some(true) => {
                    self.frames_left = 0;
                    Some(!self.matcher.posted.is_empty())
                }
                Some(false) => Some(self.may_take_more()),
                None => None,
            }
        } else {
            mpi_lite_transport::cold_path();
            self.on_frame(from, header, payload)
        };
        match wants_more {
            Some(true) => ControlFlow::Continue(()),
            Some(false) => ControlFlow::Break(()),
            None => {
                self.garbled = Some(from);
                ControlFlow::Break(())
            }
        }
    }

    fn direct_receive(&mut self, from: Peer, header: Header, len: usize) -> Option<Destination> {
        match Kind::of(header).filter(|_| self.garbled.is_none())? {
            Kind::Eager => self.matcher.direct_eager(&mut self.common, from, Envelope::of_frame(header), len),
            Kind::EagerWithCredit => self
                .matcher
                .direct_eager(&mut self.common, from, Envelope::of_frame(header), len)
                .inspect(|_| self.common.peers.on_piggybacked_credit(from)),
            Kind::Data => self.common.direct_data(from, header, len),
            Kind::Access => self.target.direct_access(&mut self.common, header, len),
            Kind::Reply => self.origin.direct_reply(&mut self.common, from, len),
            _ => None,
        }
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        match self.target.on_completed(token).or_else(|| self.origin.on_completed(&mut self.common, token)) {
            Some(()) => self.common.traffic.consumed += 1,
            None => self.common.on_completed(token),
        }
        ControlFlow::Break(())
    }
}
