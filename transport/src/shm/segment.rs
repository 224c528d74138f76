//! The layout of a host's shared memory: a head, a roster, then a doorbell, a pool, rings and large
//! rings for each rank. The heap follows.
//!
//! The file is sparse, so only the pages of pairs that talk ever exist.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::doorbell::Doorbell;
use super::host_fence::FenceCounts;
use super::ping_pong::PingPongBuffers;
use super::pool::POOL_BYTES;
use super::ring::{Apart, Control, LargeRings, Ring, Slot, Storage};
use crate::Peer;

/// The bytes that all rings into one rank may take together. More ranks get smaller rings.
const RINGS_PER_RANK: usize = 2 << 20;
/// A ring's share, of which a quarter is slots and half is bounce buffer: 32 to 1,024 frames.
/// The ping-pong buffers take a second share.
const RING_SHARE: (usize, usize) = (8 << 10, 256 << 10);
/// Where rings have less than the largest share, each rank has this many of that size to lend: enough for the
/// neighbours in a three-dimensional grid and the partners in an allreduce.
const LARGE_RINGS: usize = 12;
const LARGE_SLOTS_LEN: usize = RING_SHARE.1 / 4;
const LARGE_BOUNCE_LEN: usize = RING_SHARE.1 / 2;
/// Parts start on multiples of this, so that a pair touches no page of another.
const PAGE: usize = 4096;

/// Pools start on multiples of the largest page size in use, as `madvise` requires.
const LARGE_PAGE: usize = 64 << 10;

/// The head of the memory holds the two numbers that its layout follows from, and the host's [`FenceCounts`].
const JOB_SIZE: usize = 0;
const MEMBERS: usize = 4;
/// How many entries of the roster are taken.
const ENROLLED: usize = 8;
pub const FENCES: usize = 16;
/// How much of the [`Heap`](super::Heap) is handed out.
pub const HEAP_USED: usize = FENCES + size_of::<FenceCounts>();
const HEAD: usize = size_of::<Apart<u8>>();
/// Follows a member's `Presence`. It is set by the one rank that uses the member's rings.
const CLAIM: usize = size_of::<Apart<u8>>() - 4;

const SAME_RANK: &str = "two processes claim the same rank";

/// A rank's entry in the roster. Entries lie side by side, in the order in which the ranks enrolled.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// The name of its wake-up socket.
    pub socket_name: u64,
    /// The longest segment that its resource limits let it map.
    pub size_limit: u64,
    /// Non-zero if it has registered for `membarrier`.
    pub asymmetric_fence: u32,
    /// Its process, as its own PID namespace numbers it.
    pub process: u32,
    /// Unused. A `Pod` may have no hidden padding.
    pub padding: u32,
    /// See [`Placement`](super::Placement).
    pub cpu: u32,
    /// Its rank in the job, and the index of this entry.
    pub rank: u32,
    pub index: u32,
}

impl Member {
    /// Where the entry with this index starts.
    pub fn offset(index: u32) -> usize {
        HEAD + index as usize * size_of::<Self>()
    }

    /// Writes this as the next entry, and maps the head and the roster.
    pub fn enrol(mut self, memory: &OwnedFd, job_size: u32) -> io::Result<Mapping> {
        let len = Self::offset(job_size);
        if self.size_limit < len as u64 {
            return Err(io::Error::other("`ulimit -f` allows no file"));
        }
        grow(memory, len as u64)?;
        let roster = Mapping::new(memory, len)?;
        if self.rank >= job_size || !roster.agree(JOB_SIZE, job_size) {
            return Err(io::Error::other("its ranks differ on the size of the job"));
        }
        self.index = roster.word(ENROLLED).fetch_add(1, Relaxed);
        // With more processes than ranks, `roster` fails for all of them.
        if self.index < job_size {
            File::from(memory.try_clone()?)
                .write_all_at(bytemuck::bytes_of(&self), Self::offset(self.index) as u64)?;
        }
        Ok(roster)
    }

    /// The ranks that have enrolled, in order of rank.
    pub fn roster(memory: &OwnedFd, head: &Mapping, job_size: u32) -> io::Result<Vec<(Peer, Self)>> {
        let enrolled = head.word(ENROLLED).load(Relaxed);
        let mut all = vec![Self::zeroed(); enrolled.min(job_size) as usize];
        rustix::io::retry_on_intr(|| {
            rustix::io::pread(memory, bytemuck::cast_slice_mut::<_, u8>(&mut all), HEAD as u64)
        })?;
        all.retain(|member| member.socket_name != 0);
        all.sort_by_key(|member| member.rank);
        if enrolled > job_size || all.windows(2).any(|pair| pair[0].rank == pair[1].rank) {
            return Err(io::Error::other(SAME_RANK));
        }
        Ok(all.into_iter().map(|member| (Peer(member.rank), member)).collect())
    }
}

