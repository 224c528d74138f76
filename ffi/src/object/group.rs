//! What a group's handle stands for.

use crate::handle::handle_kind;
use crate::prelude::*;

handle_kind!(Group: raw::Group, GROUP_NULL, "group", ERR_GROUP);

impl Object for raw::Group {
    fn predefined(handle: usize) -> Option<Self> {
        (handle == abi::GROUP_EMPTY.0).then(Self::default)
    }
}

impl Group {
    /// A handle for `group`. The standard has one handle for all empty groups.
    pub fn new(group: raw::Group) -> Self {
        if group.size() == 0 { abi::GROUP_EMPTY } else { Self::register(group) }
    }
}
