//! The host's RDMA ports, as sysfs shows them. Looking loads no library and no module.

use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

use mpi_lite_bootstrap::{InterfaceFilter, Settings, TransportKind};

use super::{DeviceError, Result};
use crate::Link;

/// Where the kernel lists devices by class.
pub const CLASSES: &str = "/sys/class";
/// Set in the partition key of a full member, which may talk to limited ones.
pub const FULL_MEMBER: u16 = 0x8000;

/// The least that a Slingshot adapter has. Its class does not tell.
const SLINGSHOT_GIGABITS: f32 = 200.0;
/// The traffic class for RoCE v2 where the site has set none: DSCP 26, with ECN. It is UCX's, and the usual lossless one.
const ROCE_CLASS: u8 = 106;
/// A port's capability bit that forbids a subnet manager on it.
const SM_DISABLED: u32 = 1 << 10;

/// What a port is attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    InfiniBand,
    Roce,
    OmniPath,
    Efa,
    Slingshot,
    Iwarp,
    /// InfiniBand that leads only to switches.
    Management,
    Other,
}

/// One port of a device.
#[derive(Clone, Debug)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub fabric: Fabric,
    /// The kernel emulates it on an ordinary interface.
    pub software: bool,
    /// Such as `ACTIVE`.
    pub state: String,
    pub gigabits: f32,
    pub numa_node: Option<usize>,
    folder: PathBuf,
}

/// An entry of a port's table of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gid {
    pub index: u8,
    pub address: Ipv6Addr,
    /// RoCE v2, which routers forward, and not v1 or InfiniBand.
    pub routed: bool,
    pub interface: String,
}

impl Gid {
    /// Lower is better: the kinds that most sites route come first.
    pub fn rank(&self) -> (bool, bool, bool) {
        let link_local = match self.address.to_canonical() {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        (!self.routed, link_local, self.address.to_ipv4_mapped().is_none())
    }
}

pub fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

pub fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

fn numa_node(device: &Path) -> Option<usize> {
    read(device.join("device/numa_node")).parse().ok()
}

/// Finds the bridge to the NVSwitches of an HGX B200 or later board, which shows as four InfiniBand adapters.
///
/// Only root may read the product data that says so. But no adapter for a fabric is four physical functions
/// of one PCI device, of which some forbid a subnet manager.
fn mark_nvswitch_bridges(ports: &mut [Port]) {
    let slot = |port: &Port| {
        let device = port.folder.join("../../device");
        (port.fabric == Fabric::InfiniBand && !device.join("physfn").exists()).then_some(())?;
        let uevent = read(device.join("uevent"));
        let function = uevent.lines().find_map(|line| line.strip_prefix("PCI_SLOT_NAME="))?;
        Some(function.rsplit_once('.')?.0.to_owned())
    };
    let forbids_manager = |port: &Port| {
        let mask = read(port.folder.join("cap_mask"));
        u32::from_str_radix(mask.trim_start_matches("0x"), 16).is_ok_and(|mask| mask & SM_DISABLED != 0)
    };
    let slots = Vec::from_iter(ports.iter().map(slot));
    for slot in slots.iter().filter(|slot| slot.is_some()) {
        let functions = Vec::from_iter((0..ports.len()).filter(|&index| slots[index] == *slot));
        if functions.len() == 4 && functions.iter().any(|&index| forbids_manager(&ports[index])) {
            functions.into_iter().for_each(|index| ports[index].fabric = Fabric::Management);
        }
    }
}

/// Every port under `classes`: the best for a job first.
pub fn list(classes: &Path) -> Vec<Port> {
    let mut ports = Vec::new();
    for device in names(&classes.join("infiniband")) {
        let home = classes.join("infiniband").join(&device);
        let driver = fs::read_link(home.join("device/driver")).unwrap_or_default();
        let node_type = read(home.join("node_type"));
        for number in names(&home.join("ports")).filter_map(|name| name.parse::<u8>().ok()) {
            let folder = home.join(format!("ports/{number}"));
            let fabric = match read(folder.join("link_layer")).as_str() {
                _ if driver.ends_with("efa") => Fabric::Efa,
                _ if driver.ends_with("hfi1") => Fabric::OmniPath,
                // A cloud's ordinary network adapter, which is listed here for raw packets.
                _ if driver.ends_with("mana") && names(&folder.join("gids")).next().is_none() => {
                    Fabric::Other
                }
                // A sub-device through which a subnet manager sees one plane of an adapter.
                _ if device.starts_with("smi") => Fabric::Management,
                _ if node_type.ends_with("RNIC") => Fabric::Iwarp,
                "InfiniBand" => Fabric::InfiniBand,
                "Ethernet" if node_type.ends_with("CA") => Fabric::Roce,
                _ => Fabric::Other,
            };
            let rate = read(folder.join("rate"));
            ports.push(Port {
                device: device.clone(),
                number,
                fabric,
                software: home.join("parent").exists() || !home.join("device").exists(),
                state: read(folder.join("state")).rsplit(' ').next().unwrap_or_default().to_owned(),
                gigabits: rate.split(' ').next().and_then(|rate| rate.parse().ok()).unwrap_or(0.0),
                numa_node: numa_node(&home),
                folder,
            });
        }
    }
    // Slingshot has a class of its own, and libfabric judges its links.
    ports.extend(names(&classes.join("cxi")).map(|device| Port {
        folder: classes.join("cxi").join(&device),
        numa_node: numa_node(&classes.join("cxi").join(&device)),
        device,
        number: 1,
        fabric: Fabric::Slingshot,
        software: false,
        state: "ACTIVE".to_owned(),
        gigabits: SLINGSHOT_GIGABITS,
    }));
    mark_nvswitch_bridges(&mut ports);
    ports.sort_by_key(|port| {
        // Beside a fabric of its own, a cluster's Ethernet usually leads to storage or to the outside.
        let is_ethernet = matches!(port.fabric, Fabric::Roce | Fabric::Iwarp);
        let worth = port.gigabits as i32 * if is_ethernet { 1 } else { 2 };
        let name = (port.device.len(), port.device.clone(), port.number);
        (port.software, -worth, is_ethernet, !port.providers().is_empty(), name)
    });
    ports
}

/// The transport that should drive one of this host's active ports, if the user allows any.
pub fn expected(classes: &Path, settings: &Settings) -> Option<TransportKind> {
    let ports = list(classes);
    let usable = || ports.iter().filter(|port| port.is_active() && port.is_wanted(&settings.interfaces));
    if usable().any(|port| !port.providers().is_empty()) {
        return Some(TransportKind::Ofi);
    }
    usable()
        .any(|port| matches!(port.fabric, Fabric::InfiniBand | Fabric::Roce))
        .then_some(TransportKind::Verbs)
}

impl Port {
    /// Whether `filter` leaves the port in. One without any address stays, so that its fault is reported.
    pub fn is_wanted(&self, filter: &InterfaceFilter) -> bool {
        match self.fabric {
            Fabric::InfiniBand | Fabric::Roce => {
                self.gid(filter).is_ok() || self.gid(&Default::default()).is_err()
            }
            _ => filter.allows(&self.device, None),
        }
    }

