//! The safe API.

use std::fs;

use mpi_lite::{ErrorClass, testing};
use mpi_lite_io::{File, Part};

const SHAPE: [usize; 3] = [5, 6, 7];

/// One of `ranks` slabs along `axis`, and the numbers of its cells.
fn slab(axis: usize, rank: usize, ranks: usize) -> (Part<3>, Vec<u32>) {
    let (mut part, cut) = (Part::whole(SHAPE), |rank| SHAPE[axis] * rank / ranks);
    (part.start[axis], part.len[axis]) = (cut(rank), cut(rank + 1) - cut(rank));
    let index = |cell: &u32| *cell as usize / SHAPE[axis + 1..].iter().product::<usize>() % SHAPE[axis];
    (part, (0..5 * 6 * 7).filter(|cell| (cut(rank)..cut(rank + 1)).contains(&index(cell))).collect())
}

#[test]
fn an_array_is_read_back_by_another_number_of_ranks() {
    let path = crate::scratch("array");
    fs::write(&path, [9; 5000]).unwrap();
    testing::run(3, |world| {
        let ((part, cells), mut file) = (slab(2, world.rank(), 3), File::create(world, &path)?);
        file.write(4, part, &cells)?;
        Ok(file.close()?)
    });
    let expected = [0].into_iter().chain(0..5 * 6 * 7).flat_map(u32::to_ne_bytes);
    assert_eq!(fs::read(&path).unwrap(), Vec::from_iter(expected));
    // One of these ranks has no part.
    testing::run(7, |world| {
        let (part, cells) = slab(1, world.rank(), 7);
        let mut found = vec![0u32; cells.len()];
        File::open(world, &path)?.read(4, part, &mut found)?;
        assert_eq!(found, cells);
        Ok(())
    });
    fs::remove_file(path).unwrap();
}

#[test]
fn one_rank_s_mistake_fails_on_all() {
    let path = crate::scratch("mistakes");
    testing::run(2, |world| {
        let (rank, mut file) = (world.rank(), File::create(world, &path)?);
        let class = |result: mpi_lite::Result<()>| result.unwrap_err().class();
        let part = Part { shape: [4], start: [2 * rank], len: [2] };
        assert_eq!(class(file.write(0, part, &[1u8, 2, 3][..2 + rank])), ErrorClass::Count);
        assert_eq!(class(file.write(0, Part { shape: [3], ..part }, &[1u8, 2])), ErrorClass::Arg);
        assert_eq!(class(file.write(u64::MAX, part, &[1u8, 2])), ErrorClass::Arg);
        let mixed =
            if rank == 0 { file.write(0, part, &[1u8, 2]) } else { file.read(0, part, &mut [0u8; 2]) };
        assert_eq!(class(mixed), ErrorClass::NotSame);
        file.write(0, part, &[1u8, 2])?;
        let error = file.read(1, part, &mut [0u8; 2]).unwrap_err();
        assert!(error.to_string().contains("ends after 1 of the part's 2 bytes"), "{error}");
        assert_eq!(class(File::open(world, &path)?.write(0, part, &[1u8, 2])), ErrorClass::ReadOnly);
        assert_eq!(class(File::open(world, path.with_extension("none")).map(drop)), ErrorClass::NoSuchFile);
        Ok(())
    });
    fs::remove_file(path).unwrap();
}
