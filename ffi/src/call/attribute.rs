//! The attribute calls of communicators, datatypes and windows.

use std::sync::Arc;

use crate::entry::calls;
use crate::object::attribute::{Attributed, Key};
use crate::prelude::*;

fn object<H: Handle>(handle: H) -> Result<Arc<H::Object>> {
    // Shared, because a callback may free the handle.
    Ok(handle.get()?.share())
}

fn create_key<H: Handle>(copy: usize, delete: usize, number: Out<c_int>, state: usize) -> Result {
    number.checked()?.set(Key::create::<H>(copy, delete, state))
}

fn free_key<H: Handle>(number: Out<c_int>) -> Result {
    Key::find::<H>(number.get()?)?.free();
    number.set(abi::KEYVAL_INVALID)
}

fn set<H: Handle<Object: Attributed>>(owner: H, number: c_int, value: usize) -> Result {
    let (object, key) = (object(owner)?, Key::find::<H>(number)?);
    object.attributes().delete(owner, &key)?;
    object.attributes().store(key, value);
    Ok(())
}

fn get<H: Handle<Object: Attributed>>(
    owner: H,
    number: c_int,
    value: Out<usize>,
    found: Out<c_int>,
) -> Result {
    let object = owner.get()?;
    let stored = match object.predefined_attribute(number) {
        None => object.attributes().get(&*Key::find::<H>(number)?),
        predefined => predefined,
    };
    found.set(stored.is_some().into())?;
    stored.map_or(Ok(()), |stored| value.set(stored))
}

fn delete<H: Handle<Object: Attributed>>(owner: H, number: c_int) -> Result {
    object(owner)?.attributes().delete(owner, &*Key::find::<H>(number)?)
}

/// Exports the attribute calls for one kind of handle.
macro_rules! attribute_calls {
    ($kind:ty: $create_key:ident, $free_key:ident, $set:ident, $get:ident, $delete:ident) => {
        calls!(
            fn $create_key(copy: usize, delete: usize, key: Out<c_int>, state: usize) {
                create_key::<$kind>(copy, delete, key, state)
            }

            fn $free_key(key: Out<c_int>) {
                free_key::<$kind>(key)
            }

            fn $set(owner: $kind, key: c_int, value: usize) {
                set(owner, key, value)
            }

            fn $get(owner: $kind, key: c_int, value: Out<usize>, found: Out<c_int>) {
                get(owner, key, value, found)
            }

            fn $delete(owner: $kind, key: c_int) {
                delete(owner, key)
            }
        );
    };
}

attribute_calls!(Comm: Comm_create_keyval, Comm_free_keyval, Comm_set_attr, Comm_get_attr, Comm_delete_attr);
attribute_calls!(Comm: Keyval_create, Keyval_free, Attr_put, Attr_get, Attr_delete);
attribute_calls!(Datatype: Type_create_keyval, Type_free_keyval, Type_set_attr, Type_get_attr, Type_delete_attr);
attribute_calls!(Win: Win_create_keyval, Win_free_keyval, Win_set_attr, Win_get_attr, Win_delete_attr);
