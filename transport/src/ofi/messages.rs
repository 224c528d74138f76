//! The wire: packets are plain messages, and pieces are tagged ones between the users' buffers.

use std::cell::{Cell, UnsafeCell};
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;

use super::endpoint::{Domain, Object, Region};
use super::offer::Offer;
use super::sys::*;
use crate::rdma::*;
use crate::{Error, Job, Limits, Peer, Result};

/// Packets no longer than what providers send without a round trip of their own.
const HARDWARE_POOL: Shape = Shape { packet: 16 << 10, receives: 192, sends: 56 };
/// A round trip through the kernel costs as much as copying 256 KiB twice. A lead is on its way for as long.
const SOFTWARE_LIMITS: Limits = Limits { eager: 256 << 10, lead: 32 << 10, bulk: true };
/// One packet for every eager message. Only pages in use take memory.
const SOFTWARE_POOL: Shape = Shape { packet: SOFTWARE_LIMITS.eager + 128, receives: 16, sends: 32 };
/// Completions taken at once.
const BATCH: usize = 16;
/// Reads before closing: more than the completions that a quiet endpoint has queued.
const FINAL_READS: usize = 64;
const ANY_SOURCE: fi_addr_t = u64::MAX;
const FULL: isize = -(libc::EAGAIN as isize);

#[derive(Clone, Copy)]
enum Operation {
    Receive(Slot),
    Send(Peer, Slot),
    Expose(Piece),
    Put(Peer, Piece),
}

/// Names a request, and stays where it is until that completes.
#[repr(C)]
struct Context {
    /// The provider's, as `FI_CONTEXT2` asks.
    scratch: UnsafeCell<[usize; 8]>,
    operation: Operation,
    withdrawn: Cell<bool>,
}

impl Context {
    fn new(operation: Operation) -> Self {
        Self { scratch: UnsafeCell::new([0; 8]), operation, withdrawn: Cell::new(false) }
    }

    fn raw(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }
}

/// The fields are in the order in which they must be closed.
pub struct Messages {
    endpoint: Object<fid_ep>,
    pieces: HashMap<Piece, (Box<Context>, Region)>,
    region: Region,
    domain: Domain,
    /// One for each slot.
    contexts: Box<[Context]>,
    pool: Arc<Pool>,
    unposted: Vec<Slot>,
    /// The provider's handle for each peer.
    handles: Vec<fi_addr_t>,
    name: Vec<u8>,
    sizes: Sizes,
    /// The bits of a tag above its piece. They follow from the job's secret.
    tag: u64,
}

/// The sizes and the pool that suit an offer, within its limits.
fn fit(offer: &Offer, ranks: u32) -> (Sizes, Shape) {
    let longest = offer.endpoint.max_msg_size;
    let (mut sizes, mut best) = (Sizes::with_registration(longest), HARDWARE_POOL);
    if !offer.is_hardware() {
        sizes = Sizes { limits: SOFTWARE_LIMITS, least_piece: 0, ..sizes };
        // Receive slots are used in turn, so more than the peers can keep busy would only miss the cache.
        best = Shape { receives: SOFTWARE_POOL.receives.min(2 * ranks), ..SOFTWARE_POOL };
    }
    // Packets and pieces each get half of a queue.
    let (sends, receives) = (offer.sends.size / 2, offer.receives.size / 2);
    let shape = Shape {
        packet: best.packet.min(longest),
        receives: receives.min(best.receives as usize) as u32,
        sends: sends.min(best.sends as usize) as u32,
    };
    (Sizes { pieces: sizes.pieces.min(sends).min(receives), ..sizes }, shape)
}

impl Messages {
    pub fn open(offer: Offer, job: &Job) -> Result<Self> {
        let (sizes, best) = fit(&offer, job.size);
        let tags = u64::MAX.checked_shr(offer.endpoint.mem_tag_format.leading_zeros()).unwrap_or(u64::MAX);
        if best.receives < 2 || best.sends < 2 || best.packet < 2 << 10 || tags < Piece::MAX.into() {
            return Err(Error("its queues, messages or tags are too short".to_owned()));
        }
        let completions = (best.receives + best.sends) as usize + 4 * sizes.pieces;
        let mut domain = Domain::open(offer, job.size as usize, completions)?;
        let (endpoint, name) = domain.endpoint()?;
        let (pool, region) = match domain.requires(FI_MR_LOCAL) {
            true => {
                // SAFETY: the pool outlives its region.
                with_pool(best, |pool| unsafe { domain.register(&endpoint, pool.memory, FI_SEND | FI_RECV) })?
            }
            false => (Pool::new(best)?, Region::NONE),
        };
        let mut wire = Self {
            contexts: (0..pool.send_slots().end).map(|slot| Context::new(Operation::Receive(slot))).collect(),
            pieces: HashMap::new(),
            unposted: Vec::new(),
            handles: vec![0; job.size as usize],
            tag: secret_number(job, b"ofi tag") << Piece::BITS & tags,
            endpoint,
            region,
            domain,
            pool,
            name,
            sizes,
        };
        wire.pool.receive_slots().try_for_each(|slot| wire.receive(slot))?;
        Ok(wire)
    }

