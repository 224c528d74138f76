//! An endpoint's flow control, on the fake device.

mod closing;

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use mpi_lite_bootstrap::{Settings, in_process};

use super::fake::{Fabric, Fake, Faults, SHAPE, SIZES};
use super::packet::WINDOW;
use super::{Endpoint, Rails};
use crate::conformance::NEVER;
use crate::{
    Connection, Header, Job, Network, Peer, Put, RemoteKey, RemoteMemory, Router, Sink, Token, Transport,
    conformance,
};

/// The most ranks in a test.
const MOST: usize = 6;
const RANKS: [Peer; 3] = [Peer(0), Peer(1), Peer(2)];
/// Far more turns than any state of the queues needs to drain.
const TURNS: usize = 100_000;

fn content(number: u64, len: usize) -> Vec<u8> {
    (0..len).map(|index| (number as usize * 7 + index) as u8).collect()
}

/// Checks the order and the bytes of what arrives. It asks for a break at every third frame.
#[derive(Default)]
struct Inbox {
    received: [u64; MOST],
    completed: BTreeSet<Token>,
}

impl Sink for Inbox {
    fn frame(&mut self, from: Peer, [number, len]: Header, payload: &[u8]) -> ControlFlow<()> {
        assert_eq!((number, payload), (self.received[from.index()], &content(number, len as usize)[..]));
        self.received[from.index()] += 1;
        if number % 3 == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        assert!(self.completed.insert(token), "token {token} is reported twice");
        ControlFlow::Continue(())
    }
}

struct Rank {
    endpoint: Endpoint<Fake>,
    inbox: Inbox,
    sent: [u64; MOST],
}

impl Rank {
    fn progress(&mut self) {
        self.endpoint.progress(None, &mut self.inbox).unwrap();
    }

    fn try_send(&mut self, to: Peer, len: usize) -> bool {
        let number = self.sent[to.index()];
        let taken =
            self.endpoint.try_send(to, [number, len as u64], content(number, len)[..].into()).is_some();
        self.sent[to.index()] += u64::from(taken);
        taken
    }

    /// The memory is never freed, since a failed check unwinds while it is lent.
    fn register(&mut self, from: Peer, len: usize, token: Token) -> Option<(RemoteKey, *mut [u8])> {
        let memory: *mut [u8] = vec![0; len].leak();
        // SAFETY: the memory is read only after its token is reported or deregistered.
        Some((unsafe { self.endpoint.register(from, memory, token) }?, memory))
    }

    fn put(&mut self, to: Peer, source: &'static [u8], key: RemoteKey, token: Token) -> Put {
        // SAFETY: callers use a key once, for a source of its length.
        unsafe { self.endpoint.put(to, source, key, token) }
    }
}

/// Ranks on one thread, which have not met. They have no TCP to fall back on, so they wait for a slow peer.
fn strangers<const SIZE: usize>(fabric: &Arc<Mutex<Fabric>>) -> [Rank; SIZE] {
    strangers_with(fabric, Settings { transports: Some(Vec::new()), timeout: NEVER, ..Settings::default() })
}

fn strangers_with<const SIZE: usize>(fabric: &Arc<Mutex<Fabric>>, settings: Settings) -> [Rank; SIZE] {
    let job = Job::join(&*in_process(1)[0], settings).unwrap();
    std::array::from_fn(|rank| {
        let me = Peer(rank as u32);
        let endpoint =
            Endpoint::new(Fake::open(me, fabric), &Job { me, size: SIZE as u32, ..job.clone() }).unwrap();
        Rank { endpoint, inbox: Inbox::default(), sent: [0; MOST] }
    })
}

fn connect(ranks: &mut [Rank], from: Peer, to: Peer) -> Connection {
    let address = ranks[to.index()].endpoint.address();
    ranks[from.index()].endpoint.connect(to, &address)
}

/// Three ranks that are all connected, with empty queues.
fn connected(seed: u64) -> (Arc<Mutex<Fabric>>, [Rank; 3]) {
    let fabric = Fabric::new(seed, false);
    let mut ranks = strangers(&fabric);
    for (from, to) in
        RANKS.into_iter().flat_map(|from| RANKS.map(|to| (from, to))).filter(|(from, to)| from != to)
    {
        run_until(&mut ranks, |ranks| matches!(connect(ranks, from, to), Connection::Ready(_)));
    }
    settle(&mut ranks);
    (fabric, ranks)
}

#[track_caller]
fn run_until(ranks: &mut [Rank], mut is_done: impl FnMut(&mut [Rank]) -> bool) {
    for _ in 0..TURNS {
        if is_done(ranks) {
            return;
        }
        ranks.iter_mut().for_each(Rank::progress);
    }
    panic!("the ranks are stuck");
}

