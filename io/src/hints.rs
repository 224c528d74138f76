//! The hints that steer collective calls.

use crate::transfer::Direction;

/// Offsets within an aggregator's buffer have 32 bits.
const LARGEST_BUFFER: i64 = 1 << 30;

/// Whether a collective call merges the ranks' data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Merging {
    #[default]
    Automatic,
    Enable,
    Disable,
}

/// By the number of the variant.
const MERGING: [(Merging, &str); 3] =
    [(Merging::Automatic, "automatic"), (Merging::Enable, "enable"), (Merging::Disable, "disable")];

/// What the program has asked for. A number is zero unless it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub aggregators: usize,
    pub buffer_size: usize,
    pub striping_unit: usize,
    read: Merging,
    write: Merging,
}

/// Hints as numbers, of which the ranks take the greatest, so that all follow the same ones.
pub type Ballot = [i64; 5];

impl Hints {
    /// These hints, changed by those that `info` has. A value that makes no sense is ignored, as the standard asks.
    pub fn ballot<'a>(&self, info: impl Fn(&str) -> Option<&'a str>) -> Ballot {
        let number = |key, old: usize| {
            let given =
                info(key).and_then(|value| value.trim().parse::<i64>().ok()).filter(|&value| value > 0);
            given.map_or(old as i64, |value| value.min(LARGEST_BUFFER))
        };
        let general = match info("collective_buffering").map(str::trim) {
            Some("true") => Some(Merging::Automatic),
            Some("false") => Some(Merging::Disable),
            _ => None,
        };
        let merging = |key, old| {
            let named =
                |value: &str| MERGING.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(value.trim()));
            info(key).and_then(named).map(|(merging, _)| merging).or(general).unwrap_or(old) as i64
        };
        [
            number("cb_nodes", self.aggregators),
            number("cb_buffer_size", self.buffer_size),
            number("striping_unit", self.striping_unit),
            merging("romio_cb_read", self.read),
            merging("romio_cb_write", self.write),
        ]
    }

    pub fn elected(ballot: Ballot) -> Self {
        let [aggregators, buffer_size, striping_unit, read, write] = ballot.map(|value| value as usize);
        let [read, write] =
            [read, write].map(|at| MERGING.get(at).map_or(Merging::Automatic, |known| known.0));
        Self { aggregators, buffer_size, striping_unit, read, write }
    }

    pub fn merging(&self, direction: Direction) -> Merging {
        if direction == Direction::Read { self.read } else { self.write }
    }

    /// The keys and values of those that are set.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        let numbers = [
            ("cb_nodes", self.aggregators),
            ("cb_buffer_size", self.buffer_size),
            ("striping_unit", self.striping_unit),
        ];
        let numbers =
            numbers.into_iter().filter(|&(_, value)| value > 0).map(|(key, value)| (key, value.to_string()));
        let words = [("romio_cb_read", self.read), ("romio_cb_write", self.write)];
        numbers.chain(words.map(|(key, merging)| (key, MERGING[merging as usize].1.to_owned()))).collect()
    }
}
