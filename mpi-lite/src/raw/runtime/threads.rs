//! Telling the program's threads from those of the libraries under this one.

use std::fs::{self, File};

use rustix::fs::{Mode, OFlags, openat};

/// One number from the kernel: a listing could miss threads that come and go.
pub fn count() -> Option<usize> {
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())
}

/// Threads that never call MPI, such as libpmix's. Each is known by its open directory in `/proc`,
/// which, unlike its number, never comes to mean another.
pub struct Helpers(Vec<File>);

impl Helpers {
    /// All threads but the main one.
    pub fn all_others() -> Option<Self> {
        let main = fs::read_link("/proc/self").ok()?;
        let others = fs::read_dir("/proc/self/task").ok()?.flatten().filter(|task| task.file_name() != main);
        Some(Self(others.filter_map(|task| File::open(task.path()).ok()).collect()))
    }

    pub fn running(&self) -> usize {
        self.0.iter().filter(|task| openat(task, "stat", OFlags::CLOEXEC, Mode::empty()).is_ok()).count()
    }
}
