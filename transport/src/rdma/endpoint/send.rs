//! Packets out. A frame is refused if the pair's window, the peer's share of the send slots, or the device is full.

use std::mem;

use super::Endpoint;
use crate::rdma::packet::{HEAD, Head, WINDOW};
use crate::rdma::{Device, Mode, Posted};
use crate::{Header, Payload, Peer};

impl<D: Device> Endpoint<D> {
    #[inline]
    pub(super) fn send_frame(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let Some(pair) = self.pairs.get(to).filter(|pair| pair.is_open()) else {
            self.reopen(to);
            return None;
        };
        let len = payload.fit(pair.longest_payload)?;
        // A peer leaves as many slots free as it holds, so that one which is stopped cannot hold them all.
        if pair.sending >= self.free_slots.len() || pair.sent.wrapping_sub(pair.acknowledged) >= WINDOW {
            self.sleep.wants_space = true;
            return None;
        }
        let head = Head { kind: Head::FRAME, sequence: pair.sent, header, ..self.head_for(to) };
        match payload.token().zip(payload.as_bytes()) {
            // SAFETY: the promise of `Payload::lent`.
            Some((token, bytes)) => unsafe { self.post_lent(to, head, &bytes[..len], token) }?,
            None => self.post(to, Mode::Reliable, head, len, |body| payload.copy_to(body))?,
        }
        let pair = self.used_pair(to);
        (pair.sent, pair.reported) = (head.sequence.wrapping_add(1), head.consumed);
        Some(len)
    }

    /// Says whether there was buffer space. A probe may go one slot beyond the peer's share.
    pub(super) fn send_probe(&mut self, to: Peer) -> bool {
        // The last packet of a connection stands in for a probe.
        if !self.pair(to).is_open() {
            return true;
        }
        let head = Head { kind: Head::PROBE, ..self.head_for(to) };
        self.pair(to).sending <= self.free_slots.len()
            && self.post(to, Mode::Probe, head, 0, |_| ()).is_some()
    }

    /// Tells `to` that this rank is ready and runs, and what it has consumed, as soon as there is buffer space.
    pub(super) fn send_notice(&mut self, to: Peer) {
        // The last packet of a connection says as much.
        if !self.pair(to).is_open() {
            return;
        }
        let head = Head { kind: Head::NOTICE, ..self.head_for(to) };
        self.pair(to).reported = head.consumed;
        if self.post(to, Mode::Reliable, head, 0, |_| ()).is_none() && !self.owed_notices.contains(&to) {
            self.owed_notices.push(to);
        }
    }

    #[inline]
    pub(super) fn send_owed_notices(&mut self) {
        mem::take(&mut self.owed_notices).into_iter().for_each(|peer| self.send_notice(peer));
    }

    #[inline]
    pub(super) fn head_for(&self, to: Peer) -> Head {
        let (key, consumed) = self.pairs.get(to).map_or((0, 0), |pair| (pair.key, pair.consumed));
        Head { key, from: self.job.me.0, consumed, ..Head::default() }
    }

    /// Sends `head` and the `len` bytes that `fill` writes. `None` if nothing was sent.
    #[inline]
    pub(super) fn post(
        &mut self,
        to: Peer,
        mode: Mode,
        head: Head,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<()> {
        let &slot = self.free_slots.last()?;
        // SAFETY: the slot is free, and the bytes are last used before the device gets it.
        let (front, body) = unsafe { self.device.pool().bytes(slot, 0..HEAD + len) }.split_at_mut(HEAD);
        front.copy_from_slice(bytemuck::bytes_of(&head));
        fill(body);
        match self.device.send(to, slot, HEAD + len, mode) {
            Ok(Posted::Done) => return Some(()),
            Ok(Posted::Started) => {
                self.free_slots.pop();
                self.pair(to).sending += 1;
                return Some(());
            }
            Ok(Posted::Full) => self.sleep.device_was_full = true,
            Err(error) => self.undelivered(to, error),
        }
        None
    }
}
