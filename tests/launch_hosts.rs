//! `mpi-lite run` across hosts: over ssh, in a Slurm allocation, and with a stand-in for LSF's `blaunch`.

mod support;

use support::shell::{assert_fails, cluster, lacks_cluster, lacks_cluster_with, sorted};
use support::{Outcome, skipped_without};

const FOUR_RANKS: [&str; 4] = [
    "0 of 4 on node1, program 0",
    "1 of 4 on node1, program 0",
    "2 of 4 on node2, program 0",
    "3 of 4 on node2, program 0",
];

fn over_ssh(script: &str) -> Option<Outcome> {
    (!lacks_cluster_with("sshd")).then(|| cluster(&["--ssh"], script))
}

fn under_slurm(affinity: &str, script: &str) -> Option<Outcome> {
    let setup = [&format!("CLUSTER_AFFINITY={affinity}"), "--slurm"];
    (!lacks_cluster_with("slurmd")).then(|| cluster(&setup, script))
}

#[test]
fn a_job_spans_hosts_despite_a_talkative_login_and_a_name_that_misleads() {
    let script = r#"printf 'node1 slots=2\r\nroot@node2:2' >hosts
        printf '%s\n' '#!/bin/sh' 'printf "Welcome\nno newline"; echo motd >&2; exec ssh "$@"' >login; chmod +x login
        mpi-lite run -f hosts --launcher-exec ./login $PROGRAM
        hostname node2; mpi-lite run -H node2 cat /sys/class/net/eth0/address | cmp - <(on node2 cat /sys/class/net/eth0/address)"#;
    let Some(outcome) = over_ssh(script) else { return };
    assert_eq!(outcome.stderr, "");
    assert_eq!(sorted(&outcome.success()), FOUR_RANKS);
}

#[test]
fn words_variables_directory_and_input_reach_a_remote_rank_as_typed() {
    let script = r#"set -e; text=$'a  b "c" \'d\' $HOME `id` \\ ; * \n\xff'
        mkdir "it's \$here"; cd "it's \$here"; cp "$(type -P mpi-lite)" .; export PLAIN=$text
        ./mpi-lite run -H node2 -x "GIVEN=$text" sh -c 'printf "%s|" "$(hostname)" "$PLAIN" "$GIVEN" "$@" "$(pwd)"' - "$text" '' |
            cmp - <(printf '%s|' node2 "$text" "$text" "$text" '' "$PWD")
        head -c 3000000 /dev/urandom >data; mpi-lite run -H node2,node1 cat <data | cmp - data"#;
    over_ssh(script).map(Outcome::success);
}

#[test]
fn a_remote_failure_is_named_with_its_host() {
    let Some(outcome) = over_ssh("mpi-lite run -H node1:2,node2 $PROGRAM crash") else { return };
    assert_fails(&outcome, 137, &["rank 2 on node2: killed by signal 9"]);
}

#[test]
fn a_host_that_cannot_start_shows_its_own_error() {
    let script = r#"mkdir own; cp "$(type -P mpi-lite)" own; on node2 mount -t tmpfs tmpfs "'$PWD/own'"
        own/mpi-lite run -H node1,node2 echo started"#;
    let Some(outcome) = over_ssh(script) else { return };
    assert_eq!((outcome.status, &*outcome.stdout), (Some(70), ""));
    assert!(
        outcome.stderr.starts_with("mpi-lite: node2: ") && outcome.stderr.contains("No such file"),
        "{outcome:?}"
    );
}

#[test]
fn a_killed_launcher_leaves_nothing_on_any_host() {
    let script = r#"marked mpi-lite run -H node1,node2:2 sh -c 'sleep 1000 & echo >>up; sleep 1000; true' &
        await has_lines 3 up; kill -KILL $!; await no_survivors"#;
    over_ssh(script).map(Outcome::success);
}

#[test]
fn a_silent_host_ends_the_job_on_both_sides_but_a_suspended_launcher_does_not() {
    let script = r#"MPI_LITE_TIMEOUT=4 marked mpi-lite run -H node1,node2 sh -c 'trap "echo >>poked" USR1
            echo >>up; while :; do sleep 1000 & wait; done' &
        await has_lines 2 up; kill -TSTP $!; await is_stopped $!; sleep 4.5
        kill -CONT $!; kill -USR1 $!; await has_lines 2 poked
        on node2 ip link set eth0 down; wait $!; status=$?; await no_survivors; exit $status"#;
    let Some(outcome) = over_ssh(script) else { return };
    assert_fails(&outcome, 70, &["node2: lost the host", "MPI_LITE_TIMEOUT"]);
}

#[test]
fn lsf_hosts_are_read_from_each_of_its_sources() {
    if lacks_cluster() {
        return;
    }
    let script = r#"set -e; ln -s "$(type -P on)" blaunch; PATH=$PWD:$PATH
        cpu=$(awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status | grep -o '[0-9]*$')
        printf '%s\n' node1 node1 node2 node2 >slots; sed "s/$/ $cpu/" slots >affinity; : >empty
        LSB_MCPU_HOSTS='node1 2 node2 2' mpi-lite run $PROGRAM | sort | tee first
        LSB_AFFINITY_HOSTFILE=empty LSB_DJOB_HOSTFILE=slots mpi-lite run $PROGRAM | sort | cmp - first
        LSB_AFFINITY_HOSTFILE=affinity mpi-lite run grep -cx "Cpus_allowed_list:.$cpu" /proc/self/status >bound
        has_lines 4 bound"#;
    assert_eq!(sorted(&cluster(&[], script).success()), FOUR_RANKS);
}

