//! Ranks as futures on one thread, each with a real engine and a real deadlock detector.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll, Wake, Waker};

use crate::deadlock::{self, Call, Detector, Standing, Subject, Verdict};
use crate::engine::{Context, Engine, Outcome, Pending, RequestId, Stage, Stall, Status, Traffic};
use fastrand::Rng;
use mpi_lite_transport::Peer;

use super::network::{Endpoint, Network, Shape, Step};
use crate::raw::placement::Placement;

/// In a larger job, only rank 0 may deal with more ranks than this.
const CONTACTS: usize = 256;
/// A deadlock is reported within this many ticks: 2 s of real time.
const TICKS_TO_REPORT: usize = 10;
/// For each rank. Only a job that goes round in circles takes more.
const MOST_STEPS: usize = 100_000;

type Body = Pin<Box<dyn Future<Output = ()>>>;

/// A non-blocking collective.
type Task = (RequestId, Body, Arc<Woken>);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Rank {
    pub me: usize,
    pub size: usize,
    /// `None` on one host.
    pub placement: Option<Rc<Placement>>,
    engine: RefCell<Engine<Endpoint>>,
    network: Rc<RefCell<Network>>,
    tasks: RefCell<Vec<Task>>,
    /// The wait in which the rank last found nothing to do, unless it has been busy since.
    idle_in: Cell<Option<Call>>,
}

