//! What verbs and libfabric share: everything above a [`Wire`], which only moves buffers.
//!
//! Frames travel as records in packets (`packet`), under a credit window for each peer (`flow`).
//! A pair first agrees to use the fabric (`handshake`), in signed greetings (`contact`). Large
//! transfers go piece by piece between the users' own buffers (`bulk`). A silent peer is probed
//! (`liveness`), and waited for (`watch`) as its `beacon` suggests. `channel` makes a transport of these.

mod beacon;
mod bulk;
mod channel;
mod contact;
mod flow;
mod handshake;
mod liveness;
pub(crate) mod packet;
mod pool;
pub(crate) mod ports;
#[cfg(test)]
pub(crate) mod testing;
mod watch;
mod wire;

use std::ffi::{CStr, c_char};

pub(crate) use channel::{Channel, delegate_to_channel};
pub(crate) use pool::{Pool, Shape, Slot, lock_limit_advice, raise_lock_limit, with_pool};
pub(crate) use wire::*;

use crate::{Error, Job, Result};

/// An RDMA port or a libfabric domain, and what a rank makes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Such as `mlx5_0 port 1`.
    pub name: String,
    /// How it is used, or the reason why it is not.
    pub used: std::result::Result<String, String>,
}

/// The first candidate that opens, and a verdict on each. One may come already ruled out.
pub(crate) fn open_first<C, W: Wire>(
    candidates: impl IntoIterator<Item = (String, Result<C>)>,
    mut open: impl FnMut(C) -> Result<W>,
) -> (Option<W>, Vec<Device>) {
    let mut chosen = None;
    let judge = |(name, candidate): (String, Result<C>)| {
        let used = candidate.and_then(|candidate| match chosen {
            Some(_) => Err(Error("a rank uses one device, and another comes first".to_owned())),
            None => Ok(chosen.insert(open(candidate)?).description()),
        });
        Device { name, used: used.map_err(|error| error.0) }
    };
    let devices = candidates.into_iter().map(judge).collect();
    (chosen, devices)
}

/// Why none of `devices` is used. libfabric may offer dozens, so only the best few are named.
pub(crate) fn reasons(devices: &[Device]) -> Error {
    let reason = |device: &Device| Some(format!("{}: {}", device.name, device.used.as_ref().err()?));
    Error(devices.iter().filter_map(reason).take(4).collect::<Vec<_>>().join("; "))
}

/// A number that all ranks of the job agree on, and that no one else can guess.
pub(crate) fn secret_number(job: &Job, purpose: &[u8]) -> u64 {
    bytemuck::pod_read_unaligned(&job.secret.sign(purpose)[..8])
}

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
            /// The first call runs `prepare` and opens the library. Later ones give the same result.
            ///
            /// # Safety
            /// `file` is the library that the bindings describe.
            pub unsafe fn load(file: &str, prepare: impl FnOnce()) -> $crate::Result<&'static Self> {
                static LOADED: std::sync::OnceLock<Result<Library, libloading::Error>> = std::sync::OnceLock::new();
                let loaded = LOADED.get_or_init(|| {
                    prepare();
                    // SAFETY: the caller's promise. The functions stay valid, since the library stays open.
                    unsafe {
                        let library = std::mem::ManuallyDrop::new(libloading::Library::new(file)?);
                        Ok(Self { $($function: *library.get(stringify!($function).as_bytes())?,)* })
                    }
                });
                loaded.as_ref().map_err(|error| $crate::Error(format!("loading failed: {error}")))
            }
        }
    };
}
pub(crate) use library;
