//! The transport over a [`Device`]. It has no thread: all happens within the calls of its owner.

mod closing;
mod contact;
mod liveness;
mod memory;
mod receive;
mod send;
mod sleep;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use self::closing::{Closing, Connections};
use self::contact::Contact;
use self::liveness::{Liveness, Pulse};
use self::memory::Bounce;
use self::sleep::Sleep;
use super::beacon::Beacon;
use super::packet::{HEAD, key_of};
use super::{Completion, Device, DeviceError, Slot};
use crate::{
    Capabilities, Cause, Error, Header, Job, Location, Payload, Peer, PeerMap, Result, Sink, Transport, Wait,
};

/// A longer batch would save few system calls, and keep the receiver idle while it fills.
const LONGEST_BATCH: usize = 64 << 10;

/// The device has given up a packet or a put.
#[derive(Debug, thiserror::Error)]
#[error("{0}. Its process has ended, or its host or link is down")]
struct Undelivered(DeviceError);

/// What a rank knows of one peer.
#[derive(Default)]
struct Pair {
    contact: Contact,
    /// How many of its connections have been closed.
    epoch: u64,
    closing: Option<Closing>,
    /// The rank's count of uses at this pair's last one.
    last_use: u64,
    pulse: Pulse,
    key: u64,
    /// The longest payload and put that both ends take.
    longest_payload: usize,
    longest_put: usize,
    /// The send slots and the puts that the device holds for this peer.
    sending: usize,
    putting: usize,
    /// Counts of frames, which wrap: those sent, and those of them that the peer is known to have consumed.
    sent: u32,
    acknowledged: u32,
    /// Those consumed, and the count that the peer was last told.
    consumed: u32,
    reported: u32,
    /// Copies of the frames that have overtaken others, by sequence number.
    overtakers: BTreeMap<u32, (Header, Vec<u8>)>,
}

impl Pair {
    /// Whether it has a connection that takes packets and puts.
    #[inline]
    fn is_open(&self) -> bool {
        self.contact.handshake.is_ready() && self.closing.is_none()
    }

    /// Whether both ends have settled on this fabric, even if their connection is closed now.
    fn has_agreed(&self) -> bool {
        self.contact.handshake.is_ready() || self.epoch > 0
    }
}

/// One rank's frames, puts and sleep over `D`.
pub struct Endpoint<D> {
    device: D,
    job: Job,
    key: u64,
    pairs: PeerMap<Pair>,
    free_slots: Vec<Slot>,
    /// By slot.
    bounces: Vec<Option<Bounce>>,
    /// What the device has reported, and no sink has had yet.
    completions: VecDeque<Completion>,
    /// The peers for whose notice there was no buffer space.
    owed_notices: Vec<Peer>,
    /// The fragments that the device holds in each direction.
    registered: usize,
    putting: usize,
    /// The peers whose answer to a handshake packet is due.
    asking: Vec<Peer>,
    /// The peers to ask once fewer are being asked.
    queued: VecDeque<Peer>,
    connections: Connections,
    /// No route is looked for before this time.
    next_route: Instant,
    beacon: Beacon,
    liveness: Liveness,
    sleep: Sleep,
    failure: Option<Error>,
}

impl<D: Device> Endpoint<D> {
    pub fn new(device: D, job: &Job) -> io::Result<Self> {
        let mut endpoint = Self {
            key: key_of(job, job.me),
            pairs: PeerMap::new(job.size),
            free_slots: device.pool().send_slots().rev().collect(),
            bounces: (0..device.pool().send_slots().end).map(|_| None).collect(),
            completions: VecDeque::new(),
            owed_notices: Vec::new(),
            registered: 0,
            putting: 0,
            asking: Vec::new(),
            queued: VecDeque::new(),
            connections: Connections::default(),
            next_route: Instant::now(),
            beacon: Beacon::new()?,
            liveness: Liveness::default(),
            sleep: Sleep::default(),
            failure: None,
            job: job.clone(),
            device,
        };
        endpoint.share_device_among(1);
        Ok(endpoint)
    }

