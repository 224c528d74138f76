//! Closing connections and making them again, on a device that has few.

use super::*;
use crate::Wait;

fn limited<const SIZE: usize>(seed: u64, connections: usize) -> (Arc<Mutex<Fabric>>, [Rank; SIZE]) {
    let fabric = Fabric::new(seed, false);
    fabric.lock().unwrap().connections = connections;
    let ranks = strangers(&fabric);
    (fabric, ranks)
}

/// As `run_until`, with a sleep before each turn, since handshake packets are repeated by the clock.
#[track_caller]
fn wait_until(ranks: &mut [Rank], mut is_done: impl FnMut(&mut [Rank]) -> bool) {
    let began = Instant::now();
    while !is_done(ranks) {
        assert!(began.elapsed() < NEVER, "the ranks are stuck");
        ranks.iter_mut().fold(Wait::at_most(NEVER), |wait, rank| wait.or(rank.endpoint.arm())).sleep();
        ranks.iter_mut().for_each(Rank::progress);
    }
}

/// Whether the pair uses the fabric. It must never be refused.
fn has_agreed(ranks: &mut [Rank], from: usize, to: usize) -> bool {
    match connect(ranks, Peer(from as u32), Peer(to as u32)) {
        Connection::Refused(reason) => panic!("{reason}"),
        connection => matches!(connection, Connection::Ready(_)),
    }
}

fn deliver(ranks: &mut [Rank], from: usize, to: usize) {
    wait_until(ranks, |ranks| has_agreed(ranks, from, to) && ranks[from].try_send(Peer(to as u32), 100));
    wait_until(ranks, |ranks| ranks[from].sent[to] == ranks[to].inbox.received[from]);
}

#[test]
fn only_the_least_recently_used_connection_is_closed_and_only_when_one_is_lacking() {
    let (fabric, mut ranks) = limited::<5>(1, 3);
    [1, 2, 3, 1, 2, 3, 1].into_iter().for_each(|to| deliver(&mut ranks, 0, to));
    assert_eq!(fabric.lock().unwrap().ends_made, 6);
    let before = ranks[0].endpoint.capabilities(Peer(2));
    // Rank 0 gets just one hello. If a closing took long, a repeated hello would make it close another connection.
    settle(&mut ranks);
    assert!(!has_agreed(&mut ranks, 4, 0));
    ranks[4].progress();
    settle(&mut ranks[..1]);
    assert_eq!([1, 2, 3].map(|to| ranks[0].try_send(Peer(to), 1)), [true, false, true]);
    deliver(&mut ranks, 4, 0);
    assert_eq!(ranks[0].endpoint.capabilities(Peer(2)), before);
    deliver(&mut ranks, 0, 2);
}

#[test]
fn a_stopped_peer_does_not_hold_up_the_closing_of_others() {
    let (_fabric, mut ranks) = limited::<4>(1, 2);
    deliver(&mut ranks, 0, 3);
    for to in [1, 2, 1] {
        deliver(&mut ranks[..3], 0, to);
    }
    assert!(ranks[3].try_send(Peer(0), 100));
    deliver(&mut ranks, 0, 3);
    wait_until(&mut ranks, all_arrived);
}

/// Each rank works through frames and puts for random peers, several at a time, while the ranks take turns unfairly.
fn random_traffic(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (fabric, mut ranks) = limited::<MOST>(seed, random.usize(2..=4));
    fabric.lock().unwrap().is_flaky = true;
    let (mut pending, mut tokens, mut puts) = (Vec::new(), (0..600).step_by(2), Vec::new());
    wait_until(&mut ranks, |ranks| {
        for token in tokens.by_ref().take(24 - pending.len()) {
            let from = random.usize(..MOST);
            pending.push((token, from, (from + random.usize(1..MOST)) % MOST, random.usize(1..=2048)));
        }
        pending.retain(|&(token, from, to, len)| {
            if random.u8(..4) == 0 {
                ranks[random.usize(..MOST)].progress();
            }
            if !has_agreed(ranks, from, to) {
                return true;
            } else if token % 8 != 0 {
                return !ranks[from].try_send(Peer(to as u32), len);
            }
            let Some((key, target)) = ranks[to].register(Peer(from as u32), len, token) else { return true };
            let put = ranks[from].put(Peer(to as u32), content(token.into(), len).leak(), key, token + 1);
            match put {
                Put::Started => puts.push((token, from, to, target)),
                _ => ranks[to].endpoint.deregister(token),
            }
            put == Put::Busy
        });
        let is_reported = |&(token, from, to, _): &(Token, usize, usize, _)| {
            ranks[to].inbox.completed.contains(&token) && ranks[from].inbox.completed.contains(&(token + 1))
        };
        tokens.len() == 0 && pending.is_empty() && puts.iter().all(is_reported) && all_arrived(ranks)
    });
    for (token, _, _, target) in puts {
        // SAFETY: the token has been reported.
        assert_eq!(unsafe { &*target }, content(token.into(), target.len()), "put {token}");
    }
    assert!(fabric.lock().unwrap().ends_made as usize > MOST * MOST, "few connections were made again");
}

#[test]
fn frames_and_puts_arrive_among_more_peers_than_connections() {
    for seed in 0..10 {
        println!("seed {seed}");
        random_traffic(seed);
    }
}
