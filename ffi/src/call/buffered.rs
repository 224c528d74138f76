//! Buffered sends.

use raw::RequestId;

use crate::entry::calls;
use crate::object::buffered::BufferSlot;
use crate::object::comm::CommObject;
use crate::prelude::*;

static OF_PROCESS: BufferSlot = BufferSlot::empty();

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
