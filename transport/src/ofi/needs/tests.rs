//! The choice of a domain, and what the doctor says of each, on the sysfs and the `fi_getinfo` of real kinds of node.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

use super::*;
use crate::DeviceReport;
use crate::ofi::offer::ask;
use crate::ofi::sys::*;
use crate::rdma::testing::sysfs;
use crate::rdma::{Choice, zeroed};

/// What every libfabric lists after its hardware.
const ANYWHERE: &str = "shm:shm sm2:sm2 udp;ofi_rxd:eth0 tcp:eth0 tcp:eth0 sockets:eth0";
/// A 25 GbE port that can do RoCE.
const MANAGEMENT: &str = "mlx5_9 mlx5_core Ethernet 25";

thread_local! {
    /// The first of the descriptions that the next `fi_getinfo` gives.
    static ANSWER: Cell<*mut fi_info> = const { Cell::new(ptr::null_mut()) };
}

fn leak<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// The description of a `provider:domain`.
fn description(entry: &str, next: *mut fi_info) -> *mut fi_info {
    let (provider, domain) = entry.split_once(':').unwrap();
    let [prov_name, name] = [provider, domain].map(|text| CString::new(text).unwrap().into_raw());
    let caps = FI_LOCAL_COMM | if ["shm", "sm2"].contains(&provider) { 0 } else { FI_REMOTE_COMM };
    leak(zeroed!(fi_info {
        next,
        tx_attr: leak(zeroed!(fi_tx_attr {})),
        rx_attr: leak(zeroed!(fi_rx_attr {})),
        ep_attr: leak(zeroed!(fi_ep_attr {})),
        domain_attr: leak(zeroed!(fi_domain_attr { name, caps })),
        fabric_attr: leak(zeroed!(fi_fabric_attr { prov_name })),
    }))
}

/// A libfabric that only describes, and frees nothing.
static LIBRARY: Library = {
    type Text = *const c_char;
    extern "C" fn fi_getinfo(
        _: u32,
        _: Text,
        _: Text,
        _: u64,
        _: *const fi_info,
        to: *mut *mut fi_info,
    ) -> c_int {
        // SAFETY: the caller passes a place for the answer.
        unsafe { to.write(ANSWER.get()) };
        0
    }
    extern "C" fn fi_dupinfo(info: *const fi_info) -> *mut fi_info {
        if info.is_null() { description(":", ptr::null_mut()) } else { info.cast_mut() }
    }
    extern "C" fn fi_freeinfo(_: *mut fi_info) {}
    extern "C" fn fi_version() -> u32 {
        2 << 16 | 6
    }
    extern "C" fn fi_strerror(_: c_int) -> Text {
        ptr::null()
    }
    extern "C" fn fi_fabric(_: *mut fi_fabric_attr, _: *mut *mut fid_fabric, _: *mut c_void) -> c_int {
        -libc::ENOSYS
    }
    Library { fi_strerror, fi_version, fi_getinfo, fi_freeinfo, fi_dupinfo, fi_fabric }
};

#[derive(Clone, Copy)]
struct Node<'a> {
    /// Each is `device driver link-layer rate`, or a Slingshot adapter's name.
    ports: &'a [&'a str],
    /// The hardware's `provider:domain` entries, in libfabric's order.
    domains: &'a str,
    /// `NAME=value` words.
    settings: &'a str,
    scope: Scope,
    stands_in: bool,
    has_monitor: bool,
}

const NODE: Node = Node {
    ports: &[],
    domains: "",
    settings: "",
    scope: Scope::Network,
    stands_in: false,
    has_monitor: true,
};
const NAMED: &str = "MPI_LITE_TRANSPORT=ofi";

impl Node<'_> {
    /// What the doctor lists for a rank. The description of the device in use is its link.
    fn reports(self, index: usize) -> Result<Vec<DeviceReport>> {
        let files = |port: &&str| match Vec::from_iter(port.split(' '))[..] {
            [name, driver, layer, rate] => format!(
                "@{name}/device/driver->../{driver}\n@{name}/node_type=1: CA\n@{name}#state=4: ACTIVE\n\
                 @{name}#link_layer={layer}\n@{name}#rate={rate} Gb/sec\n@{name}#gids/0=fe80::1\n"
            ),
            _ => format!("cxi/{port}/uevent=\n"),
        };
        let root = sysfs(&String::from_iter(self.ports.iter().map(files)));
        let variables = self.settings.split(' ').filter_map(|word| word.split_once('='));
        let settings = Settings::parse(variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
        let place = Place { index, ranks: 8, cpus: Default::default() };
        let needs = Needs::of(&root.path().join("sys/class"), &settings, &place, self.stands_in)?;
        let entries = self.domains.split_whitespace().chain(ANYWHERE.split(' '));
        ANSWER.set(entries.rfold(ptr::null_mut(), |next, entry| description(entry, next)));
        let offers = needs.rank(ask(&LIBRARY)?, &[], self.scope, self.has_monitor);
        let rate = |offer: Offer| offer.link.and_then(|link| link.gigabits).unwrap_or(0.0);
        Ok(Choice::several(offers, 1, |offer, _| Ok((format!("used at {} Gb/s", rate(offer)), ()))).reports)
    }

    /// Asserts that the doctor has a line that starts with each of `expected`, in that order.
    #[track_caller]
    fn explains(self, expected: &[&str]) {
        let line = |DeviceReport { name, used }| {
            format!("{}: {}", name.trim_end_matches(" of libfabric 2.6"), used.unwrap_or_else(|why| why))
        };
        let lines = Vec::from_iter(self.reports(0).unwrap().into_iter().map(line));
        let mut rest = lines.iter();
        assert!(expected.iter().all(|start| rest.any(|line| line.starts_with(start))), "{lines:#?}");
    }

    /// The domains that five ranks use.
    fn spread(self) -> String {
        let used = (0..5).flat_map(|rank| self.reports(rank).unwrap()).filter(|report| report.used.is_ok());
        Vec::from_iter(used.map(|report| report.name.split(' ').next().unwrap().to_owned())).join(" ")
    }
}

