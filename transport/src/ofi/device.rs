//! The device: packets are plain messages, and puts are tagged ones between the users' buffers.

use std::cell::{Cell, UnsafeCell};
use std::collections::{HashMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use super::domain::{Domain, Object, Region};
use super::injected::Injected;
use super::offer::Offer;
use super::sys::*;
use crate::rdma::*;
use crate::{Job, Link, Peer, PeerMap, RemoteKey, Token, Wait};

/// Packets no longer than what providers send without a round trip of their own.
const HARDWARE_POOL: Shape = Shape { packet: 16 << 10, receives: 192, sends: 56 };
/// A round trip through the kernel costs as much as copying 256 KiB twice, and registering costs nothing.
const SOFTWARE_SIZES: Sizes = Sizes {
    eager_limit: 256 << 10,
    rts_payload: 32 << 10,
    shortest_put: 1,
    break_even: 0,
    longest_put: 1 << 20,
    ..Sizes::HARDWARE
};
/// One packet for every eager message. Only pages in use take memory.
const SOFTWARE_POOL: Shape = Shape { packet: SOFTWARE_SIZES.eager_limit + 128, receives: 16, sends: 32 };
/// A shorter payload costs less to copy than a request of the engine does.
const SHORTEST_LENT: usize = 16 << 10;
/// Completions taken at once.
const BATCH: usize = 16;
/// Reads before closing: more than the completions that a quiet endpoint has queued.
const FINAL_READS: usize = 64;
const ANY_SOURCE: fi_addr_t = u64::MAX;
const FULL: isize = -(libc::EAGAIN as isize);

#[derive(Clone, Copy)]
enum Operation {
    Receive(Slot),
    Send(Peer, Slot, Mode),
    /// An empty message behind injected packets.
    Flush,
    Fill(Token),
    /// A fill that has been cancelled.
    Deregistered(Token),
    Put(Peer, Token),
}

/// Names a request, and stays where it is until that completes.
#[repr(C)]
struct Context {
    /// The provider's, as `FI_CONTEXT2` asks.
    scratch: UnsafeCell<[usize; 8]>,
    operation: Cell<Operation>,
}

impl Context {
    fn new(operation: Operation) -> Self {
        Self { scratch: UnsafeCell::new([0; 8]), operation: Cell::new(operation) }
    }

    fn raw(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    /// `raw` comes from a completion that has not been finished.
    #[inline]
    unsafe fn operation(raw: *mut c_void) -> Option<Operation> {
        // SAFETY: it is null or names the `Context` of a request, which is kept until that is finished.
        unsafe { raw.cast::<Self>().as_ref() }.map(|context| context.operation.get())
    }
}

/// Dropping it closes the endpoint, the regions and the domain, in that order, before the pool goes.
pub struct Ofi {
    endpoint: ManuallyDrop<Object<fid_ep>>,
    fragments: HashMap<Token, Box<Context>>,
    registry: Registry<Region>,
    region: Region,
    domain: ManuallyDrop<Domain>,
    /// One for each slot, and a last one for flushes.
    contexts: Box<[Context]>,
    pool: Pool,
    /// The receive slots that the provider does not have yet.
    unposted: Vec<Slot>,
    /// Reliable packets that have not completed.
    unsent: usize,
    injected: Injected,
    /// The provider's handle for each peer.
    handles: PeerMap<fi_addr_t>,
    name: Vec<u8>,
    sizes: Sizes,
    /// The bits of a tag above its token. They follow from the job's secret.
    tag: u64,
}

/// The sizes and the pool that suit an offer, within its limits.
fn fit(offer: &Offer, ranks: u32) -> (Sizes, Shape) {
    let longest = offer.endpoint.max_msg_size;
    let (mut sizes, mut best) = (Sizes::pinning(), HARDWARE_POOL);
    if !offer.is_hardware() {
        sizes = Sizes { lend_from: offer.sends_without_peer().then_some(SHORTEST_LENT), ..SOFTWARE_SIZES };
        // Receive slots are used in turn, so more than the peers can keep busy would only miss the cache.
        best = Shape { receives: SOFTWARE_POOL.receives.min(2 * ranks), ..SOFTWARE_POOL };
    }
    if offer.core() == "shm" {
        // It completes longer sends in order, so one to a stopped peer would hold every later send slot.
        best = Shape { packet: offer.sends.inject_size, ..HARDWARE_POOL };
    }
    // Packets and puts each get half of a queue.
    let (sends, receives) = (offer.sends.size / 2, offer.receives.size / 2);
    let shape = Shape {
        packet: best.packet.min(longest),
        receives: receives.min(best.receives as usize) as u32,
        sends: sends.min(best.sends as usize) as u32,
    };
    let fragments = sizes.fragments.min(sends).min(receives);
    (Sizes { longest_put: sizes.longest_put.min(longest), fragments, ..sizes }, shape)
}

fn flags(access: Access) -> u32 {
    match access {
        Access::Source => FI_SEND | FI_WRITE,
        Access::Target => flags(Access::Source) | FI_RECV | FI_READ,
        Access::Exposed => flags(Access::Target) | FI_REMOTE_READ | FI_REMOTE_WRITE,
    }
}

impl Ofi {
    pub fn open(offer: Offer, job: &Job) -> Result<Self> {
        let (sizes, best) = fit(&offer, job.size);
        let tags = u64::MAX.checked_shr(offer.endpoint.mem_tag_format.leading_zeros()).unwrap_or(u64::MAX);
        if best.receives < 2 || best.sends < 2 || best.packet < 2 << 10 || tags < Token::MAX.into() {
            return Err(DeviceError::TooSmall);
        }
        let completions = (best.receives + best.sends + 1) as usize + 4 * sizes.fragments;
        let mut domain = Domain::open(offer, job.size as usize, completions)?;
        domain.last_key = job.secret.number(b"ofi key");
        let (endpoint, name) = domain.endpoint()?;
        let (pool, region) = match domain.requires(FI_MR_LOCAL) {
            true => {
                // SAFETY: the pool outlives its region.
                with_pool(best, |pool| unsafe {
                    domain.register(&endpoint, pool.memory(), flags(Access::Target))
                })?
            }
            false => (Pool::new(best)?, Region::NONE),
        };
        let operations = (0..pool.send_slots().end).map(Operation::Receive).chain([Operation::Flush]);
        let mut device = Self {
            contexts: operations.map(Context::new).collect(),
            fragments: HashMap::new(),
            registry: Registry::new(if domain.offer.is_hardware() { lock_limit() / 4 } else { usize::MAX }),
            unposted: pool.receive_slots().collect(),
            unsent: 0,
            injected: Injected::new(&domain.offer.sends),
            handles: PeerMap::new(job.size),
            tag: job.secret.number(b"ofi tag") << Token::BITS & tags,
            endpoint: ManuallyDrop::new(endpoint),
            region,
            domain: ManuallyDrop::new(domain),
            pool,
            name,
            sizes,
        };
        device.post_receives()?;
        Ok(device)
    }

    /// What endpoints must have in common. An address starts with it.
    fn kind(&self) -> String {
        let offer = &self.domain.offer;
        format!("{} with address format {}\n", offer.provider, offer.address_format)
    }

    #[inline]
    fn handle(&self, peer: Peer) -> fi_addr_t {
        *self.handles.get(peer).expect("a peer is attached before any other use")
    }

    /// Gives the provider as many receive slots as its queue takes.
    #[inline]
    fn post_receives(&mut self) -> Result<()> {
        while let Some(&slot) = self.unposted.last() {
            let (endpoint, start, len) =
                (self.endpoint.0, self.pool.start(slot).cast(), self.pool.shape.packet);
            let (descriptor, context) = (self.region.descriptor, self.contexts[slot as usize].raw());
            // SAFETY: the slot is registered, and nothing else uses it until its completion.
            match unsafe { ((*(*endpoint).msg).recv)(endpoint, start, len, descriptor, ANY_SOURCE, context) }
            {
                FULL => break,
                code => self.domain.library.check("fi_recv", code)?,
            }
            self.unposted.pop();
        }
        Ok(())
    }

    /// Has `post` send a slot with its context.
    #[inline]
    fn start_send(
        &mut self,
        (peer, slot, mode): (Peer, Slot, Mode),
        step: &'static str,
        post: impl FnOnce(*mut c_void) -> isize,
    ) -> Result<Posted> {
        let context = &self.contexts[slot as usize];
        context.operation.set(Operation::Send(peer, slot, mode));
        match post(context.raw()) {
            FULL => return Ok(Posted::Full),
            code => self.domain.library.check(step, code)?,
        }
        if mode == Mode::Reliable {
            self.unsent += 1;
            self.injected.forget(peer);
        }
        Ok(Posted::Started)
    }

    /// Sends an empty message behind the packets that were injected for one peer. False if the queue is full.
    #[cold]
    fn flush(&mut self) -> bool {
        let Some(peer) = self.injected.next_to_flush() else { return true };
        let (endpoint, start) = (self.endpoint.0, self.pool.start(0).cast());
        let (to, context) = (self.handle(peer), self.contexts[self.contexts.len() - 1].raw());
        // SAFETY: no byte is read, and the context is free, since flushes go one at a time.
        let code =
            unsafe { ((*(*endpoint).msg).send)(endpoint, start, 0, self.region.descriptor, to, context) };
        // If it fails, so will the next probe, which names the peer.
        if code != FULL {
            self.injected.forget(peer);
            self.injected.is_flushing = code == 0;
        }
        code != FULL
    }

    /// Has `post` start a request on lent memory, with a context that is kept until the completion.
    fn start_lent(
        &mut self,
        peer: Peer,
        token: Token,
        step: &'static str,
        post: impl FnOnce(*mut c_void) -> isize,
    ) -> Result<Posted> {
        // A cancelled receive with this token has yet to end.
        if self.fragments.contains_key(&token) {
            return Ok(Posted::Full);
        }
        let context = Box::new(Context::new(Operation::Put(peer, token)));
        match post(context.raw()) {
            FULL => return Ok(Posted::Full),
            code => self.domain.library.check(step, code)?,
        }
        self.fragments.insert(token, context);
        Ok(Posted::Started)
    }

    /// Lets go of a request that has ended with `len` bytes.
    #[inline]
    fn finish(&mut self, operation: Operation, len: usize) -> Option<Completion> {
        match operation {
            // It is a peer's flush.
            Operation::Receive(slot) if len == 0 => {
                self.unposted.push(slot);
                Some(Completion::Flushed)
            }
            Operation::Receive(slot) => Some(Completion::Received(slot, 0..len)),
            Operation::Flush => {
                self.injected.is_flushing = false;
                Some(Completion::Flushed)
            }
            Operation::Send(peer, slot, mode) => {
                self.unsent -= usize::from(mode == Mode::Reliable);
                Some(Completion::Sent(peer, slot))
            }
            Operation::Fill(token) => self.fragments.remove(&token).map(|_| Completion::Filled(token)),
            Operation::Deregistered(token) => self.fragments.remove(&token).and(None),
            Operation::Put(peer, token) => {
                self.fragments.remove(&token).map(|_| Completion::PutDone(peer, token))
            }
        }
    }

    fn close_regions(&mut self) {
        (self.registry, self.region) = (Registry::new(0), Region::NONE);
    }

    #[cold]
    fn take_error(&mut self, found: &mut VecDeque<Completion>) -> Result<()> {
        let (queue, mut entry) = (self.domain.queue.0, zeroed!(fi_cq_err_entry {}));
        // SAFETY: the queue is open, and the entry has the layout of the version that was asked for.
        if unsafe { ((*(*queue).ops).readerr)(queue, &mut entry, 0) } != 1 {
            return Ok(());
        }
        let cause = self.domain.library.explain(entry.err.abs());
        // SAFETY: the context comes from a completion.
        match unsafe { Context::operation(entry.op_context) } {
            Some(send @ Operation::Send(peer, ..)) => {
                found.push_back(Completion::Lost(peer, DeviceError::Send(cause)));
                found.extend(self.finish(send, 0));
            }
            Some(Operation::Put(peer, _)) => {
                found.push_back(Completion::Lost(peer, DeviceError::Send(cause)))
            }
            Some(own @ (Operation::Deregistered(_) | Operation::Flush)) => found.extend(self.finish(own, 0)),
            // No rank of the job sends more than a slot holds.
            Some(Operation::Receive(slot)) if entry.err.abs() == FI_ETRUNC as c_int => self.receive(slot)?,
            Some(_) => return Err(DeviceError::Request { request: "a receive", cause }),
            None => return Err(DeviceError::Request { request: "a message", cause }),
        }
        Ok(())
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        // Over verbs, `ofi_rxm` crashes if a packet arrives as it closes (libfabric's issue 11828), and a peer's
        // provider may send one at any time. Left open, it has buffers of its own, and moves no data unless polled.
        if self.domain.offer.provider == "verbs;ofi_rxm" && self.fragments.is_empty() {
            return;
        }
        // `ofi_rxm` can also crash on completions of its own that are still queued when it closes a
        // connection. It takes one for each read, and shows none of them.
        for _ in 0..FINAL_READS {
            let _ = self.poll(&mut VecDeque::new());
        }
        // An endpoint that has regions bound to it cannot be closed.
        if self.domain.requires(FI_MR_ENDPOINT) {
            self.close_regions();
        }
        // SAFETY: nothing uses either after it is dropped.
        unsafe {
            ManuallyDrop::drop(&mut self.endpoint);
            self.close_regions();
            ManuallyDrop::drop(&mut self.domain);
        }
    }
}

// SAFETY: a request's memory is reported only at its completion, and the endpoint has stopped before the pool goes.
unsafe impl Device for Ofi {
    const NAME: &'static str = "ofi";
    type Region = Region;

    fn description(&self) -> &str {
        &self.domain.offer.name
    }

    fn link(&self) -> Option<Link> {
        self.domain.offer.link.clone()
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn address(&self) -> Vec<u8> {
        [self.kind().as_bytes(), &self.name].concat()
    }

    fn compatible(&self, address: &[u8]) -> Result<()> {
        let (ours, theirs) = (self.kind(), String::from_utf8_lossy(address));
        let theirs = theirs.lines().next().unwrap_or_default();
        match ours.trim_end() {
            ours if ours == theirs => Ok(()),
            ours => Err(DeviceError::OtherKind(ours.to_owned(), theirs.to_owned())),
        }
    }

    fn attach(&mut self, peer: Peer, address: &[u8]) -> Result<()> {
        let name = address.strip_prefix(self.kind().as_bytes()).ok_or(DeviceError::GarbledAddress)?;
        let handle = self.domain.insert(name)?;
        self.handles.get_or_insert_with(peer, || handle);
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        let (endpoint, start) = (self.endpoint.0, self.pool.start(slot).cast());
        let (to, descriptor) = (self.handle(peer), self.region.descriptor);
        if mode == Mode::Reliable && self.injected.admits(peer, len) {
            // SAFETY: the bytes are in the slot, and are copied during the call.
            match unsafe { ((*(*endpoint).msg).inject)(endpoint, start, len, to) } {
                FULL => return Ok(Posted::Full),
                code => self.domain.library.check("fi_inject", code)?,
            }
            self.injected.add(peer);
            return Ok(Posted::Done);
        }
        // SAFETY: the slot, which is registered, and its context are the provider's until the completion.
        self.start_send((peer, slot, mode), "fi_send", |context| unsafe {
            ((*(*endpoint).msg).send)(endpoint, start, len, descriptor, to, context)
        })
    }

    unsafe fn send_lent(&mut self, peer: Peer, slot: Slot, len: usize, rest: &[u8]) -> Result<Posted> {
        let parts = [(self.pool.start(slot), len), (rest.as_ptr().cast_mut(), rest.len())];
        let parts = parts.map(|(start, iov_len)| iovec { iov_base: start.cast(), iov_len });
        let (endpoint, to, mut descriptors) = (self.endpoint.0, self.handle(peer), [ptr::null_mut(); 2]);
        // SAFETY: the lists are read during the call, this provider needs no registration, and the caller lends the bytes.
        self.start_send((peer, slot, Mode::Reliable), "fi_sendv", |context| unsafe {
            ((*(*endpoint).msg).sendv)(endpoint, parts.as_ptr(), descriptors.as_mut_ptr(), 2, to, context)
        })
    }

    /// The slot waits for the next poll, so that a reply to its packet leaves first. The endpoint polls before it sleeps.
    #[inline]
    fn receive(&mut self, slot: Slot) -> Result<()> {
        self.unposted.push(slot);
        Ok(())
    }

    fn registry(&mut self) -> &mut Registry<Region> {
        &mut self.registry
    }

    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.domain.register(&self.endpoint, memory, flags(access)) }.ok()
    }

    unsafe fn expect_put(&mut self, memory: *mut [u8], region: &Region, token: Token) -> Option<RemoteKey> {
        // A cancelled receive with this tag has yet to end, and no put may match it.
        if self.fragments.contains_key(&token) {
            return None;
        }
        let (endpoint, tag) = (self.endpoint.0, self.tag | u64::from(token));
        let context = Box::new(Context::new(Operation::Fill(token)));
        // SAFETY: the caller's promise. The context is kept until the completion.
        unsafe {
            let (call, start) = ((*(*endpoint).tagged).recv, memory.cast());
            let code =
                call(endpoint, start, memory.len(), region.descriptor, ANY_SOURCE, tag, 0, context.raw());
            (code == 0).then(|| self.fragments.insert(token, context))?;
        }
        Some([tag, 0])
    }

    /// The request may end later, but only the put that was declined could have matched its tag.
    fn forget_put(&mut self, token: Token) {
        if let Some(context) = self.fragments.get(&token) {
            context.operation.set(Operation::Deregistered(token));
            // SAFETY: the endpoint is open, and the context is kept until the request has ended.
            unsafe { ((*(*self.endpoint.0).ops).cancel)(self.endpoint.id(), context.raw()) };
        }
    }

    unsafe fn put(
        &mut self,
        to: Peer,
        memory: *const [u8],
        region: &Region,
        key: RemoteKey,
        token: Token,
    ) -> Result<Posted> {
        let (endpoint, start, handle) = (self.endpoint.0, memory.cast(), self.handle(to));
        // SAFETY: the caller's promise.
        self.start_lent(to, token, "fi_tsend", |context| unsafe {
            ((*(*endpoint).tagged).send)(
                endpoint,
                start,
                memory.len(),
                region.descriptor,
                handle,
                key[0],
                context,
            )
        })
    }

    fn is_one_sided(&self) -> bool {
        self.domain.offer.has_rma
    }

    fn key_of(&self, memory: *mut [u8], region: &Region) -> RemoteKey {
        [if self.domain.requires(FI_MR_VIRT_ADDR) { memory.cast::<u8>() as u64 } else { 0 }, region.key]
    }

    unsafe fn access(
        &mut self,
        peer: Peer,
        direction: Direction,
        local: Local<'_, Region>,
        (key, offset): (RemoteKey, usize),
    ) -> Result<Posted> {
        let (start, len, mut descriptor) = match local {
            Local::Slot(slot, len) => (self.pool.start(slot), len, self.region.descriptor),
            Local::Lent(memory, region, _) => (memory.cast(), memory.len(), region.descriptor),
        };
        let (endpoint, addr) = (self.endpoint.0, self.handle(peer));
        let ours = iovec { iov_base: start.cast(), iov_len: len };
        let theirs = fi_rma_iov { addr: key[0].wrapping_add(offset as u64), len, key: key[1] };
        let request = zeroed!(fi_msg_rma {
            msg_iov: &ours,
            desc: &mut descriptor,
            iov_count: 1,
            addr,
            rma_iov: &theirs,
            rma_iov_count: 1
        });
        // SAFETY: the request is read during the call, and the rest is the caller's promise.
        let post = |context| unsafe {
            let (calls, request) = (&*(*endpoint).rma, fi_msg_rma { context, ..request });
            match direction {
                Direction::Write => {
                    (calls.writemsg)(endpoint, &request, (FI_COMPLETION | FI_DELIVERY_COMPLETE).into())
                }
                Direction::Read => (calls.readmsg)(endpoint, &request, FI_COMPLETION.into()),
            }
        };
        let step = if direction == Direction::Write { "fi_writemsg" } else { "fi_readmsg" };
        match local {
            Local::Lent(_, _, token) => self.start_lent(peer, token, step, post),
            // Like a probe, it is no backlog: its origin waits for the token.
            Local::Slot(slot, _) => self.start_send((peer, slot, Mode::Probe), step, post),
        }
    }

    #[inline]
    fn poll(&mut self, found: &mut VecDeque<Completion>) -> Result<()> {
        self.post_receives()?;
        if self.injected.count_poll() {
            self.flush();
        }
        let (queue, mut entries) = (self.domain.queue.0, [MaybeUninit::<fi_cq_msg_entry>::uninit(); BATCH]);
        // SAFETY: the queue is open, and its entries have this format.
        let count = unsafe { ((*(*queue).ops).read)(queue, entries.as_mut_ptr().cast(), BATCH) };
        match count {
            FULL => return Ok(()),
            _ if count == -(FI_EAVAIL as isize) => return self.take_error(found),
            _ => self.domain.library.check("fi_cq_read", count)?,
        }
        for entry in &entries[..count as usize] {
            // SAFETY: the call has written that many completions.
            let (operation, len) =
                unsafe { (Context::operation(entry.assume_init().op_context), entry.assume_init().len) };
            found.extend(operation.and_then(|operation| self.finish(operation, len)));
        }
        Ok(())
    }

    fn has_backlog(&self) -> bool {
        self.unsent > 0 || self.injected.has_backlog()
    }

    fn confirms_delivery(&self) -> bool {
        self.domain.offer.is_hardware()
    }

    fn arm(&mut self) -> Option<Wait> {
        // A provider gives no signal when its queue has space again.
        self.flush().then(|| self.domain.arm())?
    }
}
