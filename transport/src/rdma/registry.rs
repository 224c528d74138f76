//! The program's memory that a device has registered.
//!
//! A registration is used only for memory that is retained, or that a transfer under way has lent. The program
//! cannot have unmapped either, so none goes stale, and nothing has to watch the allocator.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use crate::Token;

/// A longer retained range is registered whole only when it is exposed. Registering commits every page,
/// and the program may mean such a range to stay sparse.
const LONGEST_UNASKED: usize = 1 << 30;

/// What registered memory is for. Each allows all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The source of a put or a write.
    Source,
    /// The destination of a put or a read.
    Target,
    /// Peers' writes and reads.
    Exposed,
}

/// A range's class, start and end. The class is the logarithm of its length. It bounds how much earlier
/// a range can start and still cover a given address.
type Key = (u32, usize, usize);

fn key(memory: *const [u8]) -> Key {
    let Range { start, end } = addresses(memory);
    (memory.len().checked_ilog2().unwrap_or(0), start, end)
}

fn addresses(memory: *const [u8]) -> Range<usize> {
    let start = memory.expose_provenance();
    start..start + memory.len()
}

struct Retained<R> {
    count: usize,
    region: Option<Arc<R>>,
    is_exposed: bool,
    /// The device has refused all of it, so transfers register their own parts.
    was_refused: bool,
}

struct Lent<R> {
    addresses: Range<usize>,
    access: Access,
    region: Arc<R>,
}

/// A device keeps this among its fields, so that regions go after its queues and before its domain.
pub struct Registry<R> {
    retained: BTreeMap<Key, Retained<R>>,
    lent: HashMap<Token, Lent<R>>,
    /// How many more bytes of retained memory may be registered.
    budget: usize,
}

/// Where a transfer gets its registration.
pub enum Found<R> {
    Registered(Arc<R>),
    /// This retained range covers it, and has yet to be registered.
    Retained(*mut [u8]),
    Nothing,
}

impl<R> Registry<R> {
    pub fn new(budget: usize) -> Self {
        Self { retained: BTreeMap::new(), lent: HashMap::new(), budget }
    }

    pub fn retain(&mut self, memory: *mut [u8]) {
        let fresh = Retained { count: 0, region: None, is_exposed: false, was_refused: false };
        self.retained.entry(key(memory)).or_insert(fresh).count += 1;
    }

    pub fn release(&mut self, memory: *mut [u8]) {
        let Some(retained) = self.retained.get_mut(&key(memory)) else { return };
        retained.count -= 1;
        if retained.count == 0 {
            self.budget += if retained.region.is_some() { memory.len() } else { 0 };
            self.retained.remove(&key(memory));
        }
    }

    /// The retained ranges that hold all of `memory`, shortest first.
    fn covering(&self, memory: *const [u8]) -> impl Iterator<Item = (&Key, &Retained<R>)> {
        let (least, start, end) = key(memory);
        let most = self.retained.last_key_value().map_or(0, |(key, _)| key.0);
        let near = move |class: u32| {
            let earliest = start.saturating_sub(usize::MAX >> (usize::BITS - 1 - class));
            self.retained.range((class, earliest, 0)..=(class, start, usize::MAX))
        };
        (least..=most).flat_map(near).filter(move |(key, _)| key.2 >= end)
    }

    pub fn find(&self, memory: *const [u8], access: Access) -> Found<R> {
        let wanted = addresses(memory);
        let serves = |lent: &&Lent<R>| {
            lent.access >= access && lent.addresses.start <= wanted.start && wanted.end <= lent.addresses.end
        };
        let retained = self.covering(memory).find_map(|(_, retained)| retained.region.as_ref());
        if let Some(region) = retained.or_else(|| Some(&self.lent.values().find(serves)?.region)) {
            return Found::Registered(Arc::clone(region));
        }
        let most = self.budget.min(LONGEST_UNASKED);
        match self.covering(memory).find(|(key, retained)| !retained.was_refused && key.2 - key.1 <= most) {
            Some((&(_, start, end), _)) => Found::Retained(ptr::slice_from_raw_parts_mut(
                ptr::with_exposed_provenance_mut(start),
                end - start,
            )),
            None => Found::Nothing,
        }
    }

