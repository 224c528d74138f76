//! The packet buffers, which are registered once and shared by all peers.

use std::ops::Range;
use std::ptr;

use memmap2::{Advice, MmapMut, MmapRaw};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::{DeviceError, Result};

/// The least pool: slots that hold a handshake packet, and enough of them to keep a pair moving.
const LEAST: Shape = Shape { packet: 2 << 10, receives: 12, sends: 6 };

/// One buffer of a [`Pool`].
pub type Slot = u32;

/// The size of a packet, and the number of buffers for each direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub packet: usize,
    pub receives: u32,
    pub sends: u32,
}

impl Shape {
    fn bytes(self) -> usize {
        self.stride() * (self.receives + self.sends) as usize
    }

    fn stride(self) -> usize {
        self.packet.next_multiple_of(64)
    }

    /// About a quarter of the memory.
    fn smaller(self) -> Option<Self> {
        let half = |now: u32, least: u32| (now / 2).max(least).min(now);
        let smaller = Self {
            packet: half(self.packet as u32, LEAST.packet as u32) as usize,
            receives: half(self.receives, LEAST.receives),
            sends: half(self.sends, LEAST.sends),
        };
        (smaller != self).then_some(smaller)
    }
}

/// A mapping cut into slots. Each has one owner at a time: the device, the free list or a packet.
pub struct Pool {
    pub shape: Shape,
    mapping: MmapRaw,
}

impl Pool {
    pub fn new(shape: Shape) -> Result<Self> {
        let mapping =
            MmapMut::map_anon(shape.bytes()).map_err(|error| failed_call("mmap", error.to_string(), 0))?;
        // Before Linux 5.12, a write after `fork` would move a page away from under the device.
        let _ = mapping.advise(Advice::DontFork);
        Ok(Self { shape, mapping: mapping.into() })
    }

    /// All slots. A device closes its queues before it drops its pool.
    pub fn memory(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.mapping.as_mut_ptr(), self.mapping.len())
    }

    pub fn receive_slots(&self) -> Range<Slot> {
        0..self.shape.receives
    }

    pub fn send_slots(&self) -> Range<Slot> {
        self.shape.receives..self.shape.receives + self.shape.sends
    }

    #[inline]
    pub fn start(&self, slot: Slot) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(slot as usize * self.shape.stride())
    }

    /// # Safety
    /// The caller owns `slot`, and keeps it and the pool for as long as it uses the bytes.
    #[inline]
    pub unsafe fn bytes<'a>(&self, slot: Slot, range: Range<usize>) -> &'a mut [u8] {
        assert!(slot < self.send_slots().end && range.start <= range.end && range.end <= self.shape.packet);
        // SAFETY: the range is inside the slot, which is the caller's.
        unsafe { std::slice::from_raw_parts_mut(self.start(slot).add(range.start), range.len()) }
    }
}

/// The largest pool, up to `best`, that `register` accepts within the limit on locked memory.
pub fn with_pool<R>(best: Shape, mut register: impl FnMut(&Pool) -> Result<R>) -> Result<(Pool, R)> {
    let mut shape = best;
    loop {
        // Queues and fragments count against the limit too.
        if shape.bytes() <= lock_limit() / 2 || shape.smaller().is_none() {
            let pool = Pool::new(shape)?;
            match register(&pool) {
                Ok(registered) => return Ok((pool, registered)),
                Err(error) if shape.smaller().is_none() => return Err(error),
                Err(_) => {}
            }
        }
        shape = shape.smaller().unwrap_or(shape);
    }
}

/// How many bytes this process may lock. The limit may not bind root.
pub fn lock_limit() -> usize {
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !geteuid().is_root());
    limit.map_or(usize::MAX, |bytes| bytes as usize)
}

/// Raises the soft limit on locked memory as far as it goes.
pub fn raise_lock_limit() {
    let maximum = getrlimit(Resource::Memlock).maximum;
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
}

/// A library call's failure, with advice if the limit on locked memory may be what gave the error number `code`.
#[cold]
pub fn failed_call(step: &'static str, cause: String, code: i32) -> DeviceError {
    let advice = match getrlimit(Resource::Memlock).current {
        Some(limit) if [libc::ENOMEM, libc::EPERM, libc::EAGAIN].contains(&code) => format!(
            " (locked memory is limited to {} KiB; the buffers alone need {} KiB, so raise `ulimit -l`)",
            limit >> 10,
            LEAST.bytes() >> 10
        ),
        _ => String::new(),
    };
    DeviceError::Call { step, cause, advice }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_shrinks_until_it_can_be_registered() {
        let best = Shape { packet: 16 << 10, receives: 256, sends: 64 };
        let within = |limit: usize| {
            let register =
                |pool: &Pool| (pool.memory().len() <= limit).then_some(()).ok_or(DeviceError::TooSmall);
            with_pool(best, register).map(|(pool, ())| pool.shape)
        };
        assert_eq!(within(40 << 10).unwrap(), LEAST);
        assert!(within(4 << 10).is_err());
    }
}
