//! The calls on reduction operations.

use crate::entry::calls;
use crate::object::datatype::check_address;
use crate::object::op::{Function, Scope, UserFunction};
use crate::prelude::*;

fn create(function: Option<Function>, commutes: c_int, op: Out<Op>) -> Result {
    let function = function.ok_or_else(|| failure!(ERR_ARG, "the operation's function is null"))?;
    op.checked()?.set(Op::new(function, commutes != 0))
}

calls!(
    fn Op_create(function: Option<UserFunction<c_int>>, commutes: c_int, op: Out<Op>) {
        create(function.map(Function::Plain), commutes, op)
    }

    fn Op_create_c(function: Option<UserFunction<Count>>, commutes: c_int, op: Out<Op>) {
        create(function.map(Function::Large), commutes, op)
    }

    fn Op_free(op: Out<Op>) {
        let handle = op.get()?;
        // A predefined operation has no object, and would pass for an invalid one.
        raw::Operator::from_handle(handle.0).map_or(Ok(()), |_| handle.refuse_predefined())?;
        handle.unregister()?;
        op.set(abi::OP_NULL)
    }

    fn Op_commutative(op: Op, commutes: Out<c_int>) {
        let predefined =
            raw::Operator::from_handle(op.0).map(|operator| Ok(raw::Op::from(operator).commutes()));
        commutes.set(predefined.unwrap_or_else(|| op.peek().map(|op| op.commutes))?.into())
    }

    fn Reduce_local<C>(left: Memory, right: Memory, count: C, datatype: Datatype, op: Op) {
        let (count, reduction) = (length(count)?, op.reduction(datatype, Scope::Local)?);
        check_address(left, count, reduction.datatype())?;
        check_address(right, count, reduction.datatype())?;
        let is_empty = reduction.datatype().span(count)?.is_empty();
        ensure!(left != right || is_empty, ERR_BUFFER, "both operands are at {:p}", left.address());
        // SAFETY: the caller passed `count` items at each address.
        unsafe { reduction.apply(left.address(), right.address(), count) };
        Ok(())
    }
);
