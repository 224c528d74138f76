//! EFA, Slingshot, Omni-Path and whatever else libfabric drives. It is opened at run time.

mod device;
mod domain;
mod environment;
mod injected;
mod library;
mod needs;
mod offer;
mod sys;

use std::path::Path;
use std::sync::Arc;

use self::needs::Needs;
use crate::rdma::{Choice, DeviceError, DeviceReport, Place, Result, ports, raise_lock_limit};
use crate::{Job, Scope, tcp, verbs};
pub(crate) use device::Ofi;

/// Tries libfabric's domains as a job on several hosts does, and tells what came of each.
pub fn devices(job: &Job) -> Vec<DeviceReport> {
    let unused = |error: DeviceError| {
        vec![DeviceReport { name: "libfabric".to_owned(), used: Err(error.to_string()) }]
    };
    let place = Place::among(&[job.me], job.me);
    let stands_in = verbs::choose(job, &place).needs_libfabric;
    choose(job, Scope::Network, &place, stands_in).map_or_else(unused, |choice| choice.reports)
}

/// Opens the best endpoint that libfabric offers. A provider that uses IP sockets keeps to `scope`.
///
/// Unless the user named `ofi`, the library is loaded only for hardware that needs it, or if it `stands_in` for verbs.
pub(crate) fn choose(job: &Job, scope: Scope, place: &Place, stands_in: bool) -> Result<Choice<Ofi>> {
    let needs = Needs::of(Path::new(ports::CLASSES), &job.settings, place, stands_in)?;
    let interfaces =
        tcp::interfaces(&job.settings).map_err(|error| DeviceError::Interfaces(Arc::new(error)))?;
    raise_lock_limit();
    library::with(job, &needs.providers, |library| {
        let offers = needs.rank(offer::ask(library)?, &interfaces, scope, environment::has_monitor());
        Ok(Choice::among(offers, |offer| Ofi::open(offer, job)))
    })
}
