//! How calls reach the profile.
//!
//! A profiled rank's lock has no bias, which closes the fast path. So only the request path asks whether to count.

use mpi_lite_profile::{Recorder, Span};
use mpi_lite_transport::{Job, Peer};
use rustix::fs::{Access, access};

use super::state::Runtime;
use crate::error::{Error, ErrorClass, Result};

/// The rank's recorder, if the user wants a profile. A page that cannot be written is refused now, and not after hours.
pub(super) fn recorder_for(job: &Job) -> Result<Option<Box<Recorder>>> {
    if let Some(file) = job.settings.profile_page.as_ref().filter(|_| job.me.0 == 0) {
        let checked = match file {
            _ if file.is_dir() => Err(rustix::io::Errno::ISDIR),
            _ if file.exists() => access(file, Access::WRITE_OK),
            _ => access(file.with_file_name("."), Access::WRITE_OK),
        };
        checked.map_err(|error| {
            Error::new(ErrorClass::Other, format!("cannot write the profile to {}: {error}", file.display()))
        })?;
    }
    Ok(job.settings.profile.then(|| Box::new(Recorder::new(job.me.0, job.size))))
}

impl Runtime {
    #[inline(always)]
    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_deref()
    }

    /// Whether the rank keeps a profile.
    pub fn is_profiled(&self) -> bool {
        self.recorder.is_some()
    }

    /// In a profile, counts the time until the result is dropped as a call of `name`, such as `MPI_Send`.
    /// Of nested calls only the outermost counts.
    #[inline(always)]
    pub fn span(&self, name: &'static str) -> Option<Span<'_>> {
        self.recorder()?.span(name)
    }

    /// In a profile, adds bytes to the thread's current call.
    #[inline(always)]
    pub fn count_bytes(&self, bytes: usize) {
        self.recorder().into_iter().for_each(|recorder| recorder.count_bytes(bytes));
    }

    /// As [`count_bytes`](Self::count_bytes), for bytes that also count as traffic to a peer.
    #[inline(always)]
    pub(crate) fn count_sent(&self, to: Peer, bytes: usize) {
        self.recorder().into_iter().for_each(|recorder| recorder.count_sent(to.0, bytes));
    }
}
