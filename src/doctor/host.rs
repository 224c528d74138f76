//! What this host offers a job. Transports are really opened, by the code that a job uses.

use std::collections::BTreeMap;
use std::{env, thread};

use mpi_lite::transport::bootstrap::{self, Settings, TransportKind};
use mpi_lite::transport::tcp::{self, Tcp};
use mpi_lite::transport::{DeviceReport, Fence, Job, Router, Scope, ofi, shm, verbs};
use mpi_lite::{Failure, testing};
use mpi_lite_launcher::Topology;
use rustix::process::{Resource, Rlimit, getrlimit};
use serde::{Deserialize, Serialize};

use super::finding::{Finding, Level};
use super::locate::on_path;
use crate::output::VERSION;

/// Each setting, and what holds without it.
const SETTINGS: [(&str, &str); 6] = [
    ("MPI_LITE_TRANSPORT", "the best that works"),
    ("MPI_LITE_INTERFACES", "all"),
    ("MPI_LITE_PORTS", "any"),
    ("MPI_LITE_TIMEOUT", "30 s for a first answer, 5 min for a host that has answered"),
    ("MPI_LITE_LOG", "off"),
    ("MPI_LITE_PROFILE", "off"),
];
/// How the settings of other MPIs begin.
const FOREIGN_SETTINGS: [&str; 6] = ["OMPI_MCA_", "I_MPI_", "MPICH_", "MPIR_CVAR_", "MV2_", "UCX_"];

/// The limits that jobs run into: name, flag of `ulimit`, and whether it counts bytes.
const LIMITS: [(Resource, &str, char, bool); 5] = [
    (Resource::Nofile, "open files", 'n', false),
    (Resource::Nproc, "processes", 'u', false),
    (Resource::Memlock, "locked memory", 'l', true),
    (Resource::As, "address space", 'v', true),
    (Resource::Fsize, "file size", 'f', true),
];
/// The usual soft limit. A few hundred ranks need about as many.
const ENOUGH_FILES: u64 = 1024;
/// With less, an RDMA transport may shrink its buffers.
const ENOUGH_LOCKED_BYTES: u64 = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub version: String,
    /// The kernel's release, and the architecture.
    pub system: String,
    /// The job's ranks here, if this is a job.
    pub ranks: Vec<u32>,
    /// Those that any of the ranks may use, in the kernel's numbers.
    pub cpus: Vec<u32>,
    /// How many CPUs' time a control group allows, if that is fewer.
    pub cpu_quota: Option<usize>,
    pub limits: Vec<Limit>,
    pub settings: BTreeMap<String, Setting>,
    /// libfabric's variables that are set, each as `NAME=value`.
    pub fabric_settings: Vec<String>,
    pub transports: Vec<Verdict>,
    pub interfaces: Vec<Verdict>,
    pub rdma_devices: Vec<Verdict>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<Finding>,
}

/// `None` is unlimited.
#[derive(Serialize, Deserialize)]
pub struct Limit {
    pub name: String,
    pub ulimit: char,
    pub in_bytes: bool,
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub value: String,
    pub is_default: bool,
}

/// Whether a transport, address or device is used.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    pub used: bool,
    /// Begins with `used` or `skipped`, and says why.
    pub verdict: String,
}

impl From<DeviceReport> for Verdict {
    fn from(DeviceReport { name, used }: DeviceReport) -> Self {
        let verdict =
            used.as_ref().map_or_else(|why| format!("skipped: {why}"), |how| format!("used: {how}"));
        Self { name, address: None, used: used.is_ok(), verdict }
    }
}

/// Looks at this host, but tries no transport yet. Also gives the settings, which are the defaults if the user's are bad.
pub fn survey() -> Result<(Host, Settings), Failure> {
    let cpus = Topology::of_this_host()?.cpus();
    let cpu_quota = thread::available_parallelism().ok().map(usize::from).filter(|&quota| quota < cpus.len());
    let mut host =
        Host { name: bootstrap::host_name(), version: VERSION.into(), cpus, cpu_quota, ..Host::default() };
    let settings = host.read_settings();
    host.read_limits();
    host.read_system();
    Ok((host, settings))
}

