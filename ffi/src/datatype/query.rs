//! Sizes, bounds and addresses, and the length of a message in terms of a datatype.

use raw::Primitive;

use crate::prelude::*;

fn get_extent(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) -> Result {
    lower_bound.set(datatype.raw()?.lower_bound() as Count)?;
    extent.set(datatype.raw()?.extent() as Count)
}

fn get_true_extent(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) -> Result {
    lower_bound.set(datatype.raw()?.true_lower_bound() as Count)?;
    extent.set(datatype.raw()?.true_extent() as Count)
}

/// Reads through a constant pointer, so it makes no mutable reference.
fn bytes(status: Array<Status>) -> Result<usize> {
    let status = status.slice(1).map_err(|_| failure!(ERR_ARG, "the status is null or MPI_STATUS_IGNORE"))?;
    Ok(status[0].bytes)
}

fn set_elements(status: Out<Status>, datatype: Datatype, elements: Count) -> Result {
    let bytes = datatype.raw()?.size_of_elements(length(elements)?);
    status.required()?.bytes =
        bytes.ok_or_else(|| failure!(ERR_COUNT, "no message of {datatype} has {elements} elements"))?;
    Ok(())
}

export!("Aint_add", fn(base: Aint, displacement: Aint) -> Aint { base.wrapping_add(displacement) });
export!("Aint_diff", fn(left: Aint, right: Aint) -> Aint { left.wrapping_sub(right) });

anytime_calls!(
    fn Get_address(location: Memory, address: Out<Aint>) {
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

    fn Type_get_extent(datatype: Datatype, lower_bound: Out<Aint>, extent: Out<Aint>) {
        get_extent(datatype, lower_bound, extent)
    }

    fn Type_get_extent_c(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) {
        get_extent(datatype, lower_bound, extent)
    }

    fn Type_get_extent_x(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) {
        get_extent(datatype, lower_bound, extent)
    }

    fn Type_get_true_extent(datatype: Datatype, lower_bound: Out<Aint>, extent: Out<Aint>) {
        get_true_extent(datatype, lower_bound, extent)
    }

    fn Type_get_true_extent_c(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) {
        get_true_extent(datatype, lower_bound, extent)
    }

    fn Type_get_true_extent_x(datatype: Datatype, lower_bound: Out<Count>, extent: Out<Count>) {
        get_true_extent(datatype, lower_bound, extent)
    }

    fn Get_count<C>(status: Array<Status>, datatype: Datatype, count: Out<C>) {
        count.set_or_undefined(datatype.raw()?.count_in(bytes(status)?))
    }

    fn Get_elements<C>(status: Array<Status>, datatype: Datatype, count: Out<C>) {
        count.set_or_undefined(datatype.raw()?.elements_in(bytes(status)?))
    }

    fn Get_elements_x(status: Array<Status>, datatype: Datatype, count: Out<Count>) {
        count.set_or_undefined(datatype.raw()?.elements_in(bytes(status)?))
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
