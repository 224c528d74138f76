//! What deadlock reports say: about jobs of threads, and about large jobs that exist only as states.

use crate::deadlock::{self, Call, describe};
use crate::engine::{Context, Envelope, Lane, Pending, RequestId, Stage};
use crate::raw::Collective;
use crate::testing::try_run;
use mpi_lite_transport::Peer;
use mpi_lite_transport::bootstrap::MAX_VALUE;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn transfer(stage: Stage, context: u64, lane: Lane, peer: u32, tag: i32) -> Pending {
    let (envelope, peer) = (Envelope::new(Context(context), lane, peer as i32, tag), Some(Peer(peer)));
    Pending { id: None, stage, peer, envelope, bytes: 4, held: 0, synchronous: false }
}

fn receive(from: u32, tag: i32) -> Pending {
    transfer(Stage::Posted, 0, Lane::PointToPoint, from, tag)
}

fn arrival(from: u32, tag: i32) -> Pending {
    Pending { stage: Stage::Unexpected, ..receive(from, tag) }
}

/// A rank that waits in `name` for the first of `pending`. All but the world have long, odd names.
fn blocked(name: &'static str, pending: impl IntoIterator<Item = Pending>) -> Option<Vec<u8>> {
    let ids = (3..).filter_map(RequestId::from_number);
    let call = Call { request: ids.clone().next(), ..Call::named(name) };
    Some(describe(
        &[call],
        ids.zip(pending).map(|(id, pending)| Pending { id: Some(id), ..pending }),
        None,
        |context| (context.0 > 0).then(|| "é\t\n".repeat(100)),
    ))
}

fn in_collective(kind: Collective, number: u32, peer: u32) -> Option<Vec<u8>> {
    blocked(kind.name(), [transfer(Stage::Posted, 0, Lane::Collective, peer, kind.tag(number))])
}

fn report(size: u32, state: impl Fn(u32) -> Option<Vec<u8>>) -> String {
    deadlock::report(&(0..size).map(state).collect::<Vec<_>>())
}

#[test]
fn a_deadlock_fails_a_test_with_its_table() {
    let error = try_run(3, |world| {
        match world.rank() {
            0 => world.send(&[7], 1, 41)?,
            1 => drop(world.receive_value::<i32>(0, 42)?),
            _ => {}
        }
        Ok(())
    });
    let expected = "\
rank 0: deadlock: every rank is blocked or finished, and no message is in flight

ranks  call                          communicator    detail
0,2    mpi_lite::run (MPI_Finalize)                  finished
1      Comm::receive (MPI_Recv)      MPI_COMM_WORLD  receive from rank 0, tag 42
         unmatched                   MPI_COMM_WORLD  from rank 0, tag 41, 4 bytes

Likely cause: rank 1 waits for tag 42 from rank 0, which sent tag 41.";
    assert_eq!(error.unwrap_err().to_string(), expected);
}

#[test]
fn leaders_that_disagree_on_their_tag_are_shown_in_their_own_call() {
    let error = try_run(2, |world| {
        let (alone, rank) = (world.split(world.rank() as u32, 0)?, world.rank() as i32);
        // SAFETY: it starts no request, and does not finalize.
        Ok(unsafe { alone.raw().connect(0, Some(world.raw()), 1 - rank, rank) }.map(drop)?)
    });
    let report = error.unwrap_err().to_string();
    let cause = "within one MPI_Intercomm_create: the ranks probably disagree about its leaders or its tag.";
    assert!(report.ends_with(cause) && !report.contains("MPI_Comm_create_group"), "{report}");
}

#[test]
fn a_ring_of_thousands_is_one_row() {
    let report = report(4096, |rank| blocked("MPI_Recv", [receive((rank + 1) % 4096, 5)]));
    assert!(report.contains("0-4095  MPI_Recv  MPI_COMM_WORLD  receive from rank+1, tag 5\n"), "{report}");
    assert!(report.ends_with("in a cycle (0 -> 1 -> 2 -> 3 -> ... -> 0)."), "{report}");
    assert_eq!(report.lines().count(), 6);
}

