//! Between two hosts: a slow or stopped rank is not dead, a silent host is, and strangers do no harm.

mod support;

use support::each;
use support::shell::lacks_cluster;
use support::two_hosts::{assert_fails_with, script};

/// Only the ranks get the short timeout: on a loaded machine it could fail the launcher's heartbeat.
const JOB: &str = r#"job 1 env MPI_LITE_TIMEOUT=3 "$NETWORK""#;
/// What rank 0 runs before first contact.
const AWAIT_STOP: &str = "'until [ -e /run/stopped ]; do sleep 0.1; done'";
/// Socket buffers that a few eager messages fill.
const SMALL_BUFFERS: &str =
    "both 'for side in r w; do echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_${side}mem; done'";

#[test]
fn a_rank_that_computes_past_the_timeout_is_not_dead() {
    if lacks_cluster() {
        return;
    }
    each(&["first-contact", "full-window"], |case| {
        let outcome = script("last", &format!("{SMALL_BUFFERS}; {JOB} {case} 'sleep 7'"));
        assert_eq!(outcome.stderr, "", "{case}");
        assert_eq!(outcome.success(), "ok\n");
    });
}

#[test]
fn a_stopped_rank_is_not_dead() {
    if lacks_cluster() {
        return;
    }
    each(&["idle", "full-window"], |case| {
        let pause = "'kill -STOP $PPID; sleep 7; kill -CONT $PPID'";
        assert_eq!(script("last", &format!("{SMALL_BUFFERS}; {JOB} {case} {pause}")).success(), "ok\n");
    });
}

#[test]
fn a_rank_that_is_stopped_before_first_contact_is_waited_for_aloud() {
    if lacks_cluster() {
        return;
    }
    let pause = r#"'kill -STOP $PPID; touch /run/stopped
        until grep -q "still waits for rank 1 on node2, which may be stopped" /run/log; do sleep 0.1; done
        kill -CONT $PPID'"#;
    assert_eq!(
        script("last", &format!("{JOB} first-contact {pause} {AWAIT_STOP} 2>/run/log")).success(),
        "ok\n"
    );
}

#[test]
fn a_host_that_goes_silent_ends_the_job_and_is_named() {
    if lacks_cluster() {
        return;
    }
    each(&["first-contact", "idle", "in-flight", "full-window"], |case| {
        // The rank on node2 never gets to notice anything itself.
        let delay = u8::from(case != "first-contact");
        let power_cut = format!(r#""sleep {delay}; $(drop '') kill -STOP \$PPID; touch /run/stopped""#);
        let outcome = script("last", &format!("{SMALL_BUFFERS}; {JOB} {case} {power_cut} {AWAIT_STOP}"));
        assert_fails_with(&outcome, &["rank 0 on node1", "rank 1 on node2", " 3 s"]);
    });
}

#[test]
fn a_port_scan_does_not_disturb_a_job() {
    if lacks_cluster() {
        return;
    }
    // Callers that hang up, talk nonsense, begin like a rank or stay mute, to the job's own listeners.
    let scan = r#"
        export SCAN='
        for host in node1 node2; do
            port=/dev/tcp/$host/4100
            : >$port
            head -c 1000000 /dev/urandom >$port 2>/dev/null
            { printf mpi-lite; head -c 1000000 /dev/zero; } >$port 2>/dev/null
            for _ in {1..200}; do exec {mute}<>$port || exit; done
        done
        sleep 60 >/dev/null 2>&1 &'
        MPI_LITE_PORTS=4100 job 1 "$NETWORK" first-contact 'bash -c "$SCAN"'"#;
    assert_eq!(script("last", scan).success(), "ok\n");
}
