//! The waves with which ranks prove a deadlock, and then collect their states.
//!
//! A stuck rank can be freed only by a frame. Rank 0 sends a wave down a tree, and each rank, once
//! stuck, adds its counts of frames to the answer. Counts only grow, so if two waves in a row give the
//! same sums, no rank moved between its two answers: all were stuck at one moment. If as many frames
//! were consumed as sent, none was in flight then, and so none will ever be sent again.

use std::mem;
use std::ops::Range;

use mpi_lite_transport::{GRAIN, Peer};

use crate::engine::Traffic;

/// Each child costs a rank a connection that it may have no other use for.
const CHILDREN: u32 = 4;
/// Shorter waits are too common to be worth a wave. The proof does not depend on it.
const TICKS_TO_STICK: u8 = 2;

/// A signal's first byte. Downwards: count your subtree's frames.
const WAVE: u8 = 0;
/// Upwards: the sums.
const SUMS: u8 = 1;
/// Downwards: it is a deadlock, so send your subtree's states.
const PROVEN: u8 = 2;
/// Upwards: a piece of those.
const STATES: u8 = 3;
/// Upwards: there are no more.
const END: u8 = 4;

/// A rank in a blocking wait, as its detector sees it.
pub trait Subject {
    /// See [`Engine::traffic`](crate::engine::Engine::traffic).
    fn traffic(&self) -> Traffic;

    /// Whether the rank will do nothing more until a frame arrives.
    fn is_blocked(&self) -> bool;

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
    Counting(Traffic),
    /// Each child's records so far: a rank, a length and that rank's state, again and again.
    Collecting(Vec<Vec<u8>>),
    Over,
}

/// One rank's part in the proof. One wave travels at a time, so a busy rank is sent one signal at most.
#[derive(Default)]
pub struct Detector {
    me: u32,
    size: u32,
    phase: Phase,
    /// How many children have yet to answer.
    missing: usize,
    /// The counts at the last tick, and for how many ticks they have been the same.
    seen: Traffic,
    still: u8,
    /// On rank 0, the sums of the last wave.
    last: Option<Traffic>,
}

impl Detector {
    /// For rank `me` of `size`.
    pub fn new(me: Peer, size: u32) -> Self {
        Self { me: me.0, size, ..Self::default() }
    }

    /// Called a few times a second while the rank waits.
    pub fn tick(&mut self, traffic: Traffic) {
        let same = mem::replace(&mut self.seen, traffic) == traffic;
        self.still = if same { self.still.saturating_add(1) } else { 0 };
        if self.me == 0 && matches!(self.phase, Phase::Idle) {
            self.phase = Phase::Holding;
        }
    }

    /// Called whenever the rank is about to sleep. After a proof, rank 0 gets every rank's state, once.
    pub fn advance(&mut self, rank: &mut impl Subject) -> Option<Vec<Option<Vec<u8>>>> {
        while let Some((from, signal)) = rank.next_signal() {
            self.on_signal(rank, from, &signal);
        }
        while self.missing == 0 {
            match self.phase {
                Phase::Holding if self.is_stuck(rank) => {
                    self.ask_children(rank, WAVE, Phase::Counting(Traffic::default()));
                }
                Phase::Counting(below) if self.is_stuck(rank) => self.answer(rank, sum(below, self.seen)),
                Phase::Collecting(ref children) => {
                    let (state, below) = (rank.state(), children.concat());
                    let head = [self.me, state.len() as u32].map(u32::to_le_bytes);
                    return self.pass_on(rank, &[head.as_flattened(), &state, &below].concat());
                }
                _ => break,
            }
        }
        None
    }

    fn is_stuck(&self, rank: &impl Subject) -> bool {
        self.still >= TICKS_TO_STICK && rank.traffic() == self.seen && rank.is_blocked()
    }

    fn parent(&self) -> Option<Peer> {
        Some(Peer(self.me.checked_sub(1)? / CHILDREN))
    }

    fn children(&self) -> Range<u32> {
        let first = self.me.saturating_mul(CHILDREN).saturating_add(1);
        first..first.saturating_add(CHILDREN).min(self.size)
    }

    fn ask_children(&mut self, rank: &mut impl Subject, question: u8, phase: Phase) {
        self.children().for_each(|child| rank.signal(Peer(child), vec![question]));
        (self.phase, self.missing) = (phase, self.children().len());
    }

    fn collect(&mut self, rank: &mut impl Subject) {
        self.ask_children(rank, PROVEN, Phase::Collecting(vec![Vec::new(); self.children().len()]));
    }

    /// A signal that is out of turn is dropped: at worst a deadlock goes unreported.
    fn on_signal(&mut self, rank: &mut impl Subject, from: Peer, signal: &[u8]) -> Option<()> {
        let from_parent = self.parent() == Some(from);
        let child = self.children().position(|child| child == from.0).filter(|_| self.missing > 0);
        match (signal.split_first()?, &mut self.phase) {
            ((&WAVE, _), Phase::Idle) if from_parent => self.phase = Phase::Holding,
            ((&PROVEN, _), Phase::Idle) if from_parent => self.collect(rank),
            ((&SUMS, sums), Phase::Counting(below)) if child.is_some() => {
                let [sent, consumed] =
                    bytemuck::try_pod_read_unaligned::<[u64; 2]>(sums).ok()?.map(u64::from_le);
                *below = sum(*below, Traffic { sent, consumed });
                self.missing -= 1;
            }
            ((&STATES, piece), Phase::Collecting(children)) => children[child?].extend(piece),
            ((&END, _), Phase::Collecting(_)) if child.is_some() => self.missing -= 1,
            _ => {}
        }
        Some(())
    }

    fn answer(&mut self, rank: &mut impl Subject, sums: Traffic) {
        self.phase = Phase::Idle;
        if let Some(parent) = self.parent() {
            let words = [sums.sent, sums.consumed].map(u64::to_le_bytes);
            return rank.signal(parent, [&[SUMS], words.as_flattened()].concat());
        }
        let repeated = self.last.replace(sums) == Some(sums);
        // While frames are in flight, the next wave waits for a tick.
        match (sums.sent == sums.consumed, repeated) {
            (true, true) => self.collect(rank),
            (true, false) => self.phase = Phase::Holding,
            (false, _) => {}
        }
    }

    fn pass_on(&mut self, rank: &mut impl Subject, mut records: &[u8]) -> Option<Vec<Option<Vec<u8>>>> {
        self.phase = Phase::Over;
        if let Some(parent) = self.parent() {
            records.chunks(GRAIN - 1).for_each(|piece| rank.signal(parent, [&[STATES], piece].concat()));
            rank.signal(parent, vec![END]);
            return None;
        }
        let mut next_record = || {
            let head: [u32; 2] = bytemuck::pod_read_unaligned(records.split_off(..8)?);
            let [owner, len] = head.map(|word| u32::from_le(word) as usize);
            Some((owner, records.split_off(..len)?))
        };
        let mut states = vec![None; self.size as usize];
        while let Some((owner, state)) = next_record().filter(|&(owner, _)| owner < states.len()) {
            states[owner] = Some(state.to_vec());
        }
        Some(states)
    }
}

fn sum(left: Traffic, right: Traffic) -> Traffic {
    Traffic { sent: left.sent.wrapping_add(right.sent), consumed: left.consumed.wrapping_add(right.consumed) }
}