#[test]
fn pairs_fold_into_strides_and_one_cause() {
    let report = report(64, |rank| blocked("MPI_Recv", [receive(rank ^ 1, 0)]));
    assert!(report.contains("0,2,...,62  MPI_Recv  MPI_COMM_WORLD  receive from rank+1"), "{report}");
    assert!(report.contains("1,3,...,63  MPI_Recv  MPI_COMM_WORLD  receive from rank-1"), "{report}");
    assert!(report.ends_with("(0 -> 1 -> 0) (and 31 more like this)."), "{report}");
}

#[test]
fn the_rank_at_fault_is_shown_among_thousands_that_differ() {
    let report = report(4096, |rank| match rank {
        3000 => blocked("MPI_Wait", [receive(0, 42), arrival(0, 41)]),
        _ => blocked("MPI_Recv", [receive(3000, rank as i32)]),
    });
    assert!(report.lines().count() < 30 && report.contains("from rank 0, tag 41, 4 bytes"), "{report}");
    assert!(report.ends_with("\n\nLikely cause: rank 3000 waits for tag 42 from rank 0, which sent tag 41."));
}

#[test]
fn the_nearest_miss_is_kept_among_many_unmatched_messages() {
    let flood = (0..1000).map(|tag| arrival(0, tag));
    let report = report(3, |rank| match rank {
        1 => {
            blocked("MPI_Recv", [receive(2, 5000)].into_iter().chain(flood.clone()).chain([arrival(2, 4999)]))
        }
        _ => in_collective(Collective::Finalize, 0, 1),
    });
    assert!(report.contains("and 997 more") && report.ends_with("which sent tag 4999."), "{report}");
}

#[test]
fn ranks_in_one_collective_share_a_row_whatever_their_peers() {
    let report = report(100, |rank| match rank {
        2 => in_collective(Collective::Bcast, 6, 0),
        _ => in_collective(Collective::Barrier, 6, if rank < 9 { 2 } else { rank / 3 }),
    });
    assert!(
        report.contains("0-1,3-99  MPI_Barrier  MPI_COMM_WORLD  MPI_Barrier, collective call 7\n"),
        "{report}"
    );
    assert!(report.ends_with("rank 2 is in MPI_Bcast, the others in MPI_Barrier."), "{report}");
}

#[test]
fn the_largest_report_fits_an_abort_message_and_keeps_its_causes() {
    let report = report(500, |rank| {
        let stage = |place| if place % 2 == 0 { Stage::Posted } else { Stage::Unexpected };
        let pending = (0..40)
            .map(|place| transfer(stage(place), 9, Lane::PointToPoint, rank, rank as i32 * 99 + place));
        blocked(format!("MPI_Call{}", rank % 50).leak(), pending)
    });
    assert!(report.len() <= MAX_VALUE && report.contains("(cut short)\n\nLikely cause: "), "{report}");
}

#[test]
fn ranks_that_poll_or_do_not_answer_are_marked() {
    let polling = describe(&[], [receive(2, 1)].into_iter(), None, |_| None);
    let expected = "\
ranks  call         communicator    detail
0      polling                      in MPI_Test, MPI_Iprobe or the like
         pending    MPI_COMM_WORLD  receive from rank 2, tag 1
1-2    outside MPI                  computing, stopped, or communicating without a pause
";
    assert_eq!(deadlock::table(&[Some(polling), None, None]), expected);
}

#[test]
fn the_state_of_a_program_built_with_0_1_0_is_read() {
    let state = "MPI_Send\t1\n0\n4\t0\t\t1\t7\t8\tfalse\n0\n0\n5\t0\t\t1\t9\t4\tfalse";
    let table = deadlock::table(&[Some(state.into())]);
    assert!(table.contains("send to rank 1, tag 7, 8 bytes"), "{table}");
    assert!(table.contains("from rank 1, tag 9, 4 bytes"), "{table}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_state_does_no_harm(damage in prop::collection::vec((any::<prop::sample::Index>(), "[-0-9\t\nx]{0,12}"), 1..4)) {
        let mut state = blocked("MPI_Recv", [receive(1, 3), receive(0, 4), arrival(1, 2)]).unwrap();
        for (place, text) in damage {
            let place = place.index(state.len());
            state.splice(place..place, text.bytes());
        }
        let report = deadlock::report(&[Some(state), in_collective(Collective::Barrier, 0, 0)]);
        prop_assert!(report.contains("MPI_Barrier, collective call 1, waits for rank 0"));
    }
}
