//! The datatypes of Fortran's `selected_int_kind` and `selected_real_kind`.
//!
//! They count as predefined, but have no name, and their contents tell how they were asked for.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use raw::Primitive::{self, *};
use raw::Recipe;

use crate::entry::calls;
use crate::object::datatype::DatatypeObject;
use crate::prelude::*;

/// The decimal range of each integer kind.
const INTEGERS: [(c_int, Primitive); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];
/// The decimal precision and range of each real kind. Where `long double` is not x87's, it is the same as the last.
const REALS: [(c_int, c_int, Primitive, Primitive); 4] = [
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    (18, 4931, LongDouble, LongDoubleComplex),
    (33, 4931, Real16, Complex32),
];

static HANDLES: Mutex<BTreeMap<Kind, Datatype>> = Mutex::new(BTreeMap::new());
/// By the address of the datatype's recipe, which its clones share. None is ever freed.
static KINDS: Mutex<BTreeMap<usize, (Kind, Datatype)>> = Mutex::new(BTreeMap::new());

/// What a program asked for. `MPI_UNDEFINED` is negative, so every kind satisfies it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub combiner: c_int,
    precision: Option<c_int>,
    range: c_int,
}

fn identity(raw: &raw::Datatype) -> Option<usize> {
    raw.recipe()
        .filter(|recipe| matches!(recipe, Recipe::Dup { .. }))
        .map(|recipe| ptr::from_ref(recipe).addr())
}

impl Kind {
    /// The kind that `raw` was made for, and its handle.
    pub fn of(raw: &raw::Datatype) -> Option<(Self, Datatype)> {
        identity(raw).and_then(|address| lock(&KINDS).get(&address).copied())
    }

    pub fn arguments(self) -> Vec<c_int> {
        self.precision.into_iter().chain([self.range]).collect()
    }

    fn primitive(self) -> Result<Primitive> {
        let range = self.range;
        let Some(precision) = self.precision else {
            let found = INTEGERS.iter().find(|kind| kind.0 >= range).map(|kind| kind.1);
            return found.ok_or_else(|| failure!(ERR_ARG, "no integer kind has a range of {range}"));
        };
        ensure!(
            [precision, range] != [abi::UNDEFINED; 2],
            ERR_ARG,
            "both precision and range are MPI_UNDEFINED"
        );
        let found = REALS.iter().find(|kind| kind.0 >= precision && kind.1 >= range);
        let &(.., real, complex) = found.ok_or_else(|| {
            failure!(ERR_ARG, "no real kind has a precision of {precision} and a range of {range}")
        })?;
        Ok(if self.combiner == abi::COMBINER_F90_REAL { real } else { complex })
    }

    /// The same handle each time.
    fn datatype(self) -> Result<Datatype> {
        let raw = raw::Datatype::new(Recipe::Dup { item: self.primitive()?.into() })?;
        Ok(*lock(&HANDLES).entry(self).or_insert_with(|| {
            let address = identity(&raw);
            let handle = Datatype::register(DatatypeObject::new(raw, true));
            lock(&KINDS).extend(address.map(|address| (address, (self, handle))));
            handle
        }))
    }
}

calls!(
    fn Type_create_f90_integer(range: c_int, new: Out<Datatype>) {
        new.set(Kind { combiner: abi::COMBINER_F90_INTEGER, precision: None, range }.datatype()?)
    }

    fn Type_create_f90_real(precision: c_int, range: c_int, new: Out<Datatype>) {
        new.set(Kind { combiner: abi::COMBINER_F90_REAL, precision: Some(precision), range }.datatype()?)
    }

    fn Type_create_f90_complex(precision: c_int, range: c_int, new: Out<Datatype>) {
        new.set(Kind { combiner: abi::COMBINER_F90_COMPLEX, precision: Some(precision), range }.datatype()?)
    }
);