/// Makes the file at least `len` bytes long.
pub fn grow(memory: &OwnedFd, len: u64) -> io::Result<()> {
    match rustix::fs::ftruncate(memory, len) {
        // The seal refuses it once another rank has made the file longer.
        Ok(()) | Err(rustix::io::Errno::PERM) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The longest segment that leaves the program half of its address space. Growing a file past its
/// limit would end the process with a signal.
pub fn size_limit() -> u64 {
    let limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX);
    limit(Resource::Fsize).min(limit(Resource::As) / 2)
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

    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the words of the head are aligned, and are only ever used as atomics.
        unsafe { self.at(offset).as_ref() }
    }

    /// Sets the word at `offset` if no rank has yet, and says whether it now holds `value`.
    fn agree(&self, offset: usize, value: u32) -> bool {
        self.word(offset)
            .compare_exchange(0, value, Relaxed, Relaxed)
            .err()
            .is_none_or(|found| found == value)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and its users promised not to outlive it.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}

/// The sizes of a segment's parts.
#[derive(Clone, Copy)]
pub struct Plan {
    members: usize,
    roster_len: usize,
    doorbell_len: usize,
    ring_share: usize,
    ring_len: usize,
    large_rings: usize,
    member_len: usize,
}

impl Plan {
    pub fn new(job_size: u32, members: usize) -> Self {
        let roster_len = Member::offset(job_size).next_multiple_of(LARGE_PAGE);
        let doorbell_len = (size_of::<Apart<u8>>() + members.div_ceil(64) * 8).next_multiple_of(LARGE_PAGE);
        let ring_share = (RINGS_PER_RANK / members.next_power_of_two()).clamp(RING_SHARE.0, RING_SHARE.1);
        let ring_len = (size_of::<Control>() + ring_share / 4 * 3).next_multiple_of(PAGE) + ring_share;
        let large_rings = if ring_share < RING_SHARE.1 { LARGE_RINGS } else { 0 };
        let member_len = (doorbell_len + POOL_BYTES + members * ring_len).next_multiple_of(LARGE_PAGE)
            + large_rings * (LARGE_SLOTS_LEN + LARGE_BOUNCE_LEN);
        Self { members, roster_len, doorbell_len, ring_share, ring_len, large_rings, member_len }
    }

    pub fn total(&self) -> usize {
        self.roster_len + self.members * self.member_len
    }
}

/// All of the memory. Ranks are numbered here by their index in the roster.
pub struct Segment {
    mapping: Mapping,
    plan: Plan,
}

impl Segment {
    /// Maps it for member `me`. A ring has one owner at each end, whatever a bootstrap says about ranks.
    pub fn map(memory: &OwnedFd, plan: Plan, me: usize) -> io::Result<Self> {
        grow(memory, plan.total() as u64)?;
        let segment = Self { mapping: Mapping::new(memory, plan.total())?, plan };
        if !segment.mapping.agree(MEMBERS, plan.members as u32) {
            return Err(io::Error::other("its ranks differ on how many of them there are"));
        }
        // SAFETY: the word is aligned, and nothing else has its bytes.
        let claim: &AtomicU32 = unsafe { segment.at(me, CLAIM).as_ref() };
        if claim.swap(1, Relaxed) != 0 {
            return Err(io::Error::other(SAME_RANK));
        }
        Ok(segment)
    }

    fn at<T>(&self, member: usize, offset: usize) -> NonNull<T> {
        assert!(member < self.plan.members && offset < self.plan.member_len);
        self.mapping.at(self.plan.roster_len + member * self.plan.member_len + offset)
    }

    pub fn fence_counts(&self) -> NonNull<FenceCounts> {
        self.mapping.at(FENCES)
    }

    pub fn pool(&self, member: usize) -> NonNull<u8> {
        self.at(member, self.plan.doorbell_len)
    }

    pub fn ping_pong(&self, me: usize, peer: usize) -> PingPongBuffers {
        let Plan { doorbell_len, ring_len, ring_share, .. } = self.plan;
        let half =
            |from: usize, to| self.at(to, doorbell_len + POOL_BYTES + (from + 1) * ring_len - ring_share);
        let (lower, upper) = (me.min(peer), me.max(peer));
        PingPongBuffers::new([half(lower, upper), half(upper, lower)], ring_share, me == lower)
    }

    /// # Safety
    /// It is not used after the segment is dropped.
    pub unsafe fn doorbell(&self, member: usize) -> Doorbell {
        let rung = NonNull::slice_from_raw_parts(
            self.at(member, size_of::<Apart<u8>>()),
            self.plan.members.div_ceil(64),
        );
        // SAFETY: the file starts zeroed, and nothing else has these bytes.
        unsafe { Doorbell::new(self.at(member, 0), rung) }
    }

    /// # Safety
    /// It is not used after the segment is dropped. Only `from` produces, and only `to` consumes.
    pub unsafe fn ring(&self, from: usize, to: usize) -> Ring {
        let control = self.plan.doorbell_len + POOL_BYTES + from * self.plan.ring_len;
        let (slots, slots_len) = (control + size_of::<Control>(), self.plan.ring_share / 4);
        let bounce = NonNull::slice_from_raw_parts(self.at(to, slots + slots_len), self.plan.ring_share / 2);
        let slots = NonNull::slice_from_raw_parts(self.at(to, slots), slots_len / size_of::<Slot>());
        // SAFETY: the file starts zeroed, the share is a power of two, and nothing else has these bytes.
        unsafe { Ring::new(self.at(to, control), Storage::new(slots, bounce), self.large_rings(from)) }
    }

    /// They lie at the end of the member's part: all slots, and then all bounce buffers.
    ///
    /// # Safety
    /// They are not used after the segment is dropped.
    pub unsafe fn large_rings(&self, member: usize) -> LargeRings {
        let count = self.plan.large_rings;
        let bounce = self.plan.member_len - count * LARGE_BOUNCE_LEN;
        let slots = bounce - count * LARGE_SLOTS_LEN;
        let (slots, bounce) = match count {
            0 => (NonNull::dangling(), NonNull::dangling()),
            _ => (self.at(member, slots), self.at(member, bounce)),
        };
        let slots = NonNull::slice_from_raw_parts(slots, LARGE_SLOTS_LEN / size_of::<Slot>());
        let bounce = NonNull::slice_from_raw_parts(bounce, LARGE_BOUNCE_LEN);
        // SAFETY: the file starts zeroed, no share is larger, and nothing else has the bytes of the `count` rings.
        unsafe { LargeRings::new(Storage::new(slots, bounce), count) }
    }
}
