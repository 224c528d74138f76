//! Puts over lanes, which here all run on loopback.

use super::super::budget::Budget;
use super::super::links::Plan;
use super::*;

/// Notes the tokens that come back.
#[derive(Default)]
struct Tokens(Vec<Token>);

impl Sink for Tokens {
    fn frame(&mut self, _: Peer, _: Header, _: &[u8]) -> ControlFlow<()> {
        unreachable!("a put is no frame")
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        self.0.push(token);
        ControlFlow::Break(())
    }
}

/// Two ranks with three lanes, of which each may hold `cap` sockets.
fn striped_pair(cap: u64) -> [Tcp; 2] {
    let mut ends = [0, 1].map(|rank| open(&job(rank)).tcp);
    let addresses = ends.each_ref().map(|end| end.connector.address.clone());
    for (rank, end) in ends.iter_mut().enumerate() {
        let routes = addresses[rank].routes_to(&addresses[1 - rank], |_| None);
        end.introduce(Peer(1 - rank as u32), "a host", Plan { lanes: vec![routes.clone(); 3], routes });
        end.connector.budget = Budget::within(2 * cap);
    }
    ends
}

/// Sleeps until an end has work, and lets both make progress.
fn run(ends: &mut [Tcp; 2], tokens: &mut [Tokens; 2]) -> Result<()> {
    sleep(ends.iter_mut());
    ends.iter_mut().zip(tokens).try_for_each(|(end, tokens)| end.progress(None, tokens))
}

#[test]
fn puts_cross_on_every_lane_also_while_lanes_are_closed_for_lack_of_descriptors() {
    const PUTS: Token = 24;
    for cap in [100, 2] {
        let (mut ends, mut tokens) = (striped_pair(cap), <[Tokens; 2]>::default());
        let (mut random, mut copies) = (fastrand::Rng::with_seed(cap), Vec::new());
        for token in 0..PUTS {
            let (from, to) = (token as usize % 2, 1 - token as usize % 2);
            let len = random.usize(ends[from].capabilities(Peer(to as u32)).zero_copy.unwrap());
            let (source, target) = (vec![0; len].leak(), &raw mut *vec![0; len].leak());
            random.fill(source);
            // SAFETY: neither is freed or touched before all tokens are back.
            unsafe {
                let key = ends[to].register(Peer(from as u32), target, token).unwrap();
                while ends[from].put(Peer(to as u32), source, key, token) == Put::Busy {
                    run(&mut ends, &mut tokens).unwrap();
                }
            }
            copies.push((source, target));
        }
        while tokens.iter().any(|tokens| tokens.0.len() < PUTS as usize) {
            run(&mut ends, &mut tokens).unwrap();
        }
        for Tokens(mut tokens) in tokens {
            tokens.sort();
            assert!(tokens.into_iter().eq(0..PUTS));
        }
        // SAFETY: all tokens are back.
        assert!(copies.iter().all(|(source, target)| **source == *unsafe { &**target }));
        assert!(ends[0].streams.iter().count() == 3 || cap == 2);
    }
}

#[test]
fn a_put_that_fits_no_registered_memory_is_an_error_and_writes_nothing() {
    const LEN: usize = 100_000;
    for (from, len, wrong) in [(2, LEN, 0), (0, LEN + 1, 0), (0, LEN, 1)] {
        let (mut ends, mut tokens) = (striped_pair(100), <[Tokens; 2]>::default());
        let mut target = vec![0; LEN];
        // SAFETY: the target is left alone until the ends are dropped, and a put reads its source at once.
        unsafe {
            let key = ends[1].register(Peer(from), &raw mut target[..], 7).unwrap();
            assert_eq!(ends[0].put(Peer(1), &vec![1; len][..], [key[0] + wrong, 0], 8), Put::Started);
        }
        let error =
            std::iter::repeat_with(|| run(&mut ends, &mut tokens)).find_map(Result::err).unwrap().to_string();
        assert!(
            error.starts_with("rank 1 on node1 lost rank 0 on node0") && error.contains("malformed"),
            "{error}"
        );
        drop(ends);
        assert!(target.iter().all(|&byte| byte == 0) && tokens[1].0.is_empty());
    }
}

#[test]
fn a_put_that_is_both_begun_and_declined_stays_the_failure_when_a_caller_connects() {
    let (mut a, mut b) = pair();
    b.tcp.deregister(7);
    a.connect(1, b.address());
    while b.tcp.streams.get(Peer(0)).is_none() {
        assert!(step(&mut [&mut a, &mut b]).unwrap_err().to_string().contains("malformed"));
    }
}
