//! libfabric's `tcp` provider between two hosts: a pause or an outage is not a death, and a death is.

mod support;

use std::path::Path;

use support::shell::lacks_cluster;
use support::two_hosts::{assert_fails_with, script};
use support::{Outcome, each, skipped_without};

const PROVIDER: &str = "FI_PROVIDER=tcp FI_TCP_PORT_LOW_RANGE=4200 FI_TCP_PORT_HIGH_RANGE=4299";
/// Drops what is sent to the provider's ports, and nothing else.
const CUT_FABRIC: &str = r#"both "$(drop 'tcp dport 4200-4299') :""#;
const MEND: &str = "nft delete table inet t";
const STOP: &str = "kill -STOP \\$PPID";

fn skipped() -> bool {
    lacks_cluster() || skipped_without("libfabric-dev", Path::new("/usr/include/rdma/fabric.h").exists())
}

/// Runs a case of `tests/c/network.c`, in which rank 1 runs `mishap`. Only the ranks get the settings.
fn job(preparation: &str, settings: &str, case: &str, mishap: &str) -> Outcome {
    let job =
        format!(r#"job 1 env MPI_LITE_TRANSPORT=ofi {PROVIDER} {settings} "$NETWORK" {case} "{mishap}""#);
    script("last", &format!("{preparation}\n{job}"))
}

#[test]
fn a_stopped_rank_is_waited_for_and_keeps_its_fabric() {
    if skipped() {
        return;
    }
    each(&["first-contact", "idle", "full-window"], |case| {
        let settings = "MPI_LITE_TRANSPORT=ofi,tcp MPI_LITE_TIMEOUT=2 MPI_LITE_LOG=info";
        let outcome = job("", settings, case, &format!("{STOP}; sleep 9; kill -CONT \\$PPID"));
        assert_eq!(outcome.stderr.matches(" by ofi").count(), 2, "{case}: {outcome:#?}");
        assert_eq!(outcome.success(), "ok\n");
    });
}

#[test]
fn an_outage_shorter_than_the_timeout_is_outlived() {
    if skipped() {
        return;
    }
    // The kernel's next resend after such an outage comes later than the timeout.
    // With real-time priority, other load cannot draw the outage out.
    each(&["first-contact", "in-flight", "full-window"], |case| {
        let outage = format!(r"chrt --fifo --pid 1 \$\$; $(drop '') (sleep 9; {MEND}) &");
        assert_eq!(job("", "MPI_LITE_TIMEOUT=10", case, &outage).success(), "ok\n", "{case}");
    });
}

#[test]
fn by_default_a_long_outage_costs_one_line() {
    if skipped() {
        return;
    }
    let outage = format!("$(drop '') until grep -q 'still waits' /run/log; do sleep 0.1; done; {MEND}");
    let outcome = job("exec 3>&2 2>/run/log; trap 'cat /run/log >&3' EXIT", "", "idle", &outage);
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(lines.len() == 1 && lines[0].contains("still waits for rank 1"), "{outcome:#?}");
    assert_eq!(outcome.success(), "ok\n");
}

#[test]
fn a_host_that_goes_silent_ends_the_job() {
    if skipped() {
        return;
    }
    each(&["first-contact", "idle", "in-flight"], |case| {
        // The rank on node2 never gets to notice anything itself.
        let outcome = job("", "MPI_LITE_TIMEOUT=3", case, &format!("$(drop '') {STOP}"));
        assert_fails_with(&outcome, &["rank 0 on node1", "rank 1", " 3 s", "neither the fabric nor IP"]);
    });
}

#[test]
fn a_fabric_that_does_not_connect_gives_tcp_or_an_error_with_true_reasons() {
    if skipped() {
        return;
    }
    let settings = "MPI_LITE_TRANSPORT=ofi,tcp MPI_LITE_TIMEOUT=3 MPI_LITE_LOG=info";
    let outcome = job(CUT_FABRIC, settings, "first-contact", "true");
    assert_eq!(outcome.stderr.matches(" by tcp").count(), 2, "{outcome:#?}");
    assert_eq!(outcome.success(), "ok\n");
    for (transports, shm) in
        [("ofi", "MPI_LITE_TRANSPORT leaves it out"), ("shm,ofi", "they share no memory")]
    {
        let outcome =
            job(CUT_FABRIC, &format!("MPI_LITE_TRANSPORT={transports} MPI_LITE_TIMEOUT=3"), "idle", "true");
        assert_fails_with(&outcome, &[&format!("shm: {shm}; ofi: "), "it runs, but the fabric carries no"]);
    }
}

#[test]
fn beacons_take_no_port_that_a_rank_needs() {
    if !skipped() {
        let settings = format!("MPI_LITE_TRANSPORT=ofi,tcp {PROVIDER} MPI_LITE_PORTS=4100-4103");
        let outcome = script("last", &format!(r#"job 4 env {settings} "$NETWORK" first-contact"#));
        assert_eq!(outcome.success(), "ok\n");
    }
}
