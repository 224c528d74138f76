//! The shared-memory transport under the orderings that the memory model allows.
//!
//! Its source files are compiled here again, over loom's atomics and heap memory. Loom fails a test on a data
//! race, and on a lost wake-up, which leaves every thread waiting.

mod copy;
mod fence;
mod host;
#[allow(dead_code)] // The tests use only a part of the transport.
mod shm;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use copy::copy_slice;
use fence::Fence;
use host::{in_parallel, model};
// The transport's files import these from the root of their crate.
use mpi_lite_transport::{
    Capabilities, Error, GRAIN, Header, Location, Payload, Peer, PeerMap, Result, Sink, Transport, Wait,
    cold_path, copy_bytes, prefetch_for_write,
};
use shm::pool::{CHUNK, POOL_BYTES};
use shm::segment::{BOUNCE_BYTES, Sizes};

/// A payload of this length travels in its slot.
const INLINE: usize = 8;
const CHUNKS: usize = POOL_BYTES / CHUNK;
/// A payload of this length leaves no space in its chunk for another.
const MOST_OF_A_CHUNK: usize = CHUNK / 2 + GRAIN;

/// A third frame reuses a slot.
const TWO_SLOTS: Sizes = Sizes { slots: 2, ping_pong_bytes: 0, pool_bytes: 0, large_rings: 0 };

#[test]
fn a_full_ring_wakes_both_ends_in_turn() {
    model(TWO_SLOTS, |[sender, receiver]| {
        in_parallel([
            (sender, |rank| (1..=3).for_each(|number| rank.send(1, number, INLINE))),
            (receiver, |rank| (1..=3).for_each(|number| assert_eq!(rank.receive().number, number))),
        ]);
    });
}

#[test]
fn a_reply_wakes_the_rank_that_asked() {
    model(TWO_SLOTS, |[client, server]| {
        in_parallel([
            (client, |rank| {
                rank.send(1, 1, INLINE);
                assert_eq!(rank.receive().number, 2);
            }),
            (server, |rank| {
                assert_eq!(rank.receive().number, 1);
                rank.send(0, 2, INLINE);
            }),
        ]);
    });
}

#[test]
fn two_senders_share_one_doorbell() {
    model(TWO_SLOTS, |[receiver, first, second]| {
        in_parallel([
            (receiver, |rank| assert_eq!(rank.receive().number + rank.receive().number, 3)),
            (first, |rank| rank.send(0, 1, INLINE)),
            (second, |rank| rank.send(0, 2, INLINE)),
        ]);
    });
}

#[test]
fn the_bounce_buffer_wraps_only_over_consumed_payloads() {
    const LONGEST: usize = BOUNCE_BYTES / 4;
    model(Sizes { slots: 8, ..TWO_SLOTS }, |[mut sender, receiver]| {
        // These leave a tail that is too short for the next payload.
        for (number, len) in [(1, LONGEST), (2, LONGEST), (3, LONGEST), (4, GRAIN)] {
            sender.send(1, number, len);
        }
        let [_, mut receiver] = in_parallel([
            (sender, |rank| (5..=6).for_each(|number| rank.send(1, number, LONGEST))),
            (receiver, |rank| (1..=2).for_each(|number| assert_eq!(rank.receive().number, number))),
        ]);
        (3..=6).for_each(|number| assert_eq!(receiver.receive().number, number));
        let address = |number: usize| receiver.received[number - 1].address;
        assert_eq!([address(5), address(6)], [address(1), address(2)]);
    });
}

#[test]
fn a_ping_pong_buffer_changes_hands_in_both_directions() {
    const LEN: usize = 100;
    // Each rank begins with one buffer, and replies in the lowest that it owns.
    model(Sizes { ping_pong_bytes: 8 << 10, ..TWO_SLOTS }, |[client, server]| {
        let [client, server] = in_parallel([
            (client, |rank| {
                rank.send(1, 1, LEN);
                assert_eq!(rank.receive().number, 2);
                rank.send(1, 3, LEN);
            }),
            (server, |rank| {
                assert_eq!(rank.receive().number, 1);
                rank.send(0, 2, LEN);
                assert_eq!(rank.receive().number, 3);
            }),
        ]);
        let address = client.received[0].address;
        assert!(server.received.iter().all(|frame| frame.address == address));
    });
}

