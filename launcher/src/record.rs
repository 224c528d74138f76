//! What the ranks of one host published before a barrier, packed for the trip to every other host.
//!
//! Their entries differ in a few places, such as a port. So entries of one length are stored as the first
//! of them and the columns in which the others differ, and the result is deflated.

use std::collections::HashMap;

use miniz_oxide::deflate::{CompressionLevel, compress_to_vec};
use miniz_oxide::inflate::decompress_to_vec;
use serde::{Deserialize, Serialize};

use crate::runs::Runs;

/// PMI's keys and values. Neither has a space in it.
pub type Entries = HashMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The ranks of the host.
    pub ranks: Runs,
    #[serde(with = "serde_bytes")]
    tables: Vec<u8>,
}

/// Rows of one length.
#[derive(Serialize, Deserialize)]
struct Table {
    first: Vec<u8>,
    /// Each position at which the rows differ, and what each row has there.
    columns: Vec<(usize, Vec<u8>)>,
}

impl Table {
    fn new(rows: &[Vec<u8>]) -> Self {
        let first = rows[0].clone();
        let differing = (0..first.len()).filter(|&at| rows.iter().any(|row| row[at] != first[at]));
        Self { columns: differing.map(|at| (at, rows.iter().map(|row| row[at]).collect())).collect(), first }
    }

    fn len(&self) -> usize {
        self.columns.first().map_or(1, |(_, column)| column.len())
    }

    fn entry(&self, index: usize) -> Option<(String, String)> {
        let mut row = self.first.clone();
        for (at, column) in &self.columns {
            *row.get_mut(*at)? = *column.get(index)?;
        }
        let (key, value) = str::from_utf8(&row).ok()?.split_once(' ')?;
        Some((key.to_owned(), value.to_owned()))
    }
}

impl Record {
    pub fn pack(ranks: Runs, entries: &Entries) -> Self {
        let mut rows =
            Vec::from_iter(entries.iter().map(|(key, value)| format!("{key} {value}").into_bytes()));
        rows.sort_unstable_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
        let tables = Vec::from_iter(rows.chunk_by(|one, other| one.len() == other.len()).map(Table::new));
        let bytes = postcard::to_stdvec(&tables).expect("every table can be serialized");
        Self { ranks, tables: compress_to_vec(&bytes, CompressionLevel::DefaultLevel as u8) }
    }

    /// `None` if it was garbled on its way.
    pub fn unpack(&self) -> Option<Entries> {
        let tables: Vec<Table> = postcard::from_bytes(&decompress_to_vec(&self.tables).ok()?).ok()?;
        tables.iter().flat_map(|table| (0..table.len()).map(|index| table.entry(index))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entries_come_back() {
        let pairs =
            [("a", ""), ("", "b"), ("ab", "cd"), ("a=", "é"), ("abc", "d"), ("alone", "in-its-length")];
        for count in 0..=pairs.len() {
            let entries =
                Entries::from_iter(pairs[..count].iter().map(|&(key, value)| (key.into(), value.into())));
            assert_eq!(Record::pack(Runs::from_iter(0..1), &entries).unpack(), Some(entries));
        }
    }

    #[test]
    fn addresses_that_differ_in_their_ports_take_a_few_bytes_each() {
        let address = |rank: usize| {
            let (host, port) = ("0123456789abcdef".repeat(16), 32768 + rank * rank * 7919 % 28000);
            (format!("addresses-{rank}-0"), format!("z{host}{port}{host}"))
        };
        let ranks = Runs::from_iter(99_968..100_096);
        let entries = Entries::from_iter(ranks.iter().map(address));
        let record = Record::pack(ranks, &entries);
        assert!(postcard::to_stdvec(&record).unwrap().len() < 128 * 6);
        assert_eq!(record.unpack(), Some(entries));
    }
}
