//! What a communicator's handle stands for, and the calls that need nothing more.

use raw::Communicator;

use crate::attribute::{Attributed, Attributes};
use crate::buffered::BufferSlot;
use crate::errhandler::HandlerSlot;
use crate::hints::Assertions;
use crate::name::Name;
use crate::prelude::*;
use crate::unwind::undo_on_failure;

pub struct CommObject {
    pub raw: Communicator,
    pub handler: HandlerSlot,
    pub attributes: Attributes,
    pub send_buffer: BufferSlot,
    pub assertions: Assertions,
    pub name: Name,
}

impl CommObject {
    pub fn new(raw: Communicator) -> Self {
        Self {
            raw,
            handler: HandlerSlot::default(),
            attributes: Attributes::default(),
            send_buffer: BufferSlot::default(),
            assertions: Assertions::default(),
            name: Name::default(),
        }
    }
}

impl Object for CommObject {}

impl AsRef<Communicator> for CommObject {
    fn as_ref(&self) -> &Communicator {
        &self.raw
    }
}

impl Attributed for CommObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Comm {
    /// Registers a communicator that was made from this one. It inherits the error handler.
    pub fn child(self, raw: Communicator) -> Result<Self> {
        let child = CommObject::new(raw);
        child.handler.inherit(&self.get()?.handler);
        Ok(Self::register(child))
    }

    /// Gives a new duplicate of this communicator its attributes, or else frees it.
    pub fn copy_attributes(self, duplicate: Self) -> Result {
        let object = duplicate.get()?.share();
        // The copy callback's failure is the one to report.
        let undo = || drop((object.attributes.discard_all(duplicate), duplicate.free()));
        undo_on_failure(|| self.get()?.share().attributes.copy_to(self, &object.attributes), undo)
    }

    fn free(self) -> Result {
        let object = self.get()?.share();
        self.refuse_predefined()?;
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
);
