//! What a window's handle stands for.

use std::sync::Mutex;

use raw::window::Flavour;

use super::attribute::{Attributed, Attributes};
use super::errhandler::HandlerSlot;
use super::info::Entries;
use super::name::Name;
use crate::handle::handle_kind;
use crate::prelude::*;

/// The standard's hints, each with its default. They are kept and reported, and only the last changes anything.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (NONCONTIGUOUS, "false"),
];
pub const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

pub struct WindowObject {
    pub raw: raw::Window,
    pub handler: HandlerSlot,
    pub name: Name,
    attributes: Attributes,
    hints: Mutex<Entries>,
    /// The program gets pointers to these.
    size: Aint,
    unit: c_int,
    flavour: c_int,
}

handle_kind!(Win: WindowObject, WIN_NULL, "window", ERR_WIN);

impl Object for WindowObject {}

impl WindowObject {
    pub fn new(raw: raw::Window, hints: &Entries) -> Self {
        let (size, unit) = raw.extent(raw.rank());
        let flavour = match raw.flavour() {
            Flavour::Created => abi::WIN_FLAVOR_CREATE,
            Flavour::Allocated => abi::WIN_FLAVOR_ALLOCATE,
            Flavour::Shared => abi::WIN_FLAVOR_SHARED,
            Flavour::Dynamic => abi::WIN_FLAVOR_DYNAMIC,
        };
        let defaults = Mutex::new(Entries::report(HINTS));
        let (handler, name, attributes) = Default::default();
        let (size, unit) = (size as Aint, c_int::try_from(unit).unwrap_or(abi::UNDEFINED));
        let object = Self { raw, handler, name, attributes, hints: defaults, size, unit, flavour };
        object.update_hints(hints);
        object
    }

    /// An unknown key or value is ignored.
    pub fn update_hints(&self, hints: &Entries) {
        for (key, _) in HINTS {
            if let Some(value) = hints.get(key).map(str::trim).filter(|value| is_valid_hint(key, value)) {
                lock(&self.hints).set(key, value);
            }
        }
    }

    pub fn hints(&self) -> Entries {
        lock(&self.hints).clone()
    }
}

fn is_valid_hint(key: &str, value: &str) -> bool {
    match key {
        "accumulate_ordering" => {
            value == "none"
                || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
        }
        "accumulate_ops" => ["same_op", "same_op_no_op"].contains(&value),
        "mpi_accumulate_granularity" => value.parse::<usize>().is_ok(),
        _ => ["true", "false"].contains(&value),
    }
}

impl Attributed for WindowObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn predefined_attribute(&self, key: c_int) -> Option<usize> {
        static MODEL: c_int = abi::WIN_UNIFIED;
        Some(match key {
            abi::WIN_BASE => self.raw.base(self.raw.rank()).map_or(0, |base| base as usize),
            abi::WIN_SIZE => &raw const self.size as usize,
            abi::WIN_DISP_UNIT => &raw const self.unit as usize,
            abi::WIN_CREATE_FLAVOR => &raw const self.flavour as usize,
            abi::WIN_MODEL => &raw const MODEL as usize,
            _ => return None,
        })
    }
}
