//! The queue from one rank to another: one producer, one consumer, no read-modify-write.
//!
//! A frame is one cache line, a [`Slot`], that holds its header, its stamp and a short payload. A
//! longer payload lies in the ring's bounce buffer, in a ping-pong buffer, or in the sender's pool.
//!
//! The producer may move the ring to larger [`Storage`] and back. A last frame in the old place says where to.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use super::sync::{AtomicBool, AtomicU64, Handed};
use crate::{GRAIN, Header, cold_path, prefetch_for_write};

/// The payload that fits in a slot beside the header and the stamp.
pub const INLINE: usize = 40;
/// Consecutive frames lie this many slots apart. It is odd, so that every slot is used. If they were
/// adjacent, the consumer's prefetcher would take each line from the producer just before it is
/// written.
const STRIDE: u32 = 167;
/// The producer takes this many slots into its cache at once, so that their misses overlap.
/// If it takes them one at a time, a stream between distant cores takes three times as long.
const WARM_SLOTS: u32 = 16;
/// A ring that could be larger asks for a review this often. It is not a power of two, so that bursts which
/// fill the ring do not always leave it full at that moment.
pub const FRAMES_PER_REVIEW: u32 = 5 * WARM_SLOTS;

#[derive(Default)]
#[repr(C, align(64))]
pub struct Slot {
    /// Written last: the frame's number, its length and its [`Place`].
    stamp: AtomicU64,
    header: Handed<Header>,
    inline: UnsafeCell<[u64; INLINE / 8]>,
}

/// A slot of a [`Ring`]. Each end caches a pointer to its next slot.
#[derive(Clone, Copy)]
struct SlotRef(NonNull<Slot>);

// SAFETY: the pointer is into shared memory, which belongs to no thread.
unsafe impl Send for SlotRef {}

impl Deref for SlotRef {
    type Target = Slot;

    #[inline(always)]
    fn deref(&self) -> &Slot {
        // SAFETY: the slots outlive the ring's ends, and their fields are all shared-mutable.
        unsafe { self.0.as_ref() }
    }
}

/// A value on cache lines of its own. Two lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// Seldom written, so that both ends can read it at every frame for free.
#[derive(Default)]
#[repr(C)]
pub struct Flags {
    /// The consumer polls this ring, so the producer need not ring its doorbell.
    pub polled: AtomicBool,
    /// The producer sleeps until there is space.
    pub space_wanted: AtomicBool,
}

/// All zeros is an empty ring.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    flags: Apart<Flags>,
    /// The consumer's [`Position`]. The producer reads it only when it seems to be out of space.
    consumed: Apart<AtomicU64>,
}

/// Where a payload lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place(u16);

impl Place {
    pub const INLINE: Self = Self(0);
    pub const BOUNCE: Self = Self(1);

    /// The frame is for the consumer itself. Its header is one more than the number of a large ring, or zero.
    const MOVED: Self = Self(2);
    const FIRST_PING_PONG: u16 = 3;
    const FIRST_GRAIN: u16 = Self::FIRST_PING_PONG + u64::BITS as u16;

    #[inline(always)]
    pub fn ping_pong(number: u32) -> Self {
        Self(Self::FIRST_PING_PONG + number as u16)
    }

    #[inline(always)]
    pub fn ping_pong_number(self) -> Option<u32> {
        (Self::FIRST_PING_PONG..Self::FIRST_GRAIN)
            .contains(&self.0)
            .then(|| (self.0 - Self::FIRST_PING_PONG).into())
    }

    /// At `offset`, a multiple of [`GRAIN`], in the sender's pool.
    #[inline(always)]
    pub fn pool(offset: usize) -> Self {
        Self(Self::FIRST_GRAIN + (offset / GRAIN) as u16)
    }

    #[inline(always)]
    pub fn pool_offset(self) -> Option<usize> {
        self.0.checked_sub(Self::FIRST_GRAIN).map(|grains| usize::from(grains) * GRAIN)
    }
}

/// How many frames, and how many bytes of the bounce buffer, have passed one end. Both counts wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub frames: u32,
    bounced: u32,
}

