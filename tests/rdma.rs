//! libfabric's providers that need no device, and jobs that must not touch RDMA at all.
//!
//! Every job runs in namespaces of its own, with loopback as its only network.

#[path = "rdma/common.rs"]
mod common;
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::*;
use support::{SCRATCH, command, lacks, peer_home, run, skipped_without};

fn skipped() -> bool {
    let isolates = run(command("unshare").args(["-rnm", "true"])).status == Some(0);
    let skipped = skipped_without("namespaces", isolates)
        || skipped_without("libfabric-dev", Path::new("/usr/include/rdma/fabric.h").exists());
    if !skipped {
        build_programs();
    }
    skipped
}

/// A job, after `preparation` has run in its namespaces.
fn isolated(preparation: &str, ranks: usize) -> Command {
    let script =
        format!("set -e; ip link set lo up; mount -t tmpfs none /dev/shm\n{preparation}\nexec \"$@\"");
    launch(&["unshare", "-rnm", "sh", "-c", &script, "-"], ranks)
}

fn over(provider: &str, libraries: Option<&Path>, ranks: usize) -> Command {
    let mut job = isolated("", ranks);
    job.env("MPI_LITE_TRANSPORT", "ofi").env("FI_PROVIDER", provider);
    job.envs(libraries.map(|folder| ("LD_LIBRARY_PATH", folder)));
    job
}

/// A folder that holds libfabric 2 and nothing else.
fn libfabric_2() -> Option<PathBuf> {
    let (peers, folder) = (peer_home("mpich").join("lib"), Path::new(SCRATCH).join("libfabric-2"));
    if skipped_without("conda-forge's libfabric", peers.join("libfabric.so.1").exists()) {
        return None;
    }
    fs::create_dir_all(&folder).unwrap();
    for library in ["libfabric", "libefa", "libibverbs", "librdmacm", "libatomic"] {
        let file = format!("{library}.so.1");
        let _ = std::os::unix::fs::symlink(peers.join(&file), folder.join(file));
    }
    Some(folder)
}

fn provider_works(provider: &str, libraries: Option<&Path>) {
    let layer = if provider == "tcp" && libraries.is_none() { ";ofi_rxm" } else { "" };
    let path = format!("through {provider}{layer} of libfabric {}.", if libraries.is_some() { 2 } else { 1 });
    carries_everything(&path, |ranks| over(provider, libraries, ranks));
    progresses_without_calls(&path, |ranks| over(provider, libraries, ranks));
    tells_absence_from_death(&path, || over(provider, libraries, 2));
}

#[test]
fn the_tcp_provider_of_libfabric_1_works() {
    if !skipped() {
        provider_works("tcp", None);
    }
}

#[test]
fn the_shm_provider_of_libfabric_1_works() {
    if !skipped() {
        provider_works("shm", None);
    }
}

#[test]
fn the_tcp_provider_of_libfabric_2_works() {
    if let Some(libraries) = libfabric_2().filter(|_| !skipped()) {
        provider_works("tcp", Some(&libraries));
    }
}

#[test]
fn the_shm_provider_of_libfabric_2_works() {
    if let Some(libraries) = libfabric_2().filter(|_| !skipped()) {
        provider_works("shm", Some(&libraries));
    }
}

#[test]
fn the_other_software_providers_progress_and_tell_absence_from_death() {
    if !skipped() {
        for provider in ["net", "sockets", "udp"] {
            let path = format!("through {provider}");
            progresses_without_calls(&path, |ranks| over(provider, None, ranks));
            tells_absence_from_death(&path, || over(provider, None, 2));
        }
    }
}

#[test]
fn a_failed_step_of_a_named_libfabric_is_one_error_with_device_step_and_cause() {
    if skipped() {
        return;
    }
    let steps = "fi_fabric fi_domain fi_av_open fi_cq_open fi_endpoint fi_ep_bind fi_enable fi_getname";
    for step in steps.split(' ') {
        let words = ["lo (127.0.0.1)", step, "Input/output error"];
        fails_with(&words, apart(&mut over("tcp", None, 2)).env("FAULT", step));
    }
    fails_with(&["FI_PROVIDER=none", "fi_getinfo"], over("none", None, 2).arg(traffic()));
}

#[test]
fn the_doctor_checks_every_kind_of_message_over_both_versions() {
    let Some(libraries) = libfabric_2().filter(|_| !skipped()) else { return };
    for (libraries, version) in [(None, " of libfabric 1."), (Some(&*libraries), " of libfabric 2.")] {
        let report = run(over("tcp", libraries, 2).args([support::MPI_LITE, "doctor"])).success();
        let path = report.lines().find(|line| line.contains(" latency ")).unwrap();
        assert!(path.contains(" ofi ") && path.contains("data right") && path.ends_with(" lo"), "{report}");
        assert!(report.contains("FI_PROVIDER=tcp") && report.contains(version), "{report}");
        assert!(report.contains("allocated, one-sided"), "{report}");
    }
}

#[test]
fn a_fabric_that_libfabric_cannot_drive_costs_one_line() {
    if !skipped() {
        let slingshot = "mount -t tmpfs none /sys/class; mkdir -p /sys/class/cxi/cxi0";
        falls_back("rank 0", apart(&mut isolated(slingshot, 4)));
    }
}

#[test]
fn jobs_without_a_fabric_open_no_rdma_or_gpu_library_and_run_no_program() {
    if skipped() || lacks("strace") {
        return;
    }
    let trace = |preparation: &str, preload: &Path| {
        let mut job = isolated(&format!("mount -t tmpfs none /sys/class; {preparation}"), 2);
        job.args(["strace", "-f", "-qq", "-e", "trace=%file", "-E"])
            .arg(format!("LD_PRELOAD={}", preload.display()));
        let outcome = run(job.arg(traffic()));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        assert_eq!(outcome.stderr.matches("execve(").count(), 2, "{}", outcome.stderr);
        for library in ["libibverbs", "libfabric", "librdmacm", "cuda", "nvidia", "libhsa", "libze_"] {
            assert!(!outcome.stderr.contains(library), "{library}: {}", outcome.stderr);
        }
        outcome.stderr
    };
    assert!(trace("mkdir -p /sys/class/cxi/cxi0", Path::new("")).contains(" by shm"));
    assert!(trace("", &built("faults")).contains(" by tcp"));
}

#[test]
fn jobs_run_with_neither_library_installed() {
    if skipped() {
        return;
    }
    let uninstall = "for library in /usr/lib/*/libfabric.so.1 /usr/lib/*/libibverbs.so.1; do
        mount --bind /dev/null $library; done; mount -t tmpfs none /sys/class";
    works_quietly_by(" by shm", isolated(uninstall, 2).arg(traffic()));
    works_quietly_by(" by tcp", apart(&mut isolated(uninstall, 2)));
    for (transport, words) in [("ofi", "libfabric.so.1"), ("verbs", "no RDMA device")] {
        fails_with(
            &[transport, words],
            isolated(uninstall, 2).arg(traffic()).env("MPI_LITE_TRANSPORT", transport),
        );
    }
}
