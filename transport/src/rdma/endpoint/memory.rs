//! Remote memory, within the number of fragments that the device's queues hold.

use std::ptr;
use std::sync::Arc;

use super::Endpoint;
use crate::rdma::packet::{HEAD, Head};
use crate::rdma::registry::Found;
use crate::rdma::{Access, Device, Direction, Local, Posted, Result, Slot};
use crate::{Peer, Put, RemoteKey, RemoteMemory, Token};

/// One peer's puts take at most one of this many shares of the queue, so that a stopped peer cannot hold all of it.
const SHARES: usize = 8;
/// A write or a read up to this length goes through a send slot, and so allocates and registers nothing.
const LONGEST_BOUNCE: usize = 16 << 10;

/// A write, a read or a lent payload that has a send slot.
pub struct Bounce {
    token: Token,
    /// Where the slot's bytes belong. It is empty but for a read.
    into: *mut [u8],
}

// SAFETY: the memory is lent to the transport, on any thread.
unsafe impl Send for Bounce {}

impl<D: Device> Endpoint<D> {
    pub fn break_even(&self) -> usize {
        self.device.sizes().break_even
    }

    pub fn longest_put(&self, peer: Peer) -> usize {
        self.pairs.get(peer).map_or(0, |pair| pair.longest_put)
    }

    pub fn fragments_expected(&self) -> usize {
        self.registered
    }

    #[inline]
    pub fn has_fragments(&self) -> bool {
        self.registered + self.putting > 0
    }

    /// A registration that covers `memory`.
    ///
    /// # Safety
    /// The memory is lent as `access` says for as long as the result is used.
    unsafe fn region_for(&mut self, memory: *mut [u8], access: Access) -> Option<Arc<D::Region>> {
        let found = self.device.registry().find(memory, access);
        // SAFETY: the caller's promise.
        let own = |this: &mut Self| unsafe { this.device.register(memory, access) }.map(Arc::new);
        self.retained_region(found, Access::Target).or_else(|| own(self))
    }

    fn retained_region(&mut self, found: Found<D::Region>, access: Access) -> Option<Arc<D::Region>> {
        match found {
            Found::Registered(region) => Some(region),
            Found::Retained(whole) => {
                // SAFETY: the range stays valid until it is released, and then only lent parts of it are used.
                let region = unsafe { self.device.register(whole, access) };
                self.device.registry().keep(whole, access, region)
            }
            Found::Nothing => None,
        }
    }

    fn is_open_or_reopens(&mut self, peer: Peer) -> bool {
        let is_open = self.pair(peer).is_open();
        if !is_open {
            self.reopen(peer);
        }
        is_open
    }

    /// Registers this end's memory, and has `post` start a request that ends in `PutDone`.
    ///
    /// # Safety
    /// The memory is lent as `access` says until `token` is reported.
    unsafe fn start(
        &mut self,
        peer: Peer,
        (memory, access): (*mut [u8], Access),
        token: Token,
        post: impl FnOnce(&mut D, &D::Region) -> Result<Posted>,
    ) -> Put {
        if !self.is_open_or_reopens(peer) {
            return Put::Busy;
        }
        let most = self.device.sizes().fragments;
        if self.putting >= most || self.pair(peer).putting >= most.div_ceil(SHARES) {
            self.sleep.wants_space = true;
            return Put::Busy;
        }
        if self.device.is_full(peer) {
            self.sleep.device_was_full = true;
            return Put::Busy;
        }
        // SAFETY: the caller's promise.
        let Some(region) = (unsafe { self.region_for(memory, access) }) else { return Put::Declined };
        let posted = post(&mut self.device, &region);
        if !self.has_started(peer, posted) {
            return Put::Busy;
        }
        self.device.registry().lend(token, memory, access, region);
        self.putting += 1;
        self.used_pair(peer).putting += 1;
        Put::Started
    }

    fn has_started(&mut self, peer: Peer, posted: Result<Posted>) -> bool {
        match posted {
            Ok(Posted::Full) => self.sleep.device_was_full = true,
            Ok(_) => return true,
            Err(error) => self.undelivered(peer, error),
        }
        false
    }

    /// # Safety
    /// As for [`RemoteMemory::write`] or [`RemoteMemory::read`].
    unsafe fn access(
        &mut self,
        peer: Peer,
        direction: Direction,
        memory: *mut [u8],
        remote: (RemoteKey, usize),
        token: Token,
    ) -> Put {
        if !self.device.is_one_sided() || !(1..=self.longest_put(peer)).contains(&memory.len()) {
            return Put::Declined;
        }
        if memory.len() > self.device.pool().shape.packet.min(LONGEST_BOUNCE) {
            let access = if direction == Direction::Write { Access::Source } else { Access::Target };
            // SAFETY: the caller's promise, and the region is held until the completion.
            return unsafe {
                self.start(peer, (memory, access), token, |device, region| {
                    device.access(peer, direction, Local::Lent(memory, region, token), remote)
                })
            };
        }
        if !self.is_open_or_reopens(peer) {
            return Put::Busy;
        }
        // As with frames, a peer leaves as many slots free as it holds.
        let is_within_share = self.pair(peer).sending < self.free_slots.len();
        let Some(&slot) = self.free_slots.last().filter(|_| is_within_share) else {
            self.sleep.wants_space = true;
            return Put::Busy;
        };
        let mut into = memory;
        // SAFETY: the slot is free and long enough, and is given up here. The caller lends the memory.
        let posted = unsafe {
            if direction == Direction::Write {
                ptr::copy_nonoverlapping(memory.cast(), self.device.pool().start(slot), memory.len());
                into = ptr::slice_from_raw_parts_mut(memory.cast(), 0);
            }
            self.device.access(peer, direction, Local::Slot(slot, memory.len()), remote)
        };
        if !self.has_started(peer, posted) {
            return Put::Busy;
        }
        self.hold_slot(peer, slot, Bounce { token, into });
        Put::Started
    }

