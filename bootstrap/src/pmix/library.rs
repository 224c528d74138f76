//! The site's `libpmix`, opened at run time. These calls and layouts are the same in versions 2 to 6.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{fs, mem};

use libloading::Library;

use crate::{Error, Result};

const SONAME: &str = "libpmix.so.2";
/// The launcher is the parent, or is behind a wrapper or two.
const GENERATIONS: usize = 8;

pub const WILDCARD: u32 = u32::MAX - 1;
pub const GLOBAL: u8 = 3;
pub const BOOL: u16 = 1;
pub const UINT32: u16 = 14;
pub const BYTE_OBJECT: u16 = 27;
/// `PMIX_ERR_LOST_CONNECTION`, and its number before version 4.
pub const LOST_CONNECTION: [c_int; 2] = [-61, -101];

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Process {
    pub namespace: [u8; 256],
    pub rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub number: u32,
    pub bytes: Bytes,
    _largest: [u64; 3],
}

/// `pmix_byte_object_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    pub start: *const u8,
    pub len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    /// The directive `key`, switched on.
    pub fn enabled(key: &CStr) -> Self {
        let mut info = Self { key: [0; _], flags: 0, value: Value { kind: BOOL, data: Data { flag: true } } };
        info.key[..key.count_bytes()].copy_from_slice(key.to_bytes());
        info
    }
}

pub type Opaque = *mut c_void;
/// `pmix_event_notification_cbfunc_fn_t`.
pub type Handled = unsafe extern "C" fn(c_int, Opaque, usize, Opaque, Opaque, Opaque);
/// `pmix_notification_fn_t`.
type Handler = extern "C" fn(usize, c_int, Opaque, Opaque, usize, Opaque, usize, Option<Handled>, Opaque);

/// The `PMIx_*` functions. The library is never closed.
#[derive(Clone, Copy)]
pub struct Api {
    pub init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    pub put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    pub commit: unsafe extern "C" fn() -> c_int,
    pub fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    pub get:
        unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    pub finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    pub register:
        unsafe extern "C" fn(*const c_int, usize, *const Info, usize, Handler, Opaque, Opaque) -> c_int,
    pub error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    /// Opens the launcher's own copy, which may be off the loader's path, or else the system's.
    pub fn open() -> Result<Self> {
        let launchers = launchers_library().and_then(|path| Self::load(&path).ok());
        launchers
            .map_or_else(|| Self::load(SONAME), Ok)
            .map_err(|error| Error::PmixLibrary { library: SONAME, source: error.into() })
    }

    fn load(path: &str) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: libpmix has no initialisers with preconditions. Each field has the type that `pmix.h`
        // gives its function, and the library is leaked, so the pointers stay valid.
        unsafe {
            let library = mem::ManuallyDrop::new(Library::new(path)?);
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                abort: *library.get(b"PMIx_Abort")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                register: *library.get(b"PMIx_Register_event_handler")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }
}

/// The `libpmix` that the nearest ancestor has mapped.
fn launchers_library() -> Option<String> {
    let parent = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    std::iter::successors(Some("self".to_owned()), parent).take(GENERATIONS).find_map(|pid| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let mapping = maps.lines().find(|line| line.contains("/libpmix.so"))?;
        Some(mapping[mapping.find('/')?..].to_owned())
    })
}
