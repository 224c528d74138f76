//! Versions, the clock and the host: the calls that need no other rank.

use std::sync::LazyLock;
use std::time::Instant;

use mpi_lite_bootstrap::host_name;

use crate::entry::{anytime_calls, export};
use crate::object::info::Entries;
use crate::prelude::*;

/// A recent origin leaves a `double` its precision for nanoseconds.
static CLOCK_ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

export!("Wtime", extern "C" fn() -> f64 { CLOCK_ORIGIN.elapsed().as_secs_f64() });

export!("Wtick", extern "C" fn() -> f64 {
    let tick = rustix::time::clock_getres(rustix::time::ClockId::Monotonic);
    tick.tv_sec as f64 + tick.tv_nsec as f64 * 1e-9
});

anytime_calls!(
    fn Get_version(major: Out<c_int>, minor: Out<c_int>) {
        major.set(abi::VERSION)?;
        minor.set(abi::SUBVERSION)
    }

    fn Get_library_version(text: TextOut, len: Out<c_int>) {
        let version = concat!("mpi-lite ", env!("CARGO_PKG_VERSION"));
        len.set(text.set(version, abi::MAX_LIBRARY_VERSION_STRING)?)
    }

    fn Get_processor_name(name: TextOut, len: Out<c_int>) {
        len.set(name.set(host_name(), abi::MAX_PROCESSOR_NAME)?)
    }

    /// It names no resource, which the standard allows.
    fn Get_hw_resource_info(info: Out<Info>) {
        info.checked()?.set(Info::new(Entries::default()))
    }

    fn Abi_get_version(major: Out<c_int>, minor: Out<c_int>) {
        major.set(abi::ABI_VERSION)?;
        minor.set(abi::ABI_SUBVERSION)
    }

    fn Abi_get_info(info: Out<Info>) {
        let mut sizes = Entries::default();
        for key in ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"] {
            sizes.set(key, size_of::<Count>());
        }
        info.checked()?.set(Info::new(sizes))
    }

    /// For profilers to intercept. C calls it with more arguments, which the calling convention lets it ignore.
    fn Pcontrol(_level: c_int) {
        Ok(())
    }
);