    /// What endpoints must have in common. An address starts with it.
    fn kind(&self) -> String {
        let offer = &self.domain.offer;
        format!("{} with address format {}\n", offer.provider, offer.address_format)
    }

    #[inline]
    fn posted(&self, step: &str, code: isize, success: Posted) -> Result<Posted> {
        if code == FULL { Ok(Posted::Full) } else { self.domain.library.check(step, code).map(|()| success) }
    }

    /// # Safety
    /// `context` comes from a completion, and is not null.
    #[inline]
    unsafe fn finish(&mut self, context: *mut c_void, len: usize) -> (Option<Peer>, Completion) {
        // SAFETY: every request names a `Context`, which is kept until here.
        let (peer, completion) = match unsafe { (*context.cast::<Context>()).operation } {
            Operation::Receive(slot) => (None, Completion::Received(slot, 0..len)),
            Operation::Send(peer, slot) => (Some(peer), Completion::Sent(peer, slot)),
            Operation::Expose(piece) => (None, Completion::Moved(piece)),
            Operation::Put(peer, piece) => (Some(peer), Completion::Moved(piece)),
        };
        if let Completion::Moved(piece) = completion {
            self.pieces.remove(&piece);
        }
        (peer, completion)
    }

    #[cold]
    fn take_error(&mut self, found: &mut Vec<Completion>) -> Result<()> {
        let (queue, mut entry) = (self.domain.queue.0, zeroed!(fi_cq_err_entry {}));
        // SAFETY: the queue is open, and the entry has the layout of the version that was asked for.
        if unsafe { ((*(*queue).ops).readerr)(queue, &mut entry, 0) } != 1 {
            return Ok(());
        }
        let cause = self.domain.library.explain(entry.err.abs());
        if entry.op_context.is_null() {
            return Err(Error(format!("a message was lost: {cause}. A peer has ended, or a link is down")));
        }
        // SAFETY: every request names a `Context`, which is kept until it is finished.
        let withdrawn = unsafe { (*entry.op_context.cast::<Context>()).withdrawn.get() };
        // SAFETY: it has just been checked.
        match unsafe { self.finish(entry.op_context, 0) } {
            (Some(peer), completion) => {
                found.push(Completion::Lost(peer, cause));
                found.extend(matches!(completion, Completion::Sent(..)).then_some(completion));
            }
            // No rank of the job sends more than a slot holds.
            (_, Completion::Received(slot, _)) if entry.err.abs() == FI_ETRUNC as c_int => {
                self.receive(slot)?
            }
            _ if withdrawn => {}
            _ => {
                return Err(Error(format!(
                    "a receive ended with: {cause}. A peer has ended, or a link is down"
                )));
            }
        }
        Ok(())
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        // `ofi_rxm` can crash on completions of its own that are still queued when it closes a
        // connection. It takes one for each read, and shows none of them.
        for _ in 0..FINAL_READS {
            let _ = self.poll(&mut Vec::new());
        }
        // An endpoint that has regions bound to it cannot be closed.
        if self.domain.requires(FI_MR_ENDPOINT) {
            self.pieces.values_mut().for_each(|(_, region)| *region = Region::NONE);
            self.region = Region::NONE;
        }
    }
}

impl Wire for Messages {
    const NAME: &'static str = "ofi";
    type Route = Vec<u8>;

