//! Attributes, which communicators, datatypes and windows carry.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::failure::callback_result;
use crate::ordered::OrderedMap;
use crate::prelude::*;
use crate::unwind::undo_on_failure;

type CopyFunction = unsafe extern "C-unwind" fn(usize, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C-unwind" fn(usize, c_int, usize, usize) -> c_int;

/// The values of `MPI_COMM_NULL_COPY_FN`, `MPI_COMM_DUP_FN` and their like.
const NULL_FUNCTION: usize = 0;
const DUP_FUNCTION: usize = 1;

/// Every key. One lasts until the program has freed it and no attribute uses it.
static KEYS: Mutex<BTreeMap<c_int, Weak<Key>>> = Mutex::new(BTreeMap::new());
/// The program's own share of the keys that it has not freed.
static UNFREED: Mutex<BTreeMap<c_int, Arc<Key>>> = Mutex::new(BTreeMap::new());
/// Above the predefined keys.
static NEXT_KEY: AtomicI32 = AtomicI32::new(4096);

pub struct Key {
    number: c_int,
    /// The `Handle::NOUN` of the objects that it is for.
    kind: &'static str,
    copy: usize,
    delete: usize,
    state: usize,
}

impl Drop for Key {
    fn drop(&mut self) {
        lock(&KEYS).remove(&self.number);
    }
}

impl Key {
    /// Makes a key for handles of kind `H`, and gives its number.
    pub fn create<H: Handle>(copy: usize, delete: usize, state: usize) -> c_int {
        let number = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        let key = Arc::new(Self { number, kind: H::NOUN, copy, delete, state });
        lock(&KEYS).insert(number, Arc::downgrade(&key));
        lock(&UNFREED).insert(number, key);
        number
    }

    /// Gives up the program's share of the key.
    pub fn free(&self) {
        lock(&UNFREED).remove(&self.number);
    }

    pub fn find<H: Handle>(number: c_int) -> Result<Arc<Self>> {
        let key = lock(&KEYS).get(&number).and_then(Weak::upgrade);
        key.filter(|key| key.kind == H::NOUN).ok_or_else(|| {
            failure!(ERR_KEYVAL, "{number} is not a key that the program made for a {}", H::NOUN)
        })
    }

    fn copy(&self, owner: usize, value: usize) -> Result<Option<usize>> {
        if let NULL_FUNCTION | DUP_FUNCTION = self.copy {
            return Ok((self.copy == DUP_FUNCTION).then_some(value));
        }
        let (mut copy, mut copied) = (0, 0);
        // SAFETY: the program gave this address as its copy callback, whose parameters are word-sized.
        let code = unsafe {
            let function = mem::transmute::<usize, CopyFunction>(self.copy);
            function(owner, self.number, self.state, value, &mut copy, &mut copied)
        };
        callback_result(code, "attribute copy").map(|()| (copied != 0).then_some(copy))
    }

    fn delete(&self, owner: usize, value: usize) -> Result {
        if self.delete == NULL_FUNCTION {
            return Ok(());
        }
        // SAFETY: the program gave this address as its delete callback, whose parameters are word-sized.
        let code = unsafe {
            mem::transmute::<usize, DeleteFunction>(self.delete)(owner, self.number, value, self.state)
        };
        callback_result(code, "attribute delete")
    }
}

#[derive(Clone)]
struct Attribute {
    key: Arc<Key>,
    value: usize,
    /// Its delete callback is running. Whatever that calls must not start the callback again.
    is_being_deleted: bool,
}

/// The attributes of one object, by the number of their key. Callbacks run with no lock held, and may call MPI.
#[derive(Default)]
pub struct Attributes(Mutex<OrderedMap<c_int, Attribute>>);

impl Attributes {
    /// Gives a duplicate the attributes of `owner`, as their copy callbacks decide.
    pub fn copy_to(&self, owner: impl Handle, duplicate: &Self) -> Result {
        let originals: Vec<_> =
            lock(&self.0).values().filter(|original| !original.is_being_deleted).cloned().collect();
        for Attribute { key, value, .. } in originals {
            if let Some(copy) = key.copy(owner.bits(), value)? {
                duplicate.store(key, copy);
            }
        }
        Ok(())
    }

    /// Deletes the attributes, newest first, until a callback fails. `owner` must still be a valid handle.
    pub fn delete_all(&self, owner: impl Handle) -> Result {
        while let Some(key) = self.newest() {
            self.delete(owner, &key)?;
        }
        Ok(())
    }

    /// As [`delete_all`](Self::delete_all), for an owner that ends whatever the callbacks say.
    /// All of them run, and the first failure is the result.
    pub fn discard_all(&self, owner: impl Handle) -> Result {
        let mut result = Ok(());
        while let Some(key) = self.newest() {
            result = result.and(undo_on_failure(|| self.delete(owner, &key), || self.remove(&key)));
        }
        result
    }

    /// An attribute whose callback fails or throws stays.
    pub fn delete(&self, owner: impl Handle, key: &Key) -> Result {
        let mark =
            |found: &mut Attribute| (!mem::replace(&mut found.is_being_deleted, true)).then_some(found.value);
        let Some(value) = self.with(key, mark).flatten() else { return Ok(()) };
        let keep = || _ = self.with(key, |found| found.is_being_deleted = false);
        undo_on_failure(|| key.delete(owner.bits(), value), keep)?;
        self.remove(key);
        Ok(())
    }

    pub fn get(&self, key: &Key) -> Option<usize> {
        self.with(key, |found| found.value)
    }

    /// It runs no callback for a value that it replaces.
    pub fn store(&self, key: Arc<Key>, value: usize) {
        if self.with(&key, |found| found.value = value).is_none() {
            lock(&self.0).insert(key.number, Attribute { key, value, is_being_deleted: false });
        }
    }

    fn newest(&self) -> Option<Arc<Key>> {
        let all = lock(&self.0);
        let mut oldest_first = (0..all.len()).filter_map(|position| all.nth(position));
        oldest_first.rfind(|(_, found)| !found.is_being_deleted).map(|(_, found)| Arc::clone(&found.key))
    }

    fn with<R>(&self, key: &Key, action: impl FnOnce(&mut Attribute) -> R) -> Option<R> {
        lock(&self.0).get_mut(&key.number).map(action)
    }

    fn remove(&self, key: &Key) {
        lock(&self.0).remove(&key.number);
    }
}

/// An object that has attributes.
pub trait Attributed: Object {
    fn attributes(&self) -> &Attributes;

    /// The value of one of the standard's own keys, as C gets it.
    fn predefined_attribute(&self, _key: c_int) -> Option<usize> {
        None
    }
}
