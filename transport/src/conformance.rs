//! The checks that every [`Transport`] must pass, the built-in ones and a user's own alike.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Bootstrap;

use crate::{Bulk, Departure, Event, GRAIN, Peer, Sleep, Transport};

/// A sleep that lasts this long has missed its wake-up, however loaded the machine is.
const NEVER: Duration = Duration::from_secs(120);
/// A transport that takes this much for a peer which does not poll has no back-pressure.
const UNBOUNDED: usize = 256 << 20;
/// Marks the last frame of a run whose length the receiver does not know.
const LAST: u64 = u64::MAX;

/// Runs every check, and panics at the first that fails. All ranks of a job of three or more call
/// it. `name` is the transport that must carry the frames.
pub fn check(transport: impl Transport, bootstrap: &dyn Bootstrap, name: &str) {
    assert!(bootstrap.size() >= 3, "the checks need three ranks");
    let size = bootstrap.size() as usize;
    let (me, sent, received) = (Peer(bootstrap.rank()), vec![0; size], vec![0; size]);
    let mut rank = Rank {
        transport,
        bootstrap,
        me,
        sent,
        received,
        steps: 0,
        lasts: 0,
        bulks_done: Vec::new(),
        diverted: HashMap::new(),
    };
    rank.frames_arrive_whole_and_in_order();
    for peer in rank.others() {
        assert_eq!(rank.transport.name(peer), name);
    }
    rank.frames_leave_with_no_further_call();
    rank.a_full_peer_holds_up_only_its_own_frames();
    rank.bulk_transfers_cross();
    rank.a_lost_peer_is_reported();
}

fn byte(frame: u64, index: usize) -> u8 {
    (frame as usize * 31 + index + index / 251) as u8
}

fn check_payload(frame: u64, payload: &[u8]) {
    assert!(
        payload.iter().enumerate().all(|(index, &got)| got == byte(frame, index)),
        "payload of frame {frame}"
    );
}

struct Rank<'a, T> {
    transport: T,
    bootstrap: &'a dyn Bootstrap,
    me: Peer,
    sent: Vec<u64>,
    received: Vec<u64>,
    steps: u32,
    lasts: usize,
    bulks_done: Vec<u32>,
    /// By token: the number and the memory of each frame that has been diverted and is not yet through.
    diverted: HashMap<u32, (u64, Vec<u8>)>,
}

