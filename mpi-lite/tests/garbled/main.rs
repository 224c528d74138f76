//! A frame that no rank would send is an error, and never a panic or a stray write.

mod puppet;

use mpi_lite::engine::{
    ANY_SOURCE, ANY_TAG, Context, Engine, Envelope, Frame, Lane, Offer, RequestId, allowance,
};
use mpi_lite::raw::Buffer;
use mpi_lite::transport::Peer;
use puppet::Puppet;

const PEER: Peer = Peer(1);
const LONG: usize = 1000;

fn envelope(source: i32, tag: i32) -> Envelope {
    Envelope::new(Context::WORLD, Lane::PointToPoint, source, tag)
}

fn buffer() -> Buffer {
    // SAFETY: the memory is never freed, and nothing else knows of it.
    unsafe { Buffer::new(vec![0; LONG].leak().as_mut_ptr(), LONG) }
}

/// With room to send so many frames.
fn engine(room: usize) -> Engine<Puppet> {
    let mut engine = Engine::new(Puppet::default(), 2, allowance(2));
    engine.transport.room = room;
    engine
}

fn offer(lead: u32) -> Offer {
    Offer { sender: RequestId::from_number(9), lead, charged: lead > 0, ..Offer::default() }
}

fn start(len: usize, offer: Offer) -> (Frame, usize) {
    (Frame::Start(envelope(1, 0), len, offer), 0)
}

/// Each frame comes with the length of its payload.
#[track_caller]
fn assert_last_is_refused(mut engine: Engine<Puppet>, frames: &[(Frame, usize)]) {
    for (number, &(frame, len)) in (1..).zip(frames) {
        engine.transport.say(PEER, frame, len);
        let error = engine.progress(None, |_| false).err();
        assert_eq!(error.is_some(), number == frames.len(), "{frame:?}");
        assert!(
            error.is_none_or(|error| error.to_string().contains("rank 1 sent a frame that makes no sense"))
        );
    }
}

#[test]
fn a_frame_that_contradicts_itself_or_passes_a_limit() {
    for frame in [
        start(usize::MAX, Offer { starved: true, ..offer(0) }),
        start(1 << 31, offer(1 << 31)),
        start(0, Offer { starved: true, ..Offer::default() }),
        start(LONG, Offer { starved: true, ..offer(64) }),
        start(LONG, Offer { charged: false, ..offer(64) }),
        start(LONG, offer(3)),
        (Frame::Whole(envelope(ANY_SOURCE, 0)), 8),
        (Frame::Whole(envelope(1, ANY_TAG)), 8),
        (Frame::Signal, 65),
    ] {
        assert_last_is_refused(engine(9), &[frame]);
    }
}

#[test]
fn a_lead_that_is_interrupted_or_splits_a_number() {
    let cancel = Frame::Cancel(offer(0).sender.unwrap());
    for frame in [start(LONG, offer(0)), (cancel, 0), (Frame::Lead, 3)] {
        assert_last_is_refused(engine(9), &[start(LONG, offer(128)), frame]);
    }
}

#[test]
fn a_rest_before_the_lead_or_before_it_was_asked_for() {
    for (room, lead) in [(9, 128), (0, 0)] {
        let mut engine = engine(room);
        let receive = engine.start_receive(Some(PEER), envelope(1, 0), buffer());
        assert_last_is_refused(engine, &[start(LONG, offer(lead)), (Frame::Rest(receive), LONG)]);
    }
}

#[test]
fn a_withdrawal_that_was_not_asked_for_or_comes_before_the_lead_has_left() {
    for (room, cancel) in [(9, false), (1, true)] {
        let mut engine = engine(room);
        let send = engine.start_send(PEER, envelope(0, 0), buffer(), false);
        if cancel {
            engine.cancel(send);
        }
        assert_last_is_refused(engine, &[(Frame::Cancelled(send), 0)]);
    }
}
