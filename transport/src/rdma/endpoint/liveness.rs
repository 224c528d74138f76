//! Probes silent peers, and acts on what a [`Watch`] finds: a line, another transport, or an error.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{TransportKind, say};

use super::{Endpoint, Pair};
use crate::rdma::Device;
use crate::rdma::beacon::Sign;
use crate::rdma::watch::{Finding, Patience, Watch};
use crate::{Cause, Peer};

/// The least time between two checks. It is just under the longest sleep of a waiting rank.
const CHECK: Duration = Duration::from_millis(190);
/// The pause between two looks for callers of the beacon. It is well below the time that a caller allows.
const ANSWER_PAUSE: Duration = Duration::from_millis(50);
/// How long a rank counts as busy after a first contact.
const BUSY: Duration = Duration::from_secs(1);
/// Peers considered for a probe in one check, so that waiting stays cheap among thousands.
const PEERS_PER_CHECK: usize = 8;

/// Why a rank stops waiting for a peer.
#[derive(Debug, thiserror::Error)]
enum Absent {
    #[error("{}", Sign::Ended.meaning(true))]
    Ended,
    #[error(
        "no answer on {device} within {seconds} s{}: {why}",
        .obstacle.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
    )]
    NeverAnswered { device: String, seconds: f64, obstacle: Option<Cause>, why: &'static str },
    #[error(
        "after {seconds} s of silence, {why}. Check its host and the links to it; \
         MPI_LITE_TIMEOUT sets how long to wait"
    )]
    WentSilent { seconds: f64, why: &'static str },
}

/// What is known of one peer's silence.
#[derive(Default)]
pub struct Pulse {
    /// Checks since the peer was last heard.
    pub silence: u32,
    /// A probe is due, and there was no buffer space for it.
    probe_refused: bool,
    watch: Option<Watch>,
}

/// Whose turn it is to be checked, and when.
#[derive(Default)]
pub struct Liveness {
    /// The peers that are ready, in the order of their next check.
    pub ready: VecDeque<Peer>,
    /// The peers whose answer to a probe is due.
    probed: Vec<Peer>,
    next_check: Option<Instant>,
    next_answer: Option<Instant>,
    /// When a pair last became ready for the first time. That happens only so often, so no rank is busy for ever.
    pub last_first_contact: Option<Instant>,
}

impl Liveness {
    /// Whether the rank is in the middle of making connections.
    pub fn is_busy(&self) -> bool {
        self.last_first_contact.is_some_and(|time| time.elapsed() < BUSY)
    }

    /// Stops checking a peer whose connection is closed.
    pub fn forget(&mut self, peer: Peer) {
        self.ready.retain(|&other| other != peer);
        self.probed.retain(|&other| other != peer);
    }
}

/// Whether `next` has come, in which case it is put off by `period`.
fn is_due(next: &mut Option<Instant>, period: Duration) -> bool {
    let now = Instant::now();
    let is_due = next.is_none_or(|next| next <= now);
    if is_due {
        *next = Some(now + period);
    }
    is_due
}

impl<D: Device> Endpoint<D> {
    /// Answers the beacon, probes a few silent peers, and watches those that have not answered.
    ///
    /// On verbs, a probe or its answer also makes the receiver ask at once for a packet that was lost.
    pub(super) fn check_peers(&mut self) {
        if is_due(&mut self.liveness.next_answer, ANSWER_PAUSE) {
            let _ = self.beacon.answer(self.liveness.is_busy());
        }
        if !is_due(&mut self.liveness.next_check, CHECK) {
            return;
        }
        self.read_events();
        for peer in mem::take(&mut self.liveness.probed) {
            if self.pair(peer).pulse.silence == 0 {
                self.pair(peer).pulse.watch = None;
            } else {
                self.liveness.probed.push(peer);
                self.watch(peer);
            }
        }
        for _ in 0..self.liveness.ready.len().min(PEERS_PER_CHECK) {
            self.probe_if_silent(self.liveness.ready[0]);
            self.liveness.ready.rotate_left(1);
        }
    }

    #[cfg(test)]
    pub fn pretend_first_contact(&mut self, at: Instant) {
        self.liveness.last_first_contact = Some(at);
    }

    fn probe_if_silent(&mut self, peer: Peer) {
        // A running peer answers. A stopped one is probed ever less, so that its queues do not fill.
        let silence = self.pair(peer).pulse.silence;
        let is_due = silence > 1 && silence.is_power_of_two();
        let is_refused = is_due && !self.send_probe(peer);
        let others = self.liveness.probed.len();
        let pulse = &mut self.pair(peer).pulse;
        pulse.probe_refused = is_refused;
        // A probe that was refused stays due.
        pulse.silence = if is_refused { silence } else { silence.saturating_add(1) };
        if is_due && pulse.watch.is_none() {
            pulse.watch = Some(Watch::new(others));
            self.liveness.probed.push(peer);
        }
    }

    /// Takes a look at a peer that owes an answer to a handshake packet or a probe.
    pub(super) fn watch(&mut self, peer: Peer) {
        let mut watch = self.pair(peer).pulse.watch.take().unwrap_or_else(|| Watch::new(self.asking.len()));
        let Some(pair) = self.pairs.get(peer) else { return };
        let (beacon, is_ready) = (&pair.contact.beacon, pair.contact.handshake.is_ready());
        let (has_beacon, is_drained) = (beacon.exist(), pair.sending == 0 && !pair.pulse.probe_refused);
        // With no beacon to call, the device's word is all there is.
        let is_delivered = is_ready && is_drained && (self.device.confirms_delivery() || !has_beacon);
        let is_busy = !is_ready && self.liveness.is_busy();
        // A pause in a debugger is nothing to report, once the pair is known to work.
        let reports_stops = !is_ready;
        let finding = watch.look(beacon, is_delivered, is_busy, reports_stops, || self.patience(peer));
        self.pair(peer).pulse.watch = Some(watch);
        match finding {
            Some(Finding::Overdue(sign)) => {
                let (here, device, why) =
                    (self.job.location(), self.device.description(), sign.meaning(has_beacon));
                say(&format!("{here}, over {} on {device}, still waits for {peer}: {why}.", D::NAME));
            }
            Some(Finding::Lost(sign)) => self.stop_waiting(peer, sign),
            None => {}
        }
    }

    fn patience(&self, peer: Peer) -> Patience {
        let contact = |peer| &self.pairs.get(peer).expect("a peer that is watched has a pair").contact;
        let settings = &self.job.settings;
        if !contact(peer).handshake.is_free() || self.pairs.get(peer).is_some_and(Pair::has_agreed) {
            return Patience::once_answered(settings);
        }
        let shares_host = |&other: &Peer| contact(peer).beacon.lead_to_host_of(&contact(other).beacon);
        let is_known = self.liveness.ready.iter().any(shares_host);
        Patience::at_first_contact(settings, settings.allows(TransportKind::Tcp), is_known)
    }

    fn stop_waiting(&mut self, peer: Peer, sign: Sign) {
        let seconds = self.patience(peer).limit(sign).as_secs_f64();
        let device = self.device.description().to_owned();
        let contact = &mut self.pair(peer).contact;
        let (is_free, why) = (contact.handshake.is_free(), sign.meaning(contact.beacon.exist()));
        let cause = Arc::new(match sign {
            Sign::Ended => Absent::Ended,
            _ if is_free => Absent::NeverAnswered { device, seconds, obstacle: contact.obstacle.take(), why },
            _ => Absent::WentSilent { seconds, why },
        });
        if is_free { self.give_up(peer, cause) } else { self.lose(peer, cause) }
    }
}
