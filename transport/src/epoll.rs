//! `epoll_wait` by way of libc, since memcheck finds an undefined argument in the system call that `rustix` makes.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use rustix::event::epoll::Event;

/// The ready events, which are none if a signal came first. Unless it `may_sleep`, it returns at once.
pub fn epoll_wait(epoll: impl AsFd, events: &mut [MaybeUninit<Event>], may_sleep: bool) -> &[Event] {
    const { assert!(size_of::<Event>() == size_of::<libc::epoll_event>()) };
    let (descriptor, most, timeout) = (epoll.as_fd().as_raw_fd(), events.len() as i32, -i32::from(may_sleep));
    // SAFETY: an `Event` is the kernel's `epoll_event`, and the call has filled in as many as it says.
    unsafe {
        let ready = libc::epoll_wait(descriptor, events.as_mut_ptr().cast(), most, timeout);
        std::slice::from_raw_parts(events.as_ptr().cast(), ready.max(0) as usize)
    }
}