    pub fn name(&self) -> String {
        format!("{} port {}", self.device, self.number)
    }

    /// The rate that an emulated port reports is made up.
    pub fn link(&self) -> Link {
        Link {
            name: self.name(),
            gigabits: (!self.software && self.gigabits > 0.0).then(|| self.gigabits.into()),
        }
    }

    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }

    /// The libfabric providers for hardware that reliable connections serve badly or not at all.
    pub fn providers(&self) -> &'static [&'static str] {
        match self.fabric {
            _ if self.software || !self.is_active() => &[],
            Fabric::OmniPath => &["opx", "psm2"],
            Fabric::Efa => &["efa"],
            Fabric::Slingshot => &["cxi"],
            Fabric::Iwarp => &["verbs"],
            _ => &[],
        }
    }

    /// The best address that `filter` allows, by its content: indexes differ between hosts.
    pub fn gid(&self, filter: &InterfaceFilter) -> Result<Gid> {
        let entry = |index: u8| {
            let text = |table: &str| read(self.folder.join(format!("{table}/{index}")));
            let address =
                text("gids").parse().ok().filter(|address: &Ipv6Addr| address.to_bits() as u64 != 0)?;
            let routed = text("gid_attrs/types") == "RoCE v2";
            Some(Gid { index, address, routed, interface: text("gid_attrs/ndevs") })
        };
        let last = if self.fabric == Fabric::Roce { u8::MAX } else { 0 };
        let gids: Vec<Gid> = (0..=last).filter_map(entry).collect();
        let reason = if gids.is_empty() { DeviceError::NoAddress } else { DeviceError::Excluded };
        // A RoCE port goes by its interface's name and address too; InfiniBand by that of IPoIB.
        let allowed = |gid: &Gid| {
            let address = (self.fabric == Fabric::Roce).then(|| gid.address.to_canonical());
            let mut aliases = vec![self.device.clone(), gid.interface.clone()];
            aliases.extend(names(&self.folder.join("../../device/net")).filter(|_| address.is_none()));
            aliases.retain(|name| !name.is_empty());
            aliases.iter().any(|name| filter.allows(name, address))
                && !aliases.iter().any(|name| filter.excludes(name, address))
        };
        gids.into_iter().filter(allowed).min_by_key(Gid::rank).ok_or(reason)
    }

    /// The LID of its subnet's manager, as text. Separate fabrics often share the default prefix.
    pub fn subnet_manager(&self) -> String {
        read(self.folder.join("sm_lid"))
    }

    /// The key of its [partition](Self::partition).
    pub fn key(&self) -> Option<u16> {
        Some(self.partition().ok()?.1)
    }

    /// For RoCE v2: what the site has set in NVIDIA's driver, or for RDMA-CM, or else the usual class.
    pub fn traffic_class(&self) -> u8 {
        let (home, device, number) = (self.folder.join("../.."), &self.device, self.number);
        let driver = read(home.join(format!("tc/{number}/traffic_class")));
        let classes = self.folder.ancestors().nth(4).unwrap_or(&home);
        let cm =
            read(classes.join(format!("../kernel/config/rdma_cm/{device}/ports/{number}/default_roce_tos")));
        let global = driver.lines().find_map(|line| line.strip_prefix("Global tclass=")?.parse().ok());
        global.or(cm.parse().ok().filter(|&class| class != 0)).unwrap_or(ROCE_CLASS)
    }

    /// The index and value of the first partition with full membership, or else of the first.
    pub fn partition(&self) -> Result<(u16, u16)> {
        let key = |index: u16| {
            let text = read(self.folder.join(format!("pkeys/{index}")));
            Some((index, u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()?))
        };
        let valid = || (0..=u16::MAX).map_while(key).filter(|(_, key)| key & !FULL_MEMBER != 0);
        let best = valid().find(|(_, key)| key & FULL_MEMBER != 0).or_else(|| valid().next());
        best.ok_or(DeviceError::NoPartition)
    }
}

#[cfg(test)]
mod tests;