/// The slots and the bounce buffer of a ring.
#[derive(Clone, Copy)]
pub struct Storage {
    slots: NonNull<Slot>,
    bounce: NonNull<u8>,
    slot_count: u32,
    bounce_len: u32,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for Storage {}

impl Storage {
    /// # Safety
    /// Both parts start zeroed, outlive the ring's ends, and serve nothing else. Both lengths are powers of
    /// two, and `bounce` holds at least four grains.
    pub unsafe fn new(slots: NonNull<[Slot]>, bounce: NonNull<[u8]>) -> Self {
        let (slot_count, bounce_len) = (slots.len() as u32, bounce.len() as u32);
        Self { slots: slots.cast(), bounce: bounce.cast(), slot_count, bounce_len }
    }
}

/// The storage that one sender can lend to any of its rings.
#[derive(Clone, Copy)]
pub struct LargeRings {
    first: Storage,
    count: usize,
}

impl LargeRings {
    /// # Safety
    /// Each part of `first` begins an array of `count` such parts, which are all fit for [`Storage::new`],
    /// and no smaller than those of the sender's rings.
    pub unsafe fn new(first: Storage, count: usize) -> Self {
        Self { first, count }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    fn get(&self, number: usize) -> Storage {
        assert!(number < self.count);
        let Storage { slots, bounce, slot_count, bounce_len } = self.first;
        // SAFETY: within the arrays, by the assertion.
        let (slots, bounce) =
            unsafe { (slots.add(number * slot_count as usize), bounce.add(number * bounce_len as usize)) };
        Storage { slots, bounce, ..self.first }
    }
}

/// The shared memory of one ring.
#[derive(Clone, Copy)]
pub struct Ring {
    control: NonNull<Control>,
    /// Where this end's next frame lies: in `own`, or in one of `large`.
    storage: Storage,
    own: Storage,
    large: LargeRings,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `control` starts zeroed and outlives the ring's ends. It and `own` serve one [`Producer`] and one
    /// [`Consumer`] alone.
    pub unsafe fn new(control: NonNull<Control>, own: Storage, large: LargeRings) -> Self {
        Self { control, storage: own, own, large }
    }

    /// Makes this end use a large ring, or with `None` its own storage.
    fn move_to(&mut self, large: Option<usize>) {
        self.storage = large.map_or(self.own, |number| self.large.get(number));
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: valid by `new`, and made of atomics.
        unsafe { self.control.as_ref() }
    }

    #[inline(always)]
    pub fn flags(&self) -> &Flags {
        &self.control().flags.0
    }

    #[inline(always)]
    fn slot(&self, frame: u32) -> SlotRef {
        let Storage { slots, slot_count, .. } = self.storage;
        // SAFETY: the mask keeps the index within the slots.
        SlotRef(unsafe { slots.add((frame.wrapping_mul(STRIDE) & (slot_count - 1)) as usize) })
    }

    /// The address of the next `len` bytes in the bounce buffer, and the new value of the count `bounced`.
    /// A payload that would wrap starts at the beginning instead, and both ends skip the same tail.
    #[inline(always)]
    fn bounce_after(&self, bounced: u32, len: usize) -> (*mut u8, u32) {
        let Storage { bounce, bounce_len, .. } = self.storage;
        let (offset, len) = (bounced & (bounce_len - 1), len.next_multiple_of(GRAIN) as u32);
        let (offset, skipped) =
            if offset + len > bounce_len { (0, bounce_len - offset) } else { (offset, 0) };
        (bounce.as_ptr().wrapping_add(offset as usize), bounced.wrapping_add(skipped + len))
    }
}

/// The sending end.
pub struct Producer {
    pub ring: Ring,
    next: SlotRef,
    sent: Position,
    /// The consumer's position when last looked at.
    known: Position,
    /// Whether there are large rings, and this one is in none of them.
    may_grow: bool,
}

impl Producer {
    pub fn new(ring: Ring) -> Self {
        let start = Position::default();
        Self { ring, next: ring.slot(0), sent: start, known: start, may_grow: ring.large.count > 0 }
    }

    /// Looks up how far the consumer has come.
    #[inline(always)]
    pub fn refresh(&mut self) -> Position {
        // Pairs with the release in `Consumer::advance`: the consumer has finished reading what is reused.
        let word = self.ring.control().consumed.0.load(Ordering::Acquire);
        self.known = Position { frames: word as u32, bounced: (word >> 32) as u32 };
        self.known
    }

