//! The calls that name communicators, datatypes and windows.

use crate::entry::calls;
use crate::object::name::Name;
use crate::prelude::*;

/// A null or predefined handle is called after its constant until the program names it.
fn get<H: Handle>(owner: H, field: fn(&H::Object) -> &Name, name: TextOut, len: Out<c_int>) -> Result {
    let given = if owner == H::NULL { None } else { field(owner.peek()?).get() };
    let text = given.unwrap_or_else(|| usual_name(owner.constant_name().unwrap_or_default()).into());
    len.set(name.set(text, abi::MAX_OBJECT_NAME)?)
}

/// Two datatypes have two constants each. Other MPIs call them by the older one.
fn usual_name(constant: &str) -> &str {
    match constant {
        "MPI_LONG_LONG" => "MPI_LONG_LONG_INT",
        "MPI_C_FLOAT_COMPLEX" => "MPI_C_COMPLEX",
        _ => constant,
    }
}

calls!(
    fn Comm_set_name(comm: Comm, name: Text) {
        let comm = comm.peek()?;
        comm.raw.set_name(&String::from_utf8_lossy(comm.name.set(name)?));
        Ok(())
    }

    fn Comm_get_name(comm: Comm, name: TextOut, len: Out<c_int>) {
        get(comm, |comm| &comm.name, name, len)
    }

    fn Win_set_name(window: Win, name: Text) {
        let window = window.peek()?;
        window.raw.set_name(&String::from_utf8_lossy(window.name.set(name)?));
        Ok(())
    }

    fn Win_get_name(window: Win, name: TextOut, len: Out<c_int>) {
        get(window, |window| &window.name, name, len)
    }

    fn Type_set_name(datatype: Datatype, name: Text) {
        datatype.peek()?.name.set(name).map(drop)
    }

    fn Type_get_name(datatype: Datatype, name: TextOut, len: Out<c_int>) {
        get(datatype, |datatype| &datatype.name, name, len)
    }
);