#[test]
fn a_ping_pong_buffer_that_has_left_is_not_written() {
    const LEN: usize = 100;
    model(Sizes { ping_pong_bytes: 8 << 10, ..TWO_SLOTS }, |[sender, receiver]| {
        let [_, receiver] = in_parallel([
            (sender, |rank| (1..=2).for_each(|number| rank.send(1, number, LEN))),
            (receiver, |rank| (1..=2).for_each(|number| assert_eq!(rank.receive().number, number))),
        ]);
        assert_ne!(receiver.received[0].address, receiver.received[1].address);
    });
}

#[test]
fn a_chunk_is_reused_only_after_its_last_frame_is_consumed() {
    static WAS_REUSED: AtomicBool = AtomicBool::new(false);
    static WAS_SKIPPED: AtomicBool = AtomicBool::new(false);
    model(Sizes { pool_bytes: POOL_BYTES, ..TWO_SLOTS }, |[mut sender, slow, mut quick]| {
        // Two frames share the first chunk, and then the rotation comes back to it.
        (1..=2).for_each(|number| sender.send(1, number, CHUNK / 4));
        for _ in 1..CHUNKS {
            sender.send(2, 3, MOST_OF_A_CHUNK);
            quick.receive();
        }
        let [_, slow] = in_parallel([
            (sender, |rank| rank.send(2, 4, MOST_OF_A_CHUNK)),
            (slow, |rank| (1..=2).for_each(|number| assert_eq!(rank.receive().number, number))),
        ]);
        let is_reused = quick.receive().address == slow.received[0].address;
        if is_reused { &WAS_REUSED } else { &WAS_SKIPPED }.store(true, Relaxed);
    });
    assert!(WAS_REUSED.load(Relaxed) && WAS_SKIPPED.load(Relaxed));
}

#[test]
fn a_sender_that_has_lent_half_of_its_pool_is_woken_when_a_chunk_returns() {
    let sizes = Sizes { slots: CHUNKS, pool_bytes: POOL_BYTES, ..TWO_SLOTS };
    model(sizes, |[mut sender, receiver]| {
        (0..CHUNKS / 2).for_each(|_| sender.send(1, 1, MOST_OF_A_CHUNK));
        assert!(!sender.try_send(1, 2, MOST_OF_A_CHUNK));
        in_parallel([
            (sender, |rank| rank.send(1, 2, MOST_OF_A_CHUNK)),
            (receiver, |rank| assert_eq!(rank.receive().number, 1)),
        ]);
    });
}

#[test]
fn frames_keep_their_order_when_a_ring_moves() {
    model(Sizes { large_rings: 1, ..TWO_SLOTS }, |[mut sender, receiver]| {
        sender.send(1, 1, GRAIN);
        let [mut sender, _] = in_parallel([
            (sender, |rank| {
                assert!(rank.shm.lend_large_ring(Peer(1)));
                // The pair's own ring would be full now.
                assert!(rank.try_send(1, 2, GRAIN));
            }),
            (receiver, |rank| (1..=2).for_each(|number| assert_eq!(rank.receive().number, number))),
        ]);
        assert!(!sender.shm.lend_large_ring(Peer(1)));
    });
}

#[test]
fn a_large_ring_goes_to_another_peer_only_when_the_first_has_left_it() {
    static WAS_LENT: AtomicBool = AtomicBool::new(false);
    static WAS_KEPT: AtomicBool = AtomicBool::new(false);
    model(Sizes { large_rings: 1, ..TWO_SLOTS }, |[mut sender, mut first, mut second]| {
        assert!(sender.shm.lend_large_ring(Peer(1)));
        sender.send(1, 1, GRAIN);
        first.receive();
        sender.shm.recall_idle_rings();
        sender.send(1, 2, INLINE);
        let [mut sender, _] = in_parallel([
            (sender, |rank| {
                if rank.shm.lend_large_ring(Peer(2)) { &WAS_LENT } else { &WAS_KEPT }.store(true, Relaxed);
                rank.send(2, 3, GRAIN);
            }),
            (first, |rank| assert_eq!(rank.receive().number, 2)),
        ]);
        assert_eq!(second.receive().number, 3);
        // The first pair's frames have left stamps that the second pair's next frames would have.
        assert!(second.try_receive().is_none());
        sender.send(2, 4, INLINE);
        assert_eq!(second.try_receive().map(|frame| frame.number), Some(4));
    });
    assert!(WAS_LENT.load(Relaxed) && WAS_KEPT.load(Relaxed));
}
