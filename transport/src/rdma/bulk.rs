//! Large transfers. The receiver exposes a few pieces at a time and grants them; the sender fills them.
//!
//! Memory is registered for one piece only, and the next piece is registered while the last one
//! moves. Where either end cannot register a piece, its bytes are copied through packets.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::{mem, ptr};

use super::flow::Flow;
use super::packet::{Grant, NO_PIECE, Record, split};
use super::{Piece, Posted, Wire};
use crate::{Bulk, Peer};

/// Pieces of one transfer in flight: enough to hide registration at both ends and a round trip.
const PIPELINE: usize = 4;

/// Identifies a transfer at this end. Ids do not: a receiver may reuse one before the sender is done.
type Serial = u64;

struct Transfer {
    bulk: Bulk,
    granted: usize,
    finished: usize,
}

/// What waits for room on the way to one peer.
#[derive(Default)]
struct Queues {
    grants: VecDeque<Grant>,
    fills: VecDeque<(Serial, Grant)>,
    /// Pieces that the wire is sending.
    putting: usize,
}

/// A piece that the wire has.
struct Moving {
    serial: Serial,
    len: usize,
    inbound: bool,
}

/// The bulk transfers of one rank.
#[derive(Default)]
pub struct Transfers {
    /// The pieces that the wire has finished with.
    pub moved: Vec<Piece>,
    /// The tokens of the transfers that are over.
    pub done: VecDeque<u32>,
    /// The wire refused a piece, and may give no sign when it has room.
    pub refused: bool,
    all: HashMap<Serial, Transfer>,
    receiving: HashMap<u32, Serial>,
    /// The sends that lack grants, and the grants that came before their send.
    sending: HashMap<(Peer, u32), Serial>,
    early: HashMap<(Peer, u32), Vec<Grant>>,
    queues: BTreeMap<Peer, Queues>,
    moving: HashMap<Piece, Moving>,
    exposed: usize,
    last_serial: Serial,
    last_piece: Piece,
}

impl Transfers {
    #[inline]
    pub fn is_busy(&self) -> bool {
        !self.all.is_empty()
    }

    /// Whether the wire has any memory of a transfer.
    pub fn has_pieces(&self) -> bool {
        !self.moving.is_empty()
    }

    fn add(&mut self, bulk: Bulk) -> Serial {
        self.last_serial += 1;
        self.all.insert(self.last_serial, Transfer { bulk, granted: 0, finished: 0 });
        self.last_serial
    }

    fn new_piece(&mut self) -> Piece {
        self.last_piece = self.last_piece.wrapping_add(1);
        while self.last_piece == NO_PIECE || self.moving.contains_key(&self.last_piece) {
            self.last_piece = self.last_piece.wrapping_add(1);
        }
        self.last_piece
    }

    /// The stretch of a transfer's memory, if it lies inside.
    fn memory(&self, serial: Serial, offset: u64, len: usize) -> Option<*mut [u8]> {
        let (bulk, offset) = (self.all.get(&serial)?.bulk, offset as usize);
        let inside = offset.checked_add(len)? <= bulk.len;
        inside.then(|| ptr::slice_from_raw_parts_mut(bulk.base.wrapping_add(offset), len))
    }

    /// Counts `len` more bytes as through, and gives the transfer if that ends it.
    fn finish(&mut self, serial: Serial, len: usize) -> Option<Bulk> {
        let transfer = self.all.get_mut(&serial)?;
        transfer.finished += len;
        let bulk = (transfer.finished == transfer.bulk.len).then_some(transfer.bulk)?;
        self.all.remove(&serial);
        self.done.push_back(bulk.token);
        Some(bulk)
    }

    pub fn start_sending(&mut self, from: Bulk) {
        let (name, serial) = ((from.peer, from.id), self.add(from));
        self.sending.insert(name, serial);
        for grant in self.early.remove(&name).unwrap_or_default() {
            self.granted(from.peer, grant);
        }
    }

