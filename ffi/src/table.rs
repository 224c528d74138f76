//! The objects behind one kind of handle. Finding one takes a few loads and no lock.

use std::collections::VecDeque;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use crate::sync::{AtomicPtr, AtomicUsize, lock};

/// The ABI keeps each kind's predefined handles within this distance of its null handle.
pub const PREDEFINED: usize = 256;

/// Whether several threads may be in MPI at once, so that one may free what another is using.
pub static THREADS_OVERLAP: AtomicBool = AtomicBool::new(false);

/// Its two fields never change, so the compiler folds them into each look-up.
pub struct Table<T: 'static> {
    null: usize,
    contents: &'static Contents<T>,
}

/// The part of a table that changes.
pub struct Contents<T> {
    /// A longer copy replaces the array when it is full. The old one is kept, as a reader may be in it.
    slots: AtomicPtr<Slot<T>>,
    len: AtomicUsize,
    /// Its lock is held for every change to the table.
    store: Mutex<Store<T>>,
}

/// Owns what the atomic pointers point to, in a form that leak checkers can follow.
struct Store<T> {
    arrays: Vec<Vec<Slot<T>>>,
    /// By index.
    objects: Vec<Option<Arc<T>>>,
    /// The unused indices, longest unused first.
    vacant: VecDeque<usize>,
}

struct Slot<T> {
    /// Zero if the slot is vacant.
    handle: AtomicUsize,
    /// From `Arc::as_ptr`.
    object: AtomicPtr<T>,
}

impl<T> Contents<T> {
    pub const fn empty() -> Self {
        let store = Mutex::new(Store { arrays: Vec::new(), objects: Vec::new(), vacant: VecDeque::new() });
        Self { slots: AtomicPtr::new(ptr::dangling_mut()), len: AtomicUsize::new(0), store }
    }
}

impl<T: Send + Sync> Table<T> {
    pub const fn new(null: usize, contents: &'static Contents<T>) -> Self {
        Self { null, contents }
    }

    #[inline(always)]
    pub fn index_of(&self, handle: usize) -> usize {
        (handle as u32).wrapping_sub(self.null as u32) as usize
    }

    /// The object, which is valid until its handle is removed.
    #[inline(always)]
    pub fn find(&self, handle: usize) -> Option<NonNull<T>> {
        let slot = self.slots().get(self.index_of(handle))?;
        // SAFETY: `fill` stores the object before the handle.
        (slot.handle.load(Acquire) == handle)
            .then(|| unsafe { NonNull::new_unchecked(slot.object.load(Relaxed)) })
    }

    /// The handle that is now at `index`.
    pub fn handle_at(&self, index: usize) -> Option<usize> {
        Some(self.slots().get(index)?.handle.load(Acquire)).filter(|&handle| handle != 0)
    }

    pub fn insert(&self, object: T) -> usize {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let mut store = lock(&self.contents.store);
        while store.vacant.is_empty() {
            self.grow(&mut store);
        }
        let index = store.vacant.pop_front().expect("the table has grown");
        let handle = (SERIAL.fetch_add(1, Relaxed).max(1) as usize) << 32 | (self.null + index);
        self.fill(&mut store, handle, object);
        handle
    }

    /// Sets the object of a predefined handle, unless another thread was first.
    pub fn define(&self, handle: usize, object: T) -> NonNull<T> {
        let mut store = lock(&self.contents.store);
        if self.slots().is_empty() {
            self.grow(&mut store);
        }
        if self.find(handle).is_none() {
            self.fill(&mut store, handle, object);
        }
        self.find(handle).expect("it was just defined")
    }

    pub fn remove(&self, handle: usize) -> Option<Arc<T>> {
        let mut store = lock(&self.contents.store);
        self.find(handle)?;
        let index = self.index_of(handle);
        self.slots()[index].handle.store(0, Release);
        store.vacant.push_back(index);
        store.objects[index].take()
    }

    #[inline(always)]
    fn slots(&self) -> &[Slot<T>] {
        let len = self.contents.len.load(Acquire);
        // SAFETY: `grow` publishes an array before its length, and no array is ever freed.
        unsafe { std::slice::from_raw_parts(self.contents.slots.load(Acquire), len) }
    }

    fn fill(&self, store: &mut Store<T>, handle: usize, object: T) {
        let index = self.index_of(handle);
        let (slot, object) = (&self.slots()[index], store.objects[index].insert(Arc::new(object)));
        slot.object.store(Arc::as_ptr(object).cast_mut(), Relaxed);
        slot.handle.store(handle, Release);
    }

    fn grow(&self, store: &mut Store<T>) {
        let old = self.slots();
        let len = (2 * old.len()).max(PREDEFINED);
        let slot = |handle, object| Slot { handle: AtomicUsize::new(handle), object: AtomicPtr::new(object) };
        let mut new = Vec::with_capacity(len);
        new.extend(old.iter().map(|old| slot(old.handle.load(Relaxed), old.object.load(Relaxed))));
        new.resize_with(len, || slot(0, ptr::null_mut()));
        store.vacant.extend(old.len().max(PREDEFINED)..len);
        store.objects.resize(len, None);
        self.contents.slots.store(new.as_mut_ptr(), Release);
        store.arrays.push(new);
        self.contents.len.store(len, Release);
    }
}

/// An object that a call is using. It is counted only if another thread could free it meanwhile.
pub struct Held<T> {
    object: NonNull<T>,
    _count: Option<Arc<T>>,
}

impl<T> Held<T> {
    /// # Safety
    /// `object` was just found in a table.
    #[inline(always)]
    pub unsafe fn new(object: NonNull<T>, is_predefined: bool) -> Self {
        let mut held = Self { object, _count: None };
        if !is_predefined && THREADS_OVERLAP.load(Relaxed) {
            held._count = Some(held.share());
        }
        held
    }

    /// The object, to keep beyond the call.
    #[inline]
    pub fn share(&self) -> Arc<T> {
        // SAFETY: a table's objects are in an `Arc`, and this one is alive.
        unsafe {
            Arc::increment_strong_count(self.object.as_ptr());
            Arc::from_raw(self.object.as_ptr())
        }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the object is predefined, or counted, or no other thread can free it during this call.
        unsafe { self.object.as_ref() }
    }
}
