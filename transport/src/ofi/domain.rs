//! An open domain, and the objects that are made from it.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr;

use super::offer::Offer;
use super::sys::*;
use crate::Wait;
use crate::rdma::{DeviceError, Result, zeroed};

/// Providers' addresses are at most 64 bytes today.
const MAX_ADDRESS: usize = 256;

/// An object of the library, closed when dropped. It must go before what it was made from.
pub struct Object<T>(pub *mut T);

// SAFETY: the domain allows any thread, one at a time, and `&mut` on the device sees to that.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// `open` stores, on success, a new object that starts with a `fid`.
    unsafe fn open(
        library: &Library,
        step: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self> {
        let mut object = ptr::null_mut();
        library.check(step, open(&mut object)).map(|()| Self(object))
    }

    pub fn id(&self) -> *mut fid {
        self.0.cast()
    }

    fn bind<U>(&self, other: &Object<U>, flags: u32) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.id()).ops).bind)(self.id(), other.id(), flags.into()) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    unsafe fn control(&self, command: u32, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the rest is the caller's promise.
        unsafe { ((*(*self.id()).ops).control)(self.id(), command as c_int, argument) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and this value's alone.
        unsafe { ((*(*self.id()).ops).close)(self.id()) };
    }
}

/// Memory as the provider wants it described: registered, or not at all.
pub struct Region {
    pub descriptor: *mut c_void,
    pub key: u64,
    _registration: Option<Object<fid_mr>>,
}

// SAFETY: the descriptor is part of the registration.
unsafe impl Send for Region {}
// SAFETY: a shared reference only reads the fields.
unsafe impl Sync for Region {}

impl Region {
    pub const NONE: Self = Self { descriptor: ptr::null_mut(), key: 0, _registration: None };
}

/// What an endpoint is made from. The fields are in the order in which they must be closed.
pub struct Domain {
    pub queue: Object<fid_cq>,
    peers: Object<fid_av>,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    pub offer: Offer,
    pub library: &'static Library,
    signal: Option<RawFd>,
    /// Counts from a secret number, so that no one outside the job can guess a key.
    pub last_key: u64,
}

impl Domain {
    pub fn open(offer: Offer, peers: usize, completions: usize) -> Result<Self> {
        let (library, info, none) = (offer.info.1, offer.info.raw(), ptr::null_mut());
        // SAFETY: each call gets the library's own description, and objects that were just opened.
        unsafe {
            let fabric = Object::open(library, "fi_fabric", |new| {
                (library.fi_fabric)((*info).fabric_attr, new, none)
            })?;
            let domain = Object::open(library, "fi_domain", |new| {
                ((*(*fabric.0).ops).domain)(fabric.0, info, new, none)
            })?;
            let calls = *(*domain.0).ops;
            let mut table = zeroed!(fi_av_attr { type_: offer.domain.av_type, count: peers });
            let peers =
                Object::open(library, "fi_av_open", |new| (calls.av_open)(domain.0, &mut table, new, none))?;
            let open_queue = |wait_obj| {
                let mut wanted =
                    zeroed!(fi_cq_attr { size: completions, format: FI_CQ_FORMAT_MSG, wait_obj });
                Object::open(library, "fi_cq_open", |new| (calls.cq_open)(domain.0, &mut wanted, new, none))
            };
            let mut descriptor: RawFd = -1;
            let waitable = offer.has_sound_signal().then(|| open_queue(FI_WAIT_FD).ok()).flatten();
            let waitable =
                waitable.filter(|queue| queue.control(FI_GETWAIT, (&raw mut descriptor).cast()) == 0);
            let signal = (waitable.is_some() && descriptor >= 0).then_some(descriptor);
            let queue = waitable.map_or_else(|| open_queue(FI_WAIT_NONE), Ok)?;
            Ok(Self { queue, peers, domain, fabric, offer, library, signal, last_key: 0 })
        }
    }

