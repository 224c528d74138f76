//! The end of a profiled job: the ranks merge their profiles up a binomial tree, and rank 0 shows the result.

use std::{env, fs};

use mpi_lite_bootstrap::say;
use mpi_lite_profile::{Report, Summary};

use super::communicator::Communicator;
use super::p2p::SendMode;
use crate::buffer::Buffer;
use crate::error::Result;

impl Communicator {
    /// Every rank of the world calls it, whether or not it has a profile itself.
    pub(super) fn show_profile(&self) -> Result<()> {
        let job = self.runtime.job();
        let mut summary =
            self.runtime.recorder().map(|recorder| recorder.summary(&job.host)).unwrap_or_default();
        // The program may have left receives posted on the world.
        let (private, rank) = (self.duplicate()?, self.rank());
        for distance in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < self.size()) {
            if rank & distance != 0 {
                let bytes = summary.to_bytes();
                // SAFETY: the call blocks.
                let data = unsafe { Buffer::new(bytes.as_ptr(), bytes.len()) };
                return private.send(data, (rank - distance) as i32, 0, SendMode::Standard);
            } else if rank + distance < self.size() {
                let child = (rank + distance) as i32;
                let mut bytes = vec![0; private.probe(child, 0)?.bytes];
                // SAFETY: the call blocks.
                private.receive(unsafe { Buffer::new(bytes.as_mut_ptr(), bytes.len()) }, child, 0)?;
                summary.merge(Summary::from_bytes(&bytes).unwrap_or_default());
            }
        }
        let report = Report::new(summary);
        let mut text = report.table();
        if let Some(file) = &job.settings.profile_page {
            let command = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
            // The job's own results are worth more than its profile, so this is no failure.
            text += &match fs::write(file, mpi_lite_profile::page(&report, &command.join(" "))) {
                Ok(()) => format!("\n\nThe page is {} on {}.", file.display(), job.host),
                Err(error) => format!("\n\nCannot write {} on {}: {error}", file.display(), job.host),
            };
        }
        say(&text);
        Ok(())
    }
}
