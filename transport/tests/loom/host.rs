//! Ranks that share a host, and the running of a model.

use std::ops::ControlFlow;
use std::sync::Arc;

use loom::sync::Notify;

use crate::shm::endpoint::Shm;
use crate::shm::ring::INLINE;
use crate::shm::segment::{Segment, Sizes};
use crate::shm::wake_up::WakeUpSocket;
use crate::{Fence, Header, Peer, Sink, Transport, copy, fence};

/// A frame that was received.
#[derive(Clone, Copy)]
pub struct Frame {
    pub number: u8,
    /// Where its payload lay in shared memory.
    pub address: usize,
}

/// Takes one frame, and checks its payload.
struct Inbox(Option<Frame>);

impl Sink for Inbox {
    fn frame(&mut self, _: Peer, header: Header, payload: &[u8]) -> ControlFlow<()> {
        // An inline payload is ordered as its header is, and that is a checked cell already.
        if payload.len() > INLINE {
            copy::note_read(payload);
        }
        let number = header[0] as u8;
        assert!(payload == vec![number; header[1] as usize], "frame {number} is damaged");
        self.0 = Some(Frame { number, address: payload.as_ptr().addr() });
        ControlFlow::Break(())
    }
}

pub struct Rank {
    pub shm: Box<Shm>,
    wake_up: Arc<Notify>,
    pub received: Vec<Frame>,
}

impl Rank {
    fn sleep(&mut self) {
        match self.shm.arm().timeout() {
            Some(_) => loom::thread::yield_now(),
            None => self.wake_up.wait(),
        }
        self.shm.disarm();
    }

    /// The payload is `len` copies of `number`.
    pub fn try_send(&mut self, to: u32, number: u8, len: usize) -> bool {
        self.shm.try_send(Peer(to), [number.into(), len as u64], vec![number; len][..].into()).is_some()
    }

    pub fn send(&mut self, to: u32, number: u8, len: usize) {
        while !self.try_send(to, number, len) {
            self.sleep();
        }
    }

    pub fn try_receive(&mut self) -> Option<Frame> {
        let mut inbox = Inbox(None);
        self.shm.progress(None, &mut inbox).unwrap();
        self.received.extend(inbox.0);
        inbox.0
    }

    pub fn receive(&mut self) -> Frame {
        loop {
            if let Some(frame) = self.try_receive() {
                return frame;
            }
            self.sleep();
        }
    }
}

/// Runs `scenario` on `N` new ranks, once for each execution that loom finds, with `membarrier` and without.
pub fn model<const N: usize>(sizes: Sizes, scenario: fn([Rank; N])) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 10_000);
    for has_membarrier in [true, false] {
        builder.check(move || {
            fence::set_ranks(N);
            spawn(move || scenario(ranks(sizes, has_membarrier))).join().unwrap();
            copy::forget_writes();
        });
    }
}

/// Runs each program on its rank in a thread of its own, and gives the ranks back.
pub fn in_parallel<const N: usize>(programs: [(Rank, Program); N]) -> [Rank; N] {
    let start = |(mut rank, program): (Rank, Program)| {
        spawn(move || {
            program(&mut rank);
            rank
        })
    };
    programs.map(start).map(|thread| thread.join().unwrap())
}

type Program = fn(&mut Rank);

/// Loom's own stacks are too small for an unoptimised transport.
fn spawn<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> loom::thread::JoinHandle<R> {
    loom::thread::Builder::new().stack_size(1 << 16).spawn(work).unwrap()
}

fn ranks<const N: usize>(sizes: Sizes, has_membarrier: bool) -> [Rank; N] {
    let segment = Segment::new(N, sizes);
    let wake_ups = Vec::from_iter((0..N).map(|_| Arc::new(Notify::new())));
    let roster = Vec::from_iter((0..N as u32).map(|rank| (Peer(rank), rank.into())));
    std::array::from_fn(|me| {
        let sockets = [(); 2].map(|()| WakeUpSocket(wake_ups.clone()));
        let fence = Fence(has_membarrier.then_some(me));
        let shm = Box::new(Shm::new(Peer(me as u32), "", &roster, segment.clone(), sockets, fence));
        Rank { shm, wake_up: Arc::clone(&wake_ups[me]), received: Vec::new() }
    })
}
