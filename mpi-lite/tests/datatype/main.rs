//! Datatypes: random ones against a naive model, and the extremes that the model cannot reach.

mod model;
mod random;

use std::ptr;

use mpi_lite::ErrorClass;
use mpi_lite::raw::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe, SubarrayAxis};

const DOUBLE: Datatype = Datatype::predefined(Primitive::Double);

fn make(recipe: Recipe) -> Datatype {
    Datatype::new(recipe).unwrap()
}

fn packed(datatype: &Datatype, memory: &[u8], offset: usize, len: usize) -> Vec<u8> {
    let mut piece = vec![0; len];
    // SAFETY: each caller's memory covers the data of one item.
    unsafe { datatype.buffer(memory.as_ptr(), 1) }.unwrap().read(offset, &mut piece);
    piece
}

#[test]
fn handles_lead_to_their_primitives() {
    for handle in (0..0x400).chain([usize::MAX]) {
        let primitive = Primitive::ALL.iter().copied().find(|primitive| primitive.handle() == handle);
        assert_eq!(Primitive::from_handle(handle), primitive);
        let gapless = primitive.filter(|primitive| primitive.size() == primitive.extent());
        assert_eq!(Primitive::contiguous_size(handle), gapless.map(Primitive::size));
    }
}

#[test]
fn runs_of_every_length_are_copied_exactly() {
    let memory: Vec<u8> = (0..=255).collect();
    for len in 1..=80 {
        let runs = make(Recipe::Vector { count: 3, len, stride: len as isize + 1, item: Datatype::BYTE });
        let expected: Vec<_> = memory.chunks(len + 1).take(3).flat_map(|run| &run[..len]).copied().collect();
        assert_eq!(packed(&runs, &memory, 0, 3 * len), expected);
    }
}

#[test]
fn huge_types_cost_what_their_description_does() {
    let trillion = 1_000_000_000_000;
    let column = make(Recipe::Vector { count: trillion, len: 1, stride: 3, item: DOUBLE });
    assert_eq!((column.size(), column.extent() as usize), (8 * trillion, 24 * trillion - 16));
    assert_eq!(column.elements_in(8 * trillion - 8), Some(trillion - 1));

    let axis =
        DarrayAxis { size: 1_000_001, distribution: Distribution::Cyclic, block: Some(2), processes: 2 };
    let share =
        make(Recipe::Darray { ranks: 4, rank: 1, axes: vec![axis; 2], order: Order::C, item: DOUBLE });
    assert_eq!(share.size(), 8 * 500_001 * 500_000);

    let echo = make(Recipe::Vector { count: trillion, len: 3, stride: 0, item: Datatype::BYTE });
    assert_eq!(packed(&echo, b"abc", 3 * trillion - 5, 5), b"bcabc");
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    const DEPTH: usize = 50_000;
    let chain = (1..DEPTH as isize).fold(Datatype::BYTE, |chain, index| {
        make(Recipe::Struct {
            lens: vec![1, 1],
            displacements: vec![0, 2 * index],
            items: vec![chain, Datatype::BYTE],
        })
    });
    let memory: Vec<_> = (0..2 * DEPTH).map(|index| (index % 251) as u8).collect();
    assert!(packed(&chain, &memory, 0, DEPTH).iter().eq(memory.iter().step_by(2)));
    assert_eq!(chain.elements_in(1), Some(1));
}

#[test]
fn every_piece_of_a_deeply_nested_type_is_found() {
    let mut places = vec![0];
    let chain = (1..200).fold(Datatype::BYTE, |chain, level| {
        // The inner type moves at every level, and is the first, the second or the last member.
        places.iter_mut().for_each(|place| *place += 4);
        let (mut displacements, mut items) = (vec![2, 0], vec![Datatype::BYTE; 2]);
        let position = level * level % 7 % 3;
        places = [&displacements[..position], &places, &displacements[position..]].concat();
        displacements.insert(position, 4);
        items.insert(position, chain);
        make(Recipe::Struct { lens: vec![1; 3], displacements, items })
    });
    let memory: Vec<_> = (0..800).map(|index| (index % 251) as u8).collect();
    let stream: Vec<_> = places.iter().map(|&place| memory[place as usize]).collect();
    for len in [1, 2, 7, 100] {
        for (offset, piece) in stream.windows(len).enumerate() {
            assert_eq!(packed(&chain, &memory, offset, len), piece, "{len} bytes at {offset}");
        }
    }
}

#[test]
fn overflow_is_an_error() {
    let far = isize::MAX - 3;
    for recipe in [
        Recipe::Contiguous { count: usize::MAX / 8, item: DOUBLE },
        Recipe::Vector { count: usize::MAX / 8, len: 1, stride: 0, item: DOUBLE },
        Recipe::Vector { count: 2, len: 1, stride: far, item: DOUBLE },
        Recipe::HindexedBlock { len: 1, displacements: vec![far], item: DOUBLE },
        Recipe::HindexedBlock { len: 1, displacements: vec![-far, 16], item: DOUBLE },
        Recipe::Resized { lower_bound: far, extent: 4, item: DOUBLE },
        Recipe::Subarray {
            axes: vec![SubarrayAxis { size: 1 << 32, len: 1, start: 0 }; 2],
            order: Order::C,
            item: DOUBLE,
        },
    ] {
        let error = Datatype::new(recipe).unwrap_err();
        assert!(error.to_string().contains("exceed the address space"), "{error}");
    }
    let sparse = make(Recipe::Resized { lower_bound: 0, extent: far, item: DOUBLE });
    for (datatype, count) in [(DOUBLE, usize::MAX / 8), (sparse, 3)] {
        // SAFETY: no buffer is made.
        let error = unsafe { datatype.buffer(ptr::null(), count) }.err().unwrap();
        assert_eq!(error.class(), ErrorClass::Count);
    }
}

#[test]
fn impossible_arrays_are_refused_with_the_cause() {
    let subarray = |axes| Recipe::Subarray { axes, order: Order::C, item: DOUBLE };
    let darray = |ranks, rank, block| {
        let axes = vec![DarrayAxis { size: 10, distribution: Distribution::Block, block, processes: 3 }];
        Recipe::Darray { ranks, rank, axes, order: Order::C, item: DOUBLE }
    };
    for (recipe, cause) in [
        (subarray(vec![]), "at least one dimension"),
        (subarray(vec![SubarrayAxis { size: 0, len: 0, start: 0 }]), "size 0"),
        (subarray(vec![SubarrayAxis { size: 4, len: 3, start: 2 }]), "exceed the size 4"),
        (darray(3, 3, None), "rank 3"),
        (darray(4, 0, None), "3 places for 4"),
        (darray(3, 0, Some(3)), "do not cover"),
        (Recipe::Indexed { lens: vec![1, 2], displacements: vec![0], item: DOUBLE }, "1 displacements for 2"),
    ] {
        let error = Datatype::new(recipe).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
