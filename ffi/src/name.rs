//! The names of communicators and datatypes.

use std::sync::Mutex;

use crate::prelude::*;

/// What the program has called one object.
#[derive(Default)]
pub struct Name(Mutex<Option<Vec<u8>>>);

impl Name {
    /// Gives the name as it is kept: the standard drops spaces at its end.
    fn set<'call>(&self, name: Text) -> Result<&'call [u8]> {
        let name = name.bytes()?.trim_ascii_end();
        *lock(&self.0) = Some(name.to_vec());
        Ok(name)
    }
}

/// A null or predefined handle is called after its constant until the program names it.
fn get<H: Handle>(owner: H, field: fn(&H::Object) -> &Name, name: TextOut, len: Out<c_int>) -> Result {
    let given = if owner == H::NULL { None } else { lock(&field(owner.peek()?).0).clone() };
    let text = given.unwrap_or_else(|| owner.constant_name().unwrap_or_default().into());
    len.set(name.set(text, abi::MAX_OBJECT_NAME)?)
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

    fn Type_set_name(datatype: Datatype, name: Text) {
        datatype.peek()?.name.set(name).map(drop)
    }

    fn Type_get_name(datatype: Datatype, name: TextOut, len: Out<c_int>) {
        get(datatype, |datatype| &datatype.name, name, len)
    }
);
