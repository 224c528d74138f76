//! Which of the host's ports a rank opens.

use std::path::Path;

use mpi_lite_bootstrap::{Settings, TransportKind};

use super::device::Verbs;
use crate::Job;
use crate::rdma::ports::{self, Fabric, Gid, Port};
use crate::rdma::{Choice, Device, DeviceError, DeviceReport, Place, Result, arrange};

/// Tries the host's ports as a rank that is alone on it does, and tells what came of each.
pub fn devices(job: &Job) -> Vec<DeviceReport> {
    choose(job, &Place::among(&[job.me], job.me)).reports
}

/// Opens this rank's share of the best ports that carry a message to themselves.
pub(crate) fn choose(job: &Job, place: &Place) -> Choice<Verbs> {
    let open = |port: &Port, is_first| {
        let device = Verbs::open(port, job, is_first)?;
        Ok((device.description().to_owned(), device))
    };
    choose_in(Path::new(ports::CLASSES), &job.settings, place, open)
}

fn choose_in<D>(
    classes: &Path,
    settings: &Settings,
    place: &Place,
    mut open: impl FnMut(&Port, bool) -> Result<(String, D)>,
) -> Choice<D> {
    let ports = ports::list(classes);
    let (mut usable, mut ruled_out) = (Vec::new(), Vec::new());
    for (index, port) in ports.iter().enumerate() {
        match suitable(port, &ports[..index], settings) {
            Ok(gid) => usable.push((port, gid)),
            Err(reason) => ruled_out.push((port.name(), Err(reason))),
        }
    }
    let count = arrange(&mut usable, place, classes);
    let candidates = usable.iter().map(|(port, _)| (port.name(), Ok(*port))).chain(ruled_out);
    // Only opening a port shows that it needs libfabric. A slower one must not take its place.
    let mut for_libfabric = None::<&Port>;
    Choice::several(candidates, count, |port, is_first| {
        if let Some(better) = for_libfabric.filter(|better| better.gigabits > port.gigabits) {
            return Err(DeviceError::Outranked(better.name()));
        }
        let opened = open(port, is_first);
        if is_first
            && matches!(opened, Err(DeviceError::NoSharedQueue))
            && !settings.names(TransportKind::Verbs)
        {
            for_libfabric.get_or_insert(port);
        }
        opened
    })
}

/// Gives the port's address, unless it is ruled out. The `better` ports rank above it.
fn suitable(port: &Port, better: &[Port], settings: &Settings) -> Result<Gid> {
    let (is_named, filter) = (settings.names(TransportKind::Verbs), &settings.interfaces);
    let for_libfabric = better.iter().find(|port| !port.providers().is_empty() && port.is_wanted(filter));
    match (port.fabric, for_libfabric.filter(|_| !is_named)) {
        _ if !port.is_active() => Err(DeviceError::Inactive(port.state.clone())),
        (Fabric::InfiniBand | Fabric::Roce, Some(other)) => Err(DeviceError::Outranked(other.name())),
        (Fabric::InfiniBand | Fabric::Roce, None) => port.gid(filter),
        (Fabric::OmniPath, _) if is_named => port.gid(filter),
        (Fabric::Management, _) if filter.names(&port.device, None) => port.gid(filter),
        (Fabric::Management, _) => Err(DeviceError::ForManagement),
        (Fabric::Other, _) => Err(DeviceError::UnknownFabric),
        _ => Err(DeviceError::LeftToLibfabric),
    }
}

#[cfg(test)]
mod tests;
