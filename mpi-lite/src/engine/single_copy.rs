//! Moving a long message out of memory that its receiver can map, with one copy.
//!
//! The RTS says where the data is. If the sender can map the receive buffer too, the CTS asks it to copy one half
//! while the receiver copies the other. Otherwise the receiver copies all. Each tells the other what it has copied.

use std::{ptr, slice};

use mpi_lite_transport::{Header, Peer};

use super::common::Common;
use super::fabric::Fabric;
use super::frame::{Kind, arguments};
use super::peers::Grant;
use super::rendezvous::cts;
use super::request::{RequestId, Stage, Transfer};
use crate::buffer::Buffer;

/// The halves meet at a multiple of this, so that two cores seldom write one cache line.
const SEAM: usize = 4096;

impl Common {
    /// The receiver's part. `None` if it must be repeated.
    pub fn fetch(&mut self, fabric: &mut impl Fabric, peer: Peer, id: RequestId) -> Option<()> {
        let request = &mut self.requests[id];
        let Transfer { source: Some(source), sender: Some(sender), end: Some(end), .. } = request.transfer
        else {
            unreachable!("only a matched RTS with a source is fetched")
        };
        let Some(data) = fabric.map_shared(peer, source.get(), end) else {
            self.ask_for_rest(peer, id);
            return Some(());
        };
        let base = request.buffer.contiguous();
        let target = base.and_then(|base| fabric.locate_shared(peer, ptr::slice_from_raw_parts(base, end)));
        let middle = end / 2 / SEAM * SEAM;
        // A rank has the same half in both directions, which its cache then keeps.
        let (ours, theirs) = match target {
            None => (0..end, 0..0),
            Some(_) if self.me < peer => (0..middle, middle..end),
            Some(_) => (middle..end, 0..middle),
        };
        let key = target.map(|target| [target + theirs.start as u64, 0]);
        let (header, fields) = cts(Grant { sender, receiver: id, range: theirs, key }, end);
        // Not by way of the outbox, where it would wait for the copy.
        fabric.try_send(peer, header, bytemuck::bytes_of(&fields).into(), false)?;
        self.traffic.sent += 1;
        // SAFETY: `end` bytes are mapped there, and the sender leaves them alone until it hears of this copy.
        let part = unsafe { slice::from_raw_parts(data.add(ours.start), ours.len()) };
        request.buffer.write_part(ours.start, part, end);
        (request.transfer.asked, request.transfer.moved) = (end, ours.len());
        self.tell_copied(peer, sender, ours.len());
        self.finish_if_received(peer, id);
        Some(())
    }

    /// The sender's part. `None` if it cannot map the receive buffer, and so must send its half in frames.
    pub fn deposit(&mut self, fabric: &mut impl Fabric, peer: Peer, grant: &Grant) -> Option<()> {
        let (request, len) = (&mut self.requests[grant.sender], grant.range.len());
        let target = fabric.map_shared(peer, grant.key?[0], len)?;
        // SAFETY: `len` bytes are mapped there, and the receiver leaves them alone until it hears of this copy.
        let target = unsafe { Buffer::new(target, len) };
        target.write_part(0, &request.buffer.as_bytes()?[grant.range.clone()], request.len);
        request.transfer.moved += len;
        self.tell_copied(peer, grant.receiver, len);
        Some(())
    }

    fn tell_copied(&mut self, peer: Peer, theirs: RequestId, len: usize) {
        if len > 0 {
            self.peers.tell(peer, Kind::Copied.header(len as u64, theirs.number().into()), &[]);
        }
    }

    /// At either end.
    pub fn on_copied(&mut self, peer: Peer, header: Header) -> Option<()> {
        let (len, number) = arguments(header);
        let id = RequestId::from_number(number as u32)?;
        let request = self.requests.named(peer, id, &[Stage::Sending, Stage::Receiving])?;
        let transfer = &mut request.transfer;
        transfer.moved = Some(transfer.moved + len as usize)
            .filter(|&moved| transfer.source.is_some() && Some(moved) <= transfer.end)?;
        if request.stage == Stage::Sending {
            self.finish_if_sent(peer, id);
        } else {
            self.finish_if_received(peer, id);
        }
        Some(())
    }
}
