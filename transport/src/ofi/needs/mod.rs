//! What a host's ports need of libfabric, and so the order in which a rank tries its offers.

use std::collections::HashSet;
use std::path::Path;

use mpi_lite_bootstrap::{InterfaceFilter, Settings, TransportKind};

use super::offer::{Offer, SOFTWARE};
use crate::Scope;
use crate::rdma::ports::{self, Fabric, Port};
use crate::rdma::{DeviceError, Place, Result, arrange};
use crate::tcp::{Interface, Kind};

pub struct Needs<'a> {
    /// The active ports, the best for this rank first.
    ports: Vec<Port>,
    /// Those that drive the ports which verbs does not.
    pub providers: Vec<&'static str>,
    /// The user has named `ofi`, so any provider will do.
    is_named: bool,
    filter: &'a InterfaceFilter,
}

impl<'a> Needs<'a> {
    /// Fails if the library need not be loaded. It `stands_in` for verbs on a device that lacks something.
    pub fn of(classes: &Path, settings: &'a Settings, place: &Place, stands_in: bool) -> Result<Self> {
        let (listed, filter) = (ports::list(classes), &settings.interfaces);
        let (mut ports, unwanted): (Vec<_>, Vec<_>) =
            listed.iter().filter(|port| port.is_active()).partition(|port| port.is_wanted(filter));
        let providers = ports.iter().flat_map(|port| port.providers()).copied();
        let providers = Vec::from_iter(providers.chain(stands_in.then_some("verbs")));
        let is_named = settings.names(TransportKind::Ofi);
        if !is_named && providers.is_empty() {
            return Err(DeviceError::NotLoaded);
        }
        // These carry no job, whatever their rate.
        ports.sort_by_key(|port| matches!(port.fabric, Fabric::Management | Fabric::Other));
        spread(&mut ports, filter, place, classes);
        Ok(Self { ports: ports.into_iter().chain(unwanted).cloned().collect(), providers, is_named, filter })
    }

    /// The index of the port that a hardware provider's domain is for.
    fn port_of(&self, offer: &Offer) -> Option<usize> {
        let named = self.ports.iter().position(|port| port.device == device_of(offer));
        // Omni-Path's providers also have a domain for whichever adapter they pick.
        let any = || self.ports.iter().position(|port| port.providers().contains(&offer.core()));
        named.or_else(any).filter(|_| offer.is_hardware())
    }

    /// Each offer by name, best first, or why it is ruled out. `interfaces` are in TCP's order.
    pub fn rank(
        &self,
        mut offers: Vec<Offer>,
        interfaces: &[Interface],
        scope: Scope,
        has_monitor: bool,
    ) -> Vec<(String, Result<Offer>)> {
        let interface_of = |offer: &Offer| interfaces.iter().position(|it| Some(it.ip) == offer.ip);
        let last = |index: Option<usize>| index.unwrap_or(usize::MAX);
        offers.sort_by_key(|offer| {
            let (port, core) = (self.port_of(offer), offer.core());
            let software = SOFTWARE.iter().position(|name| *name == core);
            let provider =
                port.and_then(|port| self.ports[port].providers().iter().position(|it| *it == core));
            let interface = offer.ip.map(|_| last(interface_of(offer)));
            (offer.is_emulated(), offer.is_local, software, last(port), last(provider), interface)
        });
        // A provider lists variants of one domain, its favourite first.
        let mut seen = HashSet::new();
        offers.retain(|offer| seen.insert(offer.name.clone()));
        let mut has_hardware = false;
        let mut judge = |offer: Offer| {
            let port = self.port_of(&offer).map(|index| &self.ports[index]);
            let interface = interface_of(&offer).map(|index| &interfaces[index]);
            let is_local = offer.is_local || interface.is_some_and(|found| found.kind == Kind::Loopback);
            let device = port.map_or(device_of(&offer), |port| &port.device);
            let names = [device, interface.map_or(device, |interface| &interface.name)];
            let is_allowed = names.iter().any(|name| self.filter.allows(name, offer.ip))
                && !names.iter().any(|name| self.filter.excludes(name, offer.ip));
            let is_needed = self.providers.contains(&offer.core()) && !offer.is_emulated();
            let is_for_switches = port.is_some_and(|port| port.fabric == Fabric::Management);
            Err(match () {
                _ if offer.is_local && scope == Scope::Network => DeviceError::OnlyLocal,
                _ if !self.is_named && !is_needed => DeviceError::NotNeeded,
                _ if !is_local && !is_allowed => DeviceError::Excluded,
                _ if is_for_switches && !self.filter.names(device, None) => DeviceError::ForManagement,
                _ if !is_local && scope == Scope::Loopback && !offer.is_hardware() => {
                    DeviceError::NotLoopback
                }
                // If the hardware fails, the user should hear of it, and not get a slow job.
                _ if has_hardware && !offer.is_hardware() => DeviceError::NotHardware,
                _ => {
                    has_hardware |= offer.is_hardware();
                    if offer.core() != "opx" || has_monitor {
                        let link = port.map(Port::link).or(interface.map(Interface::link));
                        return Ok(Offer { link, ..offer });
                    }
                    DeviceError::NoMonitor
                }
            })
        };
        offers.into_iter().map(|offer| (offer.name.clone(), judge(offer))).collect()
    }
}

/// Puts first the one of the best equal `ports` that the rank at `place` should use.
fn spread(ports: &mut [&Port], filter: &InterfaceFilter, place: &Place, classes: &Path) {
    let Some(&best) = ports.first() else { return };
    let is_equal = |port: &&&Port| (port.fabric, port.gigabits) == (best.fabric, best.gigabits);
    let equal = ports.iter().take_while(is_equal).count();
    let equal = &mut ports[..equal];
    match best.fabric {
        // On these two fabrics, every adapter reaches every other.
        Fabric::Efa | Fabric::Slingshot => place.take_turns(equal, 1, classes),
        Fabric::InfiniBand | Fabric::Roce => {
            let mut usable =
                Vec::from_iter(equal.iter().filter_map(|&port| Some((port, port.gid(filter).ok()?))));
            arrange(&mut usable, place, classes);
            let position = |port: &Port| usable.iter().position(|(other, _)| other.name() == port.name());
            equal.sort_by_key(|port| position(port).unwrap_or(usize::MAX));
        }
        _ => {}
    }
}

/// EFA's domains are named after their device, with a suffix.
fn device_of(offer: &Offer) -> &str {
    offer.domain_name.trim_end_matches("-rdm")
}

#[cfg(test)]
mod tests;
