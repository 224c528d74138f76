//! What the progress thread sleeps on: a timer that the program keeps putting off, and wake-up descriptors.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mpi_lite_transport::{Wait, epoll_wait};
use rustix::event::epoll;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

use crate::engine::Traffic;

/// What can wake the thread. The rest of the rank shares it.
pub(super) struct WakeUps {
    epoll: OwnedFd,
    timer: OwnedFd,
}

impl WakeUps {
    pub fn new() -> rustix::io::Result<Self> {
        let timer =
            timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        let wake_ups = Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, timer };
        wake_ups.add(wake_ups.timer.as_fd(), false)?;
        Ok(wake_ups)
    }

    /// `by_peer` says that the descriptor is readable when a peer asks for the thread.
    pub fn add(&self, descriptor: BorrowedFd<'_>, by_peer: bool) -> rustix::io::Result<()> {
        epoll::add(&self.epoll, descriptor, epoll::EventData::new_u64(by_peer.into()), epoll::EventFlags::IN)
    }

    /// Sleeps, and says whether a peer has asked for the thread.
    pub fn sleep(&self) -> bool {
        let mut events = [MaybeUninit::uninit(); 8];
        epoll_wait(&self.epoll, &mut events, true).iter().any(|event| { event.data }.u64() != 0)
    }

    /// Zero stops the timer. Setting it also takes back an expiry that the thread has not yet seen.
    fn set_timer(&self, after: Duration) {
        let never = Timespec { tv_sec: 0, tv_nsec: 0 };
        let once = Itimerspec { it_value: after.try_into().unwrap_or(never), it_interval: never };
        // Only a bad descriptor or time could fail.
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
    }
}

/// The rank's side of its progress thread. With no thread, setting the timer does nothing.
#[derive(Default)]
pub(super) struct Watchdog {
    wake_ups: Option<Arc<WakeUps>>,
    thread: Option<JoinHandle<()>>,
    /// There has been an attempt to start the thread.
    pub is_started: bool,
    /// The host's other ranks have been told that they may wake the thread.
    pub is_wakeable: bool,
    /// When the timer expires, and for how long it was set.
    timer: Option<(Instant, Duration)>,
    /// The program's turns of progress when it last set the timer.
    turns: u64,
    /// While the thread sleeps on the armed transports: what it waits for, and the counts when it began.
    watch: Option<(Wait, Traffic)>,
}

impl Watchdog {
    pub fn adopt(&mut self, wake_ups: Arc<WakeUps>, thread: JoinHandle<()>) {
        (self.wake_ups, self.thread) = (Some(wake_ups), Some(thread));
    }

    pub fn has_thread(&self) -> bool {
        self.wake_ups.is_some()
    }

    pub fn take_thread(&mut self) -> Option<JoinHandle<()>> {
        self.thread.take()
    }

    /// Wakes the thread within `period`. The timer is put off before it is due, so while the program keeps
    /// making `turns` of progress the thread never wakes, and the timer is set about twice in each period.
    pub fn expire_within(&mut self, period: Duration, turns: u64) {
        let (now, has_polled) = (Instant::now(), turns != self.turns);
        if self.timer.is_none_or(|(due, set_for)| has_polled && due < now + set_for / 2 || due > now + period)
        {
            self.set(Some(period));
            self.turns = turns;
        }
    }

    /// Stops a timer that is about to wake the thread although a waiting thread is making progress.
    #[inline(always)]
    pub fn stop_if_due(&mut self) {
        if self.timer.is_some_and(|(due, set_for)| due < Instant::now() + set_for / 2) {
            self.set(None);
        }
    }

    pub fn set(&mut self, period: Option<Duration>) {
        let after = period.map_or(Duration::ZERO, |period| period.max(Duration::from_nanos(1)));
        self.timer = period.map(|period| (Instant::now() + period, period));
        self.wake_ups.iter().for_each(|wake_ups| wake_ups.set_timer(after));
    }

    #[inline(always)]
    pub fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    /// Has the thread sleep until `wait` ends.
    pub fn begin_watch(&mut self, wait: Wait, traffic: Traffic) {
        // Short of kernel memory, the timer stands in for a descriptor.
        let is_watched =
            self.for_each_descriptor(&wait, |wake_ups, descriptor| wake_ups.add(descriptor, false));
        self.set(if is_watched { wait.timeout() } else { Some(Duration::from_millis(1)) });
        self.watch = Some((wait, traffic));
    }

    /// Takes the transports away from the thread without waking it. Gives the counts when it began to watch them.
    pub fn end_watch(&mut self) -> Option<Traffic> {
        let (wait, traffic) = self.watch.take()?;
        self.for_each_descriptor(&wait, |wake_ups, descriptor| epoll::delete(&wake_ups.epoll, descriptor));
        Some(traffic)
    }

    fn for_each_descriptor(
        &self,
        wait: &Wait,
        step: impl Fn(&WakeUps, BorrowedFd<'_>) -> rustix::io::Result<()>,
    ) -> bool {
        // SAFETY: a watch ends before the transports that own the descriptors are closed.
        let descriptors = wait.descriptors().iter().map(|&raw| unsafe { BorrowedFd::borrow_raw(raw) });
        self.wake_ups.as_ref().is_some_and(|wake_ups| {
            descriptors.filter(|&descriptor| step(wake_ups, descriptor).is_err()).count() == 0
        })
    }
}

impl Drop for Watchdog {
    /// The thread finds its rank gone, and ends.
    fn drop(&mut self) {
        self.set(Some(Duration::ZERO));
    }
}
