//! The report on hosts and on the paths between them.

use mpi_lite::transport::Link;
use serde::{Deserialize, Serialize};

use super::exercise::Check;
use super::finding::Finding;
use super::host::Host;
use crate::output::VERSION;

/// A tested path between two hosts, or between two ranks of one.
#[derive(Default, Serialize, Deserialize)]
pub struct Path {
    pub from: String,
    pub to: String,
    /// The ranks at those ends.
    pub ranks: [usize; 2],
    pub within_host: bool,
    pub transport: String,
    /// The adapters or interfaces at those ends.
    pub links: [Vec<Link>; 2],
    pub checks: Vec<Check>,
    /// One way, for 8 bytes.
    pub latency_us: f64,
    pub bandwidth_mb_per_s: f64,
    pub bandwidth_back_mb_per_s: f64,
    /// What the links of the slower end say that they carry, if all say so.
    pub port_mb_per_s: Option<f64>,
}

impl Path {
    pub fn name(&self) -> String {
        match self.within_host {
            true => format!("within {}", self.from),
            false => format!("{} to {}", self.from, self.to),
        }
    }

    pub fn slower_mb_per_s(&self) -> f64 {
        self.bandwidth_mb_per_s.min(self.bandwidth_back_mb_per_s)
    }

    /// The kind of message, and what was wrong with it.
    pub fn first_fault(&self) -> Option<(&str, &str)> {
        self.checks.iter().find_map(|check| Some((&*check.kind, check.fault.as_deref()?)))
    }
}

/// The state of one host, or of a job's hosts.
#[derive(Serialize)]
pub struct Checkup {
    pub version: &'static str,
    pub build: &'static str,
    pub launcher: String,
    pub hosts: Vec<Host>,
    pub paths: Vec<Path>,
    pub findings: Vec<Finding>,
}

impl Checkup {
    /// Takes over the hosts' findings, and tells each once.
    pub fn new(launcher: String, mut hosts: Vec<Host>) -> Self {
        let mut findings = Vec::<Finding>::new();
        for host in &mut hosts {
            for finding in host.findings.drain(..) {
                match findings.iter_mut().find(|known| known.message == finding.message) {
                    Some(known) => known.hosts.push(host.name.clone()),
                    None => findings.push(Finding { hosts: vec![host.name.clone()], ..finding }),
                }
            }
        }
        let build = concat!(env!("STAMPED_PROFILE"), ", ", env!("STAMPED_TARGET"));
        Self { version: VERSION, build, launcher, hosts, paths: Vec::new(), findings }
    }
}
