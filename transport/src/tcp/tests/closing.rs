//! Closing connections and dialling again, under a low cap on descriptors.

use super::super::budget::Budget;
use super::*;

/// The ranks of a job, of which each may hold `cap` sockets.
fn ranks<const SIZE: usize>(cap: u64) -> [End; SIZE] {
    std::array::from_fn(|rank| {
        let mut end = open(&Job { size: SIZE as u32, ..job(rank as u32) });
        end.tcp.connector.budget = Budget::within(2 * cap);
        end
    })
}

/// Sends one frame, and runs the two ends and some `others` until it has arrived.
fn deliver(from: &mut End, to: &mut End, others: &mut [End]) {
    from.connect(to.tcp.job.me.0, to.address());
    from.send(to.tcp.job.me.0, 42);
    assert_eq!(receive(&mut Vec::from_iter([to, from].into_iter().chain(others))).unwrap(), 42);
}

/// The peers to which `end` has a connection that is not closing.
fn open_peers(end: &End) -> Vec<u32> {
    let open = end.tcp.streams.iter().filter(|(_, stream)| stream.said.is_none());
    let mut peers = Vec::from_iter(open.map(|(peer, _)| peer.0));
    peers.sort();
    peers
}

#[test]
fn the_least_recently_used_connection_makes_way_for_a_dial_and_for_a_caller() {
    let [mut hub, mut spokes @ ..] = ranks::<6>(3);
    let mut talk = |hub: &mut End, rank: usize, is_sender: bool| {
        spokes.rotate_left(rank - 1);
        let [spoke, others @ ..] = &mut spokes;
        if is_sender {
            deliver(hub, spoke, others)
        } else {
            deliver(spoke, hub, others)
        }
        spokes.rotate_right(rank - 1);
    };
    [1, 2, 3, 1].into_iter().for_each(|rank| talk(&mut hub, rank, true));
    assert_eq!(open_peers(&hub), [1, 2, 3]);
    talk(&mut hub, 4, true);
    assert!(open_peers(&hub).ends_with(&[4]) && !open_peers(&hub).contains(&2));
    talk(&mut hub, 1, false);
    talk(&mut hub, 2, false);
    assert!(open_peers(&hub).contains(&2) && !open_peers(&hub).contains(&3));
}

#[test]
fn ranks_with_enough_descriptors_close_nothing() {
    let mut ends = ranks::<5>(4);
    let mut sockets = Vec::new();
    for _ in 0..2 {
        let [hub, spokes @ ..] = &mut ends;
        spokes.iter_mut().for_each(|spoke| deliver(hub, spoke, &mut []));
        assert_eq!(open_peers(hub), [1, 2, 3, 4]);
        sockets.push([1, 2, 3, 4].map(|peer| socket_to(hub, peer).local_addr().unwrap()));
    }
    assert_eq!(sockets[0], sockets[1]);
}

#[test]
fn crossing_closes_behind_full_sockets_and_crossing_redials_keep_order() {
    let (mut a, mut b) = connected_pair();
    b.connect(0, a.address());
    let payload = vec![7; 100_000];
    for _ in 0..10 {
        let old = socket_to(&a, 1).local_addr().unwrap();
        let old = (old, socket_to(&a, 1).peer_addr().unwrap());
        let counts = [(&mut a, Peer(1)), (&mut b, Peer(0))].map(|(end, to)| {
            let mut count = 0;
            for is_closing in [false, true] {
                if is_closing {
                    end.tcp.close(to).unwrap();
                }
                while end.tcp.try_send(to, [count, 0], payload[..].into()).is_some() {
                    count += 1;
                }
            }
            count
        });
        (0..counts[1]).for_each(|number| assert_eq!(receive(&mut [&mut a, &mut b]).unwrap(), number));
        (0..counts[0]).for_each(|number| assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), number));
        assert_ne!((socket_to(&a, 1).local_addr().unwrap(), socket_to(&a, 1).peer_addr().unwrap()), old);
    }
}

#[test]
fn a_stopped_peer_does_not_hold_up_the_closing_of_others() {
    let [mut hub, mut stopped, mut second, mut third] = ranks(2);
    deliver(&mut hub, &mut stopped, &mut []);
    deliver(&mut hub, &mut second, &mut []);
    deliver(&mut hub, &mut third, std::slice::from_mut(&mut second));
    assert_eq!(open_peers(&hub), [3]);
    stopped.send(0, 1);
    hub.send(1, 2);
    assert_eq!(receive(&mut [&mut hub, &mut stopped]).unwrap(), 1);
    assert_eq!(receive(&mut [&mut stopped, &mut hub]).unwrap(), 2);
}

#[test]
fn a_dial_to_a_stopped_peer_gives_way() {
    let [mut hub, mut stopped, mut live] = ranks(2);
    hub.connect(1, stopped.address());
    hub.send(1, 1);
    deliver(&mut hub, &mut live, &mut []);
    assert_eq!(receive(&mut [&mut stopped, &mut hub]).unwrap(), 1);
}

