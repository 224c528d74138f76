//! Shows loom the accesses to payloads, which are plain bytes that it cannot see.

use std::cell::RefCell;
use std::ops::Range;

use loom::cell::UnsafeCell;

thread_local! {
    /// A checked cell for each range of addresses that has been written, oldest first.
    /// Loom runs all threads of a model on one real thread, so they share this.
    static WRITTEN: RefCell<Vec<(Range<usize>, UnsafeCell<()>)>> = RefCell::default();
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

/// Cells last for one execution of a model.
pub fn forget_writes() {
    WRITTEN.take();
}

/// The transport's copy into shared memory. It counts as a write to every payload that it overlaps.
pub fn copy_slice(from: &[u8], to: &mut [u8]) {
    let range = addresses(to);
    WRITTEN.with_borrow_mut(|written| {
        let overlapped = written.iter().filter(|(old, _)| old.start < range.end && range.start < old.end);
        overlapped.for_each(|(_, cell)| cell.with_mut(|_| ()));
        written.push((range, UnsafeCell::new(())));
    });
    to.copy_from_slice(from);
}

/// Counts as a read of the payload that was last copied to these addresses.
pub fn note_read(payload: &[u8]) {
    WRITTEN.with_borrow(|written| {
        let (_, cell) =
            written.iter().rfind(|(range, _)| *range == addresses(payload)).expect("it was written");
        cell.with(|_| ());
    });
}