    /// An enabled endpoint, and its address.
    pub fn endpoint(&self) -> Result<(Object<fid_ep>, Vec<u8>)> {
        let (library, domain, none) = (self.library, self.domain.0, ptr::null_mut());
        let (mut name, mut len) = (vec![0u8; MAX_ADDRESS], MAX_ADDRESS);
        // SAFETY: the objects are open, and the name holds `len` bytes.
        unsafe {
            let open = |new| ((*(*domain).ops).endpoint)(domain, self.offer.info.raw(), new, none);
            // Some providers crash if an endpoint is closed before it is bound, so such a one is left open.
            let endpoint = ManuallyDrop::new(Object::open(library, "fi_endpoint", open)?);
            library.check("fi_ep_bind", endpoint.bind(&self.peers, 0))?;
            library.check("fi_ep_bind", endpoint.bind(&self.queue, FI_SEND | FI_RECV))?;
            let endpoint = ManuallyDrop::into_inner(endpoint);
            library.check("fi_enable", endpoint.control(FI_ENABLE, none))?;
            let named = ((*(*endpoint.0).cm).getname)(endpoint.id(), name.as_mut_ptr().cast(), &mut len);
            library.check("fi_getname", named)?;
            name.truncate(len);
            Ok((endpoint, name))
        }
    }

    pub fn requires(&self, mode: u32) -> bool {
        self.offer.domain.mr_mode as u32 & mode != 0
    }

    /// Registers memory if peers are to reach it, or if the provider needs that for this end's own requests.
    ///
    /// # Safety
    /// The provider may use the memory as `access` says until the region is dropped.
    pub unsafe fn register(
        &mut self,
        endpoint: &Object<fid_ep>,
        memory: *mut [u8],
        access: u32,
    ) -> Result<Region> {
        if !self.requires(FI_MR_LOCAL) && access & FI_REMOTE_WRITE == 0 {
            return Ok(Region::NONE);
        }
        let access = if self.offer.has_rma { access } else { access & (FI_SEND | FI_RECV) };
        let unused_bits = 64 - 8 * self.offer.domain.mr_key_size.clamp(1, 8);
        self.last_key = self.last_key.wrapping_add(1) & u64::MAX >> unused_bits;
        let (library, domain, key, none) = (self.library, &self.domain, self.last_key, ptr::null_mut());
        // SAFETY: the objects are open, and the rest is the caller's promise.
        unsafe {
            let (call, start) = ((*(*domain.0).mr).reg, memory.cast());
            let register = |new| call(domain.id(), start, memory.len(), access.into(), 0, key, 0, new, none);
            let region = Object::open(library, "fi_mr_reg", register)?;
            if self.requires(FI_MR_ENDPOINT) {
                library.check("fi_mr_bind", region.bind(endpoint, 0))?;
                library.check("fi_mr_enable", region.control(FI_ENABLE, none))?;
            }
            Ok(Region { descriptor: (*region.0).mem_desc, key: (*region.0).key, _registration: Some(region) })
        }
    }

    /// The provider's handle for an endpoint's address.
    pub fn insert(&mut self, name: &[u8]) -> Result<fi_addr_t> {
        // The provider reads as much as its format says, so a short address is padded.
        let (mut padded, mut handle) = (name.to_vec(), 0);
        padded.resize(MAX_ADDRESS + 1, 0);
        let (peers, none) = (self.peers.0, ptr::null_mut());
        // SAFETY: the table is open, and the address is read during the call.
        let count =
            unsafe { ((*(*peers).ops).insert)(peers, padded.as_ptr().cast(), 1, &mut handle, 0, none) };
        self.library.check("fi_av_insert", count)?;
        if count == 1 { Ok(handle) } else { Err(DeviceError::GarbledAddress) }
    }

    /// `None` if the provider cannot signal.
    pub fn arm(&self) -> Option<Wait> {
        // SAFETY: the fabric and the queue are open, and the queue keeps its descriptor open.
        unsafe {
            let descriptor = BorrowedFd::borrow_raw(self.signal?);
            match -((*(*self.fabric.0).ops).trywait)(self.fabric.0, &mut self.queue.id(), 1) {
                0 => Some(Wait::until_readable(descriptor)),
                libc::EAGAIN => Some(Wait::NOT_AT_ALL),
                _ => None,
            }
        }
    }
}
