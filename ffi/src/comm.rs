//! What a communicator's handle stands for, and the calls that need nothing more.

use raw::Communicator;

use crate::attribute::{Attributes, Labelled, Name};
use crate::buffered::BufferSlot;
use crate::errhandler::HandlerSlot;
use crate::prelude::*;

pub struct CommObject {
    pub raw: Communicator,
    pub handler: HandlerSlot,
    pub attributes: Attributes,
    pub send_buffer: BufferSlot,
    name: Name,
}

impl CommObject {
    pub fn new(raw: Communicator) -> Self {
        Self {
            raw,
            handler: HandlerSlot::default(),
            attributes: Attributes::default(),
            send_buffer: BufferSlot::default(),
            name: Name::default(),
        }
    }
}

impl Object for CommObject {}

impl Labelled for CommObject {
    fn labels(&self) -> (&Name, &Attributes) {
        (&self.name, &self.attributes)
    }
}

impl Comm {
    /// Registers a communicator that was made from this one. It inherits the error handler.
    pub fn child(self, raw: Communicator) -> Result<Self> {
        let child = CommObject::new(raw);
        child.handler.inherit(&self.get()?.handler);
        Ok(Self::register(child))
    }

    /// Registers a duplicate of this communicator, which gets the attributes too.
    pub fn duplicate(self, raw: Communicator) -> Result<Self> {
        let duplicate = self.child(raw)?;
        let copied = self.get()?.share().attributes.copy_to(self, &duplicate.get()?.attributes);
        // The copy callback's failure is the one to report.
        copied.inspect_err(|_| drop(duplicate.free())).map(|()| duplicate)
    }

    fn free(self) -> Result {
        let object = self.get()?.share();
        ensure!(!self.is_predefined(), ERR_COMM, "{self} is predefined and cannot be freed");
        object.attributes.delete_all(self)?;
        object.handler.retire(self);
        self.unregister().map(drop)
    }
}

calls!(
    fn Comm_rank(comm: Comm, rank: Out<c_int>) {
        rank.set(comm.peek()?.raw.rank() as c_int)
    }

    fn Comm_size(comm: Comm, size: Out<c_int>) {
        size.set(comm.peek()?.raw.size() as c_int)
    }

    fn Comm_free(comm: Out<Comm>) {
        let handle = comm.get()?;
        handle.free().map_err(|failure| failure.on(handle))?;
        comm.set(abi::COMM_NULL)
    }

    fn Comm_get_parent(parent: Out<Comm>) {
        parent.set(abi::COMM_NULL)
    }

    /// The standard lets hints be ignored, and none would change what mpi-lite does.
    fn Comm_set_info(comm: Comm, hints: Info) {
        comm.peek()?;
        hints.hints().map(drop)
    }

    fn Comm_get_info(comm: Comm, hints: Out<Info>) {
        comm.peek()?;
        let mut in_use = raw::Info::default();
        in_use.set("mpi_memory_alloc_kinds", crate::info::MEMORY_KINDS);
        hints.set(Info::new(in_use))
    }
);
