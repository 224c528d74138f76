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

    /// Where `peer` finds `memory`, if it can map it.
    fn locate_shared(&mut self, _peer: Peer, _memory: *const [u8]) -> Option<u64> {
        None
    }

    /// The address of `len` bytes that `peer` has located. It is valid until the next such call.
    fn map_shared(&mut self, _peer: Peer, _place: u64, _len: usize) -> Option<*mut u8> {
        None
    }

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

    #[inline]
    fn locate_shared(&mut self, peer: Peer, memory: *const [u8]) -> Option<u64> {
        self.shm_to(peer)?;
        self.single_copy()?.locate(memory)
    }

    fn map_shared(&mut self, peer: Peer, place: u64, len: usize) -> Option<*mut u8> {
        self.shm_to(peer)?;
        self.single_copy()?.map(place, len)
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
