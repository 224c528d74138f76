//! The biased lock and a window's locks, under the orderings that the memory model allows.
//!
//! Their source files are compiled here again, over checked primitives. The value is a checked cell, so loom
//! fails a test if two threads are inside at once, or if one does not see what the last one wrote.

#[path = "../../src/engine/one_sided/control.rs"]
mod control;
#[path = "../../src/runtime/lock.rs"]
mod lock;
mod sync;
mod window;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::Cell;
use loom::thread::{JoinHandle, yield_now};
use sync::{Fence, TURNS_FOR_BIAS};

type Counter = lock::BiasedLock<Cell<u32>>;

/// Runs `scenario` on the thread that made the counter, once for each execution that loom finds.
fn model_with(is_asymmetric: bool, scenario: fn(&Arc<Counter>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || scenario(&Arc::new(Counter::new(Cell::new(0), Fence { is_asymmetric }))));
}

/// The scenario's thread begins with the bias.
fn model(scenario: fn(&Arc<Counter>)) {
    model_with(true, scenario);
}

fn spawn(counter: &Arc<Counter>, work: fn(&Counter)) -> JoinHandle<()> {
    let counter = Arc::clone(counter);
    loom::thread::spawn(move || work(&counter))
}

fn add(value: &Cell<u32>) {
    value.set(value.get() + 1);
}

fn increment(counter: &Counter) {
    add(&counter.lock());
}

fn increment_as_guest(counter: &Counter) {
    counter.become_guest();
    increment(counter);
}

/// Says whether this thread had the bias, without which it adds nothing.
fn increment_if_biased(counter: &Counter) -> bool {
    counter.if_biased(|value| Some(value.replace(value.get() + 1))).is_some()
}

fn has_bias(counter: &Counter) -> bool {
    counter.if_biased(|value| Some(value.get())).is_some()
}

fn earn_bias(counter: &Counter) {
    (0..TURNS_FOR_BIAS).for_each(|_| increment(counter));
}

#[test]
fn a_second_thread_takes_the_bias_away() {
    model(|counter| {
        let other = spawn(counter, increment);
        increment(counter);
        other.join().unwrap();
        assert!(!has_bias(counter));
        let guard = counter.lock();
        assert_eq!((guard.get(), guard.has_several_users()), (2, true));
    });
}

#[test]
fn a_guest_gives_the_bias_back() {
    model(|counter| {
        let guest = spawn(counter, increment_as_guest);
        increment(counter);
        increment(counter);
        guest.join().unwrap();
        assert!(has_bias(counter));
        let guard = counter.lock();
        assert_eq!((guard.get(), guard.has_several_users()), (3, false));
    });
}

#[test]
fn a_thread_that_keeps_coming_earns_the_bias() {
    static HAS_EARNED: AtomicBool = AtomicBool::new(false);
    model(|counter| {
        let other = spawn(counter, |counter| {
            earn_bias(counter);
            HAS_EARNED.fetch_or(has_bias(counter), Relaxed);
            increment(counter);
        });
        increment(counter);
        other.join().unwrap();
        assert_eq!(counter.lock().get(), TURNS_FOR_BIAS + 2);
    });
    assert!(HAS_EARNED.load(Relaxed));
}

/// The first thread may still write its flag after the bias has moved on. That must not hide the new holder
/// from a third thread.
#[test]
fn a_thread_that_loses_the_bias_while_entering_disturbs_no_one() {
    model(|counter| {
        let heir = spawn(counter, |counter| {
            earn_bias(counter);
            increment(counter);
        });
        let has_entered = increment_if_biased(counter);
        // As a guest, this thread then plays the third.
        increment_as_guest(counter);
        heir.join().unwrap();
        assert_eq!(counter.lock().get(), TURNS_FOR_BIAS + 2 + u32::from(has_entered));
    });
}

#[test]
fn a_guest_and_a_second_thread_contend_with_the_holder() {
    model(|counter| {
        let others = [spawn(counter, increment_as_guest), spawn(counter, increment)];
        let has_entered = increment_if_biased(counter);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(counter.lock().get(), 2 + u32::from(has_entered));
    });
}

fn wait_unlocked(counter: &Arc<Counter>, as_guest: bool) {
    let mut guard = counter.lock();
    let other = spawn(counter, |counter| {
        increment(counter);
        increment(counter);
    });
    add(&guard);
    guard.unlocked(as_guest, || ());
    add(&guard);
    guard.unlocked(as_guest, || other.join().unwrap());
    assert_eq!(guard.get(), 4);
}

#[test]
fn unlocked_lets_go_and_comes_back() {
    model(|counter| wait_unlocked(counter, false));
    model(|counter| wait_unlocked(counter, true));
}

/// The holder lets go only when it sees the other thread wait, as a thread that polls does.
fn poll_until_incremented(counter: &Arc<Counter>) {
    let mut guard = counter.lock();
    let other = spawn(counter, increment);
    while guard.get() == 0 {
        if guard.is_contended() { guard.let_others_in() } else { yield_now() }
    }
    add(&guard);
    drop(guard);
    other.join().unwrap();
    assert_eq!(counter.lock().get(), 2);
}

#[test]
fn a_holder_by_bias_lets_others_in() {
    model(poll_until_incremented);
}

#[test]
fn a_holder_of_the_mutex_lets_others_in() {
    model_with(false, poll_until_incremented);
}

#[test]
fn without_an_asymmetric_fence_no_thread_gets_the_bias() {
    model_with(false, |counter| {
        let other = spawn(counter, |counter| {
            earn_bias(counter);
            assert!(!has_bias(counter));
        });
        assert!(!has_bias(counter));
        increment(counter);
        other.join().unwrap();
        assert_eq!(counter.lock().get(), TURNS_FOR_BIAS + 1);
    });
}
