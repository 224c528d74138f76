//! The choice of one device among a host's candidates.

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

/// The first candidate that opened, and a report on each.
pub struct Choice<D> {
    device: Option<D>,
    pub reports: Vec<DeviceReport>,
}

impl<D: Device> Choice<D> {
    /// Each candidate has a name, and may come already ruled out.
    pub fn among<C>(
        candidates: impl IntoIterator<Item = (String, Result<C>)>,
        mut open: impl FnMut(C) -> Result<D>,
    ) -> Self {
        let mut device = None;
        let judge = |(name, candidate): (String, Result<C>)| {
            let used = candidate.and_then(|candidate| match device {
                Some(_) => Err(DeviceError::NotFirst),
                None => Ok(device.insert(open(candidate)?).description().to_owned()),
            });
            DeviceReport { name, used: used.map_err(|error| error.to_string()) }
        };
        let reports = candidates.into_iter().map(judge).collect();
        Self { device, reports }
    }

    pub fn into_endpoint(self, job: &Job) -> Result<Endpoint<D>, OpenError> {
        match self.device {
            Some(device) => {
                let name = device.description().to_owned();
                Endpoint::new(device, job).map_err(|error| OpenError::Beacon(name, error))
            }
            None if self.reports.is_empty() => Err(OpenError::NoDevice),
            None => Err(OpenError::NoneUsable(self.reports)),
        }
    }
}
