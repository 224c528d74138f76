//! InfiniBand and RoCE, through reliable connections of libibverbs, which is opened at run time.

pub(crate) mod adapter;
mod connections;
mod queue_pair;
mod sys;

use std::path::Path;

use mpi_lite_bootstrap::TransportKind;

use crate::rdma::ports::{self, Fabric, Port};
use crate::rdma::{Channel, Device, delegate_to_channel, open_first, reasons};
use crate::{Error, Job, Result};
use connections::Connections;

/// The transport for InfiniBand and RoCE.
pub struct Verbs(pub(crate) Channel<Connections>);

delegate_to_channel!(Verbs);

impl Verbs {
    /// Opens the fastest port that carries a message to itself. The error gives each port's reason.
    pub fn open(job: &Job) -> Result<Self> {
        match open_port(job) {
            (Some(wire), _) => Channel::new(wire, job).map(Self),
            (None, devices) if devices.is_empty() => Err(Error("this host has no RDMA device".to_owned())),
            (None, devices) => Err(reasons(&devices)),
        }
    }

    /// Tries the host's ports as [`open`](Self::open) does, and tells what came of each.
    pub fn devices(job: &Job) -> Vec<Device> {
        open_port(job).1
    }
}

fn open_port(job: &Job) -> (Option<Connections>, Vec<Device>) {
    let ports = ports::list(Path::new(ports::CLASSES));
    let named = job.settings.names(TransportKind::Verbs);
    let has_better = !named && ports.iter().any(|port| !port.providers().is_empty());
    let candidates = ports.iter().map(|port| (port.name(), suitable(port, named, has_better).map(|()| port)));
    open_first(candidates, |port| Connections::open(port, job))
}

/// `has_better` says that libfabric would drive some hardware of this host.
fn suitable(port: &Port, named: bool, has_better: bool) -> Result<()> {
    Err(Error(match port.fabric {
        _ if !port.is_active() => format!("its state is {}", port.state),
        _ if port.software && has_better => "it is emulated, and the host has a real fabric".to_owned(),
        Fabric::InfiniBand | Fabric::Roce => return Ok(()),
        Fabric::OmniPath if named => return Ok(()),
        Fabric::Other => "it is neither InfiniBand nor RoCE".to_owned(),
        _ => "its fabric is left to libfabric".to_owned(),
    }))
}
