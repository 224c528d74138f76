//! The locks of a window: holders exclude each other and see each other's stores, and no queued request is forgotten.

use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use crate::control::{Control, LockKind};

struct Part {
    control: Control,
    value: Cell<u32>,
}

// SAFETY: loom checks every access to the cell.
unsafe impl Sync for Part {}

fn part() -> Arc<Part> {
    Arc::new(Part { control: Control::default(), value: Cell::new(0) })
}

#[test]
fn atomic_updates_take_turns() {
    loom::model(|| {
        let (mine, add) =
            (part(), |part: &Part| part.control.atomically(|| part.value.set(part.value.get() + 1)));
        let theirs = Arc::clone(&mine);
        let other = thread::spawn(move || add(&theirs));
        add(&mine);
        other.join().unwrap();
        assert_eq!(mine.value.get(), 2);
    });
}

#[test]
fn a_queued_request_gets_the_lock_or_its_holder_tells_the_target() {
    for kind in [LockKind::Shared, LockKind::Exclusive] {
        loom::model(move || {
            let target = part();
            let origin = Arc::clone(&target);
            let holder = thread::spawn(move || {
                origin.control.try_lock(kind) && {
                    origin.value.get();
                    origin.control.unlock(kind)
                }
            });
            let is_granted = target.control.try_lock_for_queue(LockKind::Exclusive);
            if is_granted {
                target.control.end_queue();
                target.value.set(1);
            }
            assert!(holder.join().unwrap() || is_granted);
        });
    }
}
