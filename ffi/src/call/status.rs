//! The calls that read and write one field of a status.

use crate::entry::calls;
use crate::prelude::*;

/// Exports the calls that read and write one field.
macro_rules! accessors {
    ($($field:ident: $get:ident, $set:ident;)*) => {$(
        calls!(
            fn $get(status: Array<Status>, value: Out<c_int>) {
                value.set(status.required()?.$field)
            }

            fn $set(status: Out<Status>, value: c_int) {
                status.required()?.$field = value;
                Ok(())
            }
        );
    )*};
}

accessors! {
    source: Status_get_source, Status_set_source;
    tag: Status_get_tag, Status_set_tag;
    error: Status_get_error, Status_set_error;
    cancelled: Test_cancelled, Status_set_cancelled;
}
