//! Probes silent peers, and acts on what a [`Watch`] finds: a line, another transport, or an error.

use std::mem;

use mpi_lite_bootstrap::{TransportKind, say};

use super::Wire;
use super::beacon::{Routes, Sign};
use super::flow::Flow;
use super::packet::Head;
use super::watch::{Finding, Patience, Watch};
use crate::Peer;

/// Peers considered for a probe in one check, so that waiting stays cheap among thousands.
const PEERS_PER_CHECK: usize = 8;

impl<W: Wire> Flow<W> {
    /// Probes a few silent peers, and watches those that have not answered.
    ///
    /// On verbs, a probe or its answer also makes the receiver ask at once for a packet that was lost.
    pub fn check_peers(&mut self) {
        self.beacon.answer();
        for peer in mem::take(&mut self.probed) {
            if self.link(peer).silence == 0 {
                self.link(peer).watch = None;
            } else {
                self.probed.push(peer);
                self.watch(peer);
            }
        }
        let share = self.slot_share();
        for _ in 0..self.known.len().min(PEERS_PER_CHECK) {
            let peer = self.known[0];
            self.known.rotate_left(1);
            let link = self.link(peer);
            // A running peer answers. A stopped one is probed ever less, so that its queues do not fill.
            let due = link.silence > 1 && link.silence.is_power_of_two();
            let refused = due && (link.in_flight > share || !self.post_head(peer, Head::PROBE));
            let link = self.link(peer);
            (link.silence, link.probe_refused) = (link.silence.saturating_add((!refused).into()), refused);
            if due && link.watch.is_none() {
                self.link(peer).watch = Some(Watch::new(self.probed.len()));
                self.probed.push(peer);
            }
        }
    }

    /// Takes a look at a peer that owes an answer to a greeting or a probe.
    pub fn watch(&mut self, peer: Peer) {
        let (confirms, asking) = (self.wire.confirms_delivery(), self.asking.len());
        let mut watch = self.link(peer).watch.take().unwrap_or_else(|| Watch::new(asking));
        let link = self.existing_link(peer);
        let (beacon, is_ready) = (&link.contact.beacon, link.contact.handshake.is_ready());
        // With no beacon to call, the wire's word is all there is.
        let is_delivered = is_ready && link.is_drained() && (confirms || !beacon.exist());
        // A pause in a debugger is nothing to report, once the pair is known to work.
        let finding = watch.look(beacon, is_delivered, !is_ready, || self.patience(peer));
        self.link(peer).watch = Some(watch);
        match finding {
            Some(Finding::Overdue(sign)) => {
                let why = explain(sign, &self.existing_link(peer).contact.beacon);
                say(&self.error(format!("still waits for {peer}: {why}.")).0);
            }
            Some(Finding::Lost(sign)) => self.stop_waiting(peer, sign),
            None => {}
        }
    }

    fn patience(&self, peer: Peer) -> Patience {
        let (contact, settings) = (&self.existing_link(peer).contact, &self.job.settings);
        if !contact.handshake.is_free() {
            return Patience::once_answered(settings);
        }
        let shares_host =
            |&other: &Peer| contact.beacon.lead_to_host_of(&self.existing_link(other).contact.beacon);
        Patience::at_first_contact(
            settings,
            settings.allows(TransportKind::Tcp),
            self.known.iter().any(shares_host),
        )
    }

    fn stop_waiting(&mut self, peer: Peer, sign: Sign) {
        let (seconds, device) = (self.patience(peer).limit(sign).as_secs_f64(), self.wire.description());
        let contact = &mut self.link(peer).contact;
        let obstacle = contact.obstacle.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        match (contact.handshake.is_free(), sign, explain(sign, &contact.beacon)) {
            (true, Sign::Ended, why) => self.give_up(peer, why.to_owned()),
            (true, _, why) => {
                self.give_up(peer, format!("no answer on {device} within {seconds} s{obstacle}: {why}"))
            }
            (false, Sign::Ended, why) => self.fail(format!("lost {peer}: {why}")),
            (false, _, why) => self.fail(format!(
                "lost {peer} after {seconds} s of silence: {why}. Check its host and the links to it; \
                 MPI_LITE_TIMEOUT sets how long to wait"
            )),
        }
    }
}

fn explain(sign: Sign, beacon: &Routes) -> &'static str {
    match sign {
        Sign::Running => "it runs, but the fabric carries no answer from it",
        Sign::Stopped => "its process exists, and may be stopped",
        Sign::Unreachable if !beacon.exist() => {
            "it has no beacon port, which would show if it is only stopped"
        }
        Sign::Unreachable => "neither the fabric nor IP reaches it",
        Sign::Ended => "its process has ended",
    }
}
