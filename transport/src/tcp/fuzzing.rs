//! Gives a fuzzer's bytes to each parser of this transport, and uses what comes out.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::card::Card;
use super::handshake::Handshake;
use super::inbox::{Arrival, Inbox};
use crate::{Bulk, Fence, Job, Peer, Secret};

/// As a peer's card, whose addresses are ranked but never dialled.
pub fn read_card(bytes: &[u8]) {
    let (mine, theirs) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(0));
    let Some(theirs) = Card::decode(theirs.strip_prefix(&[0]).unwrap_or(theirs)) else { return };
    let mine = Card::decode(mine).unwrap_or_else(|| theirs.clone());
    mine.routes_to(&theirs, |_| Some(mine.interfaces.first()?.ip));
}

/// As what a stranger says to either end. Without the secret, it must never be let in.
pub fn shake_hands(bytes: &[u8]) {
    use super::handshake::Step::Reply;
    let (secret, fence) = (Secret(vec![7; 32]), Fence::register());
    let (host, settings, services) = Default::default();
    let job = Job { me: Peer(0), size: 2, host, secret, settings, services, fence };
    for mut end in [Handshake::accepting(), Handshake::dialling(&job, Peer(1)).unwrap().0] {
        let mut rest = bytes;
        loop {
            let message = rest.split_off(..end.expects().min(rest.len())).unwrap();
            let Ok(Some(step)) = end.receive(&job, message) else { break };
            assert!(matches!(step, Reply(_)));
        }
    }
}

/// As a stream of records, cut where its first byte says, while a bulk transfer is awaited.
pub fn read_stream(bytes: &[u8]) {
    const ROOM: usize = 100;
    let Some((&cut, bytes)) = bytes.split_first() else { return };
    let (socket, mut peer) = UnixStream::pair().unwrap();
    let socket = OwnedFd::from(socket).into();
    let (mut memory, mut inbox, mut spares) = ([0xa5; 3 * ROOM], Inbox::default(), Vec::new());
    let base = memory[ROOM..].as_mut_ptr();
    // SAFETY: `memory` outlives the inbox's last use, and is not touched before.
    unsafe { inbox.expect(Bulk { peer: Peer(1), id: 0, token: 0, base, len: ROOM }) };
    socket2::Socket::set_nonblocking(&socket, true).unwrap();
    let mut read = |piece: &[u8]| {
        peer.write_all(piece)?;
        while inbox.read(&socket, &mut spares)? {
            while let Some(arrival) = inbox.next()? {
                if let Arrival::Frame { len, .. } = arrival {
                    assert_eq!(inbox.payload(len).len(), len);
                    inbox.consume(len);
                }
            }
            inbox.tidy(&mut spares);
        }
        std::io::Result::Ok(())
    };
    let _ = bytes.chunks(16 + usize::from(cut)).try_for_each(&mut read);
    assert!(memory[..ROOM].iter().chain(&memory[2 * ROOM..]).all(|&byte| byte == 0xa5));
}
