//! What a communicator's handle stands for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use raw::Communicator;

use super::assertions::Assertions;
use super::attribute::{Attributed, Attributes};
use super::buffered::BufferSlot;
use super::errhandler::HandlerSlot;
use super::name::Name;
use crate::handle::handle_kind;
use crate::prelude::*;
use crate::process;
use crate::unwind::undo_on_failure;

/// The handlers of freed communicators, whose requests may still fail, by index in the table.
static RETIRED: Mutex<BTreeMap<usize, HandlerSlot>> = Mutex::new(BTreeMap::new());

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
            send_buffer: BufferSlot::empty(),
            assertions: Assertions::default(),
            name: Name::default(),
        }
    }
}

handle_kind!(Comm: CommObject, COMM_NULL, "communicator", ERR_COMM);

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

    fn predefined_attribute(&self, key: c_int) -> Option<usize> {
        process::predefined_attribute(key).map(|cell| cell.as_ptr() as usize)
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

    pub fn free(self) -> Result {
        let object = self.get()?.share();
        self.refuse_predefined()?;
        object.attributes.delete_all(self)?;
        let kept = HandlerSlot::default();
        kept.inherit(&object.handler);
        lock(&RETIRED).insert(Self::table().index_of(self.0), kept);
        self.unregister().map(drop)
    }
}

/// If [`Comm::from_low_half`] gave `comm` for a freed communicator: the handler that was chosen for it, if any.
pub fn retired_handler(comm: Comm) -> Option<Option<Errhandler>> {
    let index = comm.is_predefined().then(|| Comm::table().index_of(comm.0))?;
    lock(&RETIRED).get(&index).map(HandlerSlot::chosen)
}
