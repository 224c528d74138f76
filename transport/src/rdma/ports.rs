//! The host's RDMA ports, as sysfs shows them. Looking loads no library and no module.

use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

use mpi_lite_bootstrap::{InterfaceFilter, Settings, TransportKind};

use super::{DeviceError, Result};

/// Where the kernel lists devices by class.
pub const CLASSES: &str = "/sys/class";
/// Set in the partition key of a full member, which may talk to limited ones.
pub const FULL_MEMBER: u16 = 0x8000;

/// What a port is attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    InfiniBand,
    Roce,
    OmniPath,
    Efa,
    Slingshot,
    Iwarp,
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
    fn rank(&self) -> (bool, bool, bool) {
        let link_local = match self.address.to_canonical() {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        (!self.routed, link_local, self.address.to_ipv4_mapped().is_none())
    }
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// Every port under `classes`: hardware first, then by speed.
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
                _ if node_type.ends_with("RNIC") => Fabric::Iwarp,
                "InfiniBand" => Fabric::InfiniBand,
                "Ethernet" if node_type.ends_with("CA") => Fabric::Roce,
                _ => Fabric::Other,
            };
            ports.push(Port {
                device: device.clone(),
                number,
                fabric,
                software: home.join("parent").exists() || !home.join("device").exists(),
                state: read(folder.join("state")).rsplit(' ').next().unwrap_or_default().to_owned(),
                gigabits: read(folder.join("rate"))
                    .split(' ')
                    .next()
                    .and_then(|rate| rate.parse().ok())
                    .unwrap_or(0.0),
                folder,
            });
        }
    }
    // Slingshot has a class of its own, and libfabric judges its links.
    ports.extend(names(&classes.join("cxi")).map(|device| Port {
        folder: classes.join("cxi").join(&device),
        device,
        number: 1,
        fabric: Fabric::Slingshot,
        software: false,
        state: "ACTIVE".to_owned(),
        gigabits: 0.0,
    }));
    // Beside a fabric of its own, a cluster's Ethernet usually leads to storage or to the outside.
    ports.sort_by_key(|port| {
        (
            port.software,
            port.fabric == Fabric::Roce,
            -(port.gigabits as i32),
            port.device.clone(),
            port.number,
        )
    });
    ports
}

/// The transport that should drive one of this host's active ports, if the user allows any.
pub fn expected(settings: &Settings) -> Option<TransportKind> {
    let ports = list(Path::new(CLASSES));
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
mod tests {
    use super::*;

    /// A folder of `path=content` and `path->target` lines, with `@` and `#` short for the usual parts.
    fn sysfs(lines: &str) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for line in lines.lines() {
            let (path, content) = line.split_once("->").or(line.split_once('=')).unwrap();
            let path = root.path().join(path.replace('@', "infiniband/").replace('#', "/ports/1/"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match line.contains("->") {
                true => std::os::unix::fs::symlink(content, path).unwrap(),
                false => fs::write(path, format!("{content}\n")).unwrap(),
            }
        }
        root
    }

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
        let port = &list(sysfs.path())[0];
        let index = |filter: &str| port.gid(&filter.parse().unwrap_or_default()).map(|gid| gid.index).ok();
        let filters = ["", "mlx5_0", "eth0.7", "10.7.0.0/16", "^10.0.0.0/8", "^mlx5_*", "eth1"];
        assert_eq!(filters.map(index), [Some(9), Some(9), Some(11), Some(11), Some(4), None, None]);
    }

    #[test]
    fn full_membership_of_a_partition_comes_first() {
        let sysfs = sysfs("@a#pkeys/0=0x7fff\n@a#pkeys/1=0x8000\n@a#pkeys/2=0x8012\n@b#pkeys/0=0x7fff");
        let partitions: Vec<_> = list(sysfs.path()).iter().map(|port| port.partition().unwrap()).collect();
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
            lines += &format!(
                "@{device}#link_layer={layer}\n@{device}#state={state}\n@{device}#rate={rate} Gb/sec\n"
            );
        }
        let sysfs = sysfs(&lines);
        let describe = |port: &Port| format!("{}:{}", port.device, port.providers().join("+"));
        let ports: Vec<_> = list(sysfs.path()).iter().map(describe).collect();
        assert_eq!(
            ports.join(" "),
            "mlx5_1: hfi1_0:opx+psm2 hfi1_1: rdmap0s6:efa cxi0:cxi mlx5_0: siw0: rxe0:"
        );
    }
}
