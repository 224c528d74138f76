//! Random nested datatypes against the model.

use std::collections::HashSet;
use std::{fmt, ptr};

use mpi_lite::raw::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, SubarrayAxis};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::model::Model;

/// A datatype that prints all of its recipes.
#[derive(Clone)]
struct Nested(Datatype);

impl fmt::Debug for Nested {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(recipe) = self.0.recipe() else { return self.0.fmt(out) };
        let items: Vec<_> = recipe.items().iter().cloned().map(Nested).collect();
        write!(out, "{recipe:?} of {items:?}")
    }
}

fn subarray_axis() -> impl Strategy<Value = SubarrayAxis> {
    (0..2usize, 0..4usize, 0..2usize).prop_map(|(start, len, after)| SubarrayAxis {
        size: (start + len + after).max(1),
        len,
        start,
    })
}

fn darray_axis() -> impl Strategy<Value = DarrayAxis> {
    let distribution = select(&[Distribution::None, Distribution::Block, Distribution::Cyclic][..]);
    (1..9usize, distribution, proptest::option::of(1..4usize), 1..4usize).prop_map(
        |(size, distribution, block, processes)| {
            let shortest = if distribution == Distribution::Block { size.div_ceil(processes) } else { 1 };
            DarrayAxis { size, distribution, block: block.map(|block| block + shortest - 1), processes }
        },
    )
}

