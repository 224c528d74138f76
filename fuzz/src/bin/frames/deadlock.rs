//! Any signals to the detector of a stuck rank.

use mpi_lite::internals::{Detector, Standing, Subject, Traffic, Verdict};
use mpi_lite::transport::{GRAIN, Peer};

/// Rank 0 has four children, and rank 1 a parent and a child.
const RANKS: u8 = 6;

struct Stuck(Option<(Peer, Vec<u8>)>);

impl Subject for Stuck {
    fn traffic(&self) -> Traffic {
        Traffic::default()
    }

    fn standing(&mut self) -> Standing {
        Standing::Blocked
    }

    fn signal(&mut self, to: Peer, bytes: Vec<u8>) {
        assert!(to.0 < RANKS.into() && bytes.len() <= GRAIN);
    }

    fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.0.take()
    }

    fn state(&self) -> Vec<u8> {
        b"state".to_vec()
    }
}

/// Each signal follows a byte for its sender and a byte for its length.
pub fn signal(bytes: &[u8]) {
    for (me, size) in [(0, 2), (0, RANKS), (1, RANKS)] {
        let (mut detector, mut rest) = (Detector::new(Peer(me), size.into()), bytes);
        while let Some(&[from, len]) = rest.split_off(..2) {
            let Some(signal) = rest.split_off(..usize::from(len) % (GRAIN + 1)) else { break };
            detector.tick(Traffic::default());
            let verdict = detector.advance(&mut Stuck(Some((Peer((from % size).into()), signal.to_vec()))));
            if let Some(Verdict::Deadlock(states) | Verdict::Suspicion(states)) = verdict {
                assert_eq!(states.len(), size.into());
            }
        }
    }
}
