//! This host's addresses, ranked by what their interfaces are and how fast. Names decide nothing.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::path::Path;
use std::{fmt, fs};

use if_addrs::IfAddr;
use ipnet::IpNet;
use mpi_lite_bootstrap::Settings;
use serde::{Deserialize, Serialize};

use super::error::Failure;
use crate::Link;

/// The slowest InfiniBand in Mbit/s, for drivers that report no speed.
const INFINIBAND_SPEED: u32 = 10_000;

/// What an interface is. The order is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// A network card, or a bond, VLAN or bridge that carries one.
    Physical,
    /// A link with no visible hardware, such as a container's `eth0`.
    Virtual,
    /// A VPN or an overlay.
    Tunnel,
    /// A bridge with no physical port, such as `docker0`.
    HostBridge,
    /// An address in 169.254.0.0/16, which management controllers use.
    LinkLocal,
    /// An interface that is down or has no carrier.
    Down,
    /// Serves this host alone.
    Loopback,
    /// Ruled out by `MPI_LITE_INTERFACES`.
    Excluded,
}

impl Kind {
    /// Whether other hosts dial such an address without waiting for the rest to fail.
    pub fn is_preferred(self) -> bool {
        self <= Self::Tunnel
    }

    /// Whether other hosts ever dial such an address.
    pub fn is_usable(self) -> bool {
        self < Self::Loopback
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Physical => "physical link",
            Self::Virtual => "virtual link",
            Self::Tunnel => "tunnel",
            Self::HostBridge => "bridge with no physical port",
            Self::LinkLocal => "link-local address",
            Self::Down => "link is down",
            Self::Loopback => "loopback",
            Self::Excluded => "excluded by MPI_LITE_INTERFACES",
        })
    }
}

/// One address of one interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// The address.
    pub ip: IpAddr,
    /// The length of its network's prefix.
    pub prefix: u8,
    /// What it is.
    pub kind: Kind,
    /// In Mbit/s; zero if unknown.
    pub speed: u32,
}

impl Interface {
    /// Whether it is used between hosts, and why: `used: physical link, 25 Gbit/s`.
    pub fn verdict(&self) -> String {
        let role = match self.kind {
            kind if kind.is_preferred() => "used",
            kind if kind.is_usable() => "skipped unless all else fails",
            _ => "skipped",
        };
        format!("{role}: {}", self.nature())
    }

    /// The speed that a virtual link reports is made up.
    pub(crate) fn link(&self) -> Link {
        let gigabits =
            (self.kind == Kind::Physical && self.speed > 0).then(|| f64::from(self.speed) / 1000.0);
        Link { name: self.name.clone(), gigabits }
    }

    pub(super) fn nature(&self) -> String {
        match self.speed {
            speed if speed == 0 || !self.kind.is_preferred() => self.kind.to_string(),
            speed @ ..1000 => format!("{}, {speed} Mbit/s", self.kind),
            speed => format!("{}, {} Gbit/s", self.kind, f64::from(speed) / 1000.0),
        }
    }

    pub(super) fn shares_network_with(&self, other: IpAddr) -> bool {
        IpNet::new(self.ip, self.prefix).is_ok_and(|network| network.contains(&other))
    }
}

/// Every address of this host but IPv6 link-local ones, best first.
pub fn interfaces(settings: &Settings) -> Result<Vec<Interface>, Failure> {
    let found = if_addrs::get_if_addrs().map_err(Failure::Interfaces)?;
    let mut ranked = Vec::new();
    for address in found {
        // An alias, such as `eth0:1`, is an address of `eth0`.
        let device = address.name.split(':').next().unwrap_or_default();
        let (nature, speed) = examine(&Path::new("/sys/class/net").join(device));
        let ip = address.ip();
        let kind = match () {
            _ if ip.is_loopback() => Kind::Loopback,
            _ if !settings.interfaces.allows(device, Some(ip)) => Kind::Excluded,
            _ if nature == Kind::HostBridge => nature,
            _ if !address.is_oper_up() => Kind::Down,
            _ if address.is_link_local() => Kind::LinkLocal,
            _ => nature,
        };
        let prefix = match &address.addr {
            IfAddr::V4(v4) => v4.prefixlen,
            IfAddr::V6(v6) => v6.prefixlen,
        };
        ranked.push(Interface { name: device.to_owned(), ip, prefix, kind, speed });
    }
    ranked.sort_by_key(|interface| (interface.kind, Reverse(interface.speed), interface.ip.is_ipv6()));
    Ok(ranked)
}