    fn granted(&mut self, peer: Peer, grant: Grant) {
        let name = (peer, grant.id);
        let Some(&serial) = self.sending.get(&name) else {
            return self.early.entry(name).or_default().push(grant);
        };
        let transfer = self.all.get_mut(&serial).expect("a send lasts until its last grant");
        transfer.granted += grant.len as usize;
        if transfer.granted >= transfer.bulk.len {
            self.sending.remove(&name);
        }
        self.queues.entry(peer).or_default().fills.push_back((serial, grant));
    }
}

impl<W: Wire> Flow<W> {
    /// The first grants stay gathered, to share a packet with the frame that tells the sender.
    pub fn start_receiving(&mut self, into: Bulk) {
        let serial = self.transfers.add(into);
        self.transfers.receiving.insert(into.id, serial);
        self.grant(serial);
        self.send_grants(into.peer);
    }

    /// Keeps the pipeline full. Every transfer has a piece granted, so none waits for another.
    fn grant(&mut self, serial: Serial) {
        let sizes = self.wire.sizes();
        while let Some(&Transfer { bulk, granted, finished }) = self.transfers.all.get(&serial) {
            let most = self.link(bulk.peer).piece;
            let len = most.min(bulk.len - granted);
            if len == 0 || granted - finished + len > PIPELINE * most {
                return;
            }
            let transfers = &mut self.transfers;
            let memory = ptr::slice_from_raw_parts_mut(bulk.base.wrapping_add(granted), len);
            let (piece, offset) = (transfers.new_piece(), granted as u64);
            let mut grant = Grant { id: bulk.id, piece: NO_PIECE, offset, len: len as u64, target: [0; 2] };
            let worth_it = len >= sizes.least_piece.min(most);
            if worth_it
                && transfers.exposed < sizes.pieces
                // SAFETY: the memory is lent until the transfer is done, which takes this piece.
                && let Some(target) = unsafe { self.wire.expose(piece, memory) }
            {
                (grant.piece, grant.target) = (piece, target);
                transfers.moving.insert(piece, Moving { serial, len, inbound: true });
                transfers.exposed += 1;
            } else if worth_it && granted > finished {
                return;
            }
            transfers.all.entry(serial).and_modify(|transfer| transfer.granted += len);
            transfers.queues.entry(bulk.peer).or_default().grants.push_back(grant);
        }
    }

    fn received(&mut self, serial: Serial, len: usize) {
        match self.transfers.finish(serial, len) {
            Some(bulk) => drop(self.transfers.receiving.remove(&bulk.id)),
            None => self.grant(serial),
        }
    }

    /// Acts on a record that is not a frame.
    pub fn consume(&mut self, peer: Peer, record: Record, payload: &[u8]) {
        let understood = match record.kind {
            Record::GRANT => split(payload).map(|(grant, _)| self.transfers.granted(peer, grant)),
            Record::COPY => self.copy_in(record, payload),
            _ => None,
        };
        if understood.is_none() {
            self.fail(format!("got a record from {peer} that belongs to no transfer"));
        }
    }

    fn copy_in(&mut self, record: Record, payload: &[u8]) -> Option<()> {
        let [names, offset] = record.header;
        let (id, piece) = (names as u32, (names >> 32) as Piece);
        let serial = *self.transfers.receiving.get(&id)?;
        let memory = self.transfers.memory(serial, offset, payload.len())?;
        if piece != NO_PIECE {
            self.transfers.moving.remove(&piece)?;
            self.transfers.exposed -= 1;
            self.wire.withdraw(piece);
        }
        // SAFETY: the memory is lent, and the wire has no piece that covers this stretch.
        unsafe { ptr::copy_nonoverlapping(payload.as_ptr(), memory.cast(), payload.len()) };
        self.received(serial, payload.len());
        Some(())
    }

