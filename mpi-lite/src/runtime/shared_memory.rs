//! Memory for the program that the host's other ranks can map.

use std::sync::Arc;

use mpi_lite_transport::shm::Block;

use super::state::Runtime;

/// Whole pages of any content. A long message from them to another rank of the host is copied only once.
pub struct SharedMemory {
    block: Option<Block>,
    runtime: Arc<Runtime>,
}

impl SharedMemory {
    /// The smallest page.
    pub const ALIGNMENT: usize = 4096;

    /// At least `len` bytes. `None` if ordinary memory does as well, or if there is no more of this kind.
    pub fn new(runtime: &Runtime, len: usize) -> Option<Self> {
        let runtime = runtime.this.upgrade()?;
        let block = runtime.lock().engine().fabric.single_copy()?.allocate(len)?;
        Some(Self { block: Some(block), runtime })
    }

    /// Its address.
    pub fn base(&self) -> *mut u8 {
        self.block.as_ref().expect("only `drop` takes it").base()
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        if let Some((single_copy, block)) =
            self.runtime.lock().engine().fabric.single_copy().zip(self.block.take())
        {
            single_copy.free(block);
        }
    }
}
