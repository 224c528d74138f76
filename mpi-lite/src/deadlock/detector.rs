//! The waves with which ranks prove a deadlock, and then collect their states.
//!
//! A stuck rank can be freed only by a frame. Rank 0 sends a wave down a tree, and each rank, once
//! stuck, adds its counts of frames to the answer. Counts only grow, so if two waves in a row give the
//! same sums, no rank moved between its two answers: all were stuck at one moment. If as many frames
//! were consumed as sent, none was in flight then, and so none will ever be sent again.
//!
//! A rank that polls, or has a thread that may wake, answers too but spoils the proof. A minute of such
//! waves is reported as a suspicion. In `MPI_Finalize` the same proof shows that every transfer has ended.

use std::mem;

use mpi_lite_transport::{GRAIN, Peer};
use serde::{Deserialize, Serialize};

use super::tree::Node;
use crate::engine::Traffic;

/// Shorter waits are too common to be worth a wave. The proof does not depend on it.
const TICKS_TO_STICK: u8 = 2;

/// A minute.
const TICKS_TO_SUSPECT: u32 = 300;

/// What ranks tell each other, in at most [`GRAIN`] bytes.
#[derive(Serialize, Deserialize)]
enum Signal<'a> {
    /// Downwards: count your subtree's frames.
    Wave,
    /// Upwards: the sums.
    Sums(Sums),
    /// Downwards: a deadlock is proven or suspected, so send your subtree's states.
    Collect { proven: bool },
    /// Upwards: a fragment of those states.
    States(&'a [u8]),
    /// Upwards: there are no more.
    End,
    /// Downwards: the deadlock has been reported, and is left to the debuggers.
    Stop,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("numbers and bytes can be serialized")
}

/// What a rank could do without a frame arriving first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The library itself has more to send.
    Busy,
    /// The program may make another call: it polls, or has a thread that can wake.
    Unsure,
    /// Nothing.
    Blocked,
}

/// What the waves have shown. Only rank 0 gets states.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The job can never go on.
    Deadlock(Vec<Option<Vec<u8>>>),
    /// No frame has moved for a minute. This is said once.
    Suspicion(Vec<Option<Vec<u8>>>),
    /// After [`Detector::drain`]: no transfer in the job can move any further.
    Drained,
    /// After [`Detector::stop`] on rank 0: a rank that has a debugger stops in it.
    Stop,
}

/// What a wave adds up.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Sums {
    traffic: Traffic,
    unsure: bool,
}

impl Sums {
    fn plus(self, other: Self) -> Self {
        let sent = self.traffic.sent.wrapping_add(other.traffic.sent);
        let consumed = self.traffic.consumed.wrapping_add(other.traffic.consumed);
        Self { traffic: Traffic { sent, consumed }, unsure: self.unsure || other.unsure }
    }
}

/// A rank in a blocking wait, as its detector sees it.
pub trait Subject {
    /// See [`Engine::traffic`](crate::engine::Engine::traffic).
    fn traffic(&self) -> Traffic;

    /// What the rank could do without a frame arriving first.
    fn standing(&mut self) -> Standing;

    /// See [`Engine::signal`](crate::engine::Engine::signal).
    fn signal(&mut self, to: Peer, bytes: Vec<u8>);

    /// See [`Engine::next_signal`](crate::engine::Engine::next_signal).
    fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)>;

    /// What the report will say about the rank.
    fn state(&self) -> Vec<u8>;
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    /// A wave waits here until this rank is stuck.
    Holding,
    /// The sums of the children that have answered.
    Counting(Sums),
    /// Each child's records so far: a rank and that rank's state, again and again.
    Collecting {
        proven: bool,
        children: Vec<Vec<u8>>,
    },
    Stopping,
    Over,
}

/// One rank's part in the proof. One wave travels at a time, so a busy rank is sent one signal at most.
#[derive(Default)]
pub struct Detector {
    me: u32,
    size: u32,
    node: Node,
    phase: Phase,
    /// How many children have yet to answer.
    missing: usize,
    traffic_at_tick: Traffic,
    /// For how many ticks this rank's counts have been the same.
    still_ticks: u8,
    draining: bool,
    /// Only rank 0 uses this field and those below.
    last_sums: Option<Sums>,
    /// For how many ticks the counts of the whole job have been the same.
    silent_ticks: u32,
    ticks_to_next_wave: u32,
    has_suspected: bool,
}

impl Detector {
    /// For rank `me` of `size`.
    pub fn new(me: Peer, size: u32) -> Self {
        Self { me: me.0, size, node: Node::of(me, size), ..Self::default() }
    }

    /// Called a few times a second while the rank waits.
    pub fn tick(&mut self, traffic: Traffic) {
        let same = mem::replace(&mut self.traffic_at_tick, traffic) == traffic;
        self.still_ticks = if same { self.still_ticks.saturating_add(1) } else { 0 };
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        self.ticks_to_next_wave = self.ticks_to_next_wave.saturating_sub(1);
        if self.ticks_to_next_wave == 0 {
            self.start_wave();
        }
    }

    /// Says that every rank has entered `MPI_Finalize`. From here on, a proof is [`Verdict::Drained`].
    pub fn drain(&mut self) {
        self.draining = true;
        self.start_wave();
    }

