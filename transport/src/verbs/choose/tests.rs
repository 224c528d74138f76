//! The choice of ports, and what the doctor says of each, on the sysfs of real kinds of node.

use std::ops::Range;

use rustix::thread::CpuSet;

use super::*;
use crate::rdma::testing::sysfs;

/// A host with two sockets of 16 CPUs.
struct Node(String);

impl Node {
    fn new() -> Self {
        let node = "../devices/system/node/node";
        Self(format!(
            "{node}0/cpulist=0-7,8-15\n{node}0/distance=10 21\n{node}1/cpulist=16-31\n{node}1/distance=21 10\n"
        ))
    }

    /// Adds `path=content` lines within a device's folder.
    fn with(mut self, device: &str, lines: &str) -> Self {
        lines.split(';').for_each(|line| self.0 += &format!("@{device}{line}\n"));
        self
    }

    fn port(self, device: &str, driver: &str, layer: &str, rate: u32) -> Self {
        let files = format!(
            "/device/driver->../{driver};/node_type=1: CA;#link_layer={layer};#rate={rate} Gb/sec (4X)"
        );
        self.with(device, &format!("{files};#state=4: ACTIVE;#pkeys/0=0xffff"))
    }

    /// Numbers below 4 are on the first socket.
    fn infiniband(self, numbers: Range<u32>, rate: u32, manager: u32) -> Self {
        numbers.fold(self, |node, number| {
            let (device, socket) = (format!("mlx5_{number}"), number / 4 % 2);
            let files = format!("#gids/0=fe80::{number}1;#sm_lid={manager:#x};/device/numa_node={socket}");
            node.port(&device, "mlx5_core", "InfiniBand", rate).with(&device, &files)
        })
    }

    /// Its address is 10.0.`subnet`.1, and it has a route to all of 10.0.0.0 within `mask`.
    fn roce(self, device: &str, driver: &str, rate: u32, (subnet, mask): (u8, [u8; 4])) -> Self {
        let files =
            format!("#gids/1=::ffff:10.0.{subnet}.1;#gid_attrs/types/1=RoCE v2;#gid_attrs/ndevs/1=e{device}");
        let mut node = self.port(device, driver, "Ethernet", rate).with(device, &files);
        let (network, mask) = (u32::from_ne_bytes([10, 0, subnet, 0]), u32::from_ne_bytes(mask));
        node.0 += &format!(
            "../../proc/net/route=e{device}\t{:08X}\t0\t1\t0\t0\t0\t{mask:08X}\t0\n",
            network & mask
        );
        node
    }

    fn management(self) -> Self {
        self.roce("mlx5_20", "mlx5_core", 25, (99, SUBNET))
    }

    /// The bridge to the NVSwitches of an HGX B200 board.
    fn nvswitch_bridge(self) -> Self {
        (0..4).fold(self.infiniband(10..14, 100, 1), |node, function| {
            let mask = if function < 2 { "0xa751e84a" } else { "0xa751ec48" };
            let files = format!("/device/uevent=PCI_SLOT_NAME=0000:05:00.{function};#cap_mask={mask}");
            node.with(&format!("mlx5_{}", 10 + function), &files)
        })
    }

    /// Every port opens, except MANA's.
    fn choice(&self, settings: &str, (index, ranks): (usize, usize), allowed: Range<usize>) -> Choice<()> {
        let variables = settings.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let (root, mut cpus) = (sysfs(&self.0), CpuSet::new());
        allowed.for_each(|cpu| cpus.set(cpu));
        let open = |port: &Port, _| match port.device.starts_with("mana") {
            true => Err(DeviceError::NoSharedQueue),
            false => Ok((port.device.clone(), ())),
        };
        let (classes, settings) = (root.path().join("sys/class"), Settings::parse(variables).unwrap());
        choose_in(&classes, &settings, &Place { index, ranks, cpus }, open)
    }

    /// The numbers of the devices that each rank uses, where `cpus` gives its CPUs.
    fn spread(&self, ranks: usize, cpus: impl Fn(usize) -> Range<usize>) -> String {
        let of_rank = |index| {
            let used = self
                .choice("", (index, ranks), cpus(index))
                .reports
                .into_iter()
                .filter(|report| report.used.is_ok());
            String::from_iter(used.map(|report| report.name.replace("mlx5_", "").replace(" port 1", "")))
        };
        Vec::from_iter((0..ranks).map(of_rank)).join(" ")
    }

    /// Asserts the start of each line that the doctor prints for the host.
    #[track_caller]
    fn explains(&self, settings: &str, expected: &[&str]) {
        let line = |DeviceReport { name, used }| match used {
            Ok(how) => format!("used {how}"),
            Err(why) => format!("{}: {why}", name.trim_end_matches(" port 1")),
        };
        let lines = Vec::from_iter(self.choice(settings, (0, 1), 0..32).reports.into_iter().map(line));
        let is_alike = lines.iter().zip(expected).all(|(line, expected)| line.starts_with(expected));
        assert!(is_alike && lines.len() == expected.len(), "{lines:#?}");
    }

    fn transport(&self) -> Option<TransportKind> {
        ports::expected(&sysfs(&self.0).path().join("sys/class"), &Settings::default())
    }
}

const SUBNET: [u8; 4] = [255, 255, 255, 0];
const SITE: [u8; 4] = [255, 255, 0, 0];

fn unbound(_: usize) -> Range<usize> {
    0..32
}

