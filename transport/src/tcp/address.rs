//! What a rank publishes about itself, and the order in which another rank tries its addresses.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::error::Failure;
use super::interfaces::{Interface, Kind, interfaces};
use crate::{Job, Scope};

/// More than a host has networks; the launcher carries them for every rank.
const MAX_ADDRESSES: usize = 16;
/// Enough for a host name and [`MAX_ADDRESSES`] interfaces.
const MAX_BYTES: usize = 2048;

/// How to reach a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EndpointAddress {
    pub(super) host: String,
    pub(super) port: u16,
    /// Equal for ranks that share a kernel and a network namespace, and so a loopback interface.
    pub(super) stack: u64,
    pub(super) sharing: Sharing,
    /// Best first.
    pub(super) interfaces: Vec<Interface>,
}

/// A rank's place among those that share its host's links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sharing {
    pub(super) index: u32,
    pub(super) ranks: u32,
}

impl Sharing {
    pub(super) const ALONE: Self = Self { index: 0, ranks: 1 };
}

/// One address of a peer, as this host sees it.
#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) address: SocketAddr,
    /// The peer's interface and what it is.
    pub(super) label: String,
    /// Dialled only once the others have failed or stayed silent.
    pub(super) last_resort: bool,
    /// Why it is never dialled.
    pub(super) skipped: Option<String>,
    /// It is as good as the best, and has interfaces of its own at both ends.
    pub(super) is_equal_best: bool,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.skipped {
            Some(reason) => write!(f, "not {} ({reason})", self.address),
            None => write!(f, "{} ({})", self.address, self.label),
        }
    }
}

/// How good a route is. Lower is better, and an earlier field counts for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    is_skipped: bool,
    is_remote: bool,
    kind: Kind,
    speed: Reverse<u32>,
    needs_gateway: bool,
}

impl EndpointAddress {
    /// For this rank, whose listener is `bound` there.
    pub(super) fn of_listener(job: &Job, scope: Scope, bound: SocketAddr) -> Result<Self, Failure> {
        let lo = Interface { name: "lo".into(), ip: bound.ip(), prefix: 0, kind: Kind::Loopback, speed: 0 };
        let interfaces = if scope == Scope::Loopback { vec![lo] } else { interfaces(&job.settings)? };
        Ok(Self {
            host: job.host.clone(),
            port: bound.port(),
            stack: network_stack(),
            sharing: Sharing::ALONE,
            interfaces,
        })
    }

    /// The published form, which has the best addresses only.
    pub(super) fn encode(&self) -> Vec<u8> {
        let interfaces = self.interfaces.iter().take(MAX_ADDRESSES).cloned().collect();
        postcard::to_stdvec(&Self { interfaces, ..self.clone() }).expect("every address can be serialized")
    }

    /// Reads a published endpoint address of up to 2 KiB.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        if bytes.len() <= MAX_BYTES { postcard::from_bytes(bytes).ok() } else { None }
    }

    /// The addresses of `peer`, best first. `source` tells which of this host's addresses the
    /// routing table picks for a destination: a path is only as good as its worse end.
    pub(super) fn routes_to(&self, peer: &Self, source: impl Fn(SocketAddr) -> Option<IpAddr>) -> Vec<Route> {
        let neighbour = self.stack == peer.stack;
        let local = |ip| self.interfaces.iter().find(|mine| mine.ip == ip);
        let mut ranked = Vec::new();
        for theirs in peer.interfaces.iter().filter(|theirs| neighbour || theirs.kind != Kind::Loopback) {
            let address = SocketAddr::new(theirs.ip, peer.port);
            let skipped = match local(theirs.ip) {
                _ if theirs.kind == Kind::Excluded => Some(theirs.kind.to_string()),
                Some(_) if !neighbour => Some("also a local address".to_owned()),
                _ => None,
            };
            let is_remote = theirs.kind != Kind::Loopback;
            let mine = if is_remote && skipped.is_none() { source(address).and_then(local) } else { None };
            let cost = Cost {
                is_skipped: skipped.is_some(),
                is_remote,
                kind: mine.map_or(theirs.kind, |mine| mine.kind.max(theirs.kind)),
                speed: Reverse(mine.map_or(0, |mine| mine.speed.min(theirs.speed))),
                needs_gateway: !mine.is_some_and(|mine| mine.shares_network_with(theirs.ip)),
            };
            let names = mine.filter(|_| cost.kind <= Kind::Virtual).map(|mine| (&mine.name, &theirs.name));
            let label = format!("{}, {}", theirs.name, theirs.nature());
            let last_resort = is_remote && !cost.kind.is_preferred();
            ranked.push((cost, names, Route { address, label, last_resort, skipped, is_equal_best: false }));
        }
        ranked.sort_by_key(|(cost, ..)| *cost);
        let best = ranked.first().map(|(cost, ..)| *cost);
        let mut taken = Vec::<(&String, &String)>::new();
        for (_, names, route) in ranked.iter_mut().filter(|(cost, ..)| Some(*cost) == best) {
            if let Some((mine, theirs)) = *names
                && taken.iter().all(|other| other.0 != mine && other.1 != theirs)
            {
                taken.push((mine, theirs));
                route.is_equal_best = true;
            }
        }
        ranked.into_iter().map(|(.., route)| route).collect()
    }
}

