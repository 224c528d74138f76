//! Long messages between two real engines and endpoints, over fake devices that keep the time of a 200 Gb/s link.
//!
//! With `--nocapture`, these print the figures of `docs/rdma.md`.

#[allow(dead_code)] // The transport's own tests use the rest.
#[path = "../../../transport/src/rdma/fake/mod.rs"]
mod fake;

use std::thread;

use fake::{Clocks, Fabric, Fake, LINK_PER_BYTE};
use mpi_lite_transport::bootstrap::{Bootstrap, Settings, in_process};
use mpi_lite_transport::rdma::{Endpoint, Rails};
use mpi_lite_transport::{Job, Peer, Router};

use crate::buffer::Buffer;
use crate::engine::{Context, Engine, Envelope, Lane, RequestId, credit_limit};

const MIB: usize = 1 << 20;
const RANKS: [Peer; 2] = [Peer(0), Peer(1)];
/// Messages in flight, as in `osu_bw`.
const WINDOW: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Memory {
    /// As from `MPI_Alloc_mem`, with a buffer for each message.
    Retained,
    /// Ordinary memory, and one buffer for all the messages in flight.
    Shared,
    /// Ordinary memory, with a buffer for each message.
    Separate,
}

struct Pair {
    engines: [Engine<Router>; 2],
    clocks: Clocks,
}

impl Pair {
    fn new(rails: usize) -> Self {
        let clocks = Clocks::default();
        let fabrics = Vec::from_iter((0..rails).map(|_| Fabric::modelled(&clocks)));
        let open = |bootstrap: std::sync::Arc<dyn Bootstrap>| {
            let job =
                Job::join(&*bootstrap, Settings { transports: Some(vec![]), ..Settings::default() }).unwrap();
            let rails = fabrics.iter().map(|fabric| Endpoint::new(Fake::open(job.me, fabric), &job).unwrap());
            Router::over(Box::new(Rails::new(rails.collect(), 2)), &job, bootstrap).unwrap()
        };
        let mut bootstraps = in_process(2).into_iter();
        let routers = thread::scope(|scope| {
            let threads =
                RANKS.map(|_| bootstraps.next().unwrap()).map(|bootstrap| scope.spawn(|| open(bootstrap)));
            threads.map(|thread| thread.join().unwrap())
        });
        let mut routers = routers.into_iter();
        Self { engines: RANKS.map(|me| Engine::new(routers.next().unwrap(), me, 2, credit_limit(2))), clocks }
    }

    /// Runs whichever rank is behind until all `requests` are done, and gives the time then.
    fn finish(&mut self, mut requests: [Vec<RequestId>; 2]) -> f64 {
        while requests.iter().any(|left| !left.is_empty()) {
            let rank = usize::from(self.clocks.now(RANKS[1]) < self.clocks.now(RANKS[0]));
            let engine = &mut self.engines[rank];
            engine.progress(None).unwrap();
            while requests[rank].pop_if(|id| engine.requests().take(*id).is_some()).is_some() {}
        }
        self.clocks.now(RANKS[0]).max(self.clocks.now(RANKS[1]))
    }

