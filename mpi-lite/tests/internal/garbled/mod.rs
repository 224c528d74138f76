//! A frame that no rank would send is an error, and never a panic or a stray write.

mod puppet;

use mpi_lite_transport::{Header, Peer};
use puppet::Puppet;

use crate::buffer::Buffer;
use crate::engine::{ANY_SOURCE, ANY_TAG, Context, Engine, Envelope, Lane, RequestId, credit_limit};
use crate::internals::{Grant, Kind, Rts, cts, data};

const PEER: Peer = Peer(1);
const LONG: usize = 1000;
/// The peer's request.
const THEIRS: u32 = 9;

type Frame = (Header, Vec<u8>);

fn envelope(source: i32, tag: i32) -> Envelope {
    Envelope::new(Context::WORLD, Lane::PointToPoint, source, tag)
}

fn buffer() -> Buffer {
    // SAFETY: the memory is never freed, and nothing else knows of it.
    unsafe { Buffer::new(vec![0; LONG].leak().as_mut_ptr(), LONG) }
}

/// With space to send so many frames.
fn engine(space: usize) -> Engine<Puppet> {
    Engine::new(Puppet { space, ..Puppet::default() }, Peer(0), 2, credit_limit(2))
}

fn rts(len: usize, payload: u32) -> Rts {
    let (sender, payload) = (RequestId::from_number(THEIRS), Some(payload).filter(|&payload| payload > 0));
    Rts {
        envelope: envelope(1, 0),
        len,
        sender,
        payload,
        is_out_of_credit: false,
        zero_copy: false,
        source: None,
    }
}

fn with_fields<const N: usize>((header, fields): (Header, [u64; N])) -> Frame {
    (header, bytemuck::cast_slice(&fields).to_vec())
}

fn announce(rts: Rts) -> Frame {
    with_fields(rts.encode())
}

fn filled(header: Header, len: usize) -> Frame {
    (header, vec![1; len])
}

#[track_caller]
fn assert_last_is_refused(mut engine: Engine<Puppet>, frames: &[Frame]) {
    for (number, (header, payload)) in (1..).zip(frames) {
        engine.fabric.arriving.push_back((PEER, *header, payload.clone()));
        let error = engine.progress(None).err();
        assert_eq!(error.is_some(), number == frames.len(), "{header:x?}");
        assert!(
            error.is_none_or(|error| error.to_string().contains("rank 1 sent a frame that makes no sense"))
        );
    }
}

#[test]
fn a_frame_that_contradicts_itself_or_passes_a_limit() {
    let (header, [len, pair, _]) = rts(LONG, 64).encode();
    for frame in [
        announce(Rts { is_out_of_credit: true, ..rts(usize::MAX, 0) }),
        announce(rts(1 << 31, 1 << 31)),
        announce(Rts { is_out_of_credit: true, sender: None, ..rts(0, 0) }),
        announce(Rts { is_out_of_credit: true, ..rts(LONG, 64) }),
        with_fields((header, [len, pair, 0])),
        announce(rts(LONG, 3)),
        filled(envelope(ANY_SOURCE, 0).header(), 8),
        filled(envelope(1, ANY_TAG).header(), 8),
        filled(Kind::Signal.header(0, 0), 65),
        filled([0xff, 0], 0),
    ] {
        assert_last_is_refused(engine(9), &[frame]);
    }
}

#[test]
fn an_rts_payload_that_is_interrupted_or_splits_a_number() {
    let cancel = filled(Kind::Cancel.header(0, THEIRS.into()), 0);
    for frame in [announce(rts(LONG, 0)), cancel, filled(data(None, 0), 3), filled(data(None, 64), 64)] {
        assert_last_is_refused(engine(9), &[announce(rts(LONG, 128)), frame]);
    }
}

#[test]
fn data_before_the_rts_payload_or_past_the_end() {
    for (payload, offset, len) in [(128, 128, 64), (128, 0, LONG), (0, 0, LONG + 1)] {
        let mut engine = engine(9);
        let receive = engine.start_receive(Some(PEER), envelope(1, 0), buffer());
        assert_last_is_refused(
            engine,
            &[announce(rts(LONG, payload)), filled(data(Some(receive), offset), len)],
        );
    }
}

#[test]
fn a_cts_for_more_than_there_is_or_for_a_put_that_was_not_offered() {
    for (range, end, key) in
        [(256..LONG + 1, LONG + 1, None), (0..LONG, LONG, None), (256..LONG, LONG, Some([0; 2]))]
    {
        let mut engine = engine(9);
        let sender = engine.start_send(PEER, envelope(0, 0), buffer(), false);
        assert_last_is_refused(
            engine,
            &[with_fields(cts(Grant { sender, receiver: sender, range, key }, end))],
        );
    }
}

#[test]
fn a_withdrawal_that_was_not_asked_for_or_comes_before_the_rts_payload_has_left() {
    for (space, cancel) in [(9, false), (1, true)] {
        let mut engine = engine(space);
        let send = engine.start_send(PEER, envelope(0, 0), buffer(), false);
        if cancel {
            engine.cancel(send);
        }
        assert_last_is_refused(engine, &[filled(Kind::Cancelled.header(0, send.number().into()), 0)]);
    }
}
