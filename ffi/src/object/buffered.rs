//! The buffer that a process or a communicator has for buffered sends.

use std::sync::Mutex;

use raw::RequestId;

use crate::prelude::*;
use crate::process::runtime;

/// `MPI_BUFFER_AUTOMATIC`.
const AUTOMATIC: usize = 2;
const _: () = assert!(raw::SendBuffer::OVERHEAD <= abi::BSEND_OVERHEAD as usize);

/// Where a buffer may be attached.
pub struct BufferSlot(Mutex<Option<Attached>>);

/// The program's memory sets the limit, and is not touched: the copies are on the heap.
struct Attached {
    address: usize,
    size: usize,
    buffer: raw::SendBuffer,
}

impl BufferSlot {
    pub const fn empty() -> Self {
        Self(Mutex::new(None))
    }

    pub fn attach(&self, memory: Memory, size: i64) -> Result {
        let (address, mut slot) = (memory.address() as usize, lock(&self.0));
        let size = if address == AUTOMATIC { 0 } else { size };
        ensure!(slot.is_none(), ERR_BUFFER, "a buffer is already attached");
        ensure!(size >= 0, ERR_ARG, "size {size} is negative");
        ensure!(address != 0 || size == 0, ERR_BUFFER, "the buffer of {size} bytes is null");
        let buffer = raw::SendBuffer::new(if address == AUTOMATIC { usize::MAX } else { size as usize });
        // Libraries put back what they detached, even if that was nothing.
        *slot = (address != 0).then_some(Attached { address, size: size as usize, buffer });
        Ok(())
    }

    pub fn detach<C>(&self, call: &'static str, address: Out<usize>, size: Out<C>) -> Result
    where
        C: Copy + TryFrom<usize> + From<c_int>,
    {
        let (address, size) = (address.checked()?, size.checked()?);
        self.flush(call)?;
        let attached = lock(&self.0).take().map_or((0, 0), |attached| (attached.address, attached.size));
        address.set(attached.0)?;
        size.set_or_undefined(Some(attached.1))
    }

    pub fn buffer(&self) -> Option<raw::SendBuffer> {
        lock(&self.0).as_ref().map(|attached| attached.buffer.clone())
    }

    pub fn start_flush(&self) -> RequestId {
        self.buffer().map_or(RequestId::SENT, |buffer| buffer.start_flush(runtime()))
    }

    pub fn flush(&self, call: &'static str) -> Result {
        Ok(runtime().wait(call, self.start_flush()).into_result().map(drop)?)
    }
}