    /// The share of one link's rate that `count` messages reach, once the pair is connected.
    fn stream(&mut self, memory: Memory, len: usize, count: usize) -> f64 {
        let stride = if memory == Memory::Shared { 0 } else { len };
        let total = len + stride * (count - 1);
        // A failed check unwinds while the memory is lent, so it is freed only after the last.
        let pattern = Vec::from_iter((0..251).map(|byte| byte as u8)).repeat(total / 251 + 1);
        let [source, target] = [pattern[..total].into(), vec![0; total].into()].map(Box::<[u8]>::into_raw);
        let (envelope, mut times) = (Envelope::new(Context::WORLD, Lane::PointToPoint, 0, 0), Vec::new());
        for (engine, whole) in
            self.engines.iter_mut().zip([source, target]).filter(|_| memory == Memory::Retained)
        {
            // SAFETY: it is released before it is freed.
            unsafe { engine.fabric.retain(whole) };
        }
        // Retained memory is registered in the first rounds, and further rails are connected.
        for _ in 0..3 {
            // SAFETY: the range is within the memory, which outlives the requests.
            let part = |whole: *mut [u8], at: usize| unsafe {
                Buffer::new(whole.cast::<u8>().add(at * stride), len)
            };
            let [sender, receiver] = &mut self.engines;
            let sends = (0..count).map(|at| sender.start_send(RANKS[1], envelope, part(source, at), false));
            let receives =
                (0..count).map(|at| receiver.start_receive(Some(RANKS[0]), envelope, part(target, at)));
            let requests = [sends.collect(), receives.collect()];
            times.push(self.finish(requests));
        }
        self.engines
            .iter_mut()
            .zip([source, target])
            .for_each(|(engine, whole)| engine.fabric.release(whole));
        // SAFETY: every request is done.
        assert!(unsafe { Box::from_raw(source) == Box::from_raw(target) });
        LINK_PER_BYTE * (len * count) as f64 / (times[2] - times[1])
    }
}

fn shares(rails: usize, len: usize, count: usize) -> [f64; 3] {
    let shares = [Memory::Retained, Memory::Shared, Memory::Separate]
        .map(|memory| Pair::new(rails).stream(memory, len, count));
    println!("{rails} rails, {count} x {} KiB, retained, shared, separate: {shares:.3?}", len >> 10);
    shares
}

#[test]
fn a_stream_fills_the_link_unless_each_message_must_be_registered() {
    let [retained, shared, separate] = shares(1, MIB, WINDOW);
    // Registering 1 MiB takes a core 79 µs, and the link needs 42.
    assert!(retained >= 0.95 && shared >= 0.9 && separate >= 0.5);
}

#[test]
fn what_is_too_short_to_pay_for_registering_is_copied() {
    // Registering would reach 0.22, and copying can reach 0.4.
    let [retained, _, separate] = shares(1, MIB / 8, WINDOW);
    assert!(retained >= 0.85 && separate >= 0.33);
}

#[test]
fn the_two_ends_of_a_lone_message_register_at_the_same_time() {
    // One after the other, and then the link, they would reach 0.21 and 0.25.
    assert!(shares(1, MIB, 1)[2] >= 0.25 && shares(1, 16 * MIB, 1)[2] >= 0.45);
}

#[test]
fn ranks_that_answer_each_other_send_no_credit_frames() {
    const LEN: usize = 8 << 10;
    let (mut pair, envelope) = (Pair::new(1), Envelope::new(Context::WORLD, Lane::PointToPoint, 0, 0));
    let memory = RANKS.map(|_| Box::leak(Box::new([0u8; LEN])).as_mut_ptr());
    let mut round_trips = |count: usize| {
        for (from, to) in [(0, 1), (1, 0)].repeat(count) {
            // SAFETY: the memory is never freed, and one request uses it at a time.
            let [data, into] = [from, to].map(|rank| unsafe { Buffer::new(memory[rank], LEN) });
            let mut requests = [Vec::new(), Vec::new()];
            requests[to].push(pair.engines[to].start_receive(Some(RANKS[from]), envelope, into));
            requests[from].push(pair.engines[from].start_send(RANKS[to], envelope, data, false));
            pair.finish(requests);
        }
        pair.engines[0].traffic().sent
    };
    // With no credit back, the later messages would each need an RTS and a CTS.
    let (connected, count) = (round_trips(1), 3 * credit_limit(2) / LEN);
    assert_eq!(round_trips(count) - connected, count as u64);
}

#[test]
fn two_rails_carry_twice_as_much() {
    assert!(shares(2, MIB, WINDOW)[0] >= 1.9 && shares(2, 16 * MIB, 1)[0] >= 1.8);
}
