//! Reading ports from fake trees.

use super::*;
use crate::rdma::testing::sysfs;

#[test]
fn the_gid_is_chosen_by_its_content() {
    let mut lines = "@mlx5_0/node_type=1: CA\n@mlx5_0#link_layer=Ethernet\n".to_owned();
    for (index, address, kind, interface) in [
        (0, "fe80::1", "IB/RoCE v1", "eth0"),
        (1, "fe80::1", "RoCE v2", "eth0"),
        (2, "::", "", ""),
        (3, "::ffff:a9fe:1", "RoCE v2", "eth0"),
        (4, "fd00::1", "RoCE v2", "eth0"),
        (8, "::ffff:a00:1", "IB/RoCE v1", "eth0"),
        (9, "::ffff:a00:1", "RoCE v2", "eth0"),
        (11, "::ffff:a07:1", "RoCE v2", "eth0.7"),
    ] {
        lines += &format!("@mlx5_0#gids/{index}={address}\n@mlx5_0#gid_attrs/types/{index}={kind}\n");
        lines += &format!("@mlx5_0#gid_attrs/ndevs/{index}={interface}\n");
    }
    let sysfs = sysfs(&lines);
    let port = &list(&sysfs.path().join("sys/class"))[0];
    let index = |filter: &str| port.gid(&filter.parse().unwrap_or_default()).map(|gid| gid.index).ok();
    let filters = ["", "mlx5_0", "eth0.7", "10.7.0.0/16", "^10.0.0.0/8", "^mlx5_*", "eth1"];
    assert_eq!(filters.map(index), [Some(9), Some(9), Some(11), Some(11), Some(4), None, None]);
}

#[test]
fn the_traffic_class_is_the_sites_or_else_the_usual_one() {
    let cm = |device, class| format!("../kernel/config/rdma_cm/{device}/ports/1/default_roce_tos={class}\n");
    let ports = "@a#state=\n@b#state=\n@c#state=\n@a/tc/1/traffic_class=Global tclass=0\n";
    let sysfs = sysfs(&[ports.to_owned(), cm("a", 8), cm("b", 160), cm("c", 0)].concat());
    assert_eq!(
        Vec::from_iter(list(&sysfs.path().join("sys/class")).iter().map(Port::traffic_class)),
        [0, 160, 106]
    );
}

#[test]
fn full_membership_of_a_partition_comes_first() {
    let sysfs = sysfs("@a#pkeys/0=0x7fff\n@a#pkeys/1=0x8000\n@a#pkeys/2=0x8012\n@b#pkeys/0=0x7fff");
    let partitions: Vec<_> =
        list(&sysfs.path().join("sys/class")).iter().map(|port| port.partition().unwrap()).collect();
    assert_eq!(partitions, [(2, 0x8012), (0, 0x7fff)]);
}

#[test]
fn only_active_hardware_without_reliable_connections_asks_for_libfabric() {
    let mut lines = "cxi/cxi0/uevent=\n@rxe0/parent=eth0\n@siw0/parent=eth0\n".to_owned();
    for (device, driver, node, layer, state, rate) in [
        ("mlx5_0", "mlx5_core", "1: CA", "Ethernet", "4: ACTIVE", "25"),
        ("mlx5_1", "mlx5_core", "1: CA", "InfiniBand", "4: ACTIVE", "200"),
        ("rdmap0s6", "efa", "7: unspecified", "Unknown", "4: ACTIVE", "100"),
        ("hfi1_0", "hfi1", "1: CA", "InfiniBand", "4: ACTIVE", "100"),
        ("hfi1_1", "hfi1", "1: CA", "InfiniBand", "1: DOWN", "100"),
        ("rxe0", "ena", "1: CA", "Ethernet", "4: ACTIVE", "400"),
        ("siw0", "ena", "4: RNIC", "Ethernet", "4: ACTIVE", "2.5"),
    ] {
        lines += &format!("@{device}/device/driver->../{driver}\n@{device}/node_type={node}\n");
        lines +=
            &format!("@{device}#link_layer={layer}\n@{device}#state={state}\n@{device}#rate={rate} Gb/sec\n");
    }
    let sysfs = sysfs(&lines);
    let describe = |port: &Port| format!("{}:{}", port.device, port.providers().join("+"));
    let ports: Vec<_> = list(&sysfs.path().join("sys/class")).iter().map(describe).collect();
    assert_eq!(ports.join(" "), "mlx5_1: cxi0:cxi hfi1_1: hfi1_0:opx+psm2 rdmap0s6:efa mlx5_0: rxe0: siw0:");
}
