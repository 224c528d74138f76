//! Random one-sided programs on the real engine, checked against a model of each window.
//!
//! A window has two halves. The first is accessed under exclusive locks, so the model can follow it byte by byte.
//! The second has counters that ranks add to under shared locks. A program may hold two locks at once, and so deadlock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use mpi_lite_transport::Peer;
use parking_lot::Mutex;

use super::collectives::Joint;
use super::job::{Job, Rank};
use super::network::Shape;
use super::{Case, seeds};
use crate::deadlock;
use crate::engine::{Access, Completion, Context, Control, Exposed, Footprint, LockKind, PUT_OR_GET};
use crate::raw::window::Update;
use crate::raw::{Buffer, Operator, Primitive};

const WINDOW: Context = Context(7);
const HALF: usize = 1024;
const COUNTERS: usize = HALF / 4;

struct Part {
    rank: usize,
    memory: *mut [u8],
    is_dynamic: bool,
    control: Control,
    held: Mutex<Vec<(Option<Peer>, LockKind)>>,
}

// SAFETY: the simulator has one thread.
unsafe impl Send for Part {}
// SAFETY: as above.
unsafe impl Sync for Part {}

// SAFETY: the memory outlives the job.
unsafe impl Exposed for Part {
    fn memory(&self) -> Option<*mut [u8]> {
        (!self.is_dynamic).then_some(self.memory)
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn control(&self) -> &Control {
        &self.control
    }

    fn accumulate(&self, update: u16, target: &Buffer, operands: &[u8], old: &mut [u8]) -> Option<()> {
        Update::serve(update, &self.control, target, operands, old)
    }

    fn held_locks(&self) -> Vec<(Option<Peer>, LockKind)> {
        self.held.lock().clone()
    }
}

/// What the window of one rank should hold, and who should hold its lock.
struct Model {
    bytes: RefCell<Vec<u8>>,
    /// For each counter, the values that it has given out. Every update adds one, so none may repeat.
    drawn: RefCell<Vec<BTreeSet<u32>>>,
    added: RefCell<Vec<u32>>,
    holders: Cell<(usize, LockKind)>,
}

struct Program {
    rank: Rc<Rank>,
    parts: Rc<[Arc<Part>]>,
    models: Rc<[Model]>,
    random: Rng,
}

impl Program {
    /// Whether this rank maps the lock of `target`, as it would on one host.
    fn maps(&self, target: usize) -> bool {
        self.rank.me / 2 == target / 2
    }

    fn base(&self, target: usize) -> usize {
        let part = &self.parts[target];
        if part.is_dynamic { part.memory.expose_provenance() } else { 0 }
    }

    async fn lock(&self, target: usize, kind: LockKind) {
        let peer = self.rank.peer(target);
        if !(self.maps(target) && self.parts[target].control.try_lock(kind)) {
            let id = self.rank.engine().start_lock(peer, WINDOW, kind);
            self.rank.wait("MPI_Win_lock", id).await;
        }
        let (holders, held) = self.models[target].holders.get();
        assert!(holders == 0 || [held, kind] == [LockKind::Shared; 2], "two locks conflict");
        self.models[target].holders.set((holders + 1, kind));
        self.parts[self.rank.me].held.lock().push((Some(peer), kind));
    }

    async fn unlock(&self, target: usize, kind: LockKind) {
        if self.maps(target) {
            self.flush(target, Completion::Remote).await.unwrap();
        }
        let holders = &self.models[target].holders;
        holders.set((holders.get().0 - 1, kind));
        self.parts[self.rank.me].held.lock().pop();
        if !self.maps(target) || self.parts[target].control.unlock(kind) {
            let (peer, kind) = (self.rank.peer(target), (!self.maps(target)).then_some(kind));
            let id = self.rank.engine().start_unlock(peer, WINDOW, kind);
            self.rank.wait("MPI_Win_unlock", id).await.into_result().unwrap();
        }
    }

    async fn flush(&self, target: usize, completion: Completion) -> crate::Result<()> {
        let peer = self.rank.peer(target);
        let id = self.rank.engine().start_flush(peer, WINDOW, completion);
        self.rank.wait("MPI_Win_flush", id).await.into_result().map(drop)
    }

