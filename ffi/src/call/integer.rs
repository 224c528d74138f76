//! Handles as integers. A predefined handle is its own integer.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::entry::export;
use crate::prelude::*;
use crate::table::PREDEFINED;

/// The ABI keeps lower integers for predefined handles.
const FIRST_FREE: usize = 4096;

/// The high half of each ordinary request's handle, which does not fit in its integer, by the request's number.
/// Numbers are reused, so these suffice unless more requests than this exist at once.
static HIGH_HALVES: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; _];
/// The same for each further power of two.
static MORE_HIGH_HALVES: [OnceLock<Box<[AtomicU32]>>; 32] = [const { OnceLock::new() }; _];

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

/// The cell for a request's high half. Only `may_allocate` makes a new array, so that a stray integer takes no memory.
fn high_half(id: raw::RequestId, may_allocate: bool) -> Option<&'static AtomicU32> {
    let number = id.number() as usize;
    HIGH_HALVES.get(number).or_else(|| {
        let (more, len) = (&MORE_HIGH_HALVES[number.ilog2() as usize], 1 << number.ilog2());
        let make = || more.get_or_init(|| (0..len).map(|_| AtomicU32::new(0)).collect());
        Some(&more.get().or_else(|| may_allocate.then(make))?[number - len])
    })
}

fn request_to_integer(request: Request) -> c_int {
    let Some(cell) = request.ordinary().and_then(|id| high_half(id, true)) else {
        return to_integer(request);
    };
    // Threads share the number of every send that is complete at once, so a needless store would cost them.
    if cell.load(Relaxed) != (request.0 >> 32) as u32 {
        cell.store((request.0 >> 32) as u32, Relaxed);
    }
    request.0 as c_int
}

fn request_from_integer(integer: c_int) -> Request {
    let low = integer as u32 as usize;
    let cell = Request(low).ordinary().and_then(|id| high_half(id, false));
    cell.map_or_else(|| from_integer(integer), |high| Request((high.load(Relaxed) as usize) << 32 | low))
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
    File: File_toint = to_integer, File_fromint = from_integer;
    Group: Group_toint = to_integer, Group_fromint = from_integer;
    Info: Info_toint = to_integer, Info_fromint = from_integer;
    Message: Message_toint = to_integer, Message_fromint = from_integer;
    Op: Op_toint = to_integer, Op_fromint = from_integer;
    Request: Request_toint = request_to_integer, Request_fromint = request_from_integer;
    Win: Win_toint = to_integer, Win_fromint = from_integer;
    isize: Session_toint = narrow, Session_fromint = widen;
}
