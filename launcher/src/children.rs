//! Child processes that cannot outlive their job, and the descriptors that they need.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, getrlimit, kill_process,
    set_child_subreaper, setrlimit, waitid, waitpid,
};

use crate::{Error, Result};

/// Three to talk to a rank or a remote agent, and two for its lifeline.
const DESCRIPTORS_PER_CHILD: u64 = 5;
/// For the launcher itself, and for a child while it is being started.
const SPARE_DESCRIPTORS: u64 = 32;
/// Linux has this on every architecture that we support; the `libc` crate lacks it.
const F_SETSIG: i32 = 10;

/// Signals a child's whole process group when it is dropped, or when this process dies in any way.
///
/// It is a pipe whose ends ask for that as their I/O signal: whichever closes first sets off the other.
pub struct Lifeline(#[expect(dead_code, reason = "held to be closed")] (PipeReader, PipeWriter));

impl Lifeline {
    /// Gives the child of `command` a process group of its own, and ties that to the result.
    pub fn tie(command: &mut Command, signal: i32) -> io::Result<Self> {
        let pipe = io::pipe()?;
        let ends = [pipe.0.as_raw_fd(), pipe.1.as_raw_fd()];
        let arm = move || {
            let group = -getpid().as_raw_nonzero().get();
            for end in ends {
                for (request, value) in
                    [(libc::F_SETOWN, group), (F_SETSIG, signal), (libc::F_SETFL, libc::O_ASYNC)]
                {
                    // SAFETY: these requests take an integer, and touch no memory.
                    if unsafe { libc::fcntl(end, request, value) } < 0 {
                        return Err(io::Error::last_os_error());
                    }
                }
            }
            Ok(())
        };
        // SAFETY: `arm` makes only system calls, which is allowed between fork and exec.
        unsafe { command.process_group(0).pre_exec(arm) };
        Ok(Self(pipe))
    }
}

/// Raises the limit on open files, if so many children need that.
pub fn reserve_descriptors(children: usize) -> Result<()> {
    let needed = children as u64 * DESCRIPTORS_PER_CHILD + SPARE_DESCRIPTORS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(allowed) = maximum.filter(|&allowed| allowed < needed) {
        return Err(Error::OpenFiles { processes: children, needed, allowed });
    }
    // Twice as many, for descriptors that were inherited.
    let wanted = (2 * needed).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).map_err(io::Error::from)?;
    }
    // Grows the table at once: with a second thread running, each doubling waits milliseconds for RCU.
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), needed as i32 - 1);
    Ok(())
}

/// Adopts descendants whose parents die, such as daemons that left their group, and kills them when dropped.
pub struct Subreaper {
    /// Children from before the job: a shell may start `tee` for our output and then become us.
    spared: Vec<Pid>,
}

impl Subreaper {
    pub fn new() -> Self {
        // Without it, the lifelines still end all that stay in their process group.
        let _ = set_child_subreaper(Some(getpid()));
        Self { spared: children() }
    }
}

impl Drop for Subreaper {
    fn drop(&mut self) {
        // A child's own children become ours when it dies. One that is stuck in the kernel never does.
        const ROUNDS: usize = 500;
        for _ in 0..ROUNDS {
            let mut found = false;
            for stray in children().into_iter().filter(|child| !self.spared.contains(child)) {
                // This also proves that it is ours, in case /proc belongs to another namespace.
                found |= match waitpid(Some(stray), WaitOptions::NOHANG) {
                    Ok(None) => kill_process(stray, Signal::KILL).is_ok(),
                    reaped => reaped.is_ok(),
                };
            }
            if !found {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn children() -> Vec<Pid> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, peek).is_err() {
        return Vec::new();
    }
    let me = getpid().as_raw_nonzero().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?;
        (parent == me.as_bytes()).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
