//! One launcher connection for several jobs in a row, so that transports can be measured side by side.

use std::sync::Arc;

use mpi_lite::transport::bootstrap::{Bootstrap, Notice, Result};

/// Gives each series keys of its own, and leaves finalizing to the owner of `launcher`.
pub struct Rejoin {
    pub launcher: Arc<dyn Bootstrap>,
    pub series: usize,
}

impl Rejoin {
    fn key(&self, key: &str) -> String {
        format!("s{}{key}", self.series)
    }
}

impl Bootstrap for Rejoin {
    fn rank(&self) -> u32 {
        self.launcher.rank()
    }

    fn size(&self) -> u32 {
        self.launcher.size()
    }

    fn app_number(&self) -> u32 {
        self.launcher.app_number()
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.launcher.put(&self.key(key), value)
    }

    fn barrier(&self, step: &str) -> Result<()> {
        self.launcher.barrier(step)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        self.launcher.get(rank, &self.key(key))
    }

    fn notice(&self) -> Option<Notice> {
        self.launcher.notice()
    }

    fn describe(&self, state: &[u8]) {
        self.launcher.describe(state);
    }

    fn report_crash(&self, crash: &str) -> bool {
        self.launcher.report_crash(crash)
    }

    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        self.launcher.abort(status, message)
    }
}
