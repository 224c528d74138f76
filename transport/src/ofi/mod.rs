//! EFA, Slingshot, Omni-Path and whatever else libfabric drives. It is opened at run time.

mod device;
mod domain;
mod environment;
mod library;
mod offer;
mod sys;

use std::path::Path;

use mpi_lite_bootstrap::TransportKind;

use crate::rdma::{Choice, DeviceError, DeviceReport, Place, Result, ports, raise_lock_limit};
use crate::{Job, Scope, verbs};
pub(crate) use device::Ofi;

/// Tries libfabric's domains as a job on several hosts does, and tells what came of each.
pub fn devices(job: &Job) -> Vec<DeviceReport> {
    let unused = |error: DeviceError| {
        vec![DeviceReport { name: "libfabric".to_owned(), used: Err(error.to_string()) }]
    };
    let stands_in = verbs::choose(job, &Place::among(&[job.me], job.me)).needs_libfabric;
    choose(job, Scope::Network, stands_in).map_or_else(unused, |choice| choice.reports)
}

/// Opens the best endpoint that libfabric offers. A provider that uses IP sockets keeps to `scope`.
///
/// Unless the user named `ofi`, the library is loaded only for hardware that needs it, or if it `stands_in` for verbs.
pub(crate) fn choose(job: &Job, scope: Scope, stands_in: bool) -> Result<Choice<Ofi>> {
    let ports = ports::list(Path::new(ports::CLASSES));
    let allowed =
        ports.iter().filter(|port| !port.providers().is_empty() && port.is_wanted(&job.settings.interfaces));
    let needed: Vec<&str> =
        allowed.flat_map(ports::Port::providers).copied().chain(stands_in.then_some("verbs")).collect();
    let named = job.settings.names(TransportKind::Ofi);
    if !named && needed.is_empty() {
        return Err(DeviceError::NotLoaded);
    }
    raise_lock_limit();
    library::with(job, &needed, |library| {
        let offers = offer::list(library, job, (!named).then_some(&needed), scope)?;
        Ok(Choice::among(offers, |offer| Ofi::open(offer, job)))
    })
}