impl Host {
    /// Opens each transport as a rank of `job` does, and completes the survey.
    pub fn try_out(&mut self, job: &Job) -> Result<(), Failure> {
        self.try_transports(job)?;
        self.add_warnings(job);
        Ok(())
    }

    /// Only for a process that has no launcher, since launchers set such variables and PATH themselves.
    pub fn find_other_mpis(&mut self) {
        other_mpis().into_iter().for_each(|warning| self.add_finding(Level::Warning, warning));
    }

    fn read_system(&mut self) {
        let kernel = rustix::system::uname();
        self.system = format!("Linux {} on {}", kernel.release().to_string_lossy(), env::consts::ARCH);
        let variables = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
        // Keys are no part of a bug report.
        let is_shown = |variable: &String| {
            variable.starts_with("FI_")
                && !["UUID=", "KEY=", "TOKEN="].iter().any(|end| variable.contains(end))
        };
        self.fabric_settings.extend(variables.filter(is_shown).map(|variable| format!("{variable:.200}")));
        self.fabric_settings.sort();
    }

    fn add_finding(&mut self, level: Level, message: impl Into<String>) {
        self.findings.push(level.finding(message));
    }

    fn read_settings(&mut self) -> Settings {
        for (name, default) in SETTINGS {
            let chosen = env::var(name).ok().filter(|value| !value.trim().is_empty());
            let value = format!("{:.200}", chosen.as_deref().unwrap_or(default));
            self.settings.insert(name.into(), Setting { value, is_default: chosen.is_none() });
        }
        let mut settings = Settings::from_env().unwrap_or_else(|error| {
            self.add_finding(
                Level::Problem,
                format!(
                    "{:.300}. No job starts with it; the rest of this report assumes no settings.",
                    error.to_string()
                ),
            );
            Settings::default()
        });
        settings.warnings.drain(..).for_each(|warning| self.add_finding(Level::Warning, warning));
        settings
    }

    fn read_limits(&mut self) {
        self.limits.extend(LIMITS.map(|(resource, name, ulimit, in_bytes)| {
            let Rlimit { current: soft, maximum: hard } = getrlimit(resource);
            Limit { name: name.into(), ulimit, in_bytes, soft, hard }
        }));
    }

    fn try_transports(&mut self, job: &Job) -> Result<(), Failure> {
        let settings = &job.settings;
        let interfaces = tcp::interfaces(settings)?;
        self.interfaces.extend(interfaces.iter().map(|interface| Verdict {
            name: interface.name.clone(),
            address: Some(format!("{}/{}", interface.ip, interface.prefix)),
            used: interface.kind.is_preferred(),
            verdict: interface.verdict(),
        }));
        let best = interfaces.first().filter(|interface| interface.kind.is_usable());
        if best.is_none() && settings.allows(TransportKind::Tcp) {
            let remedy = match interfaces.iter().any(|interface| interface.kind == tcp::Kind::Excluded) {
                true => "MPI_LITE_INTERFACES excludes every interface. Correct it, or unset it",
                false => "Jobs on this host alone do not need one",
            };
            self.add_finding(
                Level::Warning,
                format!("Other hosts have no address to reach by TCP. {remedy}."),
            );
        }

        for kind in TransportKind::ALL {
            let used = match kind {
                _ if !settings.allows(kind) => Err("MPI_LITE_TRANSPORT leaves it out".to_owned()),
                TransportKind::Shm => try_shm(settings),
                TransportKind::Verbs => self.add_devices(verbs::devices(job)),
                TransportKind::Ofi => self.add_devices(ofi::devices(job)),
                TransportKind::Tcp => try_ports(job).map(|()| match best {
                    Some(best) => format!("where nothing faster works, starting with {}", best.name),
                    None => "within this host only".to_owned(),
                }),
            };
            let is_needed = settings.names(kind) || matches!(kind, TransportKind::Shm | TransportKind::Tcp);
            if let Err(why) = &used
                && is_needed
                && settings.allows(kind)
            {
                let remedy = if settings.names(kind) {
                    " MPI_LITE_TRANSPORT asks for it: unset that to use what works."
                } else {
                    ""
                };
                self.add_finding(
                    Level::Problem,
                    format!("{kind} does not work: {}.{remedy}", why.trim_end_matches('.')),
                );
            }
            self.transports.push(DeviceReport { name: kind.to_string(), used }.into());
        }
        Ok(())
    }

