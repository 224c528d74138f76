//! A fabric whose peers say whatever they are told to. The fuzz target for frames uses it too.

use std::collections::VecDeque;

use mpi_lite::internals::Fabric;
use mpi_lite::transport::shm::Take;
use mpi_lite::transport::{
    Capabilities, Header, Payload, Peer, Put, RemoteKey, RemoteMemory, Result, Sink, Token,
};

/// The most bytes in a frame that the engine sends.
const FRAME: usize = 128;

#[derive(Default)]
pub struct Puppet {
    pub arriving: VecDeque<(Peer, Header, Vec<u8>)>,
    /// How many more frames the engine may send.
    pub space: usize,
    pub has_remote_memory: bool,
    /// The memory that it has been lent, and whether each stretch is to be written.
    pub lent: VecDeque<(Token, *const [u8], bool)>,
    /// The token of one that it has let go of.
    pub completed: Option<Token>,
}

impl Fabric for Puppet {
    fn connect(&mut self, _: Peer) -> Option<Capabilities> {
        let zero_copy = self.has_remote_memory.then_some(FRAME..=2 * FRAME);
        Some(Capabilities {
            name: "puppet",
            eager_limit: 4 * FRAME,
            rts_payload: 2 * FRAME,
            coalesce: 0,
            lend_from: None,
            zero_copy,
        })
    }

    fn try_send(&mut self, _: Peer, _: Header, payload: Payload<'_>, _: bool) -> Option<usize> {
        let len = payload.fit(FRAME)?;
        self.space = self.space.checked_sub(1)?;
        payload.copy_to(&mut [0; FRAME][..len]);
        Some(len)
    }

    fn flush(&mut self) {}

    fn progress(&mut self, _: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        while let Some((peer, header, payload)) = self.arriving.pop_front() {
            match (payload.len() > FRAME).then(|| sink.direct_receive(peer, header, payload.len())).flatten()
            {
                Some(into) => self.lent.push_back((into.token(), into.memory(), true)),
                None => _ = sink.frame(peer, header, &payload),
            }
        }
        self.completed.take().map(|token| sink.completed(token));
        Ok(())
    }

    fn remote_memory(&mut self, _: Peer) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }

    fn try_send_local(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool {
        self.try_send(to, header, bytes.into(), false).is_some()
    }

    fn take_local(&mut self, from: Peer, _: u32, mut take: impl FnMut(Header, &[u8]) -> Take) {
        self.arriving
            .pop_front_if(|(peer, header, payload)| *peer == from && take(*header, payload) != Take::No);
    }
}

// SAFETY: it never touches the memory.
unsafe impl RemoteMemory for Puppet {
    unsafe fn register(&mut self, _: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        self.lent.push_back((token, memory, true));
        Some([0; 2])
    }

    fn deregister(&mut self, token: Token) {
        self.lent.retain(|lent| lent.0 != token);
    }

    unsafe fn put(&mut self, _: Peer, memory: *const [u8], [key, _]: RemoteKey, token: Token) -> Put {
        if key % 2 == 1 {
            return Put::Declined;
        }
        self.lent.push_back((token, memory, false));
        Put::Started
    }
}
