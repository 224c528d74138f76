//! Handles as integers. A predefined handle is its own integer.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::entry::export;
use crate::prelude::*;
use crate::table::PREDEFINED;

/// The ABI keeps lower integers for predefined handles.
const FIRST_FREE: usize = 4096;

/// The ordinary requests that were turned into integers, which hold only the low half.
static BY_INTEGER: Mutex<BTreeMap<c_int, Request>> = Mutex::new(BTreeMap::new());

fn to_integer<H: Handle>(handle: H) -> c_int {
    let bits = handle.bits();
    (if handle.is_predefined() { bits } else { FIRST_FREE - PREDEFINED + H::table().index_of(bits) }) as c_int
}

/// An integer that stands for nothing gives a handle that is invalid too.
fn from_integer<H: Handle>(integer: c_int) -> H {
    let bits = integer as u32 as usize;
    let registered = |offset| H::table().handle_at(PREDEFINED + offset).unwrap_or_default();
    H::from_bits(bits.checked_sub(FIRST_FREE).map_or(bits, registered))
}

fn request_to_integer(request: Request) -> c_int {
    if request.ordinary().is_none() {
        return to_integer(request);
    }
    lock(&BY_INTEGER).insert(request.0 as c_int, request);
    request.0 as c_int
}

fn request_from_integer(integer: c_int) -> Request {
    lock(&BY_INTEGER).get(&integer).copied().unwrap_or_else(|| from_integer(integer))
}

macro_rules! conversions {
    ($($kind:ty: $to:ident = $to_integer:expr, $from:ident = $from_integer:expr;)*) => {$(
        export!(stringify!($to), extern "C" fn(handle: $kind) -> c_int { $to_integer(handle) });
        export!(stringify!($from), extern "C" fn(integer: c_int) -> $kind { $from_integer(integer) });
    )*};
}

/// For the kinds outside the subset, of which only the null handle exists.
fn narrow(handle: isize) -> c_int {
    handle as c_int
}

fn widen(integer: c_int) -> isize {
    integer as isize
}

conversions! {
    Comm: Comm_toint = to_integer, Comm_fromint = from_integer;
    Datatype: Type_toint = to_integer, Type_fromint = from_integer;
    Errhandler: Errhandler_toint = to_integer, Errhandler_fromint = from_integer;
    Group: Group_toint = to_integer, Group_fromint = from_integer;
    Info: Info_toint = to_integer, Info_fromint = from_integer;
    Message: Message_toint = to_integer, Message_fromint = from_integer;
    Op: Op_toint = to_integer, Op_fromint = from_integer;
    Request: Request_toint = request_to_integer, Request_fromint = request_from_integer;
    Win: Win_toint = to_integer, Win_fromint = from_integer;
    isize: File_toint = narrow, File_fromint = widen;
    isize: Session_toint = narrow, Session_fromint = widen;
}
