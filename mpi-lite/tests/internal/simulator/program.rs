//! Random programs: correct by construction, and then perhaps broken at random.

use crate::engine::{ANY_SOURCE, ANY_TAG};
use fastrand::Rng;

use super::collectives::{Joint, KINDS};
use super::network::Shape;

/// Correct programs use this context for what no one receives, and the lower ones for the rest.
const SIDING: u64 = 2;
/// Tags below this are shared by many messages.
const SHARED_TAGS: i32 = 3;

/// One end of a message. A receive's `peer` and `tag` may be wildcards.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub context: u64,
    pub peer: i32,
    pub tag: i32,
    pub len: usize,
    /// The memory is reached through a datatype, so it cannot be put.
    pub typed: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Send {
        to: End,
        synchronous: bool,
        blocking: bool,
    },
    Receive {
        from: End,
        blocking: bool,
    },
    Probe {
        from: End,
        blocking: bool,
    },
    /// A matched probe and, a little later, a non-blocking receive of its message.
    Claim(End),
    Collective {
        joint: Joint,
        blocking: bool,
    },
    /// These three take the request at this place, modulo their number, from the newest.
    Wait(usize),
    Test(usize),
    Cancel(usize),
    /// Frees the newest request, if it is a send.
    Detach,
    WaitAny,
    WaitAll,
    Compute,
}

#[derive(Debug)]
pub struct Program {
    pub ranks: Vec<Vec<Op>>,
    pub collectives: u32,
    /// It finishes under any schedule, even if no send is buffered.
    pub correct: bool,
}

/// Writes each message into both of its ranks at once. So no call waits for a later one.
struct Author<'a> {
    random: &'a mut Rng,
    eager: usize,
    program: Program,
    last_tag: i32,
}

impl Program {
    pub fn random(random: &mut Rng, shape: Shape) -> Self {
        let size = [1, 2, 2, 2, 3, 3, 4, 7][random.usize(..8)];
        let program = Self { ranks: vec![Vec::new(); size], collectives: 0, correct: true };
        let mut author = Author { random, eager: shape.eager_limit, program, last_tag: SHARED_TAGS };
        (0..author.random.usize(1..14)).for_each(|_| author.add());
        if author.random.bool() {
            (0..author.random.usize(1..6)).for_each(|_| author.spoil());
        }
        author.program
    }
}

impl Author<'_> {
    fn rank(&mut self) -> usize {
        self.random.usize(..self.program.ranks.len())
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    fn push(&mut self, rank: usize, op: Op) {
        self.program.ranks[rank].push(op);
    }

    fn end(&mut self, peer: usize, unique_tag: bool) -> End {
        let len = match self.random.u8(..16) {
            0 => 0,
            1..5 => self.random.usize(..40),
            5..9 => self.random.usize(..=self.eager),
            9..11 => self.eager + self.random.usize(..3) - 1,
            11..15 => self.random.usize(..4 * self.eager),
            _ => self.random.usize(..2500),
        };
        self.last_tag += 1;
        let tag = if unique_tag { self.last_tag } else { self.random.i32(0..SHARED_TAGS) };
        End { context: self.random.u64(..SIDING), peer: peer as i32, tag, len, typed: self.chance(4) }
    }

    /// The end that receives `sent`, with any capacity, and with a wildcard source where that is safe.
    fn other_end(&mut self, sent: End, sender: usize) -> End {
        let peer = if sent.tag >= SHARED_TAGS && self.chance(3) { ANY_SOURCE } else { sender as i32 };
        let len = if self.chance(4) { self.random.usize(..=sent.len + 100) } else { sent.len };
        End { peer, len, typed: self.chance(4), ..sent }
    }

    fn receive(&mut self, rank: usize, from: End, may_block: bool) {
        if self.chance(4) {
            let blocking = may_block && self.random.bool();
            self.push(rank, Op::Probe { from, blocking });
        }
        let blocking = may_block && self.random.bool();
        let op = if blocking && self.chance(3) { Op::Claim(from) } else { Op::Receive { from, blocking } };
        self.push(rank, op);
    }

    fn add(&mut self) {
        let (sender, receiver, place) = (self.rank(), self.rank(), self.random.usize(..4));
        match self.random.u8(..20) {
            0..8 => {
                let unique_tag = self.random.bool();
                let (to, synchronous) = (self.end(receiver, unique_tag), self.chance(4));
                let mut from = self.other_end(to, sender);
                if from.peer != ANY_SOURCE && self.chance(3) {
                    from.tag = ANY_TAG;
                }
                let blocking = sender != receiver && self.random.bool();
                self.push(sender, Op::Send { to, synchronous, blocking });
                if !blocking && self.chance(6) {
                    self.push(sender, Op::Detach);
                }
                self.receive(receiver, from, true);
            }
            // A burst that is received in any order.
            8..11 => {
                let mut burst: Vec<_> =
                    (0..self.random.usize(2..8)).map(|_| self.end(receiver, true)).collect();
                for &to in &burst {
                    let synchronous = self.chance(8);
                    self.push(sender, Op::Send { to, synchronous, blocking: false });
                }
                self.random.shuffle(&mut burst);
                for to in burst {
                    let from = self.other_end(to, sender);
                    self.receive(receiver, from, true);
                }
            }
            11 | 12 => {
                let end = End { context: SIDING, ..self.end(receiver, true) };
                let send = Op::Send { to: end, synchronous: self.random.bool(), blocking: false };
                let op = if self.chance(3) { Op::Receive { from: end, blocking: false } } else { send };
                self.program.ranks[sender].extend([op, Op::Compute, Op::Cancel(0)]);
            }
            13 | 14 => {
                let (kind, number) = (KINDS[self.random.usize(..KINDS.len())], self.program.collectives);
                let joint = Joint { kind, number, root: sender, count: self.random.usize(..40) };
                let op = Op::Collective { joint, blocking: self.random.bool() };
                self.program.collectives += 1;
                self.program.ranks.iter_mut().for_each(|ops| ops.push(op));
            }
            _ => {
                let ops = [Op::Wait(place), Op::Test(place), Op::WaitAny, Op::WaitAll, Op::Compute];
                let op = ops[self.random.usize(..ops.len())];
                self.push(sender, op);
            }
        }
    }

    /// Makes one of the mistakes that people make, or adds a race.
    fn spoil(&mut self) {
        self.program.correct = false;
        let (rank, other) = (self.rank(), self.rank());
        let (random, ops) = (&mut *self.random, &mut self.program.ranks[rank]);
        if ops.is_empty() {
            return;
        }
        let (here, there) = (random.usize(..ops.len()), random.usize(..ops.len()));
        match (random.u8(..12), &mut ops[here]) {
            (0, _) => drop(ops.remove(here)),
            (1 | 2, _) => ops.swap(here, there),
            (3..6, _) => ops.insert(here + 1, Op::Cancel(random.usize(..2))),
            (6, Op::Send { to: end, .. } | Op::Receive { from: end, .. }) => {
                end.tag = random.i32(0..SHARED_TAGS)
            }
            (7, Op::Send { to: end, .. } | Op::Receive { from: end, .. }) => end.peer = other as i32,
            (_, Op::Receive { from, .. } | Op::Probe { from, .. } | Op::Claim(from)) => {
                (from.peer, from.tag) = (ANY_SOURCE, if random.bool() { ANY_TAG } else { from.tag });
            }
            // All of a rank's sends block, so that only the credit limit lets it go on.
            _ => ops.iter_mut().for_each(|op| {
                if let Op::Send { blocking, .. } = op {
                    *blocking = true;
                }
            }),
        }
    }
}
