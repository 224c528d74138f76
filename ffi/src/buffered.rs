//! Buffered sends, and the buffers that a process or a communicator has for them.

use std::sync::Mutex;

use raw::RequestId;

use crate::comm::CommObject;
use crate::prelude::*;
use crate::process::runtime;

/// `MPI_BUFFER_AUTOMATIC`.
const AUTOMATIC: usize = 2;
const _: () = assert!(raw::SendBuffer::OVERHEAD == abi::BSEND_OVERHEAD as usize);

static OF_PROCESS: BufferSlot = BufferSlot(Mutex::new(None));

/// Where a buffer may be attached.
#[derive(Default)]
pub struct BufferSlot(Mutex<Option<Attached>>);

/// The program's memory sets the limit, and is not touched: the copies are on the heap.
struct Attached {
    address: usize,
    size: usize,
    buffer: raw::SendBuffer,
}

impl BufferSlot {
    fn attach(&self, memory: Memory, size: i64) -> Result {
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

    fn detach<C>(&self, call: &'static str, address: Out<usize>, size: Out<C>) -> Result
    where
        C: Copy + TryFrom<usize> + From<c_int>,
    {
        let (address, size) = (address.checked()?, size.checked()?);
        self.flush(call)?;
        let attached = lock(&self.0).take().map_or((0, 0), |attached| (attached.address, attached.size));
        address.set(attached.0)?;
        size.set_or_undefined(Some(attached.1))
    }

    fn buffer(&self) -> Option<raw::SendBuffer> {
        lock(&self.0).as_ref().map(|attached| attached.buffer.clone())
    }

    fn start_flush(&self) -> RequestId {
        self.buffer().map_or(RequestId::SENT, |buffer| buffer.start_flush(runtime()))
    }

    fn flush(&self, call: &'static str) -> Result {
        Ok(runtime().wait(call, self.start_flush()).into_result().map(drop)?)
    }
}

fn send(comm: &CommObject, data: raw::Buffer, to: c_int, tag: c_int) -> Result<RequestId> {
    comm.raw.check_send(to, tag)?;
    match comm.send_buffer.buffer().or_else(|| OF_PROCESS.buffer()) {
        Some(buffer) => buffer.send(&comm.raw, &data, to, tag)?,
        None => {
            ensure!(to == abi::PROC_NULL, ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
        }
    }
    Ok(RequestId::SENT)
}

calls!(
    fn Bsend<C>(data: Memory, count: C, datatype: Datatype, to: c_int, tag: c_int, comm: Comm) {
        send(&*comm.get()?, data.buffer(count, datatype)?, to, tag).map(drop)
    }

    fn Ibsend<C>(
        data: Memory,
        count: C,
        datatype: Datatype,
        to: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        request
            .checked()?
            .set(Request::started(send(&*comm.get()?, data.buffer(count, datatype)?, to, tag)?, comm))
    }

    fn Bsend_init<C>(
        data: Memory,
        count: C,
        datatype: Datatype,
        to: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        comm.peek()?.raw.check_send(to, tag)?;
        let data = data.buffer(count, datatype)?;
        request.checked()?.set(Request::persistent(comm, data, move |comm, data| send(comm, data, to, tag))?)
    }

    fn Buffer_attach<C>(memory: Memory, size: C) {
        OF_PROCESS.attach(memory, size.into())
    }

    fn Buffer_detach<C>(address: Out<usize>, size: Out<C>) {
        OF_PROCESS.detach("MPI_Buffer_detach", address, size)
    }

    fn Buffer_flush() {
        OF_PROCESS.flush("MPI_Buffer_flush")
    }

    fn Buffer_iflush(request: Out<Request>) {
        request.checked()?.set(Request::started(OF_PROCESS.start_flush(), abi::COMM_SELF))
    }

    fn Comm_attach_buffer<C>(comm: Comm, memory: Memory, size: C) {
        comm.peek()?.send_buffer.attach(memory, size.into())
    }

    fn Comm_detach_buffer<C>(comm: Comm, address: Out<usize>, size: Out<C>) {
        comm.get()?.send_buffer.detach("MPI_Comm_detach_buffer", address, size)
    }

    fn Comm_flush_buffer(comm: Comm) {
        comm.get()?.send_buffer.flush("MPI_Comm_flush_buffer")
    }

    fn Comm_iflush_buffer(comm: Comm, request: Out<Request>) {
        request.checked()?.set(Request::started(comm.peek()?.send_buffer.start_flush(), comm))
    }
);