impl Rank {
    pub fn engine(&self) -> RefMut<'_, Engine<Endpoint>> {
        self.engine.borrow_mut()
    }

    pub fn peer(&self, rank: usize) -> Peer {
        self.engine().fabric.peer(rank)
    }

    pub fn coin(&self) -> bool {
        self.network.borrow_mut().random.bool()
    }

    /// Lets the rest of the job go on while this rank is outside MPI.
    pub async fn compute(&self) {
        let mut first = true;
        poll_fn(|_| if std::mem::take(&mut first) { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// One turn of progress, as the runtime makes it.
    pub fn advance(&self, awaited: Option<RequestId>) -> bool {
        let hint = awaited.and_then(|id| self.engine().requests()[id].peer).filter(|_| self.coin());
        let mut moved = self.engine().progress(hint).expect("every frame makes sense");
        while let Some(place) = self.woken_task() {
            let task = self.tasks.borrow_mut().swap_remove(place);
            task.2.0.store(false, Relaxed);
            self.step(task);
            moved = true;
        }
        moved
    }

    fn woken_task(&self) -> Option<usize> {
        self.tasks.borrow().iter().position(|task| task.2.0.load(Relaxed))
    }

    pub async fn wait_until<R>(
        &self,
        call: Call,
        mut done: impl FnMut(&mut Engine<Endpoint>) -> Option<R>,
    ) -> R {
        if let Some(result) = done(&mut self.engine()) {
            return result;
        }
        loop {
            let moved = self.advance(call.request);
            if let Some(result) = done(&mut self.engine()) {
                return result;
            }
            self.idle_in.set((!moved).then_some(call));
            self.compute().await;
        }
    }

    pub async fn wait(&self, name: &'static str, id: RequestId) -> Outcome {
        self.wait_until(Call { request: Some(id), ..Call::named(name) }, |engine| {
            engine
                .requests()
                .take_success(id)
                .copied()
                .map(Outcome::from)
                .or_else(|| engine.requests().take(id))
        })
        .await
    }

    pub fn spawn(&self, context: Context, body: Body) -> RequestId {
        let id = self.engine().start_owned(Stage::Task, context);
        self.step((id, body, Arc::default()));
        id
    }

    fn step(&self, mut task: Task) {
        if poll(&mut task.1, &Arc::clone(&task.2).into()).is_ready() {
            return self.engine().requests().finish(task.0, Status::EMPTY.into());
        }
        self.tasks.borrow_mut().push(task);
    }

    fn offer_credit(&self, stall: Stall) {
        let memory = self.network.borrow().shape.memory;
        self.engine().extend_credit(stall, |_| memory);
    }

    /// Payloads sent unasked fill one limit at most, and those fetched early one more.
    fn check_held_bytes(&self, limit: usize) {
        let mut held = [0; CONTACTS];
        for message in self.engine().pending().filter(|pending| pending.held > 0) {
            assert!(matches!(message.stage, Stage::Unexpected | Stage::Probed));
            let held = &mut held[message.peer.unwrap().index()];
            *held += super::model::cost(message.held);
            assert!(*held <= limit.saturating_mul(2), "rank {} holds {held} bytes of one peer's", self.me);
        }
    }
}

impl Subject for &Rank {
    fn traffic(&self) -> Traffic {
        self.engine().traffic()
    }

    fn standing(&mut self) -> Standing {
        if self.engine().is_at_rest() && self.woken_task().is_none() {
            Standing::Blocked
        } else {
            Standing::Busy
        }
    }

    fn signal(&mut self, to: Peer, bytes: Vec<u8>) {
        let to = self.peer(to.index());
        self.engine().signal(to, &bytes);
    }

    fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        let (from, bytes) = self.engine().next_signal()?;
        Some((Peer(self.engine().fabric.rank(from) as u32), bytes))
    }

    fn state(&self) -> Vec<u8> {
        let engine = self.engine();
        let pending = engine.held_locks().chain(engine.pending()).map(|pending| Pending {
            peer: pending.peer.map(|peer| Peer(engine.fabric.rank(peer) as u32)),
            ..pending
        });
        deadlock::describe(self.idle_in.get().as_slice(), pending, engine.out_of_memory(), |_| None)
    }
}

fn poll(body: &mut Body, waker: &Waker) -> Poll<()> {
    body.as_mut().poll(&mut task::Context::from_waker(waker))
}

pub struct Job {
    pub ranks: Vec<Rc<Rank>>,
    /// What rank 0 collected after a proof of deadlock.
    pub states: Option<Vec<Option<Vec<u8>>>>,
    bodies: Vec<Option<Body>>,
    detectors: Vec<Detector>,
    network: Rc<RefCell<Network>>,
    /// Each rank's counts at the time of the report.
    frozen: Vec<Traffic>,
}

impl Job {
    /// Runs `program` on every rank until nothing can move, and checks that the job is reported as
    /// deadlocked if, and only if, it has not finished.
    pub fn run<F: Future<Output = ()> + 'static>(
        size: usize,
        shape: Shape,
        random: &mut Rng,
        program: impl Fn(Rc<Rank>) -> F,
    ) -> Self {
        let network = Rc::new(RefCell::new(Network::new(size, shape, random.fork())));
        let each = random.usize(1..=size.min(40));
        let placement =
            (each < size).then(|| Rc::new(Placement::in_rank_order(size, |rank| (rank / each) as u32)));
        let rank = |me| {
            let endpoint = Endpoint::new(Rc::clone(&network), me, size > CONTACTS);
            let peers = if me == 0 { size } else { size.min(CONTACTS) };
            let engine =
                RefCell::new(Engine::new(endpoint, Peer(me as u32), peers as u32, shape.credit_limit));
            let (tasks, idle_in) = Default::default();
            Rc::new(Rank {
                me,
                size,
                placement: placement.clone(),
                engine,
                network: Rc::clone(&network),
                tasks,
                idle_in,
            })
        };
        let ranks: Vec<_> = (0..size).map(rank).collect();
        let bodies = ranks.iter().map(|rank| Some(Box::pin(program(Rc::clone(rank))) as Body)).collect();
        let detectors = (0..size as u32).map(|me| Detector::new(Peer(me), size as u32)).collect();
        let mut job = Self { ranks, states: None, bodies, detectors, network, frozen: Vec::new() };

        // In some jobs ticks come so thick that waves race with the program's frames all the time.
        let ticks_in_64 = if size > CONTACTS { 1 } else { [0, 8, 48, 64][random.usize(..4)] };
        job.settle(random, ticks_in_64);
        let (finished, at_rest) = (job.is_finished(), job.traffic());
        for _ in 0..TICKS_TO_REPORT {
            if job.states.is_none() && !finished {
                (0..size).for_each(|rank| job.tick(rank));
                job.settle(random, 0);
            }
        }
        assert_eq!(job.traffic(), at_rest, "a rank slept although it had work");
        let open = || Vec::from_iter(job.ranks.iter().map(|rank| Vec::from_iter(rank.engine().pending())));
        assert_eq!(
            job.states.is_some(),
            !finished,
            "a report is due exactly if the job cannot finish: {:?}",
            open()
        );
        if let Some(states) = &job.states {
            assert_eq!(job.frozen, at_rest, "the job went on after its report");
            for (state, rank) in states.iter().zip(&job.ranks) {
                assert_eq!(state.as_ref(), Some(&(&**rank).state()));
            }
        }
        job
    }

    pub fn is_finished(&self) -> bool {
        self.bodies.iter().all(Option::is_none)
    }

    fn traffic(&self) -> Vec<Traffic> {
        self.ranks.iter().map(|rank| rank.engine().traffic()).collect()
    }

    /// Takes steps in a random order until there are none.
    fn settle(&mut self, random: &mut Rng, ticks_in_64: u8) {
        // Mostly taking the newest step leaves the others waiting for very long.
        let newest_in_8 = [0, 4, 7][random.usize(..3)];
        for _ in 0..MOST_STEPS * self.ranks.len() {
            let mut network = self.network.borrow_mut();
            let Some(newest) = network.steps.len().checked_sub(1) else { return };
            let place = if random.u8(..8) < newest_in_8 { newest } else { random.usize(..=newest) };
            match network.steps.swap_remove(place) {
                Step::Run(rank) => {
                    drop(network);
                    self.run_rank(rank, random.u8(..64) < ticks_in_64);
                }
                step => {
                    network.take(step);
                    drop(network);
                    if random.u8(..64) < ticks_in_64 {
                        self.tick(random.usize(..self.ranks.len()));
                    }
                }
            }
        }
        panic!("the job never comes to rest");
    }

    fn tick(&mut self, rank: usize) {
        if self.ranks[rank].idle_in.get().is_some() {
            self.ranks[rank].offer_credit(Stall::Tick);
        }
        self.detectors[rank].tick(self.ranks[rank].engine().traffic());
        self.network.borrow_mut().wake(rank);
    }

    fn run_rank(&mut self, me: usize, time_passes: bool) {
        let rank = &*self.ranks[me];
        rank.idle_in.set(None);
        self.bodies[me].take_if(|body| poll(body, Waker::noop()).is_ready());
        if self.bodies[me].is_none() {
            // The progress thread sends what is left.
            let has_work =
                !rank.engine().is_quiet() && (rank.advance(None) || !rank.engine().fabric.is_idle());
            let mut network = self.network.borrow_mut();
            network.asleep[me] = true;
            if has_work {
                network.wake(me);
            }
            return;
        }
        if rank.size <= CONTACTS {
            let Shape { credit_limit, memory, .. } = self.network.borrow().shape;
            rank.check_held_bytes(credit_limit.max(memory));
        }
        let mut sleeps = false;
        if let Some(call) = rank.idle_in.get() {
            rank.offer_credit(Stall::Sleep(call.peer));
            if time_passes {
                (0..3).for_each(|_| self.detectors[me].tick(rank.traffic()));
            }
            if let Some(verdict) = self.detectors[me].advance(&mut { rank }) {
                let Verdict::Deadlock(states) = verdict else { panic!("{verdict:?} although no rank polls") };
                assert!(self.states.replace(states).is_none());
                self.frozen = self.traffic();
            }
            sleeps = rank.engine().fabric.is_idle();
        }
        let mut network = self.network.borrow_mut();
        network.asleep[me] = true;
        if !sleeps {
            network.wake(me);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // A task holds its rank.
        self.ranks.iter().for_each(|rank| drop(rank.tasks.take()));
    }
}