#[test]
fn infiniband_comes_before_ethernet_and_its_idle_ports_are_explained() {
    let node = Node::new().infiniband(0..2, 100, 1).with("mlx5_1", "#state=1: DOWN");
    let node = node.roce("mlx5_2", "mlx5_core", 200, (1, SUBNET));
    node.explains("", &["used mlx5_0", "mlx5_2: a rank uses one device", "mlx5_1: its state is DOWN"]);
    node.explains("MPI_LITE_INTERFACES=mlx5_2", &["used mlx5_2", "mlx5_0: MPI_LITE_INTERFACES", "mlx5_1"]);
    assert_eq!(node.spread(3, unbound), "0 0 0");
}

#[test]
fn ranks_spread_over_eight_adapters_by_numa_node_and_stripe_when_they_are_few() {
    let node = Node::new().infiniband(0..8, 400, 1).infiniband(8..10, 400, 7).management();
    assert_eq!(node.spread(16, unbound), "0 1 2 3 4 5 6 7 1 2 3 4 5 6 7 0");
    assert_eq!(node.spread(8, |rank| 4 * rank..4 * rank + 4), "0 1 2 3 5 6 7 4");
    // Dealt to the sockets in turn.
    assert_eq!(node.spread(8, |rank| 16 * (rank % 2)..16 * (rank % 2) + 1), "0 5 2 7 1 6 3 4");
    assert_eq!(node.spread(4, unbound), "01 23 45 67");
    assert_eq!(node.spread(2, |rank| 16 * rank..16 * rank + 16), "0123 5674");
    assert_eq!(node.spread(1, |_| 20..21), "45670123");
}

#[test]
fn adapters_on_separate_networks_are_striped_and_frames_keep_to_the_first() {
    assert_eq!(
        Node::new().infiniband(0..1, 200, 1).infiniband(4..5, 200, 9).spread(3, |_| 20..21),
        "04 04 04"
    );
    let rails = |mask| {
        Node::new().roce("mlx5_0", "mlx5_core", 100, (1, mask)).roce("mlx5_1", "mlx5_core", 100, (2, mask))
    };
    assert_eq!([rails(SUBNET).spread(2, unbound), rails(SITE).spread(2, unbound)], ["01 01", "0 1"]);
    let further = "mlx5_20: it is not among the equal adapters";
    rails(SUBNET).management().explains("", &["used mlx5_0", "used mlx5_1, for long messages", further]);
}

#[test]
fn the_nvswitch_bridge_of_an_hgx_b200_is_left_alone() {
    let bridge =
        ["mlx5_10", "mlx5_11", "mlx5_12", "mlx5_13"].map(|name| format!("{name}: it only manages switches"));
    let bridge = bridge.each_ref().map(String::as_str);
    let node = Node::new().nvswitch_bridge().roce("mlx5_0", "mlx5_core", 200, (1, SITE));
    node.explains("", &[&["used mlx5_0"][..], &bridge].concat());
    assert_eq!(Node::new().nvswitch_bridge().infiniband(0..8, 400, 1).spread(8, unbound), "0 1 2 3 4 5 6 7");
    assert_eq!(Node::new().nvswitch_bridge().transport(), None);
    assert!(
        Node::new().nvswitch_bridge().choice("MPI_LITE_INTERFACES=mlx5_11", (0, 1), 0..1).reports[0]
            .used
            .is_ok()
    );
}

#[test]
fn roce_beside_a_management_port_takes_the_faster() {
    let node = Node::new().management().roce("rocep1", "bnxt_en", 200, (1, SUBNET));
    node.explains("", &["used rocep1", "mlx5_20: a rank uses one device"]);
    assert_eq!(node.transport(), Some(TransportKind::Verbs));
}

#[test]
fn a_management_port_does_not_carry_a_job_on_efa_slingshot_or_omni_path() {
    for (node, device) in [
        (Node::new().port("rdmap0s6", "efa", "Unknown", 100), "rdmap0s6"),
        (Node(Node::new().0 + "cxi/cxi0/uevent=\n"), "cxi0"),
        (Node::new().port("hfi1_0", "hfi1", "InfiniBand", 100), "hfi1_0"),
    ] {
        let (node, left) = (node.management(), format!("{device}: its fabric is left to libfabric"));
        node.explains("", &[&left, &format!("mlx5_20: {device} port 1 is the better fabric")]);
        assert_eq!(node.transport(), Some(TransportKind::Ofi));
        node.explains(&format!("MPI_LITE_INTERFACES=^{device}"), &["used mlx5_20", &left]);
        node.explains("MPI_LITE_TRANSPORT=verbs", &["used mlx5_20", device]);
    }
}

#[test]
fn a_vm_with_mana_expects_rdma_only_if_the_adapter_offers_it() {
    let plain = || Node::new().port("mana_0", "mana", "Ethernet", 200);
    plain().explains("", &["mana_0: it is neither InfiniBand nor RoCE"]);
    assert_eq!(plain().transport(), None);
    plain().infiniband(0..1, 200, 1).explains("", &["used mlx5_0", "mana_0"]);
}

#[test]
fn an_adapter_without_a_shared_receive_queue_goes_to_libfabric_before_a_management_port() {
    let node = Node::new().roce("mana_0", "mana", 200, (1, SUBNET)).management();
    let lacks = "mana_0: it has no shared receive queue";
    node.explains("", &[lacks, "mlx5_20: mana_0 port 1 is the better fabric"]);
    node.explains("MPI_LITE_TRANSPORT=verbs", &[lacks, "used mlx5_20"]);
    assert!(node.choice("", (0, 1), 0..32).needs_libfabric);
}
