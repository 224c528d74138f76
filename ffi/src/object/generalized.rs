//! The program's callbacks for a generalized request.

use crate::failure::callback_result;
use crate::prelude::*;

pub type Query = unsafe extern "C-unwind" fn(usize, *mut Status) -> c_int;
pub type Free = unsafe extern "C-unwind" fn(usize) -> c_int;
pub type Cancel = unsafe extern "C-unwind" fn(usize, c_int) -> c_int;

pub struct Callbacks {
    pub query: Option<Query>,
    pub free: Option<Free>,
    pub cancel: Option<Cancel>,
    pub state: usize,
}

impl Callbacks {
    /// Asks the program for the status.
    pub fn query(&self, status: Option<&mut Status>) -> Result {
        let mut filled = Status::EMPTY;
        // SAFETY: the program registered the callback for these parameters.
        let code = self.query.map_or(abi::SUCCESS, |query| unsafe { query(self.state, &mut filled) });
        if let Some(status) = status {
            filled.error = status.error;
            *status = filled;
        }
        callback_result(code, "query")
    }

    pub fn cancel(&self, is_complete: bool) -> Result {
        // SAFETY: the program registered the callback for these parameters.
        let code =
            self.cancel.map_or(abi::SUCCESS, |cancel| unsafe { cancel(self.state, is_complete.into()) });
        callback_result(code, "cancel")
    }

    /// Lets the program release its state.
    pub fn free(&self) -> Result {
        // SAFETY: the program registered the callback for this parameter.
        let code = self.free.map_or(abi::SUCCESS, |free| unsafe { free(self.state) });
        callback_result(code, "free")
    }
}
