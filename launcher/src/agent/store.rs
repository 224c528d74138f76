//! A host's copy of all that the job's ranks published.
//!
//! Every record arrives with its barrier, so a `get` never waits for another host. A record stays packed
//! until a rank here asks for one of its entries.

use std::mem;

use crate::record::{Entries, Record};
use crate::runs::Runs;

#[derive(Default)]
pub struct Store {
    /// What this host's ranks have put since the last barrier.
    fresh: Entries,
    /// Oldest first.
    packed: Vec<Record>,
    unpacked: Entries,
}

impl Store {
    pub fn put(&mut self, key: &str, value: &str) {
        self.fresh.insert(key.to_owned(), value.to_owned());
    }

    /// What this host's `ranks` have put since the last barrier, if anything.
    pub fn take_record(&mut self, ranks: impl Iterator<Item = usize>) -> Option<Record> {
        (!self.fresh.is_empty()).then(|| Record::pack(Runs::from_iter(ranks), &mem::take(&mut self.fresh)))
    }

    pub fn extend(&mut self, records: Vec<Record>) {
        self.packed.extend(records);
    }

    /// `owner` is the rank that put `key`. Other PMI clients do not tell it, and have every record unpacked.
    pub fn get(&mut self, key: &str, owner: Option<usize>) -> Option<&String> {
        let wanted =
            self.packed.extract_if(.., |record| owner.is_none_or(|rank| record.ranks.contains(rank)));
        self.unpacked.extend(wanted.filter_map(|record| record.unpack()).flatten());
        self.unpacked.get(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_value_is_found_and_other_hosts_stay_packed() {
        let mut store = Store::default();
        for (rank, key, value) in [(0, "a", "old"), (1, "b", "other"), (0, "a", "new")] {
            store.put(key, value);
            let record = store.take_record([rank].into_iter());
            store.extend(Vec::from_iter(record));
        }
        store.put("a", "before its barrier");
        assert_eq!(store.get("a", Some(0)).unwrap(), "new");
        assert_eq!(store.packed.len(), 1);
        assert_eq!(store.get("b", None).unwrap(), "other");
        assert_eq!(store.get("c", Some(1)), None);
    }
}