impl<T: Transport> Rank<'_, T> {
    fn others(&self) -> Vec<Peer> {
        (0..self.bootstrap.size()).map(Peer).filter(|&peer| peer != self.me).collect()
    }

    fn meet(&self) {
        self.bootstrap.barrier("checking a transport").unwrap();
    }

    /// Sends the next frame of up to `want` bytes, and gives its length.
    fn try_send(&mut self, peer: Peer, want: usize, last: bool, departure: Departure) -> Option<usize> {
        let number = self.sent[peer.index()];
        let header = |len: usize| [number, if last { LAST } else { len as u64 }];
        let payload: Vec<u8> = (0..want).map(|index| byte(number, index)).collect();
        let len = if number.is_multiple_of(2) && self.transport.send(peer, header(want), &payload, departure)
        {
            want
        } else if number.is_multiple_of(3) {
            self.transport.send_piece(peer, header(0), &payload, departure)?
        } else {
            // A reservation that is not committed leaves no trace.
            self.transport.reserve(peer, want / 2)?.fill(0xee);
            let room = self.transport.reserve(peer, want)?;
            let len = room.len();
            assert!(
                len == want || (0 < len && len < want && len.is_multiple_of(GRAIN)),
                "{len} of {want} bytes"
            );
            room.copy_from_slice(&payload[..len]);
            self.transport.commit(peer, header(len), departure);
            len
        };
        self.sent[peer.index()] += 1;
        Some(len)
    }

    fn send(&mut self, peer: Peer, want: usize, last: bool, departure: Departure) {
        while self.try_send(peer, want, last, departure).is_none() {
            self.step();
        }
    }

    /// Takes one event, or sleeps.
    fn step(&mut self) {
        self.steps += 1;
        let expected = Some(Peer(self.steps % self.bootstrap.size()));
        self.transport.flush();
        match self.transport.poll(expected.filter(|&peer| peer != self.me)) {
            Some(Event::Frame { peer, header: [number, len], payload }) => {
                assert_eq!(number, self.received[peer.index()], "order of the frames from {peer}");
                assert!(len == LAST || len == 0 || len == payload.len() as u64, "length of frame {number}");
                check_payload(number, payload);
                // Every so often, leave the frame: it must be shown again.
                if self.steps.is_multiple_of(7) {
                    return;
                }
                self.received[peer.index()] += 1;
                self.lasts += usize::from(len == LAST);
            }
            Some(Event::Coming { peer, header: [number, mark], len }) => {
                assert_eq!(number, self.received[peer.index()], "order of the frames from {peer}");
                if number % 2 == 0 && mark != LAST {
                    return self.divert(peer, number, len);
                }
            }
            Some(Event::BulkDone { token }) => match self.diverted.remove(&token) {
                Some((number, payload)) => check_payload(number, &payload),
                None => self.bulks_done.push(token),
            },
            Some(Event::Failed(error)) => panic!("{error}"),
            None => return self.sleep(),
        }
        self.transport.release();
    }

    fn divert(&mut self, peer: Peer, number: u64, len: usize) {
        let token = u32::MAX - self.steps;
        let (_, memory) = self.diverted.entry(token).or_insert((number, vec![0xee; len]));
        // SAFETY: the vector is left alone until its token comes back.
        unsafe { self.transport.divert(Bulk { peer, id: token, token, base: memory.as_mut_ptr(), len }) };
        self.received[peer.index()] += 1;
    }

    fn sleep(&mut self) {
        let (sleep, began) = (self.transport.begin_sleep(), Instant::now());
        sleep.take(NEVER, None);
        self.transport.end_sleep();
        assert!(began.elapsed() < NEVER, "{} slept through its wake-up", self.me);
    }

    fn await_lasts(&mut self, count: usize) {
        while self.lasts < count || !self.diverted.is_empty() {
            self.step();
        }
        self.lasts -= count;
    }

    fn frames_arrive_whole_and_in_order(&mut self) {
        let powers = (0..=18).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for (turn, want) in (0..1500).map(|turn| turn % 130).chain(powers).enumerate() {
            for peer in self.others() {
                self.send(peer, want, false, if turn % 3 == 0 { Departure::Now } else { Departure::Soon });
            }
        }
        for peer in self.others() {
            self.send(peer, 0, true, Departure::Now);
        }
        self.await_lasts(self.others().len());
        self.meet();
    }

    fn frames_leave_with_no_further_call(&mut self) {
        if self.me.0 == 0 {
            (0..20).for_each(|turn| self.send(Peer(1), 8, turn == 19, Departure::Soon));
        } else if self.me.0 == 1 {
            self.await_lasts(1);
        }
        self.meet();
    }

    fn a_full_peer_holds_up_only_its_own_frames(&mut self) {
        if self.me.0 == 0 {
            let mut taken = 0;
            while let Some(len) = self.try_send(Peer(1), 16 << 10, false, Departure::Now) {
                taken += len;
                assert!(taken < UNBOUNDED, "no back-pressure");
            }
            (0..300).for_each(|turn| self.send(Peer(2), 16 << 10, turn == 299, Departure::Now));
        } else if self.me.0 == 2 {
            self.await_lasts(1);
        }
        self.meet();
        if self.me.0 == 0 {
            // Nothing arrives here, so only the return of room can end these sleeps.
            (0..300).for_each(|turn| self.send(Peer(1), 16 << 10, turn == 299, Departure::Now));
        } else if self.me.0 == 1 {
            thread::sleep(Duration::from_millis(20));
            self.await_lasts(1);
        }
        self.meet();
    }

    fn bulk_transfers_cross(&mut self) {
        const LENGTHS: [usize; 4] = [1, 4097, 300_001, 5_000_003];
        let peer = Peer(self.me.0 ^ 1);
        if self.me.0 < 2 && self.transport.limits(peer).bulk {
            // One spare byte at each end makes the address odd, and shows a write out of bounds.
            let content = |len: usize| (0..len + 2).map(|index| byte(len as u64, index)).collect::<Vec<_>>();
            let (mut sources, mut targets) = (LENGTHS.map(content), LENGTHS.map(|len| vec![0xee; len + 2]));
            let bulk = |memory: &mut Vec<u8>, id, token| Bulk {
                peer,
                id,
                token,
                base: memory.as_mut_ptr().wrapping_add(1),
                len: memory.len() - 2,
            };
            for (id, target) in (0..).zip(&mut targets) {
                // SAFETY: the vector is left alone until all transfers are done.
                unsafe { self.transport.receive_bulk(bulk(target, id, id)) };
            }
            self.send(peer, 0, true, Departure::Now);
            self.await_lasts(1);
            for (id, source) in (0..4).zip(&mut sources).rev() {
                // SAFETY: as above.
                unsafe { self.transport.send_bulk(bulk(source, id, id + 4)) };
                self.send(peer, 100, id == 0, Departure::Now);
            }
            self.await_lasts(1);
            while self.bulks_done.len() < 8 {
                self.step();
            }
            self.bulks_done.sort_unstable();
            assert!(self.bulks_done.iter().copied().eq(0..8), "tokens {:?}", self.bulks_done);
            for (mut expected, (target, len)) in sources.into_iter().zip(targets.into_iter().zip(LENGTHS)) {
                (expected[0], expected[len + 1]) = (0xee, 0xee);
                assert!(target == expected, "bulk transfer of {len} bytes");
            }
        }
        self.meet();
    }

    fn a_lost_peer_is_reported(mut self) {
        if self.me.0 == 1 {
            drop(self.transport);
            return self.bootstrap.barrier("checking a transport").unwrap();
        }
        let began = Instant::now();
        while self.me.0 == 0 && !matches!(self.transport.poll(None), Some(Event::Failed(_))) {
            assert!(began.elapsed() < NEVER, "the loss of rank 1 went unnoticed");
            Sleep::Forever.take(Duration::from_millis(20), None);
            self.transport.check_peers();
        }
        self.meet();
    }
}
