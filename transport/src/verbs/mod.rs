//! InfiniBand and RoCE, through reliable connections of libibverbs, which is opened at run time.

pub(crate) mod adapter;
mod device;
mod queue_pair;
mod sys;

use std::path::Path;

use mpi_lite_bootstrap::TransportKind;

use crate::Job;
use crate::rdma::ports::{self, Fabric, Port};
use crate::rdma::{Choice, DeviceError, DeviceReport, Result};
pub(crate) use device::Verbs;

/// Tries the host's ports as a job does, and tells what came of each.
pub fn devices(job: &Job) -> Vec<DeviceReport> {
    choose(job).reports
}

/// Opens the fastest port that carries a message to itself.
pub(crate) fn choose(job: &Job) -> Choice<Verbs> {
    let ports = ports::list(Path::new(ports::CLASSES));
    let named = job.settings.names(TransportKind::Verbs);
    let has_better = !named && ports.iter().any(|port| !port.providers().is_empty());
    let candidates = ports.iter().map(|port| (port.name(), suitable(port, named, has_better).map(|()| port)));
    Choice::among(candidates, |port| Verbs::open(port, job))
}

/// `has_better` says that libfabric would drive some hardware of this host.
fn suitable(port: &Port, named: bool, has_better: bool) -> Result<()> {
    match port.fabric {
        _ if !port.is_active() => Err(DeviceError::Inactive(port.state.clone())),
        _ if port.software && has_better => Err(DeviceError::Emulated),
        Fabric::InfiniBand | Fabric::Roce => Ok(()),
        Fabric::OmniPath if named => Ok(()),
        Fabric::Other => Err(DeviceError::UnknownFabric),
        _ => Err(DeviceError::LeftToLibfabric),
    }
}
