//! One rank's end of shared memory: its state, and the [`Transport`] that it implements.

mod large_rings;
mod lender;
mod pair;
mod receive;
mod send;
mod sleep;

use std::sync::Arc;

use self::lender::Lender;
use self::pair::{Pair, pair};
pub use self::receive::Take;
use super::doorbell::Doorbell;
use super::fragmenter::PING_PONG_UP_TO;
use super::host_fence::HostFence;
use super::pool::{Pool, PoolMemory};
use super::segment::Segment;
use super::wake_up::WakeUpSocket;
use crate::{
    Capabilities, Error, Fence, Header, Location, Payload, Peer, PeerMap, Result, Sink, Transport, Wait,
};

/// Above the eager limit, a CTS costs little compared with the copy. The RTS payload is long, so that
/// when two ranks exchange messages, each is still copying when its CTS arrives.
const CAPABILITIES: Capabilities =
    Capabilities { rts_payload: PING_PONG_UP_TO, ..Capabilities::new("shm", 0) };

#[derive(Debug, thiserror::Error)]
#[error("it ended without MPI_Finalize")]
struct Ended;

/// The shared-memory transport.
pub struct Shm {
    /// The other ranks of this host.
    pairs: PeerMap<Pair>,
    fence: Fence,
    host_fence: HostFence,
    pool: Pool,
    lender: Lender,
    doorbell: Doorbell,
    /// The peers whose rings are polled. All others ring the doorbell, as do those that are being dropped.
    polled: Vec<Peer>,
    /// The index in `polled` of the ring that was looked at last.
    turn: usize,
    scans: u32,
    /// The peers for which a send has found no buffer space, until `arm` has made sure of a wake-up.
    refused: Vec<Peer>,
    /// The ranks of this host, and this rank's index among them.
    members: Vec<Peer>,
    local_rank: usize,
    /// What a thread that waits in an MPI call sleeps on.
    socket: WakeUpSocket,
    /// What the progress thread sleeps on.
    progress_socket: WakeUpSocket,
    is_armed: bool,
    host: String,
    failure: Option<Error>,
    _segment: Segment,
}

impl Shm {
    /// `roster` has the host's ranks in order, each with the name of its wake-up socket.
    pub(crate) fn new(
        me: Peer,
        host: &str,
        roster: &[(Peer, u64)],
        segment: Segment,
        [progress_socket, socket]: [WakeUpSocket; 2],
        fence: Fence,
    ) -> Self {
        let members: Vec<_> = roster.iter().map(|&(peer, _)| peer).collect();
        let local_rank = members.binary_search(&me).expect("this rank has enrolled");
        let mut pairs = PeerMap::new(members[members.len() - 1].0 + 1);
        for (theirs, &(peer, socket_name)) in
            roster.iter().enumerate().filter(|&(theirs, _)| theirs != local_rank)
        {
            // SAFETY: the transport owns the segment, and makes one pair for each peer.
            pairs
                .get_or_insert_with(peer, || unsafe { Pair::new(&segment, local_rank, theirs, socket_name) });
        }
        Self {
            pairs,
            fence,
            // SAFETY: the transport owns the segment.
            host_fence: unsafe { HostFence::new(fence, segment.fence_counts()) },
            pool: Pool::new(PoolMemory(segment.pool(local_rank))),
            // SAFETY: the transport owns the segment.
            lender: Lender::new(unsafe { segment.large_rings(local_rank) }),
            // SAFETY: the transport owns the segment.
            doorbell: unsafe { segment.doorbell(local_rank) },
            polled: Vec::new(),
            turn: 0,
            scans: 0,
            refused: Vec::new(),
            members,
            local_rank,
            socket,
            progress_socket,
            is_armed: false,
            host: host.to_owned(),
            failure: None,
            _segment: segment,
        }
    }

    /// Whether `peer` is another rank of this host.
    #[inline(always)]
    pub fn reaches(&self, peer: Peer) -> bool {
        self.pairs.get(peer).is_some()
    }

    /// Looks for a rank that has died. Each rank watches the next, so the cost does not grow with the host.
    pub fn check_peers(&mut self) {
        let (me, next) =
            (self.members[self.local_rank], self.members[(self.local_rank + 1) % self.members.len()]);
        if next != me && WakeUpSocket::is_gone(pair(&mut self.pairs, next).socket_name) {
            let [here, there] = [me, next].map(|rank| Location { rank, host: self.host.clone() });
            self.failure = Some(Error::Lost { here, there, path: "shm".into(), cause: Arc::new(Ended) });
        }
    }
}

// SAFETY: the transport borrows no memory beyond a call.
unsafe impl Transport for Shm {
    fn capabilities(&self, _: Peer) -> Capabilities {
        CAPABILITIES
    }

    #[inline(always)]
    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        self.send(to, header, payload)
    }

    #[inline(always)]
    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        self.poll(hint.filter(|&peer| self.reaches(peer)), sink);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn arm(&mut self) -> Wait {
        self.begin_sleep()
    }

    fn disarm(&mut self) {
        self.end_sleep();
    }
}