    pub fn known(&self) -> Position {
        self.known
    }

    /// The number that the next frame gets.
    pub fn next_frame(&self) -> u32 {
        self.sent.frames
    }

    /// Whether frame number `frame` has been consumed.
    #[inline(always)]
    pub fn is_consumed(&mut self, frame: u32) -> bool {
        let sent = self.sent.frames;
        let passed = |at: Position| frame.wrapping_sub(at.frames) >= sent.wrapping_sub(at.frames);
        passed(self.known) || passed(self.refresh())
    }

    /// The next slot's inline payload, if that slot is free.
    #[inline(always)]
    pub fn free_slot(&mut self) -> Option<*mut u8> {
        let full = self.sent.frames.wrapping_sub(self.ring.storage.slot_count);
        if self.known.frames == full {
            cold_path();
            (self.refresh().frames != full).then_some(())?;
        }
        Some(self.next.inline.get().cast())
    }

    /// Starts to take the next slot's line from the consumer. A consumer that polls the slot takes the line back
    /// about as quickly as it came, so this helps only just before a frame.
    #[inline(always)]
    pub fn prefetch_slot(&self) {
        prefetch_for_write(self.next.0.as_ptr());
    }

    /// The longest payload for the bounce buffer: a quarter, so that both ends can work at once.
    #[inline(always)]
    pub fn bounce_limit(&self) -> usize {
        self.ring.storage.bounce_len as usize / 4
    }

    /// Space for `len` bytes in the bounce buffer.
    #[inline(always)]
    pub fn bounce_space(&mut self, len: usize) -> Option<*mut u8> {
        let ((space, end), capacity) =
            (self.ring.bounce_after(self.sent.bounced, len), self.ring.storage.bounce_len);
        let fits = |at: Position| end.wrapping_sub(at.bounced) <= capacity;
        (fits(self.known) || fits(self.refresh())).then_some(space)
    }

    /// Hands the next frame to the consumer, and says whether the ring is due for a review.
    ///
    /// # Safety
    /// [`free_slot`](Self::free_slot) has succeeded since the last frame, and `len` bytes of free
    /// space at `place` have been filled.
    #[inline(always)]
    pub unsafe fn publish(&mut self, header: Header, place: Place, len: usize) -> bool {
        let number = self.sent.frames.wrapping_add(1);
        let slot = self.next;
        // SAFETY: the slot is free, so the consumer reads only its stamp.
        unsafe { slot.header.set(header) };
        // Pairs with the acquire in `Consumer::peek`: header and payload are there before the stamp.
        slot.stamp
            .store(u64::from(number) | u64::from(place.0) << 32 | (len as u64) << 48, Ordering::Release);
        (self.sent.frames, self.next) = (number, self.ring.slot(number));
        if place == Place::BOUNCE {
            self.sent.bounced = self.ring.bounce_after(self.sent.bounced, len).1;
        }
        if number.is_multiple_of(WARM_SLOTS) {
            cold_path();
            return self.after_batch();
        }
        false
    }

    /// Warms the next slots, and says whether the ring is due for a review.
    #[inline(never)]
    fn after_batch(&mut self) -> bool {
        self.warm_slots();
        self.may_grow && self.sent.frames.is_multiple_of(FRAMES_PER_REVIEW)
    }

    /// Moves from the ring's own storage to the large ring with this `number`, unless the former is full.
    ///
    /// # Safety
    /// No end of any other ring uses that storage until this ring has left it.
    pub unsafe fn move_to_large_ring(&mut self, number: usize) -> bool {
        // Frames that are still in the old place count against the new one, which errs on the safe side.
        let may_move = self.may_grow && self.free_slot().is_some();
        if may_move {
            self.move_to(Some(number));
        }
        may_move
    }

    /// Moves back to the ring's own storage, if the ring is empty.
    pub fn move_back(&mut self) -> bool {
        let is_empty = self.refresh() == self.sent;
        if is_empty {
            self.move_to(None);
        }
        is_empty
    }

