//! Helpers for C libraries that are opened at run time.

use std::ffi::{CStr, c_char};

/// A C library's string.
///
/// # Safety
/// `string` is null or ends in NUL.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into() }
}

/// A C structure with every field zero, but for those given.
macro_rules! zeroed {
    ($kind:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        // SAFETY: the bindings' structures hold only numbers and raw pointers.
        #[allow(unused_unsafe)]
        let zero: $kind = unsafe { std::mem::zeroed() };
        $kind { $($field $(: $value)?,)* ..zero }
    }};
}
pub(crate) use zeroed;

/// Declares `Library`: the functions of a C library that is opened at run time and never closed.
macro_rules! library {
    ($($function:ident: $kind:ty;)*) => {
        pub struct Library {
            $(pub $function: $kind,)*
        }

        impl Library {
            /// The first call opens the library. Later ones give the same result.
            ///
            /// # Safety
            /// `file` is the library that the bindings describe.
            pub unsafe fn load(file: &str) -> $crate::rdma::Result<&'static Self> {
                static LOADED: std::sync::OnceLock<Result<Library, libloading::Error>> = std::sync::OnceLock::new();
                let loaded = LOADED.get_or_init(|| {
                    // SAFETY: the caller's promise. The functions stay valid, since the library stays open.
                    unsafe {
                        let library = std::mem::ManuallyDrop::new(libloading::Library::new(file)?);
                        Ok(Self { $($function: *library.get(stringify!($function).as_bytes())?,)* })
                    }
                });
                loaded.as_ref().map_err($crate::rdma::DeviceError::Load)
            }
        }
    };
}
pub(crate) use library;
