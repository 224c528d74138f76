//! EFA, Slingshot, Omni-Path and whatever else libfabric drives. It is opened at run time.

mod endpoint;
mod library;
mod messages;
mod offer;
mod sys;

use std::path::Path;

use mpi_lite_bootstrap::TransportKind;

use crate::job::with_signals_blocked;
use crate::rdma::{Channel, Device, delegate_to_channel, open_first, ports, raise_lock_limit, reasons};
use crate::tcp::Scope;
use crate::{Error, Job, Result};
use messages::Messages;

/// The transport over a reliable datagram endpoint of libfabric.
pub struct Ofi(pub(crate) Channel<Messages>);

delegate_to_channel!(Ofi);

impl Ofi {
    /// Opens the best endpoint that libfabric offers. The error gives the reason for each.
    ///
    /// Unless the user named `ofi`, the library is loaded only for hardware that needs it.
    pub fn open(job: &Job) -> Result<Self> {
        Self::open_within(job, Scope::Network)
    }

    /// As [`open`](Self::open). A provider that uses IP sockets keeps to `scope`.
    pub fn open_within(job: &Job, scope: Scope) -> Result<Self> {
        match open_endpoint(job, scope == Scope::Loopback)? {
            (Some(wire), _) => Channel::new(wire, job).map(Self),
            (None, devices) => Err(reasons(&devices)),
        }
    }

    /// Tries libfabric's domains as [`open`](Self::open) does, and tells what came of each.
    pub fn devices(job: &Job) -> Vec<Device> {
        let unused = |error: Error| vec![Device { name: "libfabric".to_owned(), used: Err(error.0) }];
        open_endpoint(job, false).map_or_else(unused, |(_, devices)| devices)
    }
}

fn open_endpoint(job: &Job, one_host: bool) -> Result<(Option<Messages>, Vec<Device>)> {
    let ports = ports::list(Path::new(ports::CLASSES));
    let allowed =
        ports.iter().filter(|port| !port.providers().is_empty() && port.is_wanted(&job.settings.interfaces));
    let needed: Vec<&str> = allowed.flat_map(ports::Port::providers).copied().collect();
    let named = job.settings.names(TransportKind::Ofi);
    if !named && needed.is_empty() {
        return Err(Error("not loaded, since no fabric of this host needs it".to_owned()));
    }
    raise_lock_limit();
    // Any threads of a provider inherit the mask.
    with_signals_blocked(|| {
        library::keeping_signal_handlers(|| {
            let offers = offer::list(library::load(job)?, job, (!named).then_some(&needed), one_host)?;
            Ok(open_first(offers, |offer| Messages::open(offer, job)))
        })
    })
}