    /// Sends `head` from a slot, and `payload` from where it is. `None` if nothing was sent.
    ///
    /// # Safety
    /// The payload is lent until `token` is reported.
    pub(super) unsafe fn post_lent(
        &mut self,
        to: Peer,
        head: Head,
        payload: &[u8],
        token: Token,
    ) -> Option<()> {
        let &slot = self.free_slots.last()?;
        // SAFETY: the slot is free, and is given up here. The token is reported when it comes back.
        let posted = unsafe {
            self.device.pool().bytes(slot, 0..HEAD).copy_from_slice(bytemuck::bytes_of(&head));
            self.device.send_lent(to, slot, HEAD, payload)
        };
        self.has_started(to, posted).then(|| self.hold_slot(to, slot, Bounce { token, into: &mut [] }))
    }

    /// Takes `slot`, the last free one, which the device has been given.
    fn hold_slot(&mut self, peer: Peer, slot: Slot, bounce: Bounce) {
        self.free_slots.pop();
        self.used_pair(peer).sending += 1;
        self.bounces[slot as usize] = Some(bounce);
    }

    /// Ends the transfer that had `slot`, if one did, and gives its token unless it may have failed.
    #[inline]
    pub(super) fn finish_bounce(&mut self, slot: Slot) -> Option<Token> {
        let Bounce { token, into } = self.bounces[slot as usize].take().filter(|_| self.failure.is_none())?;
        // SAFETY: the device has given the slot back, and the memory is lent until the token is reported.
        unsafe { ptr::copy_nonoverlapping(self.device.pool().start(slot), into.cast(), into.len()) };
        Some(token)
    }
}

// SAFETY: a token is reported once the device, which makes the same promise, is done with its memory.
unsafe impl<D: Device> RemoteMemory for Endpoint<D> {
    fn fragment_len(&mut self, from: Peer, rest: *const [u8], is_alone: bool) -> usize {
        let (break_even, longest) = (self.break_even(), self.longest_put(from).min(rest.len()));
        let next = ptr::slice_from_raw_parts(rest.cast(), longest);
        if break_even == 0 || !matches!(self.device.registry().find(next, Access::Target), Found::Nothing) {
            return longest;
        }
        // The sender registers one fragment while this end registers the next. Each further fragment costs a call,
        // but shortens the last fragment, whose time nothing hides. The best count is a square root.
        let fragments = if is_alone { (2 * rest.len() / break_even).isqrt().max(1) } else { 1 };
        if rest.len() < break_even { 0 } else { longest.min(rest.len().div_ceil(fragments)) }
    }

    unsafe fn register(&mut self, _: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        if self.registered >= self.device.sizes().fragments {
            return None;
        }
        // SAFETY: the caller's promise, and the region is held until the token is reported or deregistered.
        let (key, region) = unsafe {
            let region = self.region_for(memory, Access::Target)?;
            (self.device.expect_put(memory, &region, token)?, region)
        };
        self.device.registry().lend(token, memory, Access::Target, region);
        self.registered += 1;
        Some(key)
    }

    fn deregister(&mut self, token: Token) {
        if self.device.registry().take_back(token) {
            self.registered -= 1;
            self.device.forget_put(token);
        }
    }

    unsafe fn put(&mut self, to: Peer, memory: *const [u8], key: RemoteKey, token: Token) -> Put {
        // SAFETY: the caller's promise, and the region is held until the completion.
        unsafe {
            self.start(to, (memory.cast_mut(), Access::Source), token, |device, region| {
                device.put(to, memory, region, key, token)
            })
        }
    }

    unsafe fn retain(&mut self, memory: *mut [u8]) {
        self.device.registry().retain(memory);
    }

    fn release(&mut self, memory: *mut [u8]) {
        self.device.registry().release(memory);
    }

    fn expose(&mut self, _: Peer, memory: *mut [u8]) -> Option<RemoteKey> {
        if !self.device.is_one_sided() || memory.is_empty() {
            return None;
        }
        let found = self.device.registry().find_exposed(memory);
        let region = self.retained_region(found, Access::Exposed)?;
        Some(self.device.key_of(memory, &region))
    }

    unsafe fn write(
        &mut self,
        to: Peer,
        source: *const [u8],
        key: RemoteKey,
        offset: usize,
        token: Token,
    ) -> Put {
        // SAFETY: the caller's promise.
        unsafe { self.access(to, Direction::Write, source.cast_mut(), (key, offset), token) }
    }

    unsafe fn read(
        &mut self,
        from: Peer,
        into: *mut [u8],
        key: RemoteKey,
        offset: usize,
        token: Token,
    ) -> Put {
        // SAFETY: the caller's promise.
        unsafe { self.access(from, Direction::Read, into, (key, offset), token) }
    }
}