/// Lets the last notices and completions arrive.
fn settle(ranks: &mut [Rank]) {
    (0..20).for_each(|_| ranks.iter_mut().for_each(Rank::progress));
}

fn all_arrived(ranks: &mut [Rank]) -> bool {
    (0..ranks.len())
        .all(|from| (0..ranks.len()).all(|to| ranks[from].sent[to] == ranks[to].inbox.received[from]))
}

/// Random frames and puts between all ranks, which take turns unfairly.
fn random_traffic(seed: u64) -> Faults {
    let (fabric, mut ranks) = connected(seed);
    fabric.lock().unwrap().is_flaky = true;
    let (mut random, mut puts) = (Rng::with_seed(seed), HashMap::new());
    for token in (0..1200).step_by(2) {
        let (from, len) =
            (random.usize(..3), [random.usize(1..64), random.usize(1..=2048)][random.usize(..2)]);
        let to = (from + random.usize(1..3)) % 3;
        match random.u8(..8) {
            0 | 1 => ranks[from].progress(),
            2 => {
                let Some((key, target)) = ranks[to].register(RANKS[from], len, token) else { continue };
                let source = content(token.into(), len).leak();
                let is_started = ranks[from].put(RANKS[to], source, key, token + 1) == Put::Started;
                if !is_started {
                    ranks[to].endpoint.deregister(token);
                }
                puts.insert(token, (from, to, target, is_started));
            }
            _ => drop(ranks[from].try_send(RANKS[to], len)),
        }
    }
    run_until(&mut ranks, |ranks| {
        all_arrived(ranks) && !ranks.iter().any(|rank| rank.endpoint.has_backlog())
    });
    settle(&mut ranks);
    for (token, (from, to, target, is_started)) in puts {
        let reported =
            [ranks[to].inbox.completed.contains(&token), ranks[from].inbox.completed.contains(&(token + 1))];
        assert_eq!(reported, [is_started; 2], "put {token} of seed {seed}");
        let expected = if is_started { content(token.into(), target.len()) } else { vec![0; target.len()] };
        // SAFETY: the token has been reported or deregistered.
        assert_eq!(unsafe { &*target }, expected, "put {token} of seed {seed}");
    }
    // Nothing has leaked: the whole queue can be registered again.
    fabric.lock().unwrap().is_flaky = false;
    let registered = (2000..3000).map_while(|token| ranks[0].register(Peer(1), 1, token));
    assert_eq!(registered.count(), SIZES.fragments, "seed {seed}");
    fabric.lock().unwrap().faults
}

#[test]
fn frames_and_puts_arrive_whatever_the_device_refuses_or_reorders() {
    for seed in 0..40 {
        let Faults { full_queues, overtakes, receiver_not_ready, failed_registrations } =
            random_traffic(seed);
        assert!(
            ![full_queues, overtakes, receiver_not_ready, failed_registrations].contains(&0),
            "seed {seed}"
        );
    }
}

#[test]
fn a_stopped_peer_holds_its_share_of_the_send_slots_and_holds_up_no_other() {
    for seed in 0..10 {
        let (_fabric, mut ranks) = connected(seed);
        for _ in 0..200 {
            ranks[0].try_send(Peer(2), 1000);
            ranks[0].progress();
        }
        assert_eq!(ranks[0].sent[2], u64::from(SHAPE.receives + SHAPE.sends / 2));
        assert!(ranks[0].endpoint.has_backlog());
        run_until(&mut ranks[..2], |running| {
            running[0].try_send(Peer(1), 1000);
            running[1].inbox.received[0] >= 100
        });
        run_until(&mut ranks, all_arrived);
    }
}

#[test]
fn the_window_bounds_what_a_device_buffers_and_opens_with_no_frame_in_return() {
    for seed in 0..10 {
        let (fabric, mut ranks) = connected(seed);
        fabric.lock().unwrap().buffers = true;
        for _ in 0..10 * WINDOW {
            ranks[0].try_send(Peer(1), 1000);
            ranks[0].progress();
        }
        assert_eq!(ranks[0].sent[1], u64::from(WINDOW));
        // Notices are now refused too, and must be sent later.
        fabric.lock().unwrap().is_flaky = true;
        run_until(&mut ranks, |ranks| {
            ranks[0].try_send(Peer(1), 1000);
            assert!(ranks[0].sent[1] - ranks[1].inbox.received[0] <= WINDOW.into());
            ranks[1].inbox.received[0] >= (10 * WINDOW).into()
        });
    }
}

#[test]
fn one_peer_gets_only_its_share_of_the_puts() {
    let (_fabric, mut ranks) = connected(1);
    let mut put = |to: Peer, token| {
        let (key, _) = ranks[to.index()].register(Peer(0), 1, token).unwrap();
        ranks[0].put(to, &[7], key, token)
    };
    let results = [put(Peer(1), 1), put(Peer(1), 2), put(Peer(1), 3), put(Peer(2), 4)];
    assert_eq!(results, [Put::Started, Put::Started, Put::Busy, Put::Started]);
}