/// Asks the routing table; connecting a datagram socket sends nothing.
pub(super) fn source_for(destination: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if destination.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(destination).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// Identifies this kernel and network namespace. A false match costs one failed handshake.
fn network_stack() -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |namespace| namespace.ino());
    let digest = Sha256::new().chain_update(boot).chain_update(namespace.to_le_bytes()).finalize();
    bytemuck::pod_read_unaligned(&digest[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Host `n` of a cluster: a management network, a fast one, a VPN and Docker.
    fn host(n: u64) -> EndpointAddress {
        let interface = |name: &str, ip: String, kind, speed| Interface {
            name: name.to_owned(),
            ip: ip.parse().unwrap(),
            prefix: 24,
            kind,
            speed,
        };
        let interfaces = vec![
            interface("lo", "127.0.0.1".to_owned(), Kind::Loopback, 0),
            interface("ib0", format!("10.2.0.{n}"), Kind::Physical, 100_000),
            interface("eno1", format!("10.1.0.{n}"), Kind::Physical, 1000),
            interface("tun0", format!("10.8.0.{n}"), Kind::Tunnel, 0),
            interface("docker0", "172.17.0.1".to_owned(), Kind::HostBridge, 0),
            interface("virbr0", format!("192.168.0.{n}"), Kind::HostBridge, 0),
        ];
        EndpointAddress {
            host: "a host".to_owned(),
            port: 4100,
            stack: n,
            sharing: Sharing::ALONE,
            interfaces,
        }
    }

    fn on_link(destination: SocketAddr) -> Option<IpAddr> {
        host(1).interfaces.iter().find(|mine| mine.shares_network_with(destination.ip())).map(|mine| mine.ip)
    }

    fn order(routes: &[Route]) -> String {
        let mark = |route: &Route| match route {
            Route { skipped: Some(_), .. } => "!",
            Route { last_resort: true, .. } => "?",
            _ => "",
        };
        routes
            .iter()
            .map(|route| format!("{}{} ", route.label.split(',').next().unwrap(), mark(route)))
            .collect()
    }

    #[test]
    fn the_fastest_link_leads_and_a_twin_address_is_never_dialled() {
        assert_eq!(order(&host(1).routes_to(&host(2), on_link)), "ib0 eno1 tun0 virbr0? docker0! ");
    }

    #[test]
    fn a_fast_link_that_is_reached_through_a_slow_one_comes_after_it() {
        let gateway = |_| "10.1.0.1".parse().ok();
        assert_eq!(order(&host(1).routes_to(&host(2), gateway)), "eno1 ib0 tun0 virbr0? docker0! ");
    }

    #[test]
    fn ranks_of_one_host_try_loopback_first_and_skip_nothing() {
        assert_eq!(order(&host(1).routes_to(&host(1), on_link)), "lo ib0 eno1 tun0 docker0? virbr0? ");
    }

    #[test]
    fn links_are_equal_if_they_are_as_fast_and_share_no_interface() {
        let equal = |extra: &[(&str, &str, u32)]| {
            let [here, there] = [1, 2].map(|n| {
                let mut host = host(n);
                let like = host.interfaces[1].clone();
                host.interfaces.extend(extra.iter().map(|&(name, network, speed)| Interface {
                    name: name.into(),
                    ip: format!("{network}{n}").parse().unwrap(),
                    speed,
                    ..like.clone()
                }));
                host
            });
            let on_link = |to: SocketAddr| here.interfaces.iter().find(|it| it.shares_network_with(to.ip()));
            let mut routes = here.routes_to(&there, |to| Some(on_link(to)?.ip));
            routes.retain(|route| route.is_equal_best);
            order(&routes)
        };
        assert_eq!(equal(&[("ib1", "10.0.0.", 100_000), ("ib2", "10.3.0.", 56_000)]), "ib0 ib1 ");
        // A second address of one interface, and a second interface to which Linux routes nothing.
        assert_eq!(equal(&[("ib0", "fd00::", 100_000), ("ib1", "10.2.0.1", 100_000)]), "ib0 ");
    }

    #[test]
    fn an_endpoint_address_survives_publishing_and_a_broken_one_is_refused() {
        assert_eq!(EndpointAddress::decode(&host(2).encode()), Some(host(2)));
        let whole = host(2).encode();
        let oversized = EndpointAddress { host: "h".repeat(MAX_BYTES), ..host(2) }.encode();
        for broken in [&[], &whole[..whole.len() - 1], &[0xff; 40][..], &oversized] {
            assert_eq!(EndpointAddress::decode(broken), None);
        }
    }
}