    /// Up to three footprints of whole elements in the `span` bytes from `start` on, which do not overlap.
    fn footprints(&mut self, start: usize, span: usize, element: usize) -> Vec<Footprint> {
        let (pieces, random) = (self.random.usize(1..=3), &mut self.random);
        let each = span / pieces / element;
        let piece = |piece: usize| {
            let block = random.usize(1..=each);
            let stride = random.usize(block..=each);
            let count = random.usize(1..=each / stride);
            let (first, step) =
                if random.bool() { (0, stride as isize) } else { ((count - 1) * stride, -(stride as isize)) };
            let (start, gap) =
                (start + (piece * each + first) * element, (step - block as isize) * element as isize);
            Footprint {
                start,
                len: count * block * element,
                first: block * element,
                block: block * element,
                gap,
            }
        };
        (0..pieces).map(piece).collect()
    }

    fn start(
        &self,
        target: usize,
        update: (u16, usize),
        footprints: &[Footprint],
        operands: &[u8],
        result: &mut [u8],
    ) {
        let len = footprints.iter().map(|footprint| footprint.len).sum();
        // SAFETY: the callers keep both until they have flushed, or until the job is dropped.
        let (operands, into) = unsafe {
            (Buffer::new(operands.as_ptr(), operands.len()), Buffer::new(result.as_mut_ptr(), result.len()))
        };
        let access = Access::new(WINDOW, update, len, operands, (!into.is_empty()).then_some(into));
        let (peer, base) = (self.rank.peer(target), self.base(target));
        let placed = Vec::from_iter(
            footprints.iter().map(|&footprint| Footprint { start: base + footprint.start, ..footprint }),
        );
        self.rank.engine().start_access(peer, access.over(placed.into_iter()));
    }

    /// A put and a get on parts of the first half that lie apart. The unlock alone may complete them.
    async fn copy(&mut self, target: usize) {
        self.lock(target, LockKind::Exclusive).await;
        let mut unchecked = Vec::new();
        for rounds_left in (0..self.random.usize(1..4)).rev() {
            let written = self.random.usize(..2) * HALF / 2;
            let (put, get) =
                (self.footprints(written, HALF / 2, 1), self.footprints(HALF / 2 - written, HALF / 2, 1));
            let data = Vec::from_iter(places(&put).map(|_| self.random.u8(..)));
            let model = &self.models[target].bytes;
            places(&put).zip(&data).for_each(|(place, &byte)| model.borrow_mut()[place] = byte);
            let expected = Vec::from_iter(places(&get).map(|place| model.borrow()[place]));
            let mut got = vec![0; expected.len()];
            self.start(target, (PUT_OR_GET, 1), &put, &data, &mut []);
            self.start(target, (PUT_OR_GET, 1), &get, &[], &mut got);
            unchecked.push((data, got, expected));
            if rounds_left > 0 {
                self.flush(target, Completion::Remote).await.unwrap();
                unchecked.drain(..).for_each(|(_, got, expected)| assert_eq!(got, expected));
            }
        }
        if self.random.u8(..12) == 0 {
            // The second lock is what may deadlock.
            let other = (target + 1) % self.rank.size;
            self.lock(other, LockKind::Exclusive).await;
            self.unlock(other, LockKind::Exclusive).await;
        }
        self.unlock(target, LockKind::Exclusive).await;
        unchecked.into_iter().for_each(|(_, got, expected)| assert_eq!(got, expected));
    }