fn recipe(items: BoxedStrategy<Datatype>) -> impl Strategy<Value = Recipe> {
    let len = || prop_oneof![1 => Just(0), 8 => 1..4usize];
    let blocks = vec((len(), -6..12isize, -60..120isize, items.clone()), 0..5);
    let arrays = (vec(subarray_axis(), 1..4), vec(darray_axis(), 1..3), any::<Index>(), any::<bool>());
    (0..12, items, (len(), len(), -4..6isize, -40..90isize), blocks, arrays).prop_map(
        |(kind, item, numbers, blocks, arrays)| {
            let ((count, len, stride, bytes), (subarray, darray, rank, c_order)) = (numbers, arrays);
            let (lens, steps, offsets, items) =
                blocks.into_iter().collect::<(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>();
            let order = if c_order { Order::C } else { Order::Fortran };
            let ranks = darray.iter().map(|axis| axis.processes).product();
            match kind {
                0 => Recipe::Dup { item },
                1 => Recipe::Contiguous { count: count * len, item },
                2 => Recipe::Vector { count, len, stride, item },
                3 => Recipe::Hvector { count, len, stride: bytes, item },
                4 => Recipe::Indexed { lens, displacements: steps, item },
                5 => Recipe::Hindexed { lens, displacements: offsets, item },
                6 => Recipe::IndexedBlock { len, displacements: steps, item },
                7 => Recipe::HindexedBlock { len, displacements: offsets, item },
                8 => Recipe::Struct { lens, displacements: offsets, items },
                9 => Recipe::Subarray { axes: subarray, order, item },
                10 => Recipe::Darray { ranks, rank: rank.index(ranks), axes: darray, order, item },
                _ => Recipe::Resized { lower_bound: stride, extent: bytes, item },
            }
        },
    )
}

fn datatype() -> impl Strategy<Value = Nested> {
    let common =
        [Primitive::Char, Primitive::Short, Primitive::Int, Primitive::DoubleInt, Primitive::ShortInt];
    let primitives =
        prop_oneof![select(common.to_vec()), select(Primitive::ALL)].prop_map(Datatype::from).boxed();
    let derived = |items| recipe(items).prop_map(|recipe| Datatype::new(recipe).unwrap());
    let level = |items| prop_oneof![1 => primitives.clone(), 4 => derived(items)].boxed();
    level(level(level(primitives.clone())))
        .prop_filter("too large for the model", |datatype| {
            datatype.size() < 4000 && datatype.true_extent().max(datatype.extent().abs()) < 100_000
        })
        .prop_map(Nested)
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1500)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn bounds_and_element_counts_match_the_typemap(datatype in datatype()) {
        let (datatype, model) = (&datatype.0, Model::of(&datatype.0));
        let bytes = model.bytes();
        let (low, high) = (bytes.iter().min().map_or(0, |low| *low), bytes.iter().max().map_or(0, |high| high + 1));
        prop_assert_eq!(datatype.size(), bytes.len());
        prop_assert_eq!((datatype.lower_bound(), datatype.extent()), (model.bounds().0, model.extent()));
        prop_assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (low, high - low));

        let mut size = 0;
        for (elements, (primitive, _)) in model.array(2).entries.iter().enumerate() {
            prop_assert_eq!(datatype.elements_in(size), Some(elements));
            prop_assert_eq!(datatype.size_of_elements(elements), Some(size));
            prop_assert_eq!(datatype.elements_in(size + 1).is_some(), primitive.size() == 1);
            size += primitive.size();
        }
    }

    #[test]
    fn the_runs_of_any_range_name_its_bytes(datatype in datatype(), count in 0..4usize, ends: [Index; 2]) {
        let bytes = Model::of(&datatype.0).array(count).bytes();
        let mut ends = ends.map(|end| end.index(bytes.len() + 1));
        ends.sort();
        let mut named = Vec::new();
        for run in datatype.0.runs(ends[0]..ends[1]) {
            prop_assert!(run.size() > 0);
            let starts = (0..run.count as isize).map(|block| run.start + block * run.stride);
            named.extend(starts.flat_map(|start| start..start + run.len as isize));
        }
        prop_assert_eq!(&named, &bytes[ends[0]..ends[1]]);
    }

    #[test]
    fn any_piece_is_packed_and_unpacked_by_itself(
        datatype in datatype(), count in 0..4usize, cuts in vec(any::<Index>(), 0..5), from_bottom: bool,
    ) {
        let mut datatype = datatype.0;
        let bytes = Model::of(&datatype).array(count).bytes();
        let span = datatype.span(count).unwrap();
        prop_assert_eq!(&span, &(bytes.iter().min().map_or(0, |low| *low)..bytes.iter().max().map_or(0, |high| high + 1)));

        const MARGIN: usize = 64;
        let pattern = |index: usize| (index.wrapping_mul(0x9e37_79b9) >> 16) as u8;
        let mut memory: Vec<_> = (0..span.len() + 2 * MARGIN).map(pattern).collect();
        let places: Vec<_> = bytes.iter().map(|at| (at - span.start) as usize + MARGIN).collect();
        let mut expected = memory.clone();
        let mut base = memory.as_mut_ptr().wrapping_add(MARGIN).wrapping_offset(-span.start).cast_const();
        if from_bottom {
            let displacements = vec![base.expose_provenance() as isize];
            datatype = Datatype::new(Recipe::HindexedBlock { len: 1, displacements, item: datatype }).unwrap();
            base = ptr::null();
        }
        // SAFETY: `memory` covers the span, and is not touched while the buffer is in use.
        let buffer = unsafe { datatype.buffer(base, count) }.unwrap();
        drop(datatype);
        prop_assert_eq!(buffer.len(), places.len());
        prop_assert_eq!(buffer.contiguous().is_some(), places.windows(2).all(|pair| pair[0] + 1 == pair[1]));

        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(places.len() + 1)).chain([0, places.len()]).collect();
        cuts.sort();
        // Receiving into a type that names a byte twice is erroneous.
        let writable = places.iter().collect::<HashSet<_>>().len() == places.len();
        for piece in cuts.windows(2).map(|ends| ends[0]..ends[1]) {
            let mut packed = vec![0; piece.len()];
            buffer.read(piece.start, &mut packed);
            prop_assert_eq!(&packed, &places[piece.clone()].iter().map(|&at| expected[at]).collect::<Vec<_>>());
            if writable {
                packed.iter_mut().for_each(|byte| *byte = !*byte);
                places[piece.clone()].iter().for_each(|&at| expected[at] = !expected[at]);
                buffer.slice(piece).write(0, &packed);
            }
            prop_assert!(memory == expected);
        }
    }
}
