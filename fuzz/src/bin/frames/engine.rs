//! A real engine, whose program is correct and whose peers send anything. The input is a script for both.
//!
//! No sanitizer runs on stable Rust, so stray writes are caught by guard bytes.

use std::sync::Arc;

use libfuzzer_sys::arbitrary::Unstructured;
use mpi_lite::internals::{Engine, Envelope, Grant, Kind, Lane, Rts, cts, data};
use mpi_lite::raw::{Access, Buffer, Context, RequestId};
use mpi_lite::transport::{GRAIN, Header, Peer};

use crate::puppet::Puppet;

/// Small, so that credit runs out.
const CREDIT_LIMIT: usize = 2048;
const LONGEST: usize = 1024;
const GUARD: u8 = 0xa5;

/// Stands for a derived datatype of this many bytes, and checks what the engine promises one.
struct Checked(usize);

impl Access for Checked {
    unsafe fn read(&self, _: *const u8, offset: usize, into: &mut [u8]) {
        assert!(offset + into.len() <= self.0);
    }

    unsafe fn write(&self, _: *mut u8, offset: usize, bytes: &[u8]) {
        assert!(offset.is_multiple_of(GRAIN) && offset + bytes.len() <= self.0);
    }
}

/// A buffer's memory, with guard bytes all round.
struct Memory {
    bytes: Vec<u8>,
    /// How much of it the engine may write now.
    writable: usize,
    request: Option<RequestId>,
}

struct Script<'a> {
    input: Unstructured<'a>,
    engine: Engine<Puppet>,
    memories: Vec<Memory>,
    probed: Vec<RequestId>,
}

pub fn play(bytes: &[u8]) {
    let engine = Engine::new(Puppet::default(), Peer(0), 2, CREDIT_LIMIT);
    let mut script = Script { input: Unstructured::new(bytes), engine, memories: vec![], probed: vec![] };
    script.engine.fabric.has_remote_memory = script.flag();
    while !script.input.is_empty() && script.step().is_ok() {}
    for Memory { bytes, writable, .. } in &script.memories {
        assert!(bytes[..GRAIN].iter().chain(&bytes[GRAIN + writable..]).all(|&byte| byte == GUARD));
    }
}

