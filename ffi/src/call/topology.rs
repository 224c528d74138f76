//! Cartesian topologies.

use crate::argument::plain_rank;
use crate::entry::calls;
use crate::prelude::*;

/// A number that belongs to a grid's shape.
fn extent(what: &'static str, value: c_int) -> Result<usize> {
    usize::try_from(value).map_err(|_| failure!(ERR_DIMS, "{what}, {value}, is negative"))
}

fn grid(dimensions: c_int, lengths: Array<c_int>, periodic: Array<c_int>) -> Result<raw::Cartesian> {
    let dimensions = extent("the number of dimensions", dimensions)?;
    let axis =
        |(&len, &periodic)| Ok(raw::Axis { len: extent("a dimension", len)?, periodic: periodic != 0 });
    let axes = lengths.slice(dimensions)?.iter().zip(periodic.slice(dimensions)?).map(axis);
    Ok(raw::Cartesian::new(axes.collect::<Result<_>>()?)?)
}

/// Stores a value for each dimension in an array of `capacity` elements.
fn store(array: ArrayOut<c_int>, capacity: c_int, values: impl ExactSizeIterator<Item = usize>) -> Result {
    let len = values.len();
    ensure!(i64::from(capacity) >= len as i64, ERR_ARG, "there is room for {capacity} of {len} dimensions");
    array.slice(len)?.iter_mut().zip(values).for_each(|(slot, value)| *slot = value as c_int);
    Ok(())
}

calls!(
    fn Dims_create(points: c_int, dimensions: c_int, lengths: ArrayOut<c_int>) {
        let lengths = lengths.slice(extent("the number of dimensions", dimensions)?)?;
        let given = lengths.iter().map(|&len| Ok(extent("a dimension", len)? as u32));
        let mut balanced: Vec<_> = given.collect::<Result<_>>()?;
        raw::balance_dimensions(extent("the number of points", points)? as u32, &mut balanced)?;
        lengths.iter_mut().zip(balanced).for_each(|(slot, len)| *slot = len as c_int);
        Ok(())
    }

    fn Cart_create(
        comm: Comm,
        dimensions: c_int,
        lengths: Array<c_int>,
        periodic: Array<c_int>,
        reorder: c_int,
        new: Out<Comm>,
    ) {
        let grid = grid(dimensions, lengths, periodic)?;
        comm.construct(
            new,
            |comm| if reorder != 0 { comm.with_compact_grid(grid) } else { comm.with_grid(grid) },
        )
    }

    fn Cart_map(
        comm: Comm,
        dimensions: c_int,
        lengths: Array<c_int>,
        periodic: Array<c_int>,
        rank: Out<c_int>,
    ) {
        rank.set_or_undefined(comm.peek()?.raw.rank_in_grid(&grid(dimensions, lengths, periodic)?)?)
    }

    fn Cart_sub(comm: Comm, kept: Array<c_int>, new: Out<Comm>) {
        let kept: Vec<_> =
            kept.slice(comm.peek()?.raw.grid()?.axes().len())?.iter().map(|&keep| keep != 0).collect();
        comm.construct(new, |comm| comm.sub_grid(&kept).map(Some))
    }

    fn Topo_test(comm: Comm, kind: Out<c_int>) {
        kind.set(match comm.peek()?.raw.topology() {
            Some(raw::Topology::Cartesian(_)) => abi::CART,
            Some(raw::Topology::Graph(_)) => abi::GRAPH,
            Some(raw::Topology::Distributed(_)) => abi::DIST_GRAPH,
            None => abi::UNDEFINED,
        })
    }

    fn Cartdim_get(comm: Comm, dimensions: Out<c_int>) {
        dimensions.set(comm.peek()?.raw.grid()?.axes().len() as c_int)
    }

    fn Cart_get(
        comm: Comm,
        capacity: c_int,
        lengths: ArrayOut<c_int>,
        periodic: ArrayOut<c_int>,
        coordinates: ArrayOut<c_int>,
    ) {
        let comm = &comm.peek()?.raw;
        let grid = comm.grid()?;
        store(lengths, capacity, grid.axes().iter().map(|axis| axis.len))?;
        store(periodic, capacity, grid.axes().iter().map(|axis| axis.periodic.into()))?;
        store(coordinates, capacity, grid.coordinates(comm.rank())?.into_iter())
    }

    fn Cart_coords(comm: Comm, rank: c_int, capacity: c_int, coordinates: ArrayOut<c_int>) {
        store(coordinates, capacity, comm.peek()?.raw.grid()?.coordinates(plain_rank(rank)?)?.into_iter())
    }

    fn Cart_rank(comm: Comm, coordinates: Array<c_int>, rank: Out<c_int>) {
        let grid = comm.peek()?.raw.grid()?;
        rank.set(grid.rank_at(coordinates.slice(grid.axes().len())?)? as c_int)
    }

    fn Cart_shift(comm: Comm, dimension: c_int, steps: c_int, source: Out<c_int>, destination: Out<c_int>) {
        let comm = &comm.peek()?.raw;
        let neighbours = comm.grid()?.shift(comm.rank(), extent("the dimension", dimension)?, steps)?;
        let [before, after] = neighbours.map(|rank| rank.map_or(abi::PROC_NULL, |rank| rank as c_int));
        source.set(before).and_then(|()| destination.set(after))
    }
);
