//! A short cut for libfabric's `tcp` provider before 1.18, which makes three system calls of its own for
//! every completion. A write into the peer's memory gives the peer none.
//!
//! Each peer has a ring of boxes here. It writes a packet so that its trailer ends the box. The provider
//! stores bytes in the order of its stream, and only within our own calls, so the last byte vouches for all.
//! libfabric promises neither: both are facts about this one provider, so no other may be given mailboxes.

use std::sync::Arc;

use super::endpoint::{Domain, Object, Region};
use super::sys::*;
use crate::rdma::{Completion, Pool, Shape, Slot};
use crate::{Peer, Result};

/// The largest job that has mailboxes. All are looked at in every poll, and so are all sockets.
pub const MAX_RANKS: u32 = 16;
/// Boxes for each peer: enough for a halo exchange whose last round is not yet known to be consumed.
const BOXES: u8 = 8;
/// Beside a longer packet, a completion costs little. Only pages in use take memory: at most 8 MiB.
const BOX: usize = (64 << 10) + 128;
/// The packet's length, little-endian, with this bit set in the last byte.
const FILLED: u32 = 1 << 31;
const TRAILER: usize = size_of::<u32>();

#[derive(Clone, Copy, Default)]
struct Ring {
    /// What opens the peer's boxes, or zero if it has none.
    key: u64,
    next_out: u8,
    next_in: u8,
}

/// Where a packet with its trailer is to be written.
pub struct Destination {
    pub key: u64,
    pub offset: u64,
    pub len: usize,
}

/// The fields are in the order in which they must be closed.
pub struct Mailboxes {
    _region: Region,
    boxes: Arc<Pool>,
    rings: Vec<Ring>,
    me: Peer,
    /// What opens these boxes. It is never zero.
    pub key: u64,
}

fn slot(sender: Peer, index: u8) -> Slot {
    sender.0 * u32::from(BOXES) + u32::from(index)
}

impl Mailboxes {
    pub fn open(domain: &Domain, endpoint: &Object<fid_ep>, me: Peer, ranks: u32) -> Result<Self> {
        let boxes = Pool::new(Shape { packet: BOX, receives: ranks * u32::from(BOXES), sends: 0 })?;
        let key = u64::from_ne_bytes(crate::job::random()?) | 1;
        // SAFETY: the boxes outlive their region.
        let _region = unsafe { domain.register_as(key, endpoint, boxes.memory, FI_REMOTE_WRITE) }?;
        Ok(Self { _region, boxes, rings: vec![Ring::default(); ranks as usize], me, key })
    }

    pub fn attach(&mut self, peer: Peer, key: u64) {
        self.rings[peer.index()].key = key;
    }

    /// Adds the trailer to the packet in the first `len` bytes of `buffer`, if it fits a box that is free.
    #[inline]
    pub fn address(&self, peer: Peer, buffer: &mut [u8], len: usize, unconsumed: u8) -> Option<Destination> {
        let (Ring { key, next_out, .. }, total) = (self.rings[peer.index()], len + TRAILER);
        let trailer =
            buffer.get_mut(len..total).filter(|_| key != 0 && unconsumed <= BOXES && total <= BOX)?;
        trailer.copy_from_slice(&(len as u32 | FILLED).to_le_bytes());
        let offset = self.boxes.offset(slot(self.me, next_out)) + BOX - total;
        Some(Destination { key, offset: offset as u64, len: total })
    }

    /// Notes that the provider has taken the packet that was last addressed.
    #[inline]
    pub fn sent(&mut self, peer: Peer) {
        let ring = &mut self.rings[peer.index()];
        ring.next_out = (ring.next_out + 1) % BOXES;
    }

    /// Adds the packets that have come since the last call to `found`.
    #[inline]
    pub fn collect(&mut self, found: &mut Vec<Completion>) {
        for (sender, ring) in (0..).map(Peer).zip(&mut self.rings) {
            loop {
                let (slot, end) = (slot(sender, ring.next_in), BOX - TRAILER);
                // SAFETY: the provider writes only within other calls, and no packet covers a trailer.
                let trailer = unsafe { self.boxes.bytes(slot, end..BOX) };
                let Some(len) = u32::from_le(bytemuck::pod_read_unaligned(trailer)).checked_sub(FILLED)
                else {
                    break;
                };
                trailer.fill(0);
                ring.next_in = (ring.next_in + 1) % BOXES;
                // SAFETY: the sender leaves the box alone until it hears that the packet is consumed.
                found.push(Completion::Placed(unsafe {
                    self.boxes.bytes(slot, end.saturating_sub(len as usize)..end)
                }));
            }
        }
    }
}
