//! Jobs on two hosts find the right path with no settings. Byte counters show which they took.

mod support;

use support::shell::lacks_cluster;
use support::two_hosts::{assert_fails_with, script};

/// Prints the interfaces of node2 that have received more than a handshake could explain.
const BUSY: &str = r#"on node2 'cd /sys/class/net; for link in *; do
    [ "$(cat $link/statistics/rx_bytes)" -lt 500000 ] || echo busy $link; done'"#;

/// Broadcasts with one and with two ranks a host, after `setup`. Gives the log.
#[track_caller]
fn assert_path(docker0: &str, setup: &str, interfaces: &[&str]) -> String {
    let jobs = r#"for ranks in 1 2; do
        MPI_LITE_LOG=info job $ranks "$MPI_LITE" bench bcast --validate -m 1:1M -i 1 -x 0; done"#;
    let outcome = script(docker0, &format!("{setup}\n{jobs}\n{BUSY}"));
    let log = outcome.stderr.clone();
    let output = outcome.success();
    let passed = output.lines().filter(|line| line.starts_with("1048576 ") && line.ends_with("Pass"));
    assert_eq!(passed.count(), 2, "{output}");
    let busy: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("busy ")).collect();
    assert_eq!(busy, interfaces, "{log}");
    assert!(log.contains("by tcp") && log.contains("by shm"), "{log}");
    log
}

#[test]
fn a_twin_docker0_is_never_dialled_wherever_it_is_listed() {
    if lacks_cluster() {
        return;
    }
    for place in ["first", "last"] {
        let log = assert_path(place, "", &["eth0"]);
        assert!(log.contains("not 172.17.0.1:") && log.contains("(also a local address)"), "{log}");
    }
}

#[test]
fn interface_names_decide_nothing() {
    if lacks_cluster() {
        return;
    }
    let setup = "
        both 'ip link set eth0 down; ip link set docker0 down'
        ip link set eth0 name enp3s0; ip link set enp3s0 up
        on node2 'ip link set docker0 name eno1; ip link set eth0 name docker0'
        on node2 'ip link set eno1 up; ip link set docker0 up'";
    assert_path("first", setup, &["docker0"]);
}

#[test]
fn a_dead_tunnel_and_a_live_overlay_are_passed_over() {
    if lacks_cluster() {
        return;
    }
    let setup = "both '
        ip tuntap add tun0 mode tun; ip address add 10.8.0.$n/24 dev tun0; ip link set tun0 up
        ip link add vpn0 type vxlan id $((n + 1)) dstport 4790 remote 10.77.0.$((3 - n)) dev eth0
        ip address add 10.9.0.$n/24 dev vpn0; ip link set vpn0 up
        ip link add flannel.1 type vxlan id 1 dstport 4789 remote 10.77.0.$((3 - n)) dev eth0
        ip address add 10.244.0.$n/24 dev flannel.1; ip link set flannel.1 up'";
    assert_path("first", setup, &["eth0"]);
}

#[test]
fn the_faster_of_two_networks_wins() {
    if lacks_cluster() {
        return;
    }
    let log = assert_path("last", "cable slow0 10.1.0 1000; cable fast0 10.2.0 100000", &["fast0"]);
    assert!(log.contains("best first: 10.2.0.2:") && log.contains("100 Gbit/s"), "{log}");
}

#[test]
fn a_faster_network_that_is_dead_loses_the_race() {
    if lacks_cluster() {
        return;
    }
    let setup = r#"cable fast0 10.2.0 100000; on node2 "$(drop 'ip saddr 10.2.0.0/24')""#;
    assert!(assert_path("last", setup, &["eth0"]).contains("best first: 10.2.0.2:"));
}

/// Two equal links that are faster than eth0.
const TWINS: &str = "cable twin0 10.2.0 25000; cable twin1 10.3.0 25000";

