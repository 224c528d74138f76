//! Shell scripts on the two hosts of `tests/labs/cluster`, whose networks a test reshapes first.

use super::{MPI_LITE, Outcome, ROOT, build_c, command, run};

/// What every script may use. Agents are started by `on`, so the launcher needs no network, and
/// whatever happens to one is for the ranks to notice.
const PRELUDE: &str = r#"
set -eu
# both SCRIPT: runs it on each node, with the node's number in $n.
both() { for n in 1 2; do on node$n "set -e; n=$n; $1"; done; }
# job RANKS_PER_HOST PROGRAM...
job() { "$MPI_LITE" run --launcher-exec on --host "node1:$1,node2:$1" "${@:2}"; }
# cable NAME NETWORK SPEED: another link between the nodes, which claims SPEED Mbit/s.
cable() {
    ip link add "$1" type veth peer name "$1" netns "$CLUSTER_NODE2"
    both "ip address add $2.\$n/24 dev $1; ip link set $1 up; echo $3 >\$TMPDIR/$1
          mount --bind \$TMPDIR/$1 /sys/class/net/$1/speed"
    await_up "$1"
}
await_up() { both "until ip link show $1 | grep -q 'state UP'; do sleep 0.05; done"; }
# drop MATCH: a command with which a node silently drops such packets, both ways.
drop() {
    for hook in input output; do
        printf 'nft "add table inet t; add chain inet t %s { type filter hook %s priority 0; }; ' $hook $hook
        printf 'add rule inet t %s %s drop"; ' $hook "$1"
    done
}
"#;

/// Runs a bash script on node1. `$NETWORK` is `tests/c/network.c`; `docker0` is first, last or none.
pub fn script(docker0: &str, script: &str) -> Outcome {
    let mut lab = command(format!("{ROOT}/tests/labs/cluster"));
    lab.args(["bash", "-c", &format!("{PRELUDE}{script}")]).env("CLUSTER_DOCKER0", docker0);
    run(lab.env("MPI_LITE", MPI_LITE).env("NETWORK", build_c("tests/c/network.c")))
}

/// Asserts that the script failed, and that its messages hold each of `parts`.
#[track_caller]
pub fn assert_fails_with(outcome: &Outcome, parts: &[&str]) {
    assert!(!matches!(outcome.status, Some(0 | 124 | 125)), "{outcome:#?}");
    for part in parts {
        assert!(outcome.stderr.contains(part), "no {part:?} in:\n{}", outcome.stderr);
    }
}