    /// The next slot is free, and no consumer is in the new storage.
    fn move_to(&mut self, large: Option<usize>) {
        self.ring.move_to(large);
        self.may_grow = large.is_none();
        for slot in 0..self.ring.storage.slot_count {
            // An old stamp could match a frame to come. The release in `publish` covers these stores.
            self.ring.slot(slot).stamp.store(self.sent.frames.into(), Ordering::Relaxed);
        }
        // SAFETY: `next` is still the free slot in the old storage, and the frame has no payload.
        unsafe { self.publish([large.map_or(0, |number| number as u64 + 1), 0], Place::MOVED, 0) };
    }

    /// Takes free slots into this core's cache by writing to them. It skips the next slot, which the
    /// consumer polls. A prefetch would not do: some processors ignore it for a line that they still
    /// share.
    #[inline(always)]
    fn warm_slots(&mut self) {
        let (sent, slots) = (self.sent.frames, self.ring.storage.slot_count);
        let are_free = |at: Position| sent.wrapping_sub(at.frames) + WARM_SLOTS < slots;
        if are_free(self.known) || are_free(self.refresh()) {
            for ahead in 1..WARM_SLOTS + 1 {
                // SAFETY: the slot is free, so the consumer reads only its stamp.
                unsafe {
                    self.ring.slot(sent.wrapping_add(ahead)).inline.get().cast::<u64>().write_volatile(0)
                };
            }
        }
    }
}

/// A frame that has arrived. It is valid until [`Consumer::advance`].
pub struct Arrived {
    pub header: Header,
    pub payload: *const u8,
    pub len: usize,
    pub is_inline: bool,
}

/// The receiving end.
pub struct Consumer {
    pub ring: Ring,
    next: SlotRef,
    consumed: Position,
    /// The count of bounce buffer bytes after the frame last peeked at.
    bounced_next: u32,
}

impl Consumer {
    pub fn new(ring: Ring) -> Self {
        Self { ring, next: ring.slot(0), consumed: Position::default(), bounced_next: 0 }
    }

    pub fn consumed(&self) -> u32 {
        self.consumed.frames
    }

    /// Whether a frame is there, or comes within `polls` more polls.
    #[inline(always)]
    pub fn spin(&self, mut polls: u32) -> bool {
        let (stamp, number) = (&self.next.stamp, self.consumed.frames.wrapping_add(1));
        while stamp.load(Ordering::Relaxed) as u32 != number {
            let Some(left) = polls.checked_sub(1) else { return false };
            polls = left;
        }
        true
    }

    /// The oldest frame, if there is one. `locate` gives the address of a payload outside the ring.
    /// Once after each move of the ring it gives `None`, though frames may follow.
    #[inline(always)]
    pub fn peek(&mut self, locate: impl FnOnce(Place, usize) -> *mut u8) -> Option<Arrived> {
        let slot = self.next;
        // Pairs with the release in `Producer::publish`.
        let stamp = slot.stamp.load(Ordering::Acquire);
        if stamp as u32 != self.consumed.frames.wrapping_add(1) {
            return None;
        }
        let (place, len) = (Place((stamp >> 32) as u16), (stamp >> 48) as usize);
        // SAFETY: the stamp says that the producer has finished with the slot.
        let (header, mut payload) = (unsafe { slot.header.get() }, slot.inline.get().cast());
        if place != Place::INLINE {
            cold_path();
            if place == Place::BOUNCE {
                (payload, self.bounced_next) = self.ring.bounce_after(self.consumed.bounced, len);
            } else if place == Place::MOVED {
                self.follow_move();
                return None;
            } else {
                payload = locate(place, len);
            }
        }
        Some(Arrived { header, payload, len, is_inline: place == Place::INLINE })
    }

    /// Consumes the frame that says where the ring has moved.
    #[cold]
    #[inline(never)]
    fn follow_move(&mut self) {
        // SAFETY: `peek` has seen the frame's stamp.
        let [target, _] = unsafe { self.next.header.get() };
        self.ring.move_to((target as usize).checked_sub(1));
        self.advance();
    }

    /// Gives the frame last peeked at back to the producer.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.consumed = Position { frames: self.consumed.frames.wrapping_add(1), bounced: self.bounced_next };
        let word = u64::from(self.consumed.frames) | u64::from(self.consumed.bounced) << 32;
        // Pairs with the acquire in `Producer::refresh`.
        self.ring.control().consumed.0.store(word, Ordering::Release);
        self.next = self.ring.slot(self.consumed.frames);
    }
}
