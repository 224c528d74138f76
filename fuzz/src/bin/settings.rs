//! The `MPI_LITE_*` variables, and the launcher's options that have a syntax.
#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Instant;

use mpi_lite::transport::bootstrap::Settings;
use mpi_lite_launcher::{BindTo, MapBy, Starter};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in [&b"TRANSPORT"[..], b"INTERFACES", b"PORTS", b"TIMEOUT", b"LOG", bytes] {
        let [name, value] = [[b"MPI_LITE_", name].concat(), bytes.to_vec()].map(OsString::from_vec);
        let Ok(settings) = Settings::parse([(name, value)]) else { continue };
        assert!(settings.ports.is_none_or(|ports| !ports.is_empty() && !ports.contains(&0)));
        assert!(!settings.timeout.is_zero() && Instant::now().checked_add(settings.timeout).is_some());
        for address in ["", "10.1.2.3", "fd00::1"] {
            settings.interfaces.allows("eth0", address.parse().ok());
        }
    }
    let text = String::from_utf8_lossy(bytes);
    let _ = (text.parse::<MapBy>(), text.parse::<BindTo>(), text.parse::<Starter>());
});
