//! A transport whose peers say whatever they are told to. The fuzz target for frames uses it too.

use std::collections::VecDeque;

use mpi_lite::engine::Frame;
use mpi_lite::transport::{Bulk, Departure, Event, Header, Limits, Peer, Sleep, Transport};

/// The most bytes in a frame that the engine sends.
const ROOM: usize = 128;

#[derive(Default)]
pub struct Puppet {
    pub arriving: VecDeque<(Peer, Header, Vec<u8>)>,
    /// How many more frames the engine may send.
    pub room: usize,
    pub has_bulk: bool,
    /// The bulk transfers under way, and whether each is a receive.
    pub lent: VecDeque<(Bulk, bool)>,
    /// The token of one that is over.
    pub moved: Option<u32>,
    reserved: Vec<u8>,
}

impl Puppet {
    pub fn say(&mut self, peer: Peer, frame: Frame, len: usize) {
        let (header, fields) = frame.encode();
        self.arriving.push_back((peer, header, fields.map_or_else(|| vec![1; len], Vec::from)));
    }
}

impl Transport for Puppet {
    fn name(&self, _: Peer) -> &'static str {
        "puppet"
    }

    fn limits(&self, _: Peer) -> Limits {
        Limits { eager: 4 * ROOM, lead: 2 * ROOM, bulk: self.has_bulk }
    }

    fn reserve(&mut self, _: Peer, want: usize) -> Option<&mut [u8]> {
        self.reserved.resize(want.min(ROOM), 0);
        (self.room > 0).then_some(&mut self.reserved)
    }

    fn commit(&mut self, _: Peer, _: Header, _: Departure) {
        self.room -= 1;
    }

    fn poll(&mut self, _: Option<Peer>) -> Option<Event<'_>> {
        let frame =
            self.arriving.front().map(|&(peer, header, ref payload)| Event::Frame { peer, header, payload });
        frame.or(self.moved.map(|token| Event::BulkDone { token }))
    }

    fn release(&mut self) {
        if self.arriving.pop_front().is_none() {
            self.moved = None;
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        self.lent.push_back((into, true));
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        self.lent.push_back((from, false));
    }

    fn begin_sleep(&mut self) -> Sleep {
        Sleep::No
    }
}