#[test]
fn infiniband_and_roce_leave_libfabric_alone_unless_it_is_named() {
    let domains = "verbs;ofi_rxm:mlx5_9 verbs;ofi_rxm:mlx5_0 verbs;ofi_rxd:mlx5_0-dgram psm3:mlx5_0";
    for port in ["mlx5_0 mlx5_core InfiniBand 200", "mlx5_0 mlx5_core Ethernet 200"] {
        let node = Node { ports: &[MANAGEMENT, port], domains, ..NODE };
        assert!(matches!(node.reports(0), Err(DeviceError::NotLoaded)));
        Node { settings: NAMED, ..node }.explains(&[
            "mlx5_0 through verbs;ofi_rxm: used at 200",
            "mlx5_9 through verbs;ofi_rxm: a rank uses one device",
            "eth0 through tcp: it is no hardware",
        ]);
    }
}

#[test]
fn eight_adapters_come_before_the_ports_that_only_manage_switches() {
    let names = (0..8).map(|number| format!("mlx5_{number}")).chain(["smi0".to_owned()]);
    let ports = Vec::from_iter(names.clone().map(|name| format!("{name} mlx5_core InfiniBand 400")));
    let domains = String::from_iter(names.rev().map(|name| format!("verbs;ofi_rxm:{name} ")));
    let ports = Vec::from_iter(ports.iter().map(String::as_str));
    let node = Node { ports: &ports, domains: &domains, settings: NAMED, ..NODE };
    node.explains(&[
        "mlx5_0 through verbs;ofi_rxm: used at 400",
        "smi0 through verbs;ofi_rxm: it only manages",
    ]);
    assert_eq!(node.spread(), "mlx5_0 mlx5_1 mlx5_2 mlx5_3 mlx5_4");
}

#[test]
fn ranks_spread_over_efa_adapters() {
    // Many kernels give EFA this rate whatever it has, so a port that manages switches may be as fast.
    let ports = &[
        "smi0 mlx5_core InfiniBand 100",
        "rdmap1 efa Unknown 100",
        "rdmap2 efa Unknown 100",
        "rdmap3 efa Unknown 100",
    ];
    let node = Node { ports, domains: "efa:rdmap3-rdm efa:rdmap1-rdm efa:rdmap2-rdm", ..NODE };
    node.explains(&[
        "rdmap1-rdm through efa: used at 100",
        "eth0 through tcp: no fabric of this host needs it",
    ]);
    assert_eq!(node.spread(), "rdmap1-rdm rdmap2-rdm rdmap3-rdm rdmap2-rdm rdmap3-rdm");
    let node = Node { settings: "MPI_LITE_INTERFACES=^rdmap1", ..node };
    node.explains(&["rdmap2-rdm through efa: used", "rdmap1-rdm through efa: MPI_LITE_INTERFACES leaves"]);
}

#[test]
fn slingshot_comes_before_a_management_port_that_libfabric_lists_first() {
    let ports = &[MANAGEMENT, "cxi0", "cxi1", "cxi2", "cxi3"];
    let node = Node { ports, domains: "verbs;ofi_rxm:mlx5_9 cxi:cxi0 cxi:cxi1 cxi:cxi2 cxi:cxi3", ..NODE };
    node.explains(&["cxi0 through cxi: used at 200", "mlx5_9 through verbs;ofi_rxm: no fabric of this host"]);
    for settings in ["", NAMED] {
        assert_eq!(Node { settings, ..node }.spread(), "cxi0 cxi1 cxi2 cxi3 cxi1");
    }
}

#[test]
fn omni_path_takes_opx_if_that_has_a_monitor_and_otherwise_psm2() {
    let ports = &[MANAGEMENT, "hfi1_0 hfi1 InfiniBand 100"];
    for settings in ["", NAMED, "MPI_LITE_INTERFACES=hfi1_0"] {
        let node = Node { ports, domains: "verbs;ofi_rxm:hfi1_0 psm2:hfi1 opx:hfi1", settings, ..NODE };
        node.explains(&["hfi1 through opx: used at 100", "hfi1 through psm2: a rank uses one device"]);
        Node { has_monitor: false, ..node }
            .explains(&["hfi1 through opx: it needs a memory monitor", "hfi1 through psm2: used"]);
    }
}

#[test]
fn a_vm_with_mana_gets_the_verbs_provider_only_in_place_of_verbs() {
    let node = Node { ports: &["mana_0 mana Ethernet 200"], domains: "verbs;ofi_rxm:mana_0", ..NODE };
    assert!(matches!(node.reports(0), Err(DeviceError::NotLoaded)));
    Node { stands_in: true, ..node }
        .explains(&["mana_0 through verbs;ofi_rxm: used at 200", "eth0 through tcp: no fabric of this host"]);
}

#[test]
fn a_provider_that_reaches_only_this_host_is_never_used_between_hosts() {
    let node = Node { settings: NAMED, ..NODE };
    node.explains(&[
        "eth0 through tcp: used",
        "shm through shm: it reaches only",
        "sm2 through sm2: it reaches only",
    ]);
    Node { scope: Scope::Loopback, ..node }
        .explains(&["eth0 through tcp: a job on one host", "shm through shm: used"]);
}
