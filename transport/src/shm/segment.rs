//! The layout of a host's shared memory: a roster, then a doorbell, a pool and rings for each rank.
//!
//! The file is sparse, so only the pages of pairs that talk ever exist.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};

use bytemuck::{Pod, Zeroable};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::doorbell::Doorbell;
use super::pool::POOL_BYTES;
use super::ring::{Apart, Control, Ring, Slot};
use crate::Peer;

/// What the rings into one rank may take together. More ranks get smaller rings.
const RINGS_PER_RANK: usize = 2 << 20;
/// A ring's share, of which a quarter is slots and half is spill area: 32 to 1,024 frames.
const RING_SHARE: (usize, usize) = (8 << 10, 256 << 10);
/// Parts start on multiples of this, so that a pair touches no page of another.
const PAGE: usize = 4096;

/// A rank's entry in the roster, at the index of its rank. All zeros if it is elsewhere.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// The name of its alarm.
    pub alarm: u64,
    /// Non-zero if the kernel fences for it.
    pub asymmetric_fence: u32,
    /// See [`Seats`](super::Seats).
    pub seat: u32,
}

impl Member {
    pub fn enrol(self, memory: &OwnedFd, me: Peer) -> io::Result<()> {
        let offset = me.index() * size_of::<Self>();
        within_file_limit(offset + size_of::<Self>())?;
        File::from(memory.try_clone()?).write_all_at(bytemuck::bytes_of(&self), offset as u64)
    }

    /// Those who have enrolled, in order of rank.
    pub fn roster(memory: &OwnedFd, job_size: u32) -> io::Result<Vec<(Peer, Self)>> {
        let mut all = vec![Self::zeroed(); job_size as usize];
        // A short read leaves zeros for the ranks after the last one here.
        rustix::io::retry_on_intr(|| {
            rustix::io::pread(memory, bytemuck::cast_slice_mut::<_, u8>(&mut all), 0)
        })?;
        Ok((0..).map(Peer).zip(all).filter(|(_, member)| member.alarm != 0).collect())
    }
}

/// Growing a file past the limit would end the process with a signal.
fn within_file_limit(len: usize) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < len as u64 => {
            Err(io::Error::other(format!("it needs {len} bytes, and `ulimit -f` allows {limit}")))
        }
        _ => Ok(()),
    }
}

/// The start of the host's memory, mapped.
pub struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(memory: &OwnedFd, len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice; the seal forbids shrinking the file.
        let base = unsafe { rustix::mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, memory, 0)? };
        // SAFETY: the advice changes no contents. A core dump would fill in every page of the sparse file.
        let _ = unsafe { rustix::mm::madvise(base, len, Advice::LinuxDontDump) };
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap succeeded"), len })
    }

    pub fn at<T>(&self, offset: usize) -> NonNull<T> {
        assert!(offset < self.len);
        // SAFETY: within the mapping, by the assertion.
        unsafe { self.base.add(offset).cast() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and its users promised not to outlive it.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}

/// All of the memory. Ranks are numbered here by their place in the roster.
pub struct Segment {
    mapping: Mapping,
    members: usize,
    roster_len: usize,
    doorbell_len: usize,
    ring_share: usize,
    ring_len: usize,
    member_len: usize,
}

impl Segment {
    pub fn map(memory: &OwnedFd, job_size: u32, members: usize) -> io::Result<Self> {
        let roster_len = (job_size as usize * size_of::<Member>()).next_multiple_of(PAGE);
        let doorbell_len = (size_of::<Apart<u8>>() + members.div_ceil(64) * 8).next_multiple_of(PAGE);
        let ring_share = (RINGS_PER_RANK / members.next_power_of_two()).clamp(RING_SHARE.0, RING_SHARE.1);
        let ring_len = (size_of::<Control>() + ring_share / 4 * 3).next_multiple_of(PAGE);
        let member_len = doorbell_len + POOL_BYTES + members * ring_len;
        let len = roster_len + members * member_len;
        within_file_limit(len)?;
        rustix::fs::ftruncate(memory, len as u64)?;
        let mapping = Mapping::new(memory, len)?;
        Ok(Self { mapping, members, roster_len, doorbell_len, ring_share, ring_len, member_len })
    }

    fn at<T>(&self, member: usize, offset: usize) -> NonNull<T> {
        assert!(member < self.members && offset < self.member_len);
        self.mapping.at(self.roster_len + member * self.member_len + offset)
    }

    pub fn pool(&self, member: usize) -> NonNull<u8> {
        self.at(member, self.doorbell_len)
    }

    /// # Safety
    /// It is not used after the segment is dropped.
    pub unsafe fn doorbell(&self, member: usize) -> Doorbell {
        let rung =
            NonNull::slice_from_raw_parts(self.at(member, size_of::<Apart<u8>>()), self.members.div_ceil(64));
        // SAFETY: the file starts zeroed, and nothing else has these bytes.
        unsafe { Doorbell::new(self.at(member, 0), rung) }
    }

    /// # Safety
    /// It is not used after the segment is dropped. Only `from` produces, and only `to` consumes.
    pub unsafe fn ring(&self, from: usize, to: usize) -> Ring {
        let control = self.doorbell_len + POOL_BYTES + from * self.ring_len;
        let (slots, slots_len) = (control + size_of::<Control>(), self.ring_share / 4);
        let spill = NonNull::slice_from_raw_parts(self.at(to, slots + slots_len), self.ring_share / 2);
        let slots = NonNull::slice_from_raw_parts(self.at(to, slots), slots_len / size_of::<Slot>());
        // SAFETY: the file starts zeroed, the share is a power of two, and nothing else has these bytes.
        unsafe { Ring::new(self.at(to, control), slots, spill) }
    }
}
