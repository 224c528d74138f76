//! Probes, and the receives of matched messages.

use crate::entry::calls;
use crate::object::message::MessageObject;
use crate::prelude::*;
use crate::process::runtime;

impl Out<Message> {
    fn set_matched(
        self,
        (matched, found): (raw::Claimed, raw::Status),
        comm: Comm,
        status: Out<Status>,
    ) -> Result {
        status.store(found);
        self.set(matched.map_or(abi::MESSAGE_NO_PROC, |_| Message::register(MessageObject { matched, comm })))
    }

    /// Starts to receive the message, and gives its communicator too.
    fn start(self, into: Result<raw::Buffer>) -> Result<(raw::RequestId, Comm)> {
        let message = self.get()?;
        let &MessageObject { matched, comm } = message.peek()?;
        let into = into.map_err(|failure| failure.on(comm))?;
        if matched.is_some() {
            message.unregister()?;
        }
        self.set(abi::MESSAGE_NULL)?;
        Ok((runtime().start_receive_claimed(matched, into), comm))
    }
}

calls!(
    fn Probe(from: c_int, tag: c_int, comm: Comm, status: Out<Status>) {
        status.store(comm.get()?.raw.probe(from, tag)?);
        Ok(())
    }

    fn Iprobe(from: c_int, tag: c_int, comm: Comm, flag: Out<c_int>, status: Out<Status>) {
        let found = comm.get()?.raw.try_probe(from, tag)?;
        flag.set(found.map(|found| status.store(found)).is_some().into())
    }

    fn Mprobe(from: c_int, tag: c_int, comm: Comm, message: Out<Message>, status: Out<Status>) {
        message.checked()?.set_matched(comm.get()?.raw.claim(from, tag)?, comm, status)
    }

    fn Improbe(
        from: c_int,
        tag: c_int,
        comm: Comm,
        flag: Out<c_int>,
        message: Out<Message>,
        status: Out<Status>,
    ) {
        let flag = flag.checked()?;
        message.set(abi::MESSAGE_NULL)?;
        let found = comm.get()?.raw.try_claim(from, tag)?;
        flag.set(found.is_some().into())?;
        found.map_or(Ok(()), |found| message.set_matched(found, comm, status))
    }

    fn Mrecv<C>(into: Memory, count: C, datatype: Datatype, message: Out<Message>, status: Out<Status>) {
        let (id, comm) = message.start(into.buffer(count, datatype))?;
        let outcome = runtime().wait("MPI_Mrecv", id);
        // The program may have freed the communicator since the probe.
        status.report(outcome).map_err(|failure| failure.on(Comm::from_low_half(comm.low_half())))
    }

    fn Imrecv<C>(into: Memory, count: C, datatype: Datatype, message: Out<Message>, request: Out<Request>) {
        let request = request.checked()?;
        let (id, comm) = message.start(into.buffer(count, datatype))?;
        request.set(Request::started(id, comm))
    }
);
