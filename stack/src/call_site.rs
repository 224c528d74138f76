//! The place from which the program has called MPI, found quickly enough to ask at every call.
//!
//! Unwinding takes microseconds. So a thread remembers where on its stack the unwinder found each return address.
//! At the same depth and with the same addresses in those places, the callers are the same.

use std::cell::RefCell;
use std::sync::Arc;

use crate::take::{Callers, Return};

/// Only symbols tell a Rust program's frames from mpi-lite's, so enough are kept to be sure of one.
const RUST_DEPTH: usize = if cfg!(debug_assertions) { 18 } else { 10 };
/// A thread that has met this many stacks forgets them, since a recursion can make any number.
const MOST_CACHED: usize = 8192;

/// A stack, and its text.
type Site = (Vec<Return>, Arc<str>);

#[derive(Default)]
struct SiteCache {
    by_stack_pointer: foldhash::HashMap<usize, Vec<Site>>,
    count: usize,
}

/// The innermost part of the calling thread's stack, for [`resolve`](crate::resolve).
#[inline(never)]
pub fn call_site() -> Arc<str> {
    thread_local!(static CACHE: RefCell<SiteCache> = RefCell::default());
    let stack_pointer = stack_pointer();
    // An exit handler runs after the thread's variables are gone.
    let remembered = CACHE.try_with(|cache| cache.borrow_mut().site(stack_pointer));
    remembered.unwrap_or_else(|_| SiteCache::default().site(stack_pointer))
}

impl SiteCache {
    fn site(&mut self, stack_pointer: usize) -> Arc<str> {
        if self.count == MOST_CACHED {
            *self = Self::default();
        }
        let stacks = self.by_stack_pointer.entry(stack_pointer).or_default();
        if let Some((_, text)) = stacks.iter().find(|(returns, _)| returns.iter().all(is_on_stack)) {
            return Arc::clone(text);
        }
        let callers = Callers::find(stack_pointer, |is_rust| if is_rust { RUST_DEPTH } else { 1 });
        if let Some((_, text)) = stacks.iter().find(|(returns, _)| *returns == callers.returns) {
            return Arc::clone(text);
        }
        let text = Arc::from(callers.text());
        self.count += 1;
        stacks.push((callers.returns, Arc::clone(&text)));
        text
    }
}

#[inline(always)]
fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it reads a register, and changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// On x86-64 a call puts its return address just below the caller's stack pointer.
#[cfg(target_arch = "x86_64")]
fn is_on_stack(known: &Return) -> bool {
    let found: usize;
    // SAFETY: the word has held a return address of this thread, above the very stack pointer that it has now.
    // Assembly may read it whichever frame owns it now.
    unsafe {
        std::arch::asm!("mov {}, [{} - 8]", out(reg) found, in(reg) known.stack_pointer, options(readonly, nostack));
    }
    found == known.address
}

/// Elsewhere each function chooses the place, so every call unwinds.
#[cfg(not(target_arch = "x86_64"))]
fn is_on_stack(_: &Return) -> bool {
    false
}
