//! The files of hosts that PBS, Grid Engine and Kubernetes' MPI Operator give to a job.

use std::fs;

use crate::hosts::{self, checked_name, count, parse_hostfile};
use crate::{Host, Result};

/// The MPI Operator sets one of these, by the job's `mpiImplementation`. Beside each is the variable with
/// the slots of a host that is listed with no count.
const OPERATOR_FILES: [(&str, Option<&str>); 3] = [
    ("OMPI_MCA_orte_default_hostfile", Some("OMPI_MCA_orte_set_default_slots")),
    ("I_MPI_HYDRA_HOST_FILE", Some("I_MPI_PERHOST")),
    ("HYDRA_HOST_FILE", None),
];
/// Either shows that this is a pod. Elsewhere, the variables above are settings of another MPI.
const IN_POD: [&str; 2] = ["K_MPI_JOB_ROLE", "KUBERNETES_SERVICE_HOST"];

type Parse = fn(&[u8]) -> Result<Vec<Host>>;

/// The scheduler's name and its hosts. A file that is missing, as it may be in a container, or empty gives none.
pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<(&'static str, Vec<Host>)>> {
    let read = |name: &str, parse: Parse| -> Result<Option<Vec<Host>>> {
        let path = variable(name).filter(|path| fs::exists(path).unwrap_or(true));
        let hosts = path.map(|path| hosts::read(path.as_ref(), parse).map_err(|error| error.at(name)));
        Ok(hosts.transpose()?.filter(|hosts| !hosts.is_empty()))
    };
    if let Some(hosts) = read("PBS_NODEFILE", parse_pbs_file)? {
        return Ok(Some(("PBS", hosts)));
    }
    if let Some(hosts) = read("PE_HOSTFILE", parse_grid_engine_file)? {
        return Ok(Some(("Grid Engine", hosts)));
    }
    if IN_POD.iter().all(|name| variable(name).is_none()) {
        return Ok(None);
    }
    for (file, default_slots) in OPERATOR_FILES {
        let Some(mut hosts) = read(file, parse_hostfile)? else { continue };
        if let Some((name, slots)) = default_slots.and_then(|name| Some((name, variable(name)?))) {
            for host in hosts.iter_mut().filter(|host| host.is_bare) {
                host.slots = count(slots.trim()).map_err(|error| error.at(name))?;
            }
        }
        return Ok(Some(("the MPI Operator", hosts)));
    }
    Ok(None)
}

/// A line for each rank, which has at least one CPU. Users edit these files, so any hostfile will do.
fn parse_pbs_file(bytes: &[u8]) -> Result<Vec<Host>> {
    Ok(parse_hostfile(bytes)?.into_iter().map(|host| Host { granted: host.slots, ..host }).collect())
}

/// Lines such as `node1 4 all.q@node1 UNDEFINED`: a host, its slots, the queue and a range of processors.
pub fn parse_grid_engine_file(bytes: &[u8]) -> Result<Vec<Host>> {
    hosts::parse_lines(bytes, |line| {
        let mut words = line.split_whitespace();
        let name = checked_name(words.next().unwrap_or_default())?;
        let slots = count(words.next().unwrap_or_default()).map_err(|error| error.at("its slots"))?;
        Ok(Host { name, slots, granted: slots, ..Host::default() })
    })
}
