//! Reduction operations.

use std::ffi::c_void;

use super::datatype::Lease;
use crate::handle::handle_kind;
use crate::prelude::*;
use crate::unwind::abort_on_exception;

pub type UserFunction<C> = unsafe extern "C-unwind" fn(*const c_void, *mut c_void, *mut C, *mut Datatype);

#[derive(Clone, Copy)]
pub enum Function {
    Plain(UserFunction<c_int>),
    Large(UserFunction<Count>),
}

/// An operation that the program made. The predefined ones need no object.
pub struct OpObject {
    function: Function,
    pub commutes: bool,
}

handle_kind!(Op: OpObject, OP_NULL, "operation", ERR_OP);

impl Object for OpObject {}

/// Who takes part in a reduction.
#[derive(Clone, Copy)]
pub enum Scope {
    /// This rank alone, so an exception from the function can go to the caller.
    Local,
    /// Other ranks too. Unwinding would leave them waiting, and free memory that messages still use.
    Collective,
}

const THROWN_IN_COLLECTIVE: &str = "a function given to MPI_Op_create threw an exception during a collective call, \
    which one rank cannot abandon. Catch the exception inside the function";

impl Op {
    pub fn new(function: Function, commutes: bool) -> Self {
        Self::register(OpObject { function, commutes })
    }

    /// This operation on `datatype`. It stays usable after either handle is freed.
    #[inline(always)]
    pub fn reduction(self, datatype: Datatype, scope: Scope) -> Result<raw::Reduction> {
        let raw = datatype.committed()?;
        let op = match raw::Operator::from_handle(self.0) {
            Some(operator) => operator.into(),
            None => self.peek()?.bind(Lease::new(datatype)?, raw.extent(), scope),
        };
        Ok(raw::Reduction::new(&op, raw)?)
    }
}

impl OpObject {
    /// The function is told the datatype's handle, which the core does not know.
    fn bind(&self, datatype: Lease, extent: isize, scope: Scope) -> raw::Op {
        let function = self.function;
        let apply = move |left: *const u8, right: *mut u8, count: usize| {
            let most = if let Function::Plain(_) = function { c_int::MAX as usize } else { usize::MAX };
            for done in (0..count).step_by(most) {
                let (len, skipped) = (most.min(count - done), extent.wrapping_mul(done as isize));
                let (left, right) =
                    (left.wrapping_offset(skipped).cast(), right.wrapping_offset(skipped).cast());
                // SAFETY: the program gave this function for such operands, and both have `len` more items.
                unsafe {
                    match function {
                        Function::Plain(call) => {
                            call(left, right, &mut (len as c_int), &mut datatype.handle())
                        }
                        Function::Large(call) => {
                            call(left, right, &mut (len as Count), &mut datatype.handle())
                        }
                    }
                }
            }
        };
        raw::Op::user(self.commutes, move |left, right, count| match scope {
            Scope::Local => apply(left, right, count),
            Scope::Collective => abort_on_exception(THROWN_IN_COLLECTIVE, || apply(left, right, count)),
        })
    }
}
