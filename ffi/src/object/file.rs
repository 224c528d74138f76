//! What a file's handle stands for.

use std::sync::LazyLock;

use super::errhandler::HandlerSlot;
use crate::handle::handle_kind;
use crate::prelude::*;

/// That of `MPI_FILE_NULL`. It gets the errors that belong to no file, and new files inherit it.
pub static DEFAULT_HANDLER: LazyLock<HandlerSlot> = LazyLock::new(|| {
    let slot = HandlerSlot::default();
    slot.set::<File>(abi::ERRORS_RETURN).expect("the handler is predefined");
    slot
});

pub struct FileObject {
    pub raw: mpi_lite_io::raw::File,
    pub handler: HandlerSlot,
}

handle_kind!(File: FileObject, FILE_NULL, "file", ERR_FILE);

impl Object for FileObject {}

impl File {
    pub fn new(raw: mpi_lite_io::raw::File) -> Self {
        let handler = HandlerSlot::default();
        handler.inherit(&DEFAULT_HANDLER);
        Self::register(FileObject { raw, handler })
    }
}
