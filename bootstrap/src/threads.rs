//! A job whose ranks are threads of this process, and the job of one rank that has no launcher.

use std::collections::HashMap;
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Bootstrap, Error, Notice, Result, check_entry, process};

/// What a rank that is a thread unwinds with when it aborts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aborted {
    /// The rank that aborted.
    pub rank: u32,
    /// The status that it gave.
    pub status: i32,
    /// The cause that it gave.
    pub message: String,
    /// Whether this is what ended the job, rather than a consequence.
    pub first: bool,
}

/// The handles of a job of `size` threads, in rank order.
///
/// The job ends when a rank aborts, or drops its handle without [`Bootstrap::finalize`].
pub fn in_process(size: u32) -> Vec<Arc<dyn Bootstrap>> {
    let job = Arc::default();
    (0..size).map(|rank| Arc::new(Member::new(rank, size, &job, false)) as _).collect()
}

pub(crate) fn singleton() -> Arc<dyn Bootstrap> {
    Arc::new(Member::new(0, 1, &Arc::default(), true))
}

#[derive(Default)]
struct Job {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each value, with the number of barriers that had completed when it was put.
    values: HashMap<(u32, String), (u64, Vec<u8>)>,
    barriers: u64,
    waiting: u32,
    ended_by: Option<String>,
}

struct Member {
    rank: u32,
    size: u32,
    job: Arc<Job>,
    owns_process: bool,
    finalized: AtomicBool,
}

impl Member {
    fn new(rank: u32, size: u32, job: &Arc<Job>, owns_process: bool) -> Self {
        Self { rank, size, job: Arc::clone(job), owns_process, finalized: AtomicBool::new(false) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.job.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the job, and tells whether it was still running.
    fn end(&self, cause: &str) -> bool {
        let mut state = self.state();
        let first = state.ended_by.is_none();
        state.ended_by.get_or_insert_with(|| format!("rank {}: {cause}", self.rank));
        self.job.changed.notify_all();
        first
    }
}

impl Bootstrap for Member {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        0
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        let mut state = self.state();
        let entry = (state.barriers, value.to_vec());
        state.values.insert((self.rank, key.to_owned()), entry);
        Ok(())
    }

    fn barrier(&self, step: &str) -> Result<()> {
        let mut state = self.state();
        let before = state.barriers;
        state.waiting += 1;
        if state.waiting == self.size && state.ended_by.is_none() {
            (state.waiting, state.barriers) = (0, before + 1);
            self.job.changed.notify_all();
        }
        while state.barriers == before {
            if let Some(cause) = &state.ended_by {
                return Err(Error::Ended { step: step.to_owned(), cause: cause.clone() });
            }
            state = self.job.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let state = self.state();
        let entry = state.values.get(&(rank, key.to_owned())).filter(|(put_at, _)| *put_at < state.barriers);
        entry.map(|(_, value)| value.clone()).ok_or_else(|| Error::Unpublished { rank, key: key.to_owned() })
    }

    fn notice(&self) -> Option<Notice> {
        self.state().ended_by.is_some().then_some(Notice::Ended)
    }

    fn describe(&self, _state: &[u8]) {}

    fn finalize(&self) -> Result<()> {
        self.finalized.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        if self.owns_process {
            process::announce_abort(self.rank, message);
            process::exit(status);
        }
        let first = self.end(message);
        panic::resume_unwind(Box::new(Aborted {
            rank: self.rank,
            status,
            message: message.to_owned(),
            first,
        }))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if !*self.finalized.get_mut() {
            self.end("left without finalizing");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn values_cross_a_barrier() {
        thread::scope(|scope| {
            for member in in_process(3) {
                scope.spawn(move || {
                    let next = (member.rank() + 1) % 3;
                    member.put("address", &[member.rank() as u8]).unwrap();
                    assert!(member.get(next, "address").is_err());
                    member.barrier("exchanging addresses").unwrap();
                    assert_eq!(member.get(next, "address").unwrap(), [next as u8]);
                    member.finalize().unwrap();
                });
            }
        });
    }

    #[test]
    fn an_abort_unwinds_and_ends_the_peers() {
        let mut members = in_process(2);
        let failing = members.pop().unwrap();
        let failing = thread::spawn(move || failing.abort(7, "out of cheese"));
        assert!(members[0].barrier("starting").unwrap_err().to_string().contains("rank 1: out of cheese"));
        assert_eq!(members[0].notice(), Some(Notice::Ended));
        let aborted = failing.join().unwrap_err().downcast::<Aborted>().unwrap();
        assert_eq!(*aborted, Aborted { rank: 1, status: 7, message: "out of cheese".into(), first: true });
    }

    #[test]
    fn only_an_unfinalized_rank_ends_the_job_by_leaving() {
        let mut members = in_process(3);
        members.pop().unwrap().finalize().unwrap();
        assert_eq!(members[0].notice(), None);
        members.pop();
        assert_eq!(members[0].notice(), Some(Notice::Ended));
    }
}