impl Script<'_> {
    fn step(&mut self) -> mpi_lite::Result<()> {
        let (action, peer, envelope) = (self.byte() % 16, Peer(self.flag().into()), self.envelope());
        match action {
            0 | 1 => {
                let synchronous = self.flag();
                self.lend(false, |engine, data| engine.start_send(peer, envelope, data, synchronous));
            }
            2 | 3 => self.lend(true, |engine, into| engine.start_receive(Some(peer), envelope, into)),
            4 => self.lend(true, |engine, into| {
                let at_once = into.plain().and_then(|into| engine.try_receive(peer, envelope, into, 0));
                at_once.map_or_else(|| engine.start_receive(None, envelope, into), |_| RequestId::SENT)
            }),
            5 => self.probed.extend(self.engine.matched_probe(envelope, None).map(|(id, _)| id)),
            6 => {
                if let Some(id) = self.probed.pop() {
                    self.lend(true, |engine, into| engine.receive_probed(id, into));
                }
            }
            7 => {
                let which = usize::from(self.byte());
                if let Some(id) = self.memories.get(which).and_then(|memory| memory.request) {
                    self.engine.cancel(id);
                }
            }
            8 => self.engine.fabric.space = self.byte().into(),
            9 => self.complete_fragment(),
            10 => {
                let (header, len) = (self.input.arbitrary().unwrap(), self.byte());
                let payload = self.input.bytes(len.into()).unwrap_or_default().to_vec();
                self.engine.fabric.arriving.push_back((peer, header, payload));
            }
            _ => {
                let (header, payload) = self.frame(envelope);
                self.engine.fabric.arriving.push_back((peer, header, payload));
                // The next step finds it waiting.
                if action == 11 {
                    return Ok(());
                }
            }
        }
        self.engine.progress(Some(peer))?;
        self.take_memory_back();
        Ok(())
    }

    fn frame(&mut self, envelope: Envelope) -> (Header, Vec<u8>) {
        let header = match self.byte() % 9 {
            0 if self.flag() => Kind::EagerWithCredit.header(envelope.header()[0] >> 8, envelope.header()[1]),
            0 => envelope.header(),
            1 => {
                let sender = RequestId::from_number(self.byte().into());
                let (payload, len) = (self.flag().then(|| self.number() as u32), self.number());
                let [is_out_of_credit, zero_copy] = self.input.arbitrary().unwrap();
                let (header, fields) = Rts {
                    envelope,
                    len,
                    sender,
                    payload,
                    is_out_of_credit,
                    zero_copy,
                    source: self.input.arbitrary().unwrap(),
                }
                .encode();
                return (header, fields.map(u64::to_ne_bytes).concat());
            }
            2 => {
                let (range, key) =
                    (self.number()..self.number(), self.flag().then(|| [self.byte().into(), 0]));
                let (header, fields) =
                    cts(Grant { sender: self.id(), receiver: self.id(), range, key }, self.number());
                return (header, fields.map(u64::to_ne_bytes).concat());
            }
            3 => data(self.flag().then(|| self.id()), self.number()),
            4 => Kind::Decline.header(self.number() as u64, self.id().number().into()),
            5 => Kind::Credit.header(0, self.number() as u64),
            6 => Kind::Cancel.header(0, self.id().number().into()),
            7 => Kind::Cancelled.header(0, self.id().number().into()),
            _ => Kind::Signal.header(0, 0),
        };
        (header, vec![1; self.number() % LONGEST])
    }

    fn lend(&mut self, is_written: bool, start: impl FnOnce(&mut Engine<Puppet>, Buffer) -> RequestId) {
        let len = self.number() % LONGEST;
        let mut bytes = vec![GUARD; GRAIN + len + LONGEST];
        let base = bytes[GRAIN..].as_mut_ptr();
        // SAFETY: the memory is kept to the script's end, and is not used until its request is complete.
        let buffer = unsafe {
            if self.flag() {
                Buffer::with_access(base, len, Arc::new(Checked(len)))
            } else {
                Buffer::new(base, len)
            }
        };
        let request = Some(start(&mut self.engine, buffer));
        self.memories.push(Memory { bytes, writable: if is_written { len } else { 0 }, request });
    }

    /// The memory of a complete request is the program's again, so all of it becomes a guard.
    fn take_memory_back(&mut self) {
        for memory in &mut self.memories {
            if memory.request.take_if(|&mut id| self.engine.requests().take(id).is_some()).is_some() {
                memory.bytes[GRAIN..][..memory.writable].fill(GUARD);
                memory.writable = 0;
            }
        }
    }

    fn complete_fragment(&mut self) {
        let Some((token, lent, is_written)) = self.engine.fabric.lent.pop_front() else { return };
        let is_inside = |memory: &&Memory| {
            let buffer = memory.bytes[GRAIN..memory.bytes.len() - LONGEST].as_ptr_range();
            buffer.contains(&lent.cast()) && lent.len() <= buffer.end.addr() - lent.addr()
        };
        let memory = self.memories.iter().find(is_inside).expect("a fragment lies within a buffer");
        assert!(!lent.is_empty() && memory.request.is_some() && is_written == (memory.writable > 0));
        self.engine.fabric.completed = Some(token);
    }

    fn byte(&mut self) -> u8 {
        self.input.arbitrary().unwrap()
    }

    fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    /// Mostly small or a few grains, so that two often agree.
    fn number(&mut self) -> usize {
        match usize::from(self.byte()) {
            small @ ..64 => small,
            grains @ ..255 => grains % 16 * GRAIN,
            _ => self.input.arbitrary().unwrap(),
        }
    }

    fn id(&mut self) -> RequestId {
        RequestId::from_number(u32::from(self.byte() % 12) + 1).unwrap()
    }

    /// Source and tag are from -2 to 1, which takes in both wildcards.
    fn envelope(&mut self) -> Envelope {
        let bits = i32::from(self.byte());
        Envelope::new(Context::WORLD, Lane::PointToPoint, 1 - (bits & 3), 1 - (bits >> 2 & 3))
    }
}
