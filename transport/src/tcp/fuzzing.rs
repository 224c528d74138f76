//! Gives a fuzzer's bytes to each parser of this transport, and uses what comes out.

use std::io::Write;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::address::EndpointAddress;
use super::handshake::Handshake;
use super::inbox::Inbox;
use crate::{Destination, Fence, Header, Job, Peer, Secret, Sink};

/// As a peer's endpoint address, whose routes are ranked but never dialled.
pub fn read_address(bytes: &[u8]) {
    let Some(theirs) = EndpointAddress::decode(bytes) else { return };
    let mine = EndpointAddress::decode(&bytes[bytes.len() / 2..]).unwrap_or_else(|| theirs.clone());
    mine.routes_to(&theirs, |_| Some(mine.interfaces.first()?.ip));
}

/// As what a stranger says to either end. Without the secret, it must never be let in.
pub fn shake_hands(bytes: &[u8]) {
    use super::handshake::Step::Reply;
    let (secret, fence) = (Secret(vec![7; 32]), Fence::register());
    let (host, settings) = Default::default();
    let job = Job { me: Peer(0), size: 2, host, secret, settings, fence };
    for mut end in [Handshake::accepting(), Handshake::dialling(&job, Peer(1)).unwrap().0] {
        let mut rest = bytes;
        loop {
            let message = rest.split_off(..end.expects().min(rest.len())).unwrap();
            let Ok(Some(step)) = end.receive(&job, message) else { break };
            assert!(matches!(step, Reply(_)));
        }
    }
}

/// Takes every frame, and lends fresh memory for those with an even header.
struct Lender(Vec<u8>);

impl Sink for Lender {
    fn frame(&mut self, _: Peer, _: Header, _: &[u8]) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn direct_receive(&mut self, _: Peer, header: Header, len: usize) -> Option<Destination> {
        self.0 = vec![0; len];
        // SAFETY: the vector is left alone until the next offer, which follows this one's token.
        header[0].is_multiple_of(2).then(|| unsafe { Destination::new(&raw mut self.0[..], 0) })
    }
}

/// As a stream of frames, cut where its first byte says.
pub fn read_stream(bytes: &[u8]) {
    let Some((&cut, bytes)) = bytes.split_first() else { return };
    let (socket, mut peer) = UnixStream::pair().unwrap();
    socket.set_nonblocking(true).unwrap();
    let socket = OwnedFd::from(socket).into();
    let (mut sink, mut inbox, mut spares) = (Lender(Vec::new()), Inbox::default(), Vec::new());
    let _ = bytes.chunks(16 + usize::from(cut)).try_for_each(|chunk| {
        peer.write_all(chunk)?;
        while inbox.read(&socket, &mut spares)? {
            assert!(inbox.deliver(Peer(1), &mut sink)?.is_continue() && !inbox.holds_frame());
            inbox.release_buffer(&mut spares);
        }
        std::io::Result::Ok(())
    });
}
