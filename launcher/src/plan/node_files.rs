//! The files of hosts that PBS, Grid Engine and Kubernetes' MPI Operator give to a job.

use std::fs;

use crate::hosts::{self, checked_name, count, parse_hostfile};
use crate::{Error, Host, Result};

/// The MPI Operator sets one row, by the job's `mpiImplementation`: the variables with the hostfile, with the
/// slots of a host that is listed with no count, and with arguments for ssh.
const OPERATOR_VARIABLES: [(&str, Option<&str>, &str); 3] = [
    ("OMPI_MCA_orte_default_hostfile", Some("OMPI_MCA_orte_set_default_slots"), "OMPI_MCA_plm_rsh_args"),
    ("I_MPI_HYDRA_HOST_FILE", Some("I_MPI_PERHOST"), "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"),
    ("HYDRA_HOST_FILE", None, "HYDRA_LAUNCH_EXTRA_ARGS"),
];
/// Either shows that this is a pod. Elsewhere, the variables above are settings of another MPI.
const IN_POD: [&str; 2] = ["K_MPI_JOB_ROLE", "KUBERNETES_SERVICE_HOST"];

type Parse = fn(&[u8]) -> Result<Vec<Host>>;

/// What a scheduler's file says.
pub struct NodeFile {
    pub scheduler: &'static str,
    pub hosts: Vec<Host>,
    pub ssh_arguments: Vec<String>,
}

/// A file that is missing, as it may be in a container, or empty gives none.
pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<NodeFile>> {
    let read = |name: &str, parse: Parse| -> Result<Option<Vec<Host>>> {
        let path = variable(name).filter(|path| fs::exists(path).unwrap_or(true));
        let hosts = path.map(|path| hosts::read(path.as_ref(), parse).map_err(|error| error.at(name)));
        Ok(hosts.transpose()?.filter(|hosts| !hosts.is_empty()))
    };
    if let Some(hosts) = read("PBS_NODEFILE", parse_pbs_file)? {
        return Ok(Some(NodeFile { scheduler: "PBS", hosts, ssh_arguments: Vec::new() }));
    }
    if let Some(hosts) = read("PE_HOSTFILE", parse_grid_engine_file)? {
        return Ok(Some(NodeFile { scheduler: "Grid Engine", hosts, ssh_arguments: Vec::new() }));
    }
    if IN_POD.iter().all(|name| variable(name).is_none()) {
        return Ok(None);
    }
    for (file, default_slots, for_ssh) in OPERATOR_VARIABLES {
        let Some(mut hosts) = read(file, parse_hostfile)? else { continue };
        if let Some((name, slots)) = default_slots.and_then(|name| Some((name, variable(name)?))) {
            for host in hosts.iter_mut().filter(|host| host.is_bare) {
                host.slots = count(slots.trim()).map_err(|error| error.at(name))?;
            }
        }
        // They make ssh wait for workers that start after the launcher.
        let ssh_arguments = shell_words::split(&variable(for_ssh).unwrap_or_default())
            .map_err(|error| Error::Invalid(error.to_string()).at(for_ssh))?;
        return Ok(Some(NodeFile { scheduler: "the MPI Operator", hosts, ssh_arguments }));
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