#[test]
fn equal_links_carry_equal_shares_by_stripes_or_by_ranks() {
    if lacks_cluster() {
        return;
    }
    let counters = "cd /sys/class/net; cat eth0/statistics/rx_bytes twin?/statistics/rx_bytes";
    for ranks in [1, 2] {
        let output =
            script("last", &format!(r#"{TWINS}; job {ranks} "$NETWORK" stream '{counters}'"#)).success();
        let counts = Vec::from_iter(output.lines().filter_map(|count| count.parse::<u64>().ok()));
        let [slow, one, other] = [0, 1, 2].map(|link| counts[3 + link] - counts[link]);
        assert!(
            slow < 100_000 && one + other > 32 << 20 && 3 * one.min(other) > 2 * one.max(other),
            "{output}"
        );
    }
}

#[test]
fn a_dead_one_of_two_equal_links_loses_every_race() {
    if !lacks_cluster() {
        let setup = format!(r#"{TWINS}; on node2 "$(drop 'ip saddr 10.2.0.0/24')""#);
        assert!(assert_path("last", &setup, &["twin1"]).contains("striped over 2 links"));
    }
}

#[test]
fn a_striped_message_outlives_an_outage_of_one_link_and_a_deadlock_after_it_is_proved() {
    if lacks_cluster() {
        return;
    }
    let outage = "$(drop 'ip saddr 10.3.0.0/24') (sleep 2; nft delete table inet t) &";
    let outcome = script("last", &format!(r#"{TWINS}; job 1 "$NETWORK" long-then-stuck "{outage}""#));
    assert_fails_with(&outcome, &["deadlock", "MPI_Recv"]);
    assert_eq!(outcome.stdout, "arrived\narrived\n");
}

#[test]
fn interfaces_can_be_chosen_and_excluded() {
    if lacks_cluster() {
        return;
    }
    for choice in ["^fast*", "10.77.0.0/16"] {
        let setup = format!("cable fast0 10.2.0 100000; export MPI_LITE_INTERFACES='{choice}'");
        assert!(assert_path("last", &setup, &["eth0"]).contains("(excluded by MPI_LITE_INTERFACES)"));
    }
}

#[test]
fn the_only_address_may_be_on_a_bridge() {
    if lacks_cluster() {
        return;
    }
    let setup = "
        both 'ip address flush dev eth0; ip link add br0 type bridge; ip link set eth0 master br0
              ip address add 10.77.0.$n/24 dev br0; ip link set br0 up'
        await_up br0";
    assert_path("first", setup, &["br0", "eth0"]);
}

#[test]
fn the_only_address_may_be_on_a_tunnel() {
    if lacks_cluster() {
        return;
    }
    let setup = "both '
        ip address flush dev eth0; ip address add fe80::$n/64 dev eth0 nodad
        ip link add vpn0 type vxlan id 1 dstport 4789 local fe80::$n remote fe80::$((3 - n)) dev eth0
        ip address add 10.8.0.$n/24 dev vpn0; ip link set vpn0 up'";
    assert_path("last", setup, &["eth0", "vpn0"]);
}

#[test]
fn the_only_address_may_be_a_routed_one_with_no_network() {
    if lacks_cluster() {
        return;
    }
    let setup = "both '
        ip address flush dev eth0; ip address add 10.$n.0.1/32 dev lo
        ip route add 10.$((3 - n)).0.1 dev eth0'";
    assert_path("last", setup, &["eth0"]);
}

#[test]
fn either_ip_version_is_enough() {
    if lacks_cluster() {
        return;
    }
    let only_v6 = "both 'ip -4 address flush dev eth0; ip -4 address flush dev lo
                         ip address add fd77::$n/64 dev eth0 nodad'";
    assert!(assert_path("last", only_v6, &["eth0"]).contains("best first: [fd77::2]:"));
    assert_path("last", "both 'echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6'", &["eth0"]);
}

#[test]
fn host_names_decide_nothing() {
    if lacks_cluster() {
        return;
    }
    assert_path("last", "both 'hostname twin'", &["eth0"]);

    let two_names = r#"MPI_LITE_LOG=info "$MPI_LITE" run -n 2 unshare --uts \
        sh -c 'hostname name$MPI_LITE_RANK; exec "$NETWORK" first-contact' 2>&1"#;
    let log = script("none", two_names).success();
    assert!(log.contains("by shm") && !log.contains("by tcp"), "{log}");
}

#[test]
fn a_translated_source_address_is_accepted() {
    if lacks_cluster() {
        return;
    }
    let setup = r#"both 'ip address add 10.77.0.1$n/24 dev eth0
        nft "add table ip t; add chain ip t out { type nat hook postrouting priority 100; }
             add rule ip t out oifname eth0 snat to 10.77.0.1$n"'"#;
    assert!(assert_path("last", setup, &["eth0"]).contains("which called from 10.77.0.1"));
}

#[test]
fn an_address_that_leads_to_another_rank_is_given_up() {
    if lacks_cluster() {
        return;
    }
    // Each node sends what is meant for the other's best address to a rank of its own.
    let setup = r#"cable fast0 10.2.0 100000; export MPI_LITE_PORTS=4100-4101
        both 'nft "add table ip t; add chain ip t out { type nat hook output priority -100; }
                   add rule ip t out ip daddr 10.2.0.$((3 - n)) dnat to 10.2.0.$n"'"#;
    assert_path("last", setup, &["eth0"]);
}

#[test]
fn ranks_of_one_host_use_loopback_when_shared_memory_is_ruled_out() {
    if lacks_cluster() {
        return;
    }
    let output = script("last", &format!(r#"MPI_LITE_TRANSPORT=tcp job 2 "$NETWORK" first-contact; {BUSY}"#));
    assert_eq!(output.success(), "ok\nbusy eth0\nbusy lo\n");
}

#[test]
fn the_port_range_covers_every_listener_and_is_free_again_at_once() {
    if lacks_cluster() {
        return;
    }
    let setup = r#"export MPI_LITE_PORTS=4100-4101
        both "$(drop 'tcp sport != 4100-4101 tcp dport != 4100-4101')""#;
    assert_path("last", setup, &["eth0"]);

    let leftovers = r#"job 2 "$NETWORK" first-contact; both 'ss -Htan'"#;
    assert_eq!(script("last", leftovers).success(), "ok\n");
    let too_few = script("last", r#"MPI_LITE_PORTS=4100-4101 job 3 "$NETWORK" first-contact"#);
    assert_fails_with(&too_few, &["MPI_LITE_PORTS=4100-4101", "this job needs"]);
}

#[test]
fn with_no_path_the_error_accounts_for_each_address() {
    if lacks_cluster() {
        return;
    }
    let outcome = script(
        "last",
        r#"cable other0 10.1.0 1000; cable banned0 10.2.0 1000
        both "$(drop 'ip saddr 10.77.0.0/24')
              nft add rule inet t input ip saddr 10.1.0.0/24 tcp flags syn reject with tcp reset"
        MPI_LITE_INTERFACES=^banned0 MPI_LITE_TIMEOUT=4 job 1 "$NETWORK" first-contact"#,
    );
    assert_fails_with(
        &outcome,
        &[
            "rank 0 on node1",
            "rank 1 on node2",
            "cannot reach",
            "(eth0, virtual link, 10 Gbit/s) timed out after 4 s",
            "(other0, virtual link, 1 Gbit/s) failed: Connection refused",
            "skipped: excluded by MPI_LITE_INTERFACES",
            "skipped: also a local address",
        ],
    );
}

#[test]
fn one_host_needs_no_network_and_no_name_service() {
    if lacks_cluster() {
        return;
    }
    let laptop = r#"unshare --net --uts sh -c 'hostname unknown.invalid
        strace -f -qq -e trace=socket -o $TMPDIR/calls "$MPI_LITE" run -n 3 "$NETWORK" first-contact'
        grep -c AF_INET $TMPDIR/calls || :"#;
    assert_eq!(script("none", laptop).success(), "ok\n0\n");

    let forced = r#"MPI_LITE_TRANSPORT=tcp "$MPI_LITE" run -n 2 "$NETWORK" idle \
        "ss -Htan | awk '{ print \$4 }' | cut -d: -f1 | uniq""#;
    assert_eq!(script("none", forced).success(), "127.0.0.1\nok\n");
}