#[test]
fn the_hosts_of_pbs_grid_engine_and_the_mpi_operator_are_reached_by_ssh() {
    let script = r#"set -e; printf '%s\n' node1 node1 node2 node2 >pbs; printf 'node%s 2 all.q UNDEFINED\n' 1 2 >pe
        printf 'node%s:2\n' 1 2 >pods
        PBS_NODEFILE=pbs mpi-lite run $PROGRAM | sort | tee first
        PE_HOSTFILE=pe mpi-lite run $PROGRAM | sort | cmp - first
        K_MPI_JOB_ROLE=launcher HYDRA_HOST_FILE=pods mpi-lite run $PROGRAM | sort | cmp - first
        PBS_NODEFILE=pbs CUDA_VISIBLE_DEVICES=3 mpi-lite run -N 1 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES' |
            sort | cmp - <(printf 'node1 3\nnode2\n')"#;
    let Some(outcome) = over_ssh(script) else { return };
    assert_eq!(sorted(&outcome.success()), FOUR_RANKS);
}

#[test]
fn a_slurm_allocation_is_filled_with_no_flags() {
    let script = r#"set -e
        salloc -Q -N2 --ntasks-per-node=2 mpi-lite run $PROGRAM | sort | tee first
        sbatch -Q -N2 --ntasks-per-node=2 -c 3 -o batch --wrap "mpi-lite run $PROGRAM; echo >done"
        await test -e done; sort batch | cmp - first
        status=0; salloc -Q -N2 -n2 mpi-lite run $PROGRAM abort 9 >/dev/null || status=$?; [[ $status == 9 ]]"#;
    let Some(outcome) = under_slurm("", script) else { return };
    assert_fails(&outcome, 0, &["rank 1 on node2: "]);
    assert_eq!(sorted(&outcome.stdout), FOUR_RANKS);
}

#[test]
fn all_agents_share_one_step_and_their_streams_stay_whole() {
    let script = r#"set -e; head -c 2500000 /dev/urandom >data
        cat >job <<'END'
            mpi-lite run -H localhost,node2 sh -c 'echo $(hostname) step $SLURM_STEP_ID of $SLURM_STEP_NUM_NODES'
            mpi-lite run --stdin all --output-filename logs:nocopy cat <data
            mpi-lite run --stdin 1 cat <data >copy; echo >done
END
        sbatch -Q -N2 -n2 -o batch --wrap 'sh job'; await test -e done
        cat batch; cmp data copy; for rank in 0 1; do cmp data logs/1/rank.$rank/stdout; done"#;
    let Some(outcome) = under_slurm("", script) else { return };
    assert_eq!(sorted(&outcome.success()), ["node1 step 0 of 2", "node2 step 0 of 2"]);
}

#[test]
fn each_host_keeps_its_share_of_a_total_of_gpus() {
    if lacks_cluster_with("slurmd") {
        return;
    }
    let script = r#"set -e; for ranks in 2 1; do
            salloc -Q -N2 -n2 --gpus=4 mpi-lite run -n $ranks sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES' | sort
        done"#;
    assert_eq!(
        cluster(&["CLUSTER_GPUS=1", "--slurm"], script).success(),
        "node1 0,1\nnode2 0,1\nnode1 0,1\n"
    );
}

#[test]
fn a_host_that_is_lost_from_the_step_is_named() {
    for loss in ["kill -KILL $(agent_on node2)", "on node2 ip link set eth0 down"] {
        let script = format!(
            r#"export -f await has_lines marked agent_on
            salloc -Q -N2 -n2 bash -c 'MPI_LITE_TIMEOUT=3 marked mpi-lite run sh -c "echo >>up; sleep 1000; true" &
                await has_lines 2 up; {loss}; wait $!'
            status=$?; await no_survivors; exit $status"#
        );
        let Some(outcome) = under_slurm("", &script) else { return };
        assert_fails(&outcome, 70, &["node2: lost the host"]);
    }
}

#[test]
fn a_killed_launcher_leaves_nothing_in_its_allocation() {
    let script = r#"export MPI_LITE_TIMEOUT=1000; export -f await has_lines marked no_survivors
        salloc -Q -N2 -n2 bash -c 'marked mpi-lite run sh -c "echo >>up; sleep 1000; true" &
            await has_lines 2 up; kill -KILL $!; await no_survivors'"#;
    under_slurm("", script).map(Outcome::success);
}

#[test]
fn an_agent_holds_all_of_the_jobs_cpus_and_shares_them_out() {
    if skipped_without("two CPUs", std::thread::available_parallelism().unwrap().get() >= 2) {
        return;
    }
    let script = r#"cpus() { salloc -Q -w node2 "$@" grep Cpus_allowed_list /proc/self/status | cut -f 2 | sort | xargs; }
        cpus -n 1 -c 2 srun -c 2; cpus -n 2 mpi-lite run -n 1; cpus -n 1 -c 2 mpi-lite run; cpus -n 2 mpi-lite run"#;
    let Some(outcome) = under_slurm("1", script) else { return };
    let output = outcome.success();
    let [granted, one_of_two, threaded, shared] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert_eq!([one_of_two, threaded], [granted; 2]);
    assert_eq!(sorted(&shared.replace(' ', "\n")), sorted(&granted.replace(['-', ','], "\n")));
}