    /// Lists the devices of one transport, and sums them up.
    fn add_devices(&mut self, devices: Vec<DeviceReport>) -> Result<String, String> {
        let summary = match (&devices[..], devices.iter().find(|device| device.used.is_ok())) {
            ([], _) => Err("this host has no RDMA device".to_owned()),
            // This entry stands for a library that offered no device.
            ([only], _) if only.name == "libfabric" => {
                return only.used.clone().map_err(|why| format!("libfabric: {why}"));
            }
            (_, Some(device)) => Ok(format!("between hosts, on {}", device.name)),
            (_, None) => Err("none of its devices can be used".to_owned()),
        };
        self.rdma_devices.extend(devices.into_iter().map(Verdict::from));
        summary
    }

    fn add_warnings(&mut self, job: &Job) {
        let below = |resource, enough| getrlimit(resource).maximum.filter(|&hard| hard < enough);
        let mut warnings = Vec::new();
        if let Some(files) = below(Resource::Nofile, ENOUGH_FILES) {
            warnings
                .push(format!("Only {files} files may be open, too few for large jobs. Raise `ulimit -Hn`."));
        }
        if !self.rdma_devices.is_empty() {
            if let Some(bytes) = below(Resource::Memlock, ENOUGH_LOCKED_BYTES) {
                warnings.push(format!(
                    "RDMA may lock only {} KiB of memory, which can slow it or rule it out. Raise `ulimit -Hl`.",
                    bytes >> 10
                ));
            }
            if !self.rdma_devices.iter().any(|device| device.used) && job.settings.transports.is_none() {
                warnings.push(
                    "No RDMA device can be used, so hosts talk by TCP. Each device's line says why.".into(),
                );
            }
        }
        if let Some(quota) = self.cpu_quota {
            warnings.push(format!(
                "A quota allows the time of {quota} CPUs. More busy ranks than that will stall in turn."
            ));
        }
        if !Fence::register().is_asymmetric() {
            warnings.push("The kernel or a seccomp filter refuses membarrier, which slows small messages within the host.".into());
        }
        self.findings.extend(warnings.into_iter().map(|warning| Level::Warning.finding(warning)));
    }
}

/// Sends a message between two threads, by the way that processes take.
fn try_shm(settings: &Settings) -> Result<String, String> {
    let settings = Settings { transports: Some(vec![TransportKind::Shm]), ..settings.clone() };
    // One rank tries alone first: if two fail, one may report only that the other left.
    let launcher = &*bootstrap::in_process(1)[0];
    let sent = Job::join(launcher, settings.clone())
        .and_then(|job| shm::Host::discover(&job, launcher))
        .map_err(Into::into)
        .and_then(|_| testing::try_run_with(2, &settings, Router::open, |world| Ok(world.barrier()?)));
    sent.map(|_| "within this host".to_owned()).map_err(|error| {
        // Each thread adds a line, and the rank that it names is not the user's.
        let error = error.to_string();
        let cause = error.split_once("shared memory: ").map_or(&*error, |(_, cause)| cause);
        cause.lines().next().unwrap_or_default().to_owned()
    })
}

fn try_ports(job: &Job) -> Result<(), String> {
    match job.settings.ports {
        Some(_) => Tcp::open(job, Scope::Loopback).map(drop).map_err(|error| error.to_string()),
        None => Ok(()),
    }
}

/// What is left of other MPIs in this shell.
fn other_mpis() -> Vec<String> {
    let foreign = |file: &std::path::PathBuf| {
        file.canonicalize().is_ok_and(|file| !file.with_file_name("mpi-lite").exists())
    };
    let mut warnings = Vec::new();
    if let Some(mpicc) = on_path("mpicc").filter(foreign) {
        warnings.push(format!(
            "`mpicc` is {}, which builds for another MPI. Put mpi-lite's bin first on PATH.",
            mpicc.display()
        ));
    }
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let ignored: Vec<_> =
        names.filter(|name| FOREIGN_SETTINGS.iter().any(|start| name.starts_with(start))).collect();
    if !ignored.is_empty() {
        warnings.push(format!(
            "mpi-lite ignores the settings of other MPIs: {}. `mpi-lite --help` lists its own.",
            ignored.join(", ")
        ));
    }
    warnings
}
