//! The real collective algorithms on a simulated rank, with their results worked out naively.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{self, Poll};

use crate::deadlock::Call;
use crate::engine::{Context, Envelope, Lane, RequestId};
use crate::raw::collective::{self, Blocks, Operands, Port, Rooted};
use crate::raw::placement::Placement;
use crate::raw::{Buffer, Collective, Operator, Primitive, Reduction};

use super::job::Rank;

/// The kinds that [`Joint`] can run.
pub const KINDS: [Collective; 10] = {
    use Collective::*;
    [Barrier, Bcast, Reduce, Allreduce, Scan, Exscan, Gather, Scatter, Allgather, Alltoall]
};

/// One collective call of all ranks, on `count` words from each.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub kind: Collective,
    pub number: u32,
    pub root: usize,
    pub count: usize,
}

struct SimulatedPort {
    rank: Rc<Rank>,
    joint: Joint,
    is_task: bool,
}

impl SimulatedPort {
    fn envelope(&self, source: usize) -> Envelope {
        Envelope::new(Context::WORLD, Lane::Collective, source as i32, self.joint.kind.tag(self.joint.number))
    }
}

impl Port for SimulatedPort {
    type Pending = RequestId;

    fn rank(&self) -> usize {
        self.rank.me
    }

    fn size(&self) -> usize {
        self.rank.size
    }

    fn start_send(&self, to: usize, data: Buffer) -> RequestId {
        let to = self.rank.peer(to);
        self.rank.engine().start_send(to, self.envelope(self.rank.me), data, false)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> RequestId {
        let peer = self.rank.peer(from);
        self.rank.engine().start_receive(Some(peer), self.envelope(from), into)
    }

    async fn wait(&self, id: RequestId) {
        let outcome = if self.is_task {
            poll_fn(|task| {
                let mut engine = self.rank.engine();
                engine.requests().poll(id, Some(task.waker()));
                engine.requests().take(id).map_or(Poll::Pending, Poll::Ready)
            })
            .await
        } else {
            self.rank.wait(self.joint.kind.name(), id).await
        };
        outcome.into_result().unwrap();
    }

    fn placement(&self, _: bool) -> Option<&Placement> {
        self.rank.placement.as_deref()
    }

    async fn probe(&self, from: usize) -> usize {
        let (pattern, peer) = (self.envelope(from), Some(self.rank.peer(from)));
        if self.is_task {
            let found = |task: &mut task::Context| self.rank.engine().probe(pattern, Some(task.waker()));
            return poll_fn(|task| found(task).map_or(Poll::Pending, Poll::Ready)).await.bytes;
        }
        let call = Call { pattern: Some(pattern), peer, ..Call::named(self.joint.kind.name()) };
        self.rank.wait_until(call, |engine| engine.probe(pattern, None)).await.bytes
    }

    fn deliver(&self, _: usize, data: &Buffer, into: &Buffer) {
        into.copy_from(data);
    }
}

fn lend(words: &mut [u64]) -> Buffer {
    // SAFETY: every caller keeps its words until its collective is over, or the job is dropped.
    unsafe { Buffer::new(words.as_mut_ptr().cast(), size_of_val(words)) }
}

impl Joint {
    /// What ends every program.
    pub fn finalize(number: u32) -> Self {
        Self { kind: Collective::Finalize, number, root: 0, count: 0 }
    }

    pub async fn run(self, rank: Rc<Rank>) {
        self.check(SimulatedPort { rank, joint: self, is_task: false }).await;
    }

    pub fn start(self, rank: &Rc<Rank>) -> RequestId {
        let port = SimulatedPort { rank: Rc::clone(rank), joint: self, is_task: true };
        rank.spawn(Context::WORLD, Box::pin(self.check(port)))
    }

    /// The words of block `index`. They are multiples of `index + 1`, so sums have a closed form.
    fn block(self, index: usize) -> impl Iterator<Item = u64> {
        self.multiples(index + 1)
    }

    /// The sum of the blocks below `end`.
    fn sum(self, end: usize) -> Vec<u64> {
        self.multiples(end * (end + 1) / 2).collect()
    }

    fn multiples(self, factor: usize) -> impl Iterator<Item = u64> {
        let base = 1_000_003 * u64::from(self.number + 1);
        (0..self.count as u64).map(move |word| (base + word) * factor as u64)
    }

    async fn check(self, port: SimulatedPort) {
        use Collective::*;
        let (Self { kind, root, count, .. }, me, size) = (self, port.rank(), port.size());
        let blocks = |first: usize, step: usize| -> Vec<u64> {
            (0..size).flat_map(|rank| self.block(first + rank * step)).collect()
        };
        let even = |words: &mut [u64]| Blocks::Even { whole: lend(words), len: count * 8 };
        let mut input: Vec<_> = match kind {
            Scatter if me == root => blocks(0, 1),
            Alltoall => blocks(me * size, 1),
            _ => self.block(me).collect(),
        };
        let expected = match kind {
            Bcast => self.block(root).collect(),
            Reduce if me == root => self.sum(size),
            Allreduce => self.sum(size),
            Scan => self.sum(me + 1),
            Exscan => self.sum(me),
            Gather if me == root => blocks(0, 1),
            Allgather => blocks(0, 1),
            Scatter => self.block(me).collect(),
            Alltoall => blocks(me, size),
            _ => Vec::new(),
        };
        let mut output = if kind == Bcast { input.clone() } else { vec![0; expected.len()] };
        let sum = Reduction::new(&Operator::Sum.into(), &Primitive::UnsignedLong.into()).unwrap();
        // SAFETY: both arrays have space for what the call moves, and outlive it.
        let operands =
            unsafe { Operands::new(sum, input.as_ptr().cast(), output.as_mut_ptr().cast(), count) };
        let operands = operands.unwrap();
        let role = |all: &mut [u64], own: &mut [u64]| {
            if me == root {
                Rooted::Root { all: even(all), own: Some(lend(own)) }
            } else {
                Rooted::Even(lend(own))
            }
        };
        match kind {
            Bcast => collective::broadcast(&port, lend(&mut output), root).await,
            Reduce => collective::reduce(&port, &operands, root).await,
            Allreduce => collective::allreduce(&port, &operands).await,
            Scan => collective::scan(&port, &operands).await,
            Exscan => collective::exclusive_scan(&port, &operands).await,
            Gather => collective::gather(&port, role(&mut output, &mut input), root).await,
            Scatter => collective::scatter(&port, role(&mut input, &mut output), root).await,
            Allgather => collective::allgather(&port, Some(lend(&mut input)), even(&mut output)).await,
            Alltoall => collective::alltoall(&port, Some(even(&mut input)), even(&mut output)).await,
            _ => collective::barrier(&port).await,
        }
        assert!(output == expected, "rank {me} got a wrong result from {self:?}");
    }
}
