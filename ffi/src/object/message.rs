//! The messages that matched probes give.

use crate::handle::handle_kind;
use crate::prelude::*;

pub struct MessageObject {
    pub matched: raw::Claimed,
    pub comm: Comm,
}

handle_kind!(Message: MessageObject, MESSAGE_NULL, "message", ERR_ARG);

impl Object for MessageObject {
    fn predefined(handle: usize) -> Option<Self> {
        (handle == abi::MESSAGE_NO_PROC.0).then_some(Self { matched: None, comm: abi::COMM_SELF })
    }
}