#[test]
fn retained_memory_is_registered_once_and_until_its_last_release() {
    let (fabric, mut ranks) = connected(1);
    let (source, regions) = (content(1, 9000).leak(), || fabric.lock().unwrap().regions(Peer(0)));
    let whole = &raw mut *source;
    // SAFETY: the memory is never freed.
    (0..2).for_each(|_| unsafe { ranks[0].endpoint.retain(whole) });
    assert_eq!(regions(), (0, 0));
    for (token, part) in (0..).zip(source.chunks(3000)) {
        let (key, _) = ranks[1].register(Peer(0), part.len(), token).unwrap();
        assert_eq!(ranks[0].put(Peer(1), part, key, token), Put::Started);
        run_until(&mut ranks, |ranks| ranks[0].inbox.completed.contains(&token));
    }
    for left in [1, 0] {
        ranks[0].endpoint.release(whole);
        assert_eq!(regions(), (1, left));
    }
    assert_eq!(ranks[0].endpoint.expose(Peer(1), whole), None);
}

#[test]
fn a_rank_does_not_sleep_on_buffer_space_that_has_returned() {
    let (_fabric, mut ranks) = connected(1);
    let stays_awake = |rank: &mut Rank| rank.endpoint.arm().timeout() == Some(Duration::ZERO);
    run_until(&mut ranks, |ranks| !stays_awake(&mut ranks[0]));
    while ranks[0].try_send(Peer(1), 1000) {}
    run_until(&mut ranks, |ranks| all_arrived(ranks) && !ranks[0].endpoint.has_backlog());
    // No completion is left that would keep it awake anyway.
    settle(&mut ranks[..1]);
    assert!(stays_awake(&mut ranks[0]));
    run_until(&mut ranks, |ranks| !stays_awake(&mut ranks[0]));
}

#[test]
fn an_end_that_has_promised_follows_a_peer_whose_frames_come_another_way() {
    let mut ranks = strangers::<3>(&Fabric::new(1, false));
    assert!(matches!(connect(&mut ranks, Peer(0), Peer(1)), Connection::Pending));
    ranks[0].progress();
    ranks[1].progress();
    assert!(matches!(connect(&mut ranks, Peer(1), Peer(0)), Connection::Pending));
    ranks[1].endpoint.passed_over_by(Peer(0));
    let Connection::Refused(reason) = connect(&mut ranks, Peer(1), Peer(0)) else { panic!("it still waits") };
    assert_eq!(reason.to_string(), "rank 0 has given it up");
}

#[test]
fn time_does_not_run_out_at_first_contact_while_either_end_is_busy_with_others() {
    for busy in [0, 1] {
        let fabric = Fabric::new(1, false);
        let settings = Settings { timeout: Duration::from_nanos(1), ..Settings::default() };
        let mut ranks = strangers_with::<2>(&fabric, settings);
        fabric.lock().unwrap().is_cut = true;
        // Long enough for a few looks at the beacon, of which one would be enough to give up.
        let began = Instant::now();
        // With a time in the future, the rank stays busy however long this thread stalls.
        ranks[busy].endpoint.pretend_first_contact(began + 10 * NEVER);
        while began.elapsed() < Duration::from_millis(1200) {
            ranks.iter_mut().for_each(Rank::progress);
            assert!(matches!(connect(&mut ranks, Peer(0), Peer(1)), Connection::Pending));
            thread::sleep(Duration::from_millis(10));
        }
        ranks[busy].endpoint.pretend_first_contact(Instant::now());
        run_until(&mut ranks, |ranks| {
            thread::sleep(Duration::from_millis(10));
            matches!(connect(ranks, Peer(0), Peer(1)), Connection::Refused(_))
        });
    }
}

#[test]
fn the_conformance_suite_passes_on_rails_of_which_one_leads_nowhere() {
    let fabrics = [1, 2, 3].map(|seed| Fabric::new(seed, true));
    fabrics[1].lock().unwrap().is_cut = true;
    thread::scope(|scope| {
        for bootstrap in in_process(3) {
            let fabrics = &fabrics;
            scope.spawn(move || {
                let settings = Settings { transports: Some(Vec::new()), ..Settings::default() };
                let job = Job::join(&*bootstrap, settings).unwrap();
                let rail = |fabric| Endpoint::new(Fake::open(job.me, fabric), &job).unwrap();
                let endpoint = Box::new(Rails::new(fabrics.iter().map(rail).collect(), job.size));
                conformance::check(
                    Router::over(endpoint, &job, Arc::clone(&bootstrap)).unwrap(),
                    &*bootstrap,
                    "fake",
                );
                bootstrap.finalize().unwrap();
            });
        }
    });
}
