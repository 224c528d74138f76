//! Sizes, bounds and addresses, and the length of a message in terms of a datatype.

use raw::Primitive;

use crate::entry::{anytime_calls, calls, export};
use crate::prelude::*;

/// Exports the forms of a call that gives a lower bound and an extent. `MPI_Aint` is as wide as `MPI_Count`.
macro_rules! bounds_calls {
    ($lower_bound:ident, $extent:ident: $($call:ident),*) => {
        calls!($(
            fn $call(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) {
                lower_bound.set(datatype.raw()?.$lower_bound() as Count)?;
                extent.set(datatype.raw()?.$extent() as Count)
            }
        )*);
    };
}

bounds_calls!(lower_bound, extent: Type_get_extent, Type_get_extent_c, Type_get_extent_x);
bounds_calls!(true_lower_bound, true_extent: Type_get_true_extent, Type_get_true_extent_c, Type_get_true_extent_x);

fn set_elements(status: Out<Status>, datatype: Datatype, elements: Count) -> Result {
    let bytes = datatype.raw()?.size_of_elements(length(elements)?);
    status.required()?.bytes =
        bytes.ok_or_else(|| failure!(ERR_COUNT, "no message of {datatype} has {elements} elements"))?;
    Ok(())
}

export!("Aint_add", extern "C" fn(base: Aint, displacement: Aint) -> Aint { base.wrapping_add(displacement) });
export!("Aint_diff", extern "C" fn(left: Aint, right: Aint) -> Aint { left.wrapping_sub(right) });

anytime_calls!(
    fn Get_address(location: Memory, address: Out<Aint>) {
        address.set(location.address() as Aint)
    }

    fn Address(location: Memory, address: Out<Aint>) {
        address.set(location.address() as Aint)
    }
);

calls!(
    fn Type_size<C>(datatype: Datatype, size: Out<C>) {
        size.set_or_undefined(Some(datatype.raw()?.size()))
    }

    fn Type_size_x(datatype: Datatype, size: Out<Count>) {
        size.set(datatype.raw()?.size() as Count)
    }

    fn Type_extent(datatype: Datatype, extent: Out<Aint>) {
        extent.set(datatype.raw()?.extent() as Aint)
    }

    fn Type_lb(datatype: Datatype, bound: Out<Aint>) {
        bound.set(datatype.raw()?.lower_bound() as Aint)
    }

    fn Type_ub(datatype: Datatype, bound: Out<Aint>) {
        let raw = datatype.raw()?;
        bound.set((raw.lower_bound() + raw.extent()) as Aint)
    }

    fn Get_count<C>(status: Array<Status>, datatype: Datatype, count: Out<C>) {
        count.set_or_undefined(datatype.raw()?.count_in(status.required()?.bytes))
    }

    fn Get_elements<C>(status: Array<Status>, datatype: Datatype, count: Out<C>) {
        count.set_or_undefined(datatype.raw()?.elements_in(status.required()?.bytes))
    }

    fn Get_elements_x(status: Array<Status>, datatype: Datatype, count: Out<Count>) {
        count.set_or_undefined(datatype.raw()?.elements_in(status.required()?.bytes))
    }

    fn Status_set_elements<C>(status: Out<Status>, datatype: Datatype, count: C) {
        set_elements(status, datatype, count.into())
    }

    fn Status_set_elements_x(status: Out<Status>, datatype: Datatype, count: Count) {
        set_elements(status, datatype, count)
    }

    fn Type_match_size(class: c_int, size: c_int, datatype: Out<Datatype>) {
        use Primitive::*;
        let candidates: &[Primitive] = match class {
            abi::TYPECLASS_INTEGER => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            abi::TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
            abi::TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
            _ => return Err(failure!(ERR_ARG, "{class} is not a type class")),
        };
        let found = candidates.iter().find(|primitive| primitive.size() as c_int == size);
        let found = found.ok_or_else(|| failure!(ERR_ARG, "no type of class {class} has {size} bytes"))?;
        datatype.set(Datatype(found.handle()))
    }

    /// Only the named pairs exist; the standard allows a null handle for the rest.
    fn Type_get_value_index(value: Datatype, index: Datatype, pair: Out<Datatype>) {
        let wanted = value.raw()?.primitive().zip(index.raw()?.primitive());
        let found = Primitive::ALL.iter().find(|primitive| wanted.is_some() && primitive.pair() == wanted);
        pair.set(found.map_or(abi::DATATYPE_NULL, |found| Datatype(found.handle())))
    }
);