    /// The same for a range that is to be exposed. It gets a registration of its own, so peers reach nothing else.
    pub fn find_exposed(&self, memory: *mut [u8]) -> Found<R> {
        match self.retained.get(&key(memory)) {
            Some(Retained { region: Some(region), is_exposed: true, .. }) => {
                Found::Registered(Arc::clone(region))
            }
            Some(retained) if retained.region.is_some() || memory.len() <= self.budget => {
                Found::Retained(memory)
            }
            _ => Found::Nothing,
        }
    }

    /// Records what came of registering a range that was [found](Found::Retained).
    pub fn keep(&mut self, memory: *mut [u8], access: Access, region: Option<R>) -> Option<Arc<R>> {
        let retained = self.retained.get_mut(&key(memory))?;
        retained.was_refused = region.is_none();
        let region = Arc::new(region?);
        if retained.region.replace(Arc::clone(&region)).is_none() {
            self.budget -= memory.len();
        }
        retained.is_exposed = access == Access::Exposed;
        Some(region)
    }

    /// Holds `region` until the transfer with `token` has ended. Others within `memory` share it meanwhile.
    pub fn lend(&mut self, token: Token, memory: *const [u8], access: Access, region: Arc<R>) {
        self.lent.insert(token, Lent { addresses: addresses(memory), access, region });
    }

    /// Says whether this device had the transfer.
    pub fn take_back(&mut self, token: Token) -> bool {
        self.lent.remove(&token).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory(range: Range<usize>) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(range.start), range.len())
    }

    #[test]
    fn a_retained_range_is_found_among_any_that_overlap_or_repeat() {
        let (mut random, mut registry, mut model) =
            (fastrand::Rng::with_seed(1), Registry::new(1 << 20), vec![]);
        for _ in 0..3000 {
            let (start, scale) = (random.usize(1..3000), random.u32(..11));
            let range = start..start + random.usize(1..=1 << scale);
            let covers = |other: &Range<usize>| other.start <= range.start && range.end <= other.end;
            match registry.find(memory(range.clone()), Access::Target) {
                Found::Registered(region) => assert!(covers(&region) && model.contains(&*region)),
                Found::Retained(whole) => {
                    assert!(covers(&addresses(whole)));
                    registry.keep(whole, Access::Target, Some(addresses(whole)));
                }
                Found::Nothing => assert!(!model.iter().any(covers)),
            }
            for _ in 0..random.usize(..3) {
                registry.retain(memory(range.clone()));
                model.push(range.clone());
            }
            while model.len() > 30 {
                registry.release(memory(model.swap_remove(random.usize(..model.len()))));
            }
        }
        model.into_iter().for_each(|range| registry.release(memory(range)));
        assert_eq!((registry.retained.len(), registry.budget), (0, 1 << 20));
    }

    #[test]
    fn a_shared_registration_serves_only_what_is_still_lent() {
        let mut registry = Registry::new(0);
        let is_found = |registry: &Registry<()>, range, access| {
            matches!(registry.find(memory(range), access), Found::Registered(_))
        };
        registry.lend(1, memory(100..200), Access::Source, Arc::new(()));
        assert!(!is_found(&registry, 100..150, Access::Target));
        let Found::Registered(region) = registry.find(memory(100..150), Access::Source) else { panic!() };
        registry.lend(2, memory(100..150), Access::Source, region);
        registry.take_back(1);
        assert!(
            is_found(&registry, 110..150, Access::Source) && !is_found(&registry, 110..151, Access::Source)
        );
    }
}
