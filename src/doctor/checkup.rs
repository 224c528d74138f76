//! The report on hosts and on the paths between them.

use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::host::Host;
use crate::output::VERSION;

/// A tested path between two hosts, or between two ranks of one.
#[derive(Serialize, Deserialize)]
pub struct Path {
    pub from: String,
    pub to: String,
    pub within_host: bool,
    pub transport: String,
    /// One way, for 8 bytes.
    pub latency_us: f64,
    pub bandwidth_mb_per_s: f64,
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