    /// Lets other hosts tell this rank from a dead one while it is stopped. Call it before `address`.
    pub fn open_beacon_port(&mut self) {
        if let Err(error) = self.beacon.listen(&self.job) {
            log::info!("{} has no beacon for other hosts: {error}", self.job.me);
        }
    }

    /// Makes this a further rail of `first`, whose beacon stands for both.
    pub fn follow(&mut self, first: &Self) {
        self.beacon = Beacon::alias_of(&first.beacon);
        // A pair does without this rail as readily as it would fall back to TCP.
        self.job.settings.transports = None;
    }

    pub fn description(&self) -> &str {
        self.device.description()
    }

    #[inline]
    fn pair(&mut self, peer: Peer) -> &mut Pair {
        self.pairs.get_or_insert_with(peer, Pair::default)
    }

    /// The pair, for a use that puts off its closing.
    #[inline]
    fn used_pair(&mut self, peer: Peer) -> &mut Pair {
        self.connections.uses += 1;
        let pair = self.pairs.get_or_insert_with(peer, Pair::default);
        pair.last_use = self.connections.uses;
        pair
    }

    /// Keeps the first failure for `progress` to report.
    #[inline]
    fn check(&mut self, result: Result<(), DeviceError>) {
        if let Err(error) = result {
            let (here, cause) = (self.job.location(), Arc::new(error));
            self.failure.get_or_insert(Error::Broken { here, transport: D::NAME, cause });
        }
    }

    /// Notes that something did not reach `peer`. That is the end, unless it was only a handshake packet.
    #[cold]
    fn undelivered(&mut self, peer: Peer, error: DeviceError) {
        let contact = &mut self.pair(peer).contact;
        match contact.handshake.is_ready() {
            true => self.lose(peer, Arc::new(Undelivered(error))),
            false => contact.obstacle = Some(Arc::new(error)),
        }
    }

    fn read_events(&mut self) {
        let events = self.device.read_events();
        self.check(events);
    }

    fn lose(&mut self, peer: Peer, cause: Cause) {
        self.read_events();
        let (here, path) = (self.job.location(), format!("{} on {}", D::NAME, self.device.description()));
        let there = Location { rank: peer, host: self.pair(peer).contact.host.clone() };
        self.failure.get_or_insert(Error::Lost { here, there, path, cause });
    }
}

// SAFETY: the device's tokens are passed on once, after any copy out of a slot, and it is dropped with the endpoint.
unsafe impl<D: Device> Transport for Endpoint<D> {
    fn capabilities(&self, peer: Peer) -> Capabilities {
        let (sizes, own_payload) = (self.device.sizes(), self.device.pool().shape.packet - HEAD);
        let pair = self.pairs.get(peer).filter(|pair| pair.has_agreed());
        let (payload, put) =
            pair.map_or((own_payload, sizes.longest_put), |pair| (pair.longest_payload, pair.longest_put));
        Capabilities {
            name: D::NAME,
            eager_limit: sizes.eager_limit,
            rts_payload: sizes.rts_payload,
            coalesce: payload.min(LONGEST_BATCH),
            lend_from: sizes.lend_from,
            zero_copy: Some(sizes.shortest_put.min(put)..=put),
        }
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        self.send_frame(to, header, payload)
    }

    fn progress(&mut self, _: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        if self.failure.is_none() {
            // First, so that the owner has had its chance to use a connection that the last call made.
            if mem::take(&mut self.connections.is_short) {
                self.close_idlest();
            }
            self.deliver(sink);
            self.go_on_closing();
            self.send_owed_notices();
            if self.sleep.clock.has_ticked() {
                self.repeat_handshakes();
                self.check_peers();
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn has_backlog(&self) -> bool {
        self.device.has_backlog()
    }

    fn arm(&mut self) -> Wait {
        self.prepare_to_sleep()
    }
}