    /// Adds one to random counters, several times before a flush.
    async fn count(&mut self, target: usize) {
        self.lock(target, LockKind::Shared).await;
        let (sum, mut calls) = (Update::of(Operator::Sum, Primitive::Uint32).unwrap().encode(), Vec::new());
        for _ in 0..self.random.usize(1..5) {
            let footprints = self.footprints(HALF, HALF, 4);
            let counters = Vec::from_iter(places(&footprints).step_by(4).map(|place| (place - HALF) / 4));
            let (ones, mut old) =
                (vec![1u32; counters.len()], vec![0u32; counters.len() * self.random.usize(..2)]);
            counters.iter().for_each(|&counter| self.models[target].added.borrow_mut()[counter] += 1);
            self.start(
                target,
                sum,
                &footprints,
                bytemuck::cast_slice(&ones),
                bytemuck::cast_slice_mut(&mut old),
            );
            calls.push((counters, ones, old));
        }
        if self.parts[target].is_dynamic && self.random.u8(..4) == 0 {
            let (data, mut got) = ([9; 100], vec![0; 100 * self.random.usize(..2)]);
            self.start(
                target,
                (PUT_OR_GET, 1),
                &[Footprint::contiguous(2 * HALF - 1, 100)],
                &data[got.len()..],
                &mut got,
            );
            let error = self.flush(target, Completion::Remote).await.unwrap_err();
            assert!(error.to_string().contains(&format!("rank {target} has attached")), "{error}");
        }
        self.flush(target, Completion::Local).await.unwrap();
        let mut last = [None; COUNTERS];
        for (&counter, &old) in calls.iter().flat_map(|(counters, _, old)| counters.iter().zip(old)) {
            assert!(last[counter].replace(old) < Some(old), "updates overtook each other");
            assert!(self.models[target].drawn.borrow_mut()[counter].insert(old), "an update was not atomic");
        }
        self.unlock(target, LockKind::Shared).await;
    }

    async fn run(mut self) {
        for _ in 0..self.random.usize(..8) {
            let target = self.random.usize(..self.rank.size);
            match self.random.u8(..5) {
                0 => self.rank.compute().await,
                1 | 2 => self.copy(target).await,
                _ => self.count(target).await,
            }
        }
        Joint::finalize(0).run(self.rank).await;
    }
}

fn places(footprints: &[Footprint]) -> impl Iterator<Item = usize> {
    footprints.iter().flat_map(|footprint| footprint.blocks()).flat_map(|(start, len)| start..start + len)
}

/// Whether the program finished.
fn run_program(seed: u64) -> bool {
    let random = &mut Rng::with_seed(seed);
    let (shape, size, is_dynamic) = (Shape::tiny(random), random.usize(2..6), random.u8(..4) == 0);
    let _case = Case(seed, shape, None);
    // What follows each window is never attached, and stays zero.
    let mut memories = vec![[0u8; 3 * HALF]; size];
    let part = |(rank, memory): (usize, &mut [u8; 3 * HALF])| {
        let memory = ptr::slice_from_raw_parts_mut(memory.as_mut_ptr(), 2 * HALF);
        Arc::new(Part { rank, memory, is_dynamic, control: Control::default(), held: Mutex::default() })
    };
    let parts: Rc<[_]> = memories.iter_mut().enumerate().map(part).collect();
    let model = |_| Model {
        bytes: vec![0; HALF].into(),
        drawn: vec![BTreeSet::new(); COUNTERS].into(),
        added: vec![0; COUNTERS].into(),
        holders: (0, LockKind::Shared).into(),
    };
    let models: Rc<[_]> = (0..size).map(model).collect();
    let job = Job::run(size, shape, random, |rank| {
        let part = &parts[rank.me];
        rank.engine().expose(WINDOW, Arc::<Part>::clone(part));
        if is_dynamic {
            rank.engine().regions(WINDOW).attach(part.memory.addr()..part.memory.addr() + 2 * HALF).unwrap();
        }
        let random = Rng::with_seed(seed << 8 | rank.me as u64);
        Program { rank, parts: Rc::clone(&parts), models: Rc::clone(&models), random }.run()
    });
    if let Some(report) = job.states.as_deref().map(deadlock::report) {
        assert!(report.contains("lock on rank") && report.contains("which holds a lock there"), "{report}");
        return false;
    }
    for (memory, model) in memories.iter().zip(&*models) {
        assert_eq!(memory[..HALF], model.bytes.borrow()[..]);
        assert_eq!(memory[HALF..2 * HALF], *bytemuck::cast_slice::<_, u8>(&model.added.borrow()));
        assert_eq!(memory[2 * HALF..], [0; HALF]);
    }
    true
}

#[test]
fn random_one_sided_programs_follow_the_model_and_exactly_the_deadlocked_ones_are_reported() {
    // Each takes as long as ten of the other programs.
    let seeds = seeds(0..10_000).step_by(if seeds(0..10_000).count() > 100 { 10 } else { 1 });
    let (all, deadlocked) = (seeds.clone().count(), seeds.filter(|&seed| !run_program(seed)).count());
    assert!(all < 1000 || (1..all / 2).contains(&deadlocked), "{deadlocked} of {all} programs deadlocked");
}
