//! Sends and receives.

use raw::SendMode;

use crate::entry::calls;
use crate::prelude::*;

/// Exports the blocking, non-blocking and persistent forms of one send mode.
macro_rules! sends {
    ($mode:expr => $blocking:ident, $immediate:ident, $persistent:ident) => {
        calls!(
            fn $blocking<C>(data: Memory, count: C, datatype: Datatype, to: c_int, tag: c_int, comm: Comm) {
                Ok(comm.get()?.raw.send(data.buffer(count, datatype)?, to, tag, $mode)?)
            } fast_path {
                ($mode == SendMode::Standard).then_some(())?;
                comm.lasting()?.raw.send_plain(data.plain(count, datatype)?, to, tag).map(Ok)
            }

            fn $immediate<C>(
                data: Memory,
                count: C,
                datatype: Datatype,
                to: c_int,
                tag: c_int,
                comm: Comm,
                request: Out<Request>,
            ) {
                let request = request.checked()?;
                let id = comm.peek()?.raw.start_send(data.buffer(count, datatype)?, to, tag, $mode)?;
                request.set(Request::started(id, comm))
            } fast_path {
                let request = request.optional().filter(|_| $mode == SendMode::Standard)?;
                let id = comm.known()?.raw.start_send_plain(data.plain(count, datatype)?, to, tag)?;
                *request = Request::started(id, comm);
                Some(Ok(()))
            }

            fn $persistent<C>(
                data: Memory,
                count: C,
                datatype: Datatype,
                to: c_int,
                tag: c_int,
                comm: Comm,
                request: Out<Request>,
            ) {
                comm.peek()?.raw.check_send(to, tag)?;
                request.checked()?.set(Request::persistent(comm, data.buffer(count, datatype)?, move |comm, data| {
                    Ok(comm.raw.start_send(data, to, tag, $mode)?)
                })?)
            }
        );
    };
}

sends!(SendMode::Standard => Send, Isend, Send_init);
sends!(SendMode::Synchronous => Ssend, Issend, Ssend_init);
// Knowing that the receive is posted would save nothing.
sends!(SendMode::Standard => Rsend, Irsend, Rsend_init);

calls!(
    fn Recv<C>(
        into: Memory,
        count: C,
        datatype: Datatype,
        from: c_int,
        tag: c_int,
        comm: Comm,
        status: Out<Status>,
    ) {
        status.report(comm.get()?.raw.receive(into.buffer(count, datatype)?, from, tag)?)
    } fast_path {
        let (comm, into) = (comm.lasting()?, into.plain(count, datatype)?);
        comm.raw.receive_plain(into, from, tag, #[inline(always)] |outcome| status.report(outcome))
    }

    fn Irecv<C>(
        into: Memory,
        count: C,
        datatype: Datatype,
        from: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        let request = request.checked()?;
        let id = comm.peek()?.raw.start_receive(into.buffer(count, datatype)?, from, tag)?;
        request.set(Request::started(id, comm))
    } fast_path {
        let request = request.optional()?;
        let id = comm.known()?.raw.start_receive_plain(into.plain(count, datatype)?, from, tag)?;
        *request = Request::started(id, comm);
        Some(Ok(()))
    }

    fn Recv_init<C>(
        into: Memory,
        count: C,
        datatype: Datatype,
        from: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        comm.peek()?.raw.check_receive(from, tag)?;
        request.checked()?.set(Request::persistent(comm, into.buffer(count, datatype)?, move |comm, into| {
            Ok(comm.raw.start_receive(into, from, tag)?)
        })?)
    }

    fn Sendrecv<C>(
        data: Memory,
        send_count: C,
        send_type: Datatype,
        to: c_int,
        send_tag: c_int,
        into: Memory,
        count: C,
        datatype: Datatype,
        from: c_int,
        tag: c_int,
        comm: Comm,
        status: Out<Status>,
    ) {
        let (data, into) = (data.buffer(send_count, send_type)?, into.buffer(count, datatype)?);
        status.report(comm.get()?.raw.send_receive(data, to, send_tag, into, from, tag)?)
    }

    fn Isendrecv<C>(
        data: Memory,
        send_count: C,
        send_type: Datatype,
        to: c_int,
        send_tag: c_int,
        into: Memory,
        count: C,
        datatype: Datatype,
        from: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        let request = request.checked()?;
        let (data, into) = (data.buffer(send_count, send_type)?, into.buffer(count, datatype)?);
        let id = comm.peek()?.raw.start_send_receive(data, to, send_tag, into, from, tag)?;
        request.set(Request::started(id, comm))
    }

    fn Sendrecv_replace<C>(
        data: Memory,
        count: C,
        datatype: Datatype,
        to: c_int,
        send_tag: c_int,
        from: c_int,
        tag: c_int,
        comm: Comm,
        status: Out<Status>,
    ) {
        status.report(comm.get()?.raw.replace(data.buffer(count, datatype)?, to, send_tag, from, tag)?)
    }

    fn Isendrecv_replace<C>(
        data: Memory,
        count: C,
        datatype: Datatype,
        to: c_int,
        send_tag: c_int,
        from: c_int,
        tag: c_int,
        comm: Comm,
        request: Out<Request>,
    ) {
        let request = request.checked()?;
        let id = comm.peek()?.raw.start_replace(data.buffer(count, datatype)?, to, send_tag, from, tag)?;
        request.set(Request::started(id, comm))
    }
);
