//! A pause is not a death: jobs on two hosts outlive outages, stopped launchers and agents, and suspension.

mod support;

use std::thread;

use support::shell::{cluster, lacks_cluster, lacks_cluster_with};
use support::{ROOT, build_c};

/// Where the job calls `$HOLD`, it waits until the script creates the file `go`.
const HOLD: &str = r#"export HOLD='echo >>ready; until [ -e go ]; do sleep 0.05; done'"#;

/// Runs the scripts side by side, each in its own lab, since they mostly wait. Each must print "ok".
fn all_finish(lab: &str, scripts: impl IntoIterator<Item = String>) {
    let network = format!("NETWORK={}", build_c("tests/c/network.c").display());
    let outage = format!("OUTAGE={ROOT}/tests/labs/outage");
    let test = thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        for (index, script) in scripts.into_iter().enumerate() {
            let setup = [&network, &outage, lab];
            let run = move || {
                let outcome = cluster(&setup, &format!("{HOLD}\n{script}"));
                assert_eq!(
                    (outcome.status, &*outcome.stdout),
                    (Some(0), "ok\n"),
                    "{script}\n{}",
                    outcome.stderr
                );
            };
            // The thread's name is that of the script's directory.
            thread::Builder::new().name(format!("{test}-{index}")).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// TCP retransmits after about 3 s and 6 s, so this outage makes a silence that is longer than the timeout.
fn outlive_an_outage(how: &str) {
    if lacks_cluster_with("sshd") {
        return;
    }
    let jobs = [
        r#"sh -c "[ \$MPI_LITE_RANK = 0 ] || { $HOLD; }; exec $NETWORK idle""#,
        r#"$NETWORK first-contact "$HOLD" "$HOLD""#,
        r#"$NETWORK idle "$HOLD""#,
        r#"$NETWORK idle "$HOLD; sleep 5""#,
        r#"$NETWORK full-window "$HOLD""#,
        r#"$NETWORK finalize "$HOLD""#,
    ];
    let script = |job| {
        format!(
            r#"for node in node1 node2; do on $node 'echo 4096 16384 16384 | tee /proc/sys/net/ipv4/tcp_[rw]mem' >/dev/null; done
            MPI_LITE_TIMEOUT=4 mpi-lite run -H node1,node2 {job} &
            await test -e ready; $OUTAGE {how} 3.5 touch go; wait $!"#
        )
    };
    all_finish("--ssh", jobs.map(script));
}

#[test]
fn lost_packets_do_not_end_a_job_at_any_stage() {
    outlive_an_outage("--drop");
}

#[test]
fn icmp_errors_do_not_end_a_job_at_any_stage() {
    outlive_an_outage("--reject");
}

#[test]
fn a_link_that_goes_down_does_not_end_a_job_at_any_stage() {
    outlive_an_outage("--link-down");
}

#[test]
fn a_low_limit_on_retransmissions_does_not_shorten_the_timeout() {
    if lacks_cluster() {
        return;
    }
    let script = r#"on node2 'echo 1 >/proc/sys/net/ipv4/tcp_retries2'
        mpi-lite run --launcher-exec on -H node1,node2 $NETWORK idle "$HOLD" &
        await test -e ready; $OUTAGE 3 touch go; wait $!"#;
    all_finish("CLUSTER_DOCKER0=none", [script.to_owned()]);
}

/// With a timeout of 2 s, a host that is gone is given up after about 7 s.
const PAUSE: &str = r#"export MPI_LITE_TIMEOUT=2
    pause() { kill -STOP "$@" && sleep 9 && kill -CONT "$@" && touch go; }"#;

#[test]
fn a_stopped_launcher_or_agent_is_waited_for() {
    if lacks_cluster_with("sshd") {
        return;
    }
    let everything = r#"$(grep -lsxE 'mpi-.*|ssh|sshd.*|tests-c-network' /proc/[0-9]*/comm | cut -d/ -f3)"#;
    let script = |stopped| {
        format!(
            r#"{PAUSE}
            mpi-lite run -H node1,node2 $NETWORK idle "$HOLD" &
            await test -e ready; pause {stopped} && wait $!"#
        )
    };
    all_finish("--ssh", ["$!", "$(agent_on node2)", everything].map(script));
}

#[test]
fn a_job_goes_on_after_slurm_suspended_it_or_its_launcher_was_stopped() {
    if lacks_cluster_with("slurmd") {
        return;
    }
    let suspend = "scontrol suspend $SLURM_JOB_ID && sleep 11 && scontrol resume $SLURM_JOB_ID && touch go";
    let script = |pause| {
        format!(
            r#"{PAUSE}; export -f await pause
            salloc -Q -N2 -n2 bash -c 'mpi-lite run $NETWORK idle "$HOLD" & await test -e ready; {pause} && wait $!'"#
        )
    };
    all_finish("--slurm", [suspend, "pause $!"].map(script));
}

#[test]
fn a_jobs_time_limit_does_not_count_ctrl_z() {
    let script = r#"mpi-lite run -n 1 --timeout 8 sh -c 'echo >ready; until [ -e go ]; do sleep 0.05; done' &
        await test -e ready; kill -TSTP $!; await is_stopped $!
        sleep 8; kill -CONT $!; sleep 1.5; touch go; wait $!"#;
    let outcome = support::shell::shell(script);
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
}