    /// After a [`Verdict::Deadlock`], gives every rank a [`Verdict::Stop`].
    pub fn stop(&mut self) {
        self.phase = Phase::Stopping;
    }

    fn start_wave(&mut self) {
        if self.me == 0 && matches!(self.phase, Phase::Idle) {
            self.phase = Phase::Holding;
        }
    }

    /// Called whenever the rank is about to sleep, and at each tick while it polls.
    pub fn advance(&mut self, rank: &mut impl Subject) -> Option<Verdict> {
        while let Some((from, signal)) = rank.next_signal() {
            self.on_signal(rank, from, &signal);
        }
        loop {
            let is_still =
                self.draining || self.still_ticks >= TICKS_TO_STICK && rank.traffic() == self.traffic_at_tick;
            match self.phase {
                Phase::Collecting { proven: true, .. } if self.draining => {
                    self.phase = Phase::Over;
                    return Some(Verdict::Drained);
                }
                _ if self.missing > 0 => return None,
                Phase::Stopping => {
                    self.ask_children(rank, Signal::Stop, Phase::Over);
                    return Some(Verdict::Stop);
                }
                Phase::Holding if is_still => {
                    self.ask_children(rank, Signal::Wave, Phase::Counting(Sums::default()))
                }
                Phase::Counting(below) if is_still => {
                    let standing = Some(rank.standing()).filter(|&standing| standing != Standing::Busy)?;
                    let unsure = standing == Standing::Unsure && !self.draining;
                    self.answer(rank, below.plus(Sums { traffic: rank.traffic(), unsure }));
                }
                Phase::Collecting { proven, ref children } => {
                    let records = [encode(&(self.me, rank.state())), children.concat()].concat();
                    self.phase = if proven { Phase::Over } else { Phase::Idle };
                    let states = self.pass_on(rank, &records)?;
                    return Some(if proven { Verdict::Deadlock(states) } else { Verdict::Suspicion(states) });
                }
                _ => return None,
            }
        }
    }

    fn ask_children(&mut self, rank: &mut impl Subject, question: Signal, phase: Phase) {
        self.node.children.iter().for_each(|&child| rank.signal(child, encode(&question)));
        (self.phase, self.missing) = (phase, self.node.children.len());
    }

    fn collect(&mut self, rank: &mut impl Subject, proven: bool) {
        let children = vec![Vec::new(); self.node.children.len()];
        self.ask_children(rank, Signal::Collect { proven }, Phase::Collecting { proven, children });
    }

    /// A signal that is out of turn is dropped: at worst a deadlock goes unreported.
    fn on_signal(&mut self, rank: &mut impl Subject, from: Peer, signal: &[u8]) -> Option<()> {
        let from_parent = self.node.parent == Some(from);
        let child = self.node.children.iter().position(|&child| child == from).filter(|_| self.missing > 0);
        match (postcard::from_bytes(signal).ok()?, &mut self.phase) {
            (Signal::Wave, Phase::Idle) if from_parent => self.phase = Phase::Holding,
            (Signal::Collect { proven }, Phase::Idle) if from_parent => self.collect(rank, proven),
            (Signal::Sums(sums), Phase::Counting(below)) if child.is_some() => {
                *below = below.plus(sums);
                self.missing -= 1;
            }
            (Signal::States(bytes), Phase::Collecting { children, .. }) => children[child?].extend(bytes),
            (Signal::End, Phase::Collecting { .. }) if child.is_some() => self.missing -= 1,
            (Signal::Stop, Phase::Over) if from_parent => self.stop(),
            _ => {}
        }
        Some(())
    }

    fn answer(&mut self, rank: &mut impl Subject, sums: Sums) {
        let Sums { traffic, unsure } = sums;
        self.phase = Phase::Idle;
        if let Some(parent) = self.node.parent {
            return rank.signal(parent, encode(&Signal::Sums(sums)));
        }
        let last = self.last_sums.replace(sums);
        if last.is_none_or(|last| last.traffic != traffic) {
            self.silent_ticks = 0;
        }
        if traffic.sent != traffic.consumed {
            // Frames are in flight, so the next wave waits for a tick.
        } else if !unsure && last == Some(sums) {
            self.collect(rank, true);
        } else if !unsure {
            self.phase = Phase::Holding;
        } else if self.silent_ticks >= TICKS_TO_SUSPECT && !mem::replace(&mut self.has_suspected, true) {
            self.collect(rank, false);
        } else {
            // Threads may compute for hours, and every wave makes each rank look at all of its own.
            self.ticks_to_next_wave = self.silent_ticks.min(TICKS_TO_SUSPECT) / 16;
        }
    }

    fn pass_on(&mut self, rank: &mut impl Subject, mut records: &[u8]) -> Option<Vec<Option<Vec<u8>>>> {
        if let Some(parent) = self.node.parent {
            // The signal's kind and the fragment's length take a byte each.
            records.chunks(GRAIN - 2).for_each(|bytes| rank.signal(parent, encode(&Signal::States(bytes))));
            rank.signal(parent, encode(&Signal::End));
            return None;
        }
        let mut states = vec![None; self.size as usize];
        while let Ok(((owner, state), rest)) = postcard::take_from_bytes::<(u32, &[u8])>(records)
            && owner < self.size
        {
            (states[owner as usize], records) = (Some(state.to_vec()), rest);
        }
        Some(states)
    }
}