    /// Takes every transfer as far as it goes. It uses the room that a reservation holds.
    pub fn advance_transfers(&mut self) {
        for piece in mem::take(&mut self.transfers.moved) {
            let transfers = &mut self.transfers;
            let Some(Moving { serial, len, inbound }) = transfers.moving.remove(&piece) else { continue };
            if inbound {
                transfers.exposed -= 1;
                self.received(serial, len);
            } else {
                let peer = transfers.all[&serial].bulk.peer;
                transfers.queues.entry(peer).and_modify(|queues| queues.putting -= 1);
                transfers.finish(serial, len);
            }
        }
        self.transfers.refused = false;
        let mut next = Peer(0);
        while let Some((&peer, _)) = self.transfers.queues.range(next..).next() {
            next = Peer(peer.0 + 1);
            if self.send_grants(peer) {
                self.depart();
            }
            while self.fill(peer).is_some() {}
            let queues = self.queues(peer);
            if queues.grants.is_empty() && queues.fills.is_empty() && queues.putting == 0 {
                self.transfers.queues.remove(&peer);
            }
        }
    }

    fn queues(&mut self, peer: Peer) -> &mut Queues {
        self.transfers.queues.entry(peer).or_default()
    }

    /// Says whether any were gathered.
    fn send_grants(&mut self, peer: Peer) -> bool {
        let mut any = false;
        while let Some(&grant) = self.queues(peer).grants.front()
            && let Some(room) = self.room(peer, size_of::<Grant>())
        {
            // SAFETY: the room is in the spare slot, and a packet holds more than one grant.
            unsafe { room.cast::<Grant>().write_unaligned(grant) };
            self.gather(peer, Record { header: [0; 2], len: room.len() as u32, kind: Record::GRANT });
            self.queues(peer).grants.pop_front();
            any = true;
        }
        any
    }

    /// Takes one step with the first grant from `peer`, if there is room.
    fn fill(&mut self, peer: Peer) -> Option<()> {
        let (serial, mut grant) = *self.queues(peer).fills.front()?;
        let Some(memory) = self.transfers.memory(serial, grant.offset, grant.len as usize) else {
            self.fail(format!("was asked by {peer} for more bytes than a transfer has"));
            return None;
        };
        if grant.piece != NO_PIECE {
            let (most, outbound) =
                (self.wire.sizes().pieces, self.transfers.moving.len() - self.transfers.exposed);
            // A share, so that a peer which is stopped cannot hold them all.
            if outbound >= most || self.queues(peer).putting >= most.div_ceil(8) {
                return None;
            }
            let piece = self.transfers.new_piece();
            // SAFETY: the memory is lent until the transfer is done, which takes this piece.
            match unsafe { self.wire.put(peer, piece, memory, grant.target) } {
                Ok(None) => {}
                Ok(Some(Posted::Full)) => {
                    self.transfers.refused = true;
                    return None;
                }
                Ok(Some(_)) => {
                    self.transfers.moving.insert(piece, Moving { serial, len: memory.len(), inbound: false });
                    self.queues(peer).putting += 1;
                    return self.queues(peer).fills.pop_front().map(drop);
                }
                Err(error) => {
                    self.lost(peer, error.0);
                    return None;
                }
            }
        }
        let room = self.room(peer, memory.len())?;
        // SAFETY: the room is in the spare slot, and no longer than the lent memory.
        unsafe { ptr::copy_nonoverlapping(memory.cast::<u8>(), room.cast(), room.len()) };
        let header = [u64::from(grant.id) | u64::from(grant.piece) << 32, grant.offset];
        self.gather(peer, Record { header, len: room.len() as u32, kind: Record::COPY });
        self.depart();
        self.transfers.finish(serial, room.len());
        let sent = room.len() as u64;
        (grant.piece, grant.offset, grant.len) = (NO_PIECE, grant.offset + sent, grant.len - sent);
        let fills = &mut self.queues(peer).fills;
        fills[0].1 = grant;
        if grant.len == 0 {
            fills.pop_front();
        }
        Some(())
    }
}
