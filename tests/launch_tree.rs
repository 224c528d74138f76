//! Jobs in which agents start further agents.

mod support;

use support::Outcome;
use support::shell::{assert_fails, cluster, lacks_cluster_with, sorted};

/// With a fan-out of 2, the launcher on node1 starts node2 and node3, node2 starts node4 and node5, and
/// node3 starts node6.
const TREE: &str = r#"RUN='mpi-lite run --fan-out 2 -H node1,node2,node3,node4,node5,node6'
    CHAIN='mpi-lite run --fan-out 1 -H node2,node3,node4'
    PARENT='echo $(hostname) from ${SSH_CONNECTION%% *}'
    SLEEP='echo >>up; sleep 1000; true'
"#;

fn in_tree(script: &str) -> Option<Outcome> {
    (!lacks_cluster_with("sshd")).then(|| cluster(&["--nodes", "6", "--ssh"], &format!("{TREE}{script}")))
}

#[test]
fn agents_start_their_children_and_the_ranks_of_all_levels_meet() {
    // On a busy machine an agent's ssh may be slow to connect, and then the launcher starts that host itself.
    let script = r#"agents_start_three() { $RUN sh -c "$PARENT" >parents || exit; [[ $(grep -c '\.[23]$' parents) = 3 ]]; }
        set -e; await agents_start_three; grep -v node1 parents
        $RUN -n 12 --map-by node $PROGRAM >ranks; has_lines 12 ranks"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_eq!(outcome.stderr, "");
    let parents = [(2, 1), (3, 1), (4, 2), (5, 2), (6, 3)];
    assert_eq!(
        sorted(&outcome.success()),
        parents.map(|(child, parent)| format!("node{child} from 10.77.0.{parent}"))
    );
}

#[test]
fn streams_and_statuses_pass_through_hosts_whose_own_ranks_have_ended() {
    let script = r#"set -e; head -c 3000000 /dev/urandom >data
        $CHAIN --stdin 2 cat <data | cmp - data
        $CHAIN $PROGRAM crash"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_fails(&outcome, 137, &["rank 2 on node4: killed by signal 9"]);
}

#[test]
fn signals_and_questions_reach_every_level() {
    let script = r#"marked $CHAIN sh -c 'trap "echo >>poked" USR1; echo >>up; while :; do sleep 1000 & wait; done' &
        await has_lines 3 up; kill -USR1 $!; await has_lines 3 poked; kill -KILL $!; await no_survivors
        marked $RUN $PROGRAM stall >out 2>states &
        await has_lines 1 out; until grep -q '^0-4 .*tag 41' states; do kill -QUIT $!; sleep 1.2; done
        kill -TERM $!; wait $!; status=$?; await no_survivors; exit $status"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_eq!(outcome.status, Some(143), "{outcome:?}");
}

#[test]
fn the_launcher_starts_the_hosts_that_an_agent_cannot() {
    let script = r#"set -e
        block() { on $1 "nft 'add table inet site; add chain inet site out { type filter hook output priority 0; }
            add rule inet site out tcp dport 22 $2'"; }
        block node2 drop; block node3 reject
        $RUN sh -c "$PARENT; exec $PROGRAM >/dev/null" | grep -v node1"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_eq!(outcome.stderr, "");
    assert_eq!(sorted(&outcome.success()), [2, 3, 4, 5, 6].map(|host| format!("node{host} from 10.77.0.1")));
}

#[test]
fn a_host_that_nobody_can_start_is_named() {
    let script = r#"on node4 "nft 'add table inet site; add chain inet site in { type filter hook input priority 0; }
            add rule inet site in tcp dport 22 reject with tcp reset'"
        (marked $RUN echo started); status=$?; await no_survivors; exit $status"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_fails(&outcome, 70, &["node4: cannot start an agent: ssh ended", "Connection refused"]);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_host_that_is_cut_off_in_the_middle_is_named_and_its_subtree_ends() {
    let script = r#"MPI_LITE_TIMEOUT=3 marked $CHAIN sh -c "$SLEEP" &
        await has_lines 3 up; on node3 ip link set eth0 down; wait $!; status=$?; await no_survivors; exit $status"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_fails(&outcome, 70, &["node3: lost the host, and with it the way to node4: no answer"]);
}

#[test]
fn a_host_in_the_middle_is_named_also_if_ranks_miss_it_first() {
    let script = r#"MPI_LITE_TIMEOUT=30 marked $RUN env MPI_LITE_TIMEOUT=2 $PROGRAM stall >out &
        await has_lines 1 out; on node2 ip link set eth0 down; wait $!"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_fails(
        &outcome,
        70,
        &["node2: lost the host, and with it the way to node4, node5: ", "because rank"],
    );
}

#[test]
fn a_killed_agent_in_the_middle_is_named_and_its_subtree_ends() {
    let script = r#"marked $RUN $PROGRAM stall >out &
        await has_lines 1 out; kill -KILL $(agent_on node2); wait $!; status=$?; await no_survivors; exit $status"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_fails(&outcome, 70, &["node2: lost the host, and with it the way to node4, node5: ssh ended"]);
}

/// With a timeout of 2 s, a host that is gone is given up after about 7 s.
#[test]
fn a_stopped_agent_and_an_outage_in_the_middle_are_waited_for() {
    let script = r#"set -e; MPI_LITE_TIMEOUT=2 $CHAIN sh -c "echo >>up; until [ -e go ]; do sleep 0.05; done; exec $PROGRAM" &
        await has_lines 3 up; on node3 'ip link set eth0 down; sleep 1.5; ip link set eth0 up'; sleep 3
        agent=$(agent_on node3); kill -STOP $agent; touch go; sleep 9; kill -CONT $agent; wait $!"#;
    let Some(outcome) = in_tree(script) else { return };
    assert_eq!(outcome.success().lines().count(), 3);
}
