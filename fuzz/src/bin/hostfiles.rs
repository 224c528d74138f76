//! Hostfiles, host lists, and the lists and files of Slurm, LSF and Grid Engine.
#![no_main]

use mpi_lite_launcher::fuzzing::{parse_grid_engine_file, parse_lsf_file};
use mpi_lite_launcher::{Scheduler, parse_hostfile, parse_hosts};

const SLURM: [&str; 4] =
    ["SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE", "SLURM_TASKS_PER_NODE", "SLURM_CPUS_PER_TASK"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let slurm = |name: &str| match name {
        "SLURM_JOB_ID" => Some("1".to_owned()),
        _ => text.lines().nth(SLURM.iter().position(|known| *known == name)?).map(str::to_owned),
    };
    let lsf = |name: &str| (name == "LSB_MCPU_HOSTS").then(|| text.to_string());
    let granted = [Scheduler::read(&slurm, "node1"), Scheduler::read(&lsf, "node1")];
    let granted =
        granted.into_iter().flatten().filter_map(Scheduler::granted).map(|allocation| allocation.hosts);
    let listed =
        [parse_hostfile(bytes), parse_hosts(&text), parse_lsf_file(bytes), parse_grid_engine_file(bytes)];
    // Names go into commands, where they must be neither options nor syntax.
    for host in granted.chain(listed.into_iter().flatten()).flatten() {
        for name in host.user.iter().chain([&host.name]) {
            assert!(!name.is_empty() && !name.starts_with('-'));
            assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:%".contains(&byte)));
        }
    }
});