#[test]
fn mute_strangers_do_not_keep_the_last_descriptors() {
    let [mut a, mut b] = ranks(2);
    let _mute = [(); 3].map(|()| TcpStream::connect(listener_of(&b)).unwrap());
    deliver(&mut a, &mut b, &mut []);
}

#[test]
fn a_peer_that_ends_instead_of_answering_is_lost() {
    let (mut a, b) = connected_pair();
    a.tcp.close(Peer(1)).unwrap();
    drop(b);
    let error = receive(&mut [&mut a]).unwrap_err().to_string();
    assert!(error.starts_with("rank 0 on node0 lost rank 1 on node1"), "{error}");
}

#[test]
fn an_answer_that_was_not_asked_for_is_malformed() {
    let (a, mut b) = connected_pair();
    socket_to(&a, 1).send(&Record::Closed.encode()).unwrap();
    assert!(receive(&mut [&mut b]).unwrap_err().to_string().ends_with("it sent a malformed record"));
}

#[test]
fn a_connection_closes_although_a_child_has_its_descriptor_and_a_dead_peer_is_found_at_the_redial() {
    let (mut a, mut b) = connected_pair();
    let _inherited = socket_to(&a, 1).try_clone().unwrap();
    a.tcp.close(Peer(1)).unwrap();
    while a.tcp.connector.held() + b.tcp.connector.held() > 0 {
        step(&mut [&mut a, &mut b]).unwrap();
    }
    drop(b);
    a.progress().unwrap();
    a.tcp.try_send(Peer(1), [0, 0], b""[..].into());
    let error = receive(&mut [&mut a]).unwrap_err().to_string();
    assert!(error.starts_with("rank 0 on node0 cannot reach rank 1 on node1"), "{error}");
}

const SIZE: usize = 8;
const FRAMES_PER_RANK: usize = 300;

/// A payload that tells its sender and its number.
fn content(from: usize, number: u64, len: usize) -> Vec<u8> {
    let mut bytes = [from as u64, number].map(u64::to_le_bytes).as_flattened().repeat(len / 16 + 1);
    bytes.truncate(16 + len / 16 * 16);
    bytes
}

/// Checks the order and the bytes of what arrives.
#[derive(Default)]
struct Checker {
    received: [u64; SIZE],
    direct: [Vec<u8>; SIZE],
}

impl Sink for Checker {
    fn frame(&mut self, from: Peer, _: Header, payload: &[u8]) -> ControlFlow<()> {
        let number = &mut self.received[from.index()];
        assert!(payload == content(from.index(), *number, payload.len() - 16), "frame {number} from {from}");
        *number += 1;
        if number.is_multiple_of(3) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn direct_receive(&mut self, from: Peer, _: Header, len: usize) -> Option<Destination> {
        self.direct[from.index()] = vec![0; len];
        // SAFETY: the vector is left alone until its token comes back, and outlives the transport.
        Some(unsafe { Destination::new(&raw mut self.direct[from.index()][..], from.0) })
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        let payload = mem::take(&mut self.direct[token as usize]);
        self.frame(Peer(token), [0, 0], &payload)
    }
}

/// Ranks send, make progress and close in a random order. The seed fixes the choices, but not the kernel's timing.
fn stress(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let cap = random.usize(2..=5);
    let mut checkers: [Checker; SIZE] = Default::default();
    let mut ends = ranks::<SIZE>(cap as u64);
    let addresses = ends.each_ref().map(|end| end.address().clone());
    let (mut sent, mut total) = ([[0; SIZE]; SIZE], 0);
    let mut introduced = [[false; SIZE]; SIZE];
    while total < SIZE * FRAMES_PER_RANK {
        let me = random.usize(..SIZE);
        let (end, to) = (&mut ends[me], (me + random.usize(1..SIZE)) % SIZE);
        let peer = Peer(to as u32);
        match random.u32(..20) {
            0..4 => {
                if !mem::replace(&mut introduced[me][to], true) {
                    end.connect(peer.0, &addresses[to]);
                }
                let len = random.usize(..[100, 100, 5000, MAX_PAYLOAD - 16][total % 4]);
                if end.tcp.try_send(peer, [0, 0], content(me, sent[to][me], len)[..].into()).is_some() {
                    sent[to][me] += 1;
                    total += 1;
                }
            }
            4 if open_peers(end).contains(&peer.0) => end.tcp.close(peer).unwrap(),
            _ => end.tcp.progress(random.bool().then_some(peer), &mut checkers[me]).unwrap(),
        }
        assert!(end.tcp.connector.held() <= cap);
    }
    // What is left must need no more than the wake-ups.
    while checkers.each_ref().map(|checker| checker.received) != sent {
        sleep(ends.iter_mut().map(|end| &mut end.tcp));
        for (end, checker) in ends.iter_mut().zip(&mut checkers) {
            end.tcp.progress(None, checker).unwrap();
        }
    }
}

#[test]
fn no_frame_is_lost_or_reordered_among_random_closes() {
    for seed in 0..8 {
        println!("seed {seed}");
        stress(seed);
    }
}