/// The kind and speed of the device that this sysfs directory describes.
fn examine(device: &Path) -> (Kind, u32) {
    let read = |file: &str| fs::read_to_string(device.join(file)).unwrap_or_default();
    let uevent = read("uevent");
    let driver = uevent.lines().find_map(|line| line.strip_prefix("DEVTYPE=")).unwrap_or_default();
    let speed = read("speed").trim().parse().unwrap_or(0);
    match read("type").trim().parse().unwrap_or(libc::ARPHRD_ETHER) {
        libc::ARPHRD_INFINIBAND => return (Kind::Physical, speed.max(INFINIBAND_SPEED)),
        libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK => {}
        _ => return (Kind::Tunnel, 0),
    }
    if matches!(driver, "vxlan" | "geneve") || device.join("tun_flags").exists() {
        return (Kind::Tunnel, 0);
    }
    if device.join("device").exists() {
        return (Kind::Physical, speed);
    }
    let below = (fs::read_dir(device).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lower_"))
        .map(|entry| examine(&entry.path()))
        .min_by_key(|&(kind, speed)| (kind, Reverse(speed)));
    match below {
        // A bond reports the sum of its ports; a bridge may report the speed of a guest's port.
        Some((Kind::Physical, port)) if driver == "bridge" => (Kind::Physical, port),
        _ if driver == "bridge" => (Kind::HostBridge, 0),
        Some((kind, port)) => (kind, speed.max(port)),
        None => (Kind::Virtual, speed),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn devices_are_known_by_what_sysfs_says_and_not_by_name() {
        let root = tempfile::tempdir().unwrap();
        let describe = |name: &str, files: &[(&str, &str)], ports: &[&str]| {
            let device = root.path().join(name);
            fs::create_dir(&device).unwrap();
            for (file, text) in files {
                fs::write(device.join(file), format!("{text}\n")).unwrap();
            }
            for port in ports {
                symlink(root.path().join(port), device.join(format!("lower_{port}"))).unwrap();
            }
            examine(&device)
        };
        let bridge = [("uevent", "DEVTYPE=bridge\nINTERFACE=x"), ("speed", "10000")];
        assert_eq!(describe("eno1", &[("device", ""), ("speed", "1000")], &[]), (Kind::Physical, 1000));
        assert_eq!(describe("virtio", &[("device", ""), ("speed", "-1")], &[]), (Kind::Physical, 0));
        assert_eq!(describe("ib0", &[("type", "32")], &[]), (Kind::Physical, INFINIBAND_SPEED));
        assert_eq!(describe("bond0", &[("speed", "2000")], &["eno1"]), (Kind::Physical, 2000));
        assert_eq!(describe("vlan7", &[("uevent", "DEVTYPE=vlan")], &["bond0"]), (Kind::Physical, 2000));
        assert_eq!(describe("veth", &[("type", "1"), ("speed", "10000")], &[]), (Kind::Virtual, 10_000));
        assert_eq!(describe("tap", &[("tun_flags", "0x2"), ("speed", "10000")], &[]), (Kind::Tunnel, 0));
        assert_eq!(describe("wg0", &[("type", "65534")], &[]), (Kind::Tunnel, 0));
        assert_eq!(describe("flannel.1", &[("uevent", "DEVTYPE=vxlan")], &["eno1"]), (Kind::Tunnel, 0));
        assert_eq!(describe("docker0", &bridge, &["veth", "tap", "eno1"]), (Kind::Physical, 1000));
        assert_eq!(describe("eth0", &bridge, &["veth", "tap"]), (Kind::HostBridge, 0));
        assert_eq!(examine(&root.path().join("hidden")), (Kind::Virtual, 0));
    }
}
