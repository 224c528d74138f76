//! A handle table's readers, which take no lock, beside a thread that changes it.
//!
//! The table's source is compiled here again, over loom's atomics.

#[allow(dead_code)] // The tests use only a part of it.
#[path = "../../src/table.rs"]
mod table;

use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use table::{Contents, PREDEFINED, Table};

/// Loom's atomics, behind the `const` constructors that they lack.
mod sync {
    use std::ops::Deref;
    use std::sync::{Mutex, MutexGuard, OnceLock};

    use loom::sync::atomic;

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.try_lock().expect("only one thread changes the table")
    }

    pub struct AtomicUsize(usize, OnceLock<atomic::AtomicUsize>);
    pub struct AtomicPtr<T>(*mut T, OnceLock<atomic::AtomicPtr<T>>);

    // SAFETY: the pointer is only a first value.
    unsafe impl<T> Sync for AtomicPtr<T> {}
    // SAFETY: as above.
    unsafe impl<T> Send for AtomicPtr<T> {}

    impl AtomicUsize {
        pub const fn new(first: usize) -> Self {
            Self(first, OnceLock::new())
        }
    }

    impl<T> AtomicPtr<T> {
        pub const fn new(first: *mut T) -> Self {
            Self(first, OnceLock::new())
        }
    }

    impl Deref for AtomicUsize {
        type Target = atomic::AtomicUsize;

        fn deref(&self) -> &Self::Target {
            self.1.get_or_init(|| self.0.into())
        }
    }

    impl<T> Deref for AtomicPtr<T> {
        type Target = atomic::AtomicPtr<T>;

        fn deref(&self) -> &Self::Target {
            self.1.get_or_init(|| self.0.into())
        }
    }
}

/// Loom fails a read of it that is not ordered after its making.
struct Object(UnsafeCell<usize>);

// SAFETY: it is never changed.
unsafe impl Sync for Object {}

impl Object {
    fn new(number: usize) -> Self {
        let cell = UnsafeCell::new(0);
        // SAFETY: no one else has the cell yet.
        cell.with_mut(|value| unsafe { *value = number });
        Self(cell)
    }
}

fn number_of(table: &Table<Object>, handle: usize) -> Option<usize> {
    // SAFETY: the tests remove no object that they read.
    table.find(handle).map(|object| unsafe { object.as_ref().0.with(|value| *value) })
}

/// Runs `test` on a table that has the predefined handle 1.
fn model(test: fn(&'static Table<Object>)) {
    let mut model = loom::model::Builder::new();
    model.max_branches = 16 * PREDEFINED;
    model.check(move || {
        let table = Box::leak(Box::new(Table::new(0, Box::leak(Box::new(Contents::empty())))));
        table.define(1, Object::new(1));
        test(table);
    });
}

#[test]
fn a_handle_that_is_found_has_its_whole_object() {
    static OUTCOMES: [std::sync::atomic::AtomicBool; 2] =
        [const { std::sync::atomic::AtomicBool::new(false) }; 2];
    model(|table| {
        assert_eq!(number_of(table, 2), None);
        let writer = loom::thread::spawn(|| table.define(2, Object::new(2)).addr());
        loom::thread::yield_now();
        let found = number_of(table, 2);
        assert!(matches!(found, None | Some(2)));
        OUTCOMES[usize::from(found.is_some())].store(true, Relaxed);
        writer.join().unwrap();
    });
    assert!(OUTCOMES[1].load(Relaxed), "the reader never came second");
}

#[test]
fn a_reader_finds_its_object_while_the_table_grows() {
    model(|table| {
        let writer = loom::thread::spawn(|| table.insert(Object::new(3)));
        assert_eq!(number_of(table, 1), Some(1));
        if let Some(handle) = table.handle_at(PREDEFINED) {
            assert_eq!(number_of(table, handle), Some(3));
        }
        assert_eq!(number_of(table, writer.join().unwrap()), Some(3));
    });
}
