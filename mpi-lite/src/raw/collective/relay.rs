//! Short blocks between hosts travel together: all that one host has for another go in one message.
//!
//! A block is packed as a record, which names its two ends. For a long block the record only says that
//! it follows by itself.

use std::collections::BTreeMap;
use std::iter;

use bytemuck::{Pod, Zeroable};

use super::cluster::Cluster;
use super::pattern::{ahead, behind, wait_all};
use super::port::Port;
use super::tuning;
use crate::buffer::Buffer;

/// Precedes a block. The ends are positions.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Record {
    pub from: u32,
    pub to: u32,
    len: u32,
}

/// The length in the record of a block that follows as a message of its own.
const FOLLOWS: u32 = u32::MAX;

/// Whether a block of `len` bytes travels in its record.
pub(super) fn is_relayed(len: usize) -> bool {
    len <= tuning::RELAYED_BLOCK
}

/// Records, end to end.
#[derive(Default)]
pub(super) struct Bundle(Vec<u8>);

impl Bundle {
    /// Adds a block, unless it is empty.
    pub fn pack(&mut self, from: usize, to: usize, block: &Buffer) {
        if block.is_empty() {
            return;
        }
        let len = Some(block.len()).filter(|&len| is_relayed(len));
        let record = Record { from: from as u32, to: to as u32, len: len.map_or(FOLLOWS, |len| len as u32) };
        self.0.extend_from_slice(bytemuck::bytes_of(&record));
        let start = self.0.len();
        self.0.resize(start + len.unwrap_or(0), 0);
        block.read(0, &mut self.0[start..]);
    }

    /// Each record with all of its bytes. It stops at one that is cut short or names no rank of `size`,
    /// as where the ranks disagree about the call.
    fn records(&self, size: usize) -> impl Iterator<Item = (Record, &[u8])> {
        let mut rest = &self.0[..];
        iter::from_fn(move || {
            let record: Record = bytemuck::pod_read_unaligned(rest.get(..size_of::<Record>())?);
            let len = if record.len == FOLLOWS { 0 } else { record.len as usize };
            Some((record, rest.split_off(..size_of::<Record>() + len)?))
                .filter(|_| (record.from.max(record.to) as usize) < size)
        })
    }

    /// Stores the blocks that have reached this rank, each `into` the buffer for its sender.
    /// Gives the senders whose blocks follow by themselves, in order.
    pub fn unpack(&self, port: &impl Port, into: impl Fn(usize) -> Buffer) -> Vec<usize> {
        let mut following = Vec::new();
        for (Record { from, len, .. }, bytes) in self.records(port.size()) {
            let (from, block) = (from as usize, &bytes[size_of::<Record>()..]);
            if len == FOLLOWS {
                following.push(from);
            } else {
                // SAFETY: the block is only read, within this step.
                port.deliver(from, &unsafe { Buffer::new(block.as_ptr(), block.len()) }, &into(from));
            }
        }
        following.sort_unstable();
        following
    }

    /// One step of a relay. It sends a message to each of `to`, with the records whose `next` position that is. The result has the
    /// records that stay, and those from each of `from`. This rank is left out of both lists.
    pub async fn hop(
        self,
        port: &impl Port,
        to: impl IntoIterator<Item = usize>,
        from: impl IntoIterator<Item = usize>,
        next: impl Fn(Record) -> usize,
    ) -> Self {
        let me = port.rank();
        let mut bundles = BTreeMap::from_iter(to.into_iter().chain([me]).map(|to| (to, Vec::new())));
        for (record, bytes) in self.records(port.size()) {
            bundles.entry(next(record)).and_modify(|bundle| bundle.extend_from_slice(bytes));
        }
        let mut arrived = bundles.remove(&me).unwrap_or_default();
        // Each rank begins with another, so that not all send to the same one first.
        let turns = bundles.range(me..).chain(bundles.range(..me));
        let start = |(&to, bundle): (&usize, &Vec<u8>)| {
            // SAFETY: the bundles are left alone until their sends are complete.
            port.start_send(to, unsafe { Buffer::new(bundle.as_ptr(), bundle.len()) })
        };
        let sends = Vec::from_iter(turns.map(start));
        for from in from.into_iter().filter(|&from| from != me) {
            receive_onto(port, from, &mut arrived).await;
        }
        wait_all(port, sends).await;
        Self(arrived)
    }
}

/// Receives a message of any length onto the end of `bytes`.
pub(super) async fn receive_onto(port: &impl Port, from: usize, bytes: &mut Vec<u8>) {
    let (start, len) = (bytes.len(), port.probe(from).await);
    bytes.resize(start + len, 0);
    // SAFETY: the bytes are left alone until the receive is complete.
    port.receive(from, unsafe { Buffer::new(bytes[start..].as_mut_ptr(), len) }).await;
}

impl<P: Port> Cluster<'_, P> {
    /// The first position of each host other than `except`.
    pub fn leaders(&self, except: usize) -> impl Iterator<Item = usize> {
        (0..self.placement.hosts())
            .filter(move |&host| host != except)
            .map(|host| self.placement.on(host).start)
    }

    /// Takes records for other hosts to their receivers. Each rank of a host deals with some of the other hosts.
    pub async fn relay_to_all(&self, bundle: Bundle) -> Bundle {
        let (port, placement, hosts) = (&self.everyone(), self.placement, self.placement.hosts());
        // Counting from the next host leaves no rank idle for its own.
        let handler = |host: usize, other: usize| placement.owner(host, (other + hosts - host - 1) % hosts);
        let others = || self.own_lanes(hosts - 1).map(|lane| (self.host + 1 + lane) % hosts);
        let handlers = self.local.clone().take(hosts - 1);
        let served = if others().next().is_some() { self.local.clone() } else { 0..0 };
        let host_of = |record: Record| placement.host(record.to as usize);

        let bundle = bundle
            .hop(port, handlers.clone(), served.clone(), |record| handler(self.host, host_of(record)))
            .await;
        let partners = || others().map(|other| handler(other, self.host));
        let bundle =
            bundle.hop(port, partners(), partners(), |record| handler(host_of(record), self.host)).await;
        bundle.hop(port, served, handlers, |record| record.to as usize).await
    }

    /// The same by Bruck's algorithm between the hosts' first ranks. In each round, a record covers one digit of
    /// its distance, in this `radix`. That takes fewer messages and connections, but more bytes.
    pub async fn relay_in_rounds(&self, bundle: Bundle, radix: usize) -> Bundle {
        let (port, placement, hosts) = (&self.everyone(), self.placement, self.placement.hosts());
        let (leader, receiver) = (self.local.start, |record: Record| record.to as usize);
        if self.me != leader {
            return bundle.hop(port, [leader], [leader], |_| leader).await;
        }
        let mut bundle = bundle.hop(port, None, self.local.clone(), |_| leader).await;
        for unit in iter::successors(Some(1), |unit| Some(unit * radix)).take_while(|&unit| unit < hosts) {
            let distances = (unit..hosts).step_by(unit).take(radix - 1);
            let leader_ahead = |distance| placement.on(ahead(self.host, distance, hosts)).start;
            let from = distances.clone().map(|distance| leader_ahead(hosts - distance));
            let distance = |record| behind(placement.host(receiver(record)), self.host, hosts);
            let next = |record| leader_ahead(distance(record) / unit % radix * unit);
            bundle = bundle.hop(port, distances.map(leader_ahead), from, next).await;
        }
        bundle.hop(port, self.local.clone(), None, receiver).await
    }
}