    fn description(&self) -> String {
        self.domain.offer.name.clone()
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    fn address(&self) -> Vec<u8> {
        [self.kind().as_bytes(), &self.name].concat()
    }

    fn resolver(&self) -> Resolver<Vec<u8>> {
        Box::new(|address| Ok(address.to_vec()))
    }

    fn compatible(&self, address: &[u8]) -> Result<()> {
        let (ours, theirs) = (self.kind(), String::from_utf8_lossy(address));
        let theirs = theirs.lines().next().unwrap_or_default();
        match ours.trim_end() {
            ours if ours == theirs => Ok(()),
            ours => Err(Error(format!("one end has {ours}, the other {theirs}"))),
        }
    }

    fn attach(&mut self, peer: Peer, address: Vec<u8>) -> Result<()> {
        let name = address.strip_prefix(self.kind().as_bytes());
        let name = name.ok_or_else(|| Error("the peer's address is of another kind".to_owned()))?;
        self.handles[peer.index()] = self.domain.insert(name)?;
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        let injects = mode == Mode::Reliable && len <= self.domain.offer.sends.inject_size;
        let (endpoint, start) = (self.endpoint.0, self.pool.start(slot).cast());
        let (to, descriptor) = (self.handles[peer.index()], self.region.descriptor);
        self.contexts[slot as usize].operation = Operation::Send(peer, slot);
        let context = self.contexts[slot as usize].raw();
        // SAFETY: injected bytes are copied during the call. Otherwise the slot, which is registered, and
        // its context are the wire's until the completion.
        let (step, code) = unsafe {
            match injects {
                true => ("fi_inject", ((*(*endpoint).msg).inject)(endpoint, start, len, to)),
                false => {
                    ("fi_send", ((*(*endpoint).msg).send)(endpoint, start, len, descriptor, to, context))
                }
            }
        };
        self.posted(step, code, if injects { Posted::Done } else { Posted::Started })
    }

    #[inline]
    fn receive(&mut self, slot: Slot) -> Result<()> {
        let (endpoint, start, len) = (self.endpoint.0, self.pool.start(slot).cast(), self.pool.shape.packet);
        let (descriptor, context) = (self.region.descriptor, self.contexts[slot as usize].raw());
        // SAFETY: the slot is registered, and the caller gives it up.
        match unsafe { ((*(*endpoint).msg).recv)(endpoint, start, len, descriptor, ANY_SOURCE, context) } {
            FULL => self.unposted.push(slot),
            code => self.domain.library.check("fi_recv", code)?,
        }
        Ok(())
    }

    unsafe fn expose(&mut self, piece: Piece, memory: *mut [u8]) -> Option<Target> {
        let (endpoint, tag) = (self.endpoint.0, self.tag | u64::from(piece));
        let context = Box::new(Context::new(Operation::Expose(piece)));
        // SAFETY: the caller's promise. The context and the region are kept until the completion.
        unsafe {
            let region = self.domain.register(&self.endpoint, memory, FI_RECV).ok()?;
            let (call, start) = ((*(*endpoint).tagged).recv, memory.cast());
            let code =
                call(endpoint, start, memory.len(), region.descriptor, ANY_SOURCE, tag, 0, context.raw());
            (code == 0).then(|| self.pieces.insert(piece, (context, region)))?;
        }
        Some([tag, 0])
    }

    fn withdraw(&mut self, piece: Piece) {
        if let Some((context, region)) = self.pieces.get_mut(&piece) {
            // SAFETY: the endpoint is open. If the request stays, nothing will ever match its tag.
            unsafe { ((*(*self.endpoint.0).ops).cancel)(self.endpoint.id(), context.raw()) };
            *region = Region::NONE;
            context.withdrawn.set(true);
        }
    }

    unsafe fn put(
        &mut self,
        peer: Peer,
        piece: Piece,
        memory: *mut [u8],
        to: Target,
    ) -> Result<Option<Posted>> {
        let (endpoint, handle) = (self.endpoint.0, self.handles[peer.index()]);
        let context = Box::new(Context::new(Operation::Put(peer, piece)));
        // SAFETY: the caller's promise. The context and the region are kept until the completion.
        let code = unsafe {
            let Ok(region) = self.domain.register(&self.endpoint, memory, FI_SEND) else { return Ok(None) };
            let (call, start) = ((*(*endpoint).tagged).send, memory.cast());
            let code = call(endpoint, start, memory.len(), region.descriptor, handle, to[0], context.raw());
            self.pieces.extend((code == 0).then_some((piece, (context, region))));
            code
        };
        self.posted("fi_tsend", code, Posted::Started).map(Some)
    }

    #[inline]
    fn poll(&mut self, found: &mut Vec<Completion>) -> Result<()> {
        if !self.unposted.is_empty() {
            mem::take(&mut self.unposted).into_iter().try_for_each(|slot| self.receive(slot))?;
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
            // SAFETY: the call has written that many.
            let entry = unsafe { entry.assume_init() };
            if !entry.op_context.is_null() {
                // SAFETY: it has just been checked.
                found.push(unsafe { self.finish(entry.op_context, entry.len) }.1);
            }
        }
        Ok(())
    }

    fn confirms_delivery(&self) -> bool {
        self.domain.offer.is_hardware()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.domain.descriptor()
    }

    fn arm(&mut self) -> bool {
        self.domain.arm()
    }
}
