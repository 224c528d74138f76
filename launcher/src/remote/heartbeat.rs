//! When the other end of a connection between the launcher and an agent counts as lost.

use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{Silence, Verdict, outlast_backoff, say};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// Heartbeats missed between two looks at the kernel's table of connections, which is slow to read.
const BEATS_PER_LOOK: u32 = 5;

/// The time between heartbeats.
pub fn period(limit: Duration) -> Duration {
    (limit / 10).clamp(Duration::from_millis(10), Duration::from_secs(1))
}

/// How long to wait for the other end.
pub struct Patience {
    /// The longest outage that must not end the job.
    pub limit: Duration,
    /// Whether the other host's kernel still answers. If so, the silent process is merely stopped.
    pub host_answers: Box<dyn Fn() -> bool>,
    /// The line to print after 30 s of silence.
    pub warning: Option<String>,
}

impl Patience {
    /// Returns once `source` is readable, or fails when its host has been silent for too long.
    pub fn wait_for(&self, source: BorrowedFd<'_>) -> io::Result<()> {
        let period = period(self.limit);
        let tick = Timespec::try_from(period).map_err(io::Error::other)?;
        // The last sign of life may be one look older than the outage.
        let deadline = outlast_backoff(self.limit) + BEATS_PER_LOOK * period;
        let [mut process, mut host] = [Silence::new(2 * period); 2];
        for missed in 1u64.. {
            if retry_on_intr(|| poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&tick)))? > 0 {
                return Ok(());
            }
            if missed % u64::from(BEATS_PER_LOOK) == 0 && (self.host_answers)() {
                host.reset();
            }
            if host.length(Instant::now()) >= deadline {
                break;
            }
            if process.judge(Instant::now(), Duration::MAX) == Verdict::Warn {
                self.warning.iter().for_each(|warning| say(warning));
            }
        }
        Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("no answer within {:?} (MPI_LITE_TIMEOUT)", self.limit),
        ))
    }
}
