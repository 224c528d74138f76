//! The choice of devices among a host's candidates.

use std::io;

use super::{Device, DeviceError, Endpoint, Result};
use crate::Job;

/// An RDMA port or a libfabric domain, and what a rank makes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceReport {
    /// Such as `mlx5_0 port 1`.
    pub name: String,
    /// How it is used, or the reason why it is not.
    pub used: Result<String, String>,
}

/// Why a rank has no endpoint of one kind.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("this host has no RDMA device")]
    NoDevice,
    #[error(transparent)]
    NoOffers(#[from] DeviceError),
    #[error("{}", reasons(.0))]
    NoneUsable(Vec<DeviceReport>),
    #[error("{0}: listening on a local socket failed: {1}")]
    Beacon(String, io::Error),
}

/// libfabric may offer dozens of devices, so only the best few are named.
fn reasons(reports: &[DeviceReport]) -> String {
    let reason = |report: &DeviceReport| Some(format!("{}: {}", report.name, report.used.as_ref().err()?));
    Vec::from_iter(reports.iter().filter_map(reason).take(4)).join("; ")
}

/// The candidates that opened, and a report on each.
pub struct Choice<D> {
    devices: Vec<D>,
    pub reports: Vec<DeviceReport>,
    /// None opened, and one only lacks what libfabric's `verbs` provider does without.
    pub needs_libfabric: bool,
}

impl<D> Choice<D> {
    /// Opens those among the first `count` that work, or else the first that does. Each candidate has a name, and may
    /// come already ruled out. `open` learns whether it opens the first device, and gives its description too.
    pub fn several<C>(
        candidates: impl IntoIterator<Item = (String, Result<C>)>,
        count: usize,
        mut open: impl FnMut(C, bool) -> Result<(String, D)>,
    ) -> Self {
        let (mut devices, mut lacks_shared_queue) = (Vec::new(), false);
        let judge = |(index, (name, candidate)): (usize, (String, Result<C>))| {
            let is_first = devices.is_empty();
            let used = candidate.and_then(|candidate| {
                if !is_first && index >= count {
                    return Err(if count > 1 { DeviceError::NotEqual } else { DeviceError::NotFirst });
                }
                let (description, device) = open(candidate, is_first)?;
                devices.push(device);
                Ok(description + if is_first { "" } else { ", for long messages" })
            });
            lacks_shared_queue |= matches!(used, Err(DeviceError::NoSharedQueue));
            DeviceReport { name, used: used.map_err(|error| error.to_string()) }
        };
        let reports = candidates.into_iter().enumerate().map(judge).collect();
        Self { needs_libfabric: lacks_shared_queue && devices.is_empty(), devices, reports }
    }
}

impl<D: Device> Choice<D> {
    /// Opens the first candidate that works.
    pub fn among<C>(
        candidates: impl IntoIterator<Item = (String, Result<C>)>,
        mut open: impl FnMut(C) -> Result<D>,
    ) -> Self {
        Self::several(candidates, 1, |candidate, _| {
            open(candidate).map(|device| (device.description().to_owned(), device))
        })
    }

    /// At least one.
    pub fn into_endpoints(self, job: &Job) -> Result<Vec<Endpoint<D>>, OpenError> {
        let endpoint = |device: D| {
            let name = device.description().to_owned();
            Endpoint::new(device, job).map_err(|error| OpenError::Beacon(name, error))
        };
        match (self.devices.is_empty(), self.reports.is_empty()) {
            (false, _) => self.devices.into_iter().map(endpoint).collect(),
            (true, true) => Err(OpenError::NoDevice),
            (true, false) => Err(OpenError::NoneUsable(self.reports)),
        }
    }
}
