//! Whether the program's other threads could still make a call.

use std::fs;

use procfs::process::{MMPermissions, Process, Syscall, Task};
use rustix::thread::{Pid, gettid};

/// The name of every thread that the library starts begins with this. A new thread inherits its
/// creator's name, which also marks those that libpmix and libfabric start.
const LIBRARY_NAME: &std::ffi::CStr = c"mpi-lite-";

/// A thread's id, and its start time, since ids are reused.
type Identity = (i32, u64);

/// The threads of this process, as far as a proof of deadlock needs them.
#[derive(Default)]
pub struct Threads {
    /// Those that never call MPI, such as libpmix's.
    library: Vec<Identity>,
    progress_thread: Option<Pid>,
    /// At the last look: each idle thread of the program, and how often it had left its core.
    idle: Option<Vec<(i32, u64)>>,
}

impl Threads {
    /// Runs the library's start-up, and notes the threads that it creates.
    pub fn around<R>(start: impl FnOnce() -> R) -> (Self, R) {
        let before = list();
        let was_alone = before.len() == 1;
        let own_name = rustix::thread::name().ok().filter(|_| !was_alone);
        if own_name.is_some() {
            let _ = rustix::thread::set_name(LIBRARY_NAME);
        }
        let result = start();
        if let Some(name) = own_name {
            let _ = rustix::thread::set_name(&name);
        }
        let is_library = |thread: &(Identity, String)| {
            !before.iter().any(|(identity, _)| *identity == thread.0)
                && (was_alone || thread.1.as_bytes().starts_with(LIBRARY_NAME.to_bytes()))
        };
        let library = list().into_iter().filter(is_library).map(|(identity, _)| identity).collect();
        (Self { library, ..Self::default() }, result)
    }

    /// Says that the calling thread is the rank's progress thread.
    pub fn note_progress_thread(&mut self) {
        self.progress_thread = Some(gettid());
    }

    /// Whether no thread can run again, apart from the caller and those `in_mpi`.
    ///
    /// One look could miss a thread that wakes another and then goes to sleep itself. So each thread
    /// must be idle at two looks in a row, and must not have run between them.
    pub fn others_are_idle(&mut self, in_mpi: &[Pid]) -> bool {
        let now = self.idle_threads(in_mpi);
        let before = std::mem::replace(&mut self.idle, now);
        self.idle.as_ref().is_some_and(|now| now.is_empty() || before.as_ref() == Some(now))
    }

    /// `None` if one of them is not idle, or if `/proc` does not tell.
    fn idle_threads(&self, in_mpi: &[Pid]) -> Option<Vec<(i32, u64)>> {
        let process = Process::myself().ok()?;
        let (mut idle, mut listed) = (Vec::new(), 0);
        for task in process.tasks().ok()? {
            let task = task.ok()?;
            let (status, stat) = (task.status().ok()?, task.stat().ok()?);
            listed += 1;
            // `/proc` may belong to an outer namespace, where threads have other ids.
            let id = Pid::from_raw(*status.nspid.as_ref().and_then(|ids| ids.last()).unwrap_or(&task.tid))?;
            // A main thread that has called `pthread_exit` stays in the list as a zombie.
            let cannot_call = stat.state == 'Z' || self.library.contains(&(task.tid, stat.starttime));
            if !(cannot_call || id == gettid() || Some(id) == self.progress_thread || in_mpi.contains(&id)) {
                is_idle(&process, &task).then_some(())?;
                idle.push((task.tid, status.voluntary_ctxt_switches? + status.nonvoluntary_ctxt_switches?));
            }
        }
        // A listing can miss threads while others come and go.
        let status = process.status().ok()?;
        (status.threads == listed && (idle.is_empty() || !has_timer(status.sigcgt))).then_some(idle)
    }
}

/// Whether the main thread of a process is on a core, or waits for one.
pub fn is_runnable(process: u32) -> bool {
    let stat = Process::new(process as i32).and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.state == 'R')
}

/// Each thread with its name.
fn list() -> Vec<(Identity, String)> {
    let tasks = Process::myself().and_then(|process| process.tasks()).into_iter().flatten().flatten();
    tasks.flat_map(|task| task.stat()).map(|stat| ((stat.pid, stat.starttime), stat.comm)).collect()
}

/// Whether only another thread of this process, or a signal, can wake the thread.
fn is_idle(process: &Process, task: &Task) -> bool {
    let Ok(Syscall::Blocked { syscall_number, argument_registers, .. }) = task.syscall() else {
        return false;
    };
    match (syscall_number, argument_registers) {
        (libc::SYS_futex, [address, operation, _, timeout, ..]) => {
            let operation = operation as i32;
            let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
            // `pthread_join` does not set the flag, although its futex is in private memory.
            matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
                && timeout == 0
                && (operation & libc::FUTEX_PRIVATE_FLAG != 0 || is_private(process, address))
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_pause, _) => true,
        // Elsewhere `pause` is a poll of no descriptors with no timeout.
        (libc::SYS_ppoll, [_, 0, 0, ..]) | (libc::SYS_rt_sigsuspend, _) => true,
        _ => false,
    }
}

fn is_private(process: &Process, address: u64) -> bool {
    let mut maps = process.maps().into_iter().flatten();
    maps.any(|map| {
        (map.address.0..map.address.1).contains(&address) && map.perms.contains(MMPermissions::PRIVATE)
    })
}

/// Whether a timer will run a signal handler, which could wake any thread. `caught` has a bit for each handler.
fn has_timer(caught: u64) -> bool {
    // SAFETY: a zeroed `itimerval` is valid, and the call only fills it in.
    let alarm = unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        timer.it_value
    };
    (alarm.tv_sec, alarm.tv_usec) != (0, 0) && caught >> (libc::SIGALRM - 1) & 1 != 0
        || fs::read("/proc/self/timers").is_ok_and(|timers| !timers.is_empty())
}
