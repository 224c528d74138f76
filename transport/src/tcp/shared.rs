//! What the transport's owner and its helper thread share.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
use socket2::Socket;

use super::dial::Dial;
use super::outbox::Outbox;
use crate::{Error, Job, Peer};

/// The connection that a pair agreed on.
pub(super) struct Wire {
    pub(super) socket: Socket,
    pub(super) host: String,
    pub(super) address: SocketAddr,
}

/// The way to one peer. Frames may wait in it before it has a wire.
#[derive(Default)]
pub(super) struct Line {
    pub(super) wire: OnceLock<Wire>,
    /// Held for every write to the wire.
    pub(super) outbox: Mutex<Outbox>,
}

/// From the owner to the helper.
pub(super) enum Order {
    Dial(Dial),
    Stop,
}

/// From the helper to the owner.
pub(super) enum News {
    Connected(Peer),
    /// A thread of the owner made progress while another sleeps.
    Progress,
    Failed(Error),
}

/// A queue whose descriptor is readable exactly while it holds something.
pub(super) struct Mailbox<T> {
    items: Mutex<Vec<T>>,
    filled: AtomicBool,
    pub(super) bell: OwnedFd,
}

impl<T> Mailbox<T> {
    fn new() -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { items: Mutex::default(), filled: AtomicBool::new(false), bell })
    }

    pub(super) fn post(&self, item: T) {
        let mut items = lock(&self.items);
        items.push(item);
        self.filled.store(true, Ordering::Relaxed);
        // Only an overflowing count could fail.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    #[inline]
    pub(super) fn is_filled(&self) -> bool {
        self.filled.load(Ordering::Relaxed)
    }

    pub(super) fn take(&self) -> Vec<T> {
        let mut items = lock(&self.items);
        self.filled.store(false, Ordering::Relaxed);
        // Fails only if the count is zero already.
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        mem::take(&mut items)
    }
}

pub(super) struct Shared {
    pub(super) job: Job,
    lines: Mutex<HashMap<Peer, Arc<Line>>>,
    pub(super) orders: Mailbox<Order>,
    pub(super) news: Mailbox<News>,
    /// A timer that the owner sets when it leaves frames behind. The helper then writes them.
    pub(super) alarm: OwnedFd,
}

impl Shared {
    pub(super) fn new(job: &Job) -> io::Result<Self> {
        Ok(Self {
            job: job.clone(),
            lines: Mutex::default(),
            orders: Mailbox::new()?,
            news: Mailbox::new()?,
            alarm: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?,
        })
    }

    /// The line to `peer`, made by whichever thread asks first.
    pub(super) fn line(&self, peer: Peer) -> Arc<Line> {
        Arc::clone(lock(&self.lines).entry(peer).or_default())
    }

    /// An error that begins with this rank and its host.
    pub(super) fn error(&self, predicate: std::fmt::Arguments<'_>) -> Error {
        Error(format!("{} on {} {predicate}", self.job.me, self.job.host))
    }

    #[cold]
    pub(super) fn lost(&self, peer: Peer, wire: &Wire, error: &io::Error) -> Error {
        let cause = match error.kind() {
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => format!(
                "no answer for {} s. That host is down or cut off; MPI_LITE_TIMEOUT sets how long to wait.",
                self.job.settings.silence_limit().as_secs_f64()
            ),
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                "the connection was closed. That rank has probably ended.".to_owned()
            }
            _ => error.to_string(),
        };
        self.error(format_args!("lost {peer} on {} (tcp, {}): {cause}", wire.host, wire.address.ip()))
    }
}

/// Nothing that is locked here can be left half-changed by a panic.
#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
