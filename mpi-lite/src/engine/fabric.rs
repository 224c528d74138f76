//! What the engine needs of the layer below. The simulator stands in for the router here.

use mpi_lite_transport::shm::Take;
use mpi_lite_transport::{Capabilities, Header, Payload, Peer, RemoteMemory, Result, Router, Sink};

/// Paths to all peers. The first five methods are those of [`Router`].
pub trait Fabric {
    fn connect(&mut self, peer: Peer) -> Option<Capabilities>;

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, more: bool) -> Option<usize>;

    fn flush(&mut self);

    fn progress(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()>;

    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory>;

    /// For the fast path: sends a whole frame if shared memory serves `to` and has space.
    fn try_send_local(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool;

    /// For the fast path: offers the frames from `from` if shared memory serves it, after up to `polls` looks.
    fn take_local(&mut self, from: Peer, polls: u32, take: impl FnMut(Header, &[u8]) -> Take);
}

impl Fabric for Router {
    #[inline]
    fn connect(&mut self, peer: Peer) -> Option<Capabilities> {
        self.connect(peer)
    }

    #[inline(always)]
    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, more: bool) -> Option<usize> {
        self.try_send(to, header, payload, more)
    }

    #[inline(always)]
    fn flush(&mut self) {
        self.flush();
    }

    #[inline(always)]
    fn progress(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        self.progress(hint, sink)
    }

    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        self.remote_memory(peer)
    }

    #[inline(always)]
    fn try_send_local(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool {
        let Some(shm) = self.shm_to(to) else { return false };
        shm.try_send_whole(to, header, bytes)
    }

    #[inline(always)]
    fn take_local(&mut self, from: Peer, polls: u32, take: impl FnMut(Header, &[u8]) -> Take) {
        if let Some(shm) = self.poll_shm_only(from) {
            shm.take_frames(from, polls, take);
        }
    }
}
