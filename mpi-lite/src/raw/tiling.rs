//! Gives each host a compact block of a grid, so that few pairs of neighbours are on different hosts.

use std::ops::Range;

use super::cartesian::{Axis, Cartesian};
use super::placement::Placement;

/// For each point of `grid`, the rank that takes it. `placement` has as many ranks as the grid has points.
///
/// The ranks keep their order unless another one is better. Those of one host always do.
pub(super) fn compact_order(grid: &Cartesian, placement: &Placement) -> Vec<usize> {
    let as_they_are = (0..grid.size()).map(|rank| placement.host(placement.position(rank))).collect();
    let candidates =
        [Some(as_they_are), in_equal_tiles(grid, placement), Some(by_bisection(grid, placement))];
    let hosts = candidates.into_iter().flatten().min_by_key(|hosts: &Vec<_>| cut_edges(grid, hosts));
    let mut free = Vec::from_iter((0..placement.hosts()).map(|host| placement.on(host)));
    let next_rank =
        |host: usize| placement.rank(free[host].next().expect("a host has a rank for each point"));
    hosts.expect("there is a candidate").into_iter().map(next_rank).collect()
}

/// How many pairs of neighbours are apart, where each point is on its entry of `hosts`.
fn cut_edges(grid: &Cartesian, hosts: &[usize]) -> usize {
    let along = |(axis, stride): (Axis, usize)| {
        let next = |point: usize| match point / stride % axis.len + 1 < axis.len {
            true => point + stride,
            false if axis.periodic => point - (axis.len - 1) * stride,
            false => point,
        };
        (0..hosts.len()).filter(|&point| hosts[point] != hosts[next(point)]).count()
    };
    grid.strides().map(along).sum()
}

/// The host of each point, if all hosts are equally large and some box of that size tiles the grid.
fn in_equal_tiles(grid: &Cartesian, placement: &Placement) -> Option<Vec<usize>> {
    let each = placement.on(0).len();
    (0..placement.hosts()).all(|host| placement.on(host).len() == each).then_some(())?;
    let axes = Vec::from_iter(grid.strides().filter(|(axis, _)| axis.len > 1));
    let (_, sides) = best_tile(&axes, each, grid.size())?;
    let host = |point: usize| {
        axes.iter().zip(sides.iter().rev()).fold(0, |host, (&(axis, stride), side)| {
            host * (axis.len / side) + point / stride % axis.len / side
        })
    };
    Some((0..grid.size()).map(host).collect())
}

/// The fewest edges that tiles of `volume` cut in a grid of `points`, and their sides from the last of `axes` to the first.
fn best_tile(axes: &[(Axis, usize)], volume: usize, points: usize) -> Option<(usize, Vec<usize>)> {
    let Some((&(axis, _), rest)) = axes.split_first() else { return (volume == 1).then(Default::default) };
    let with_side = |side: usize| {
        let (cut, mut sides) = best_tile(rest, volume / side, points)?;
        let planes = axis.len / side - 1 + usize::from(axis.periodic && side < axis.len);
        sides.push(side);
        Some((cut + planes * (points / axis.len), sides))
    };
    let fits = |&side: &usize| volume.is_multiple_of(side) && axis.len.is_multiple_of(side);
    (1..=volume.min(axis.len)).filter(fits).filter_map(with_side).min()
}

/// The host of each point, for hosts of any sizes: half of the hosts get each side of a cut across the
/// longest axis, and so on. A cut has a step in it where the numbers need one.
fn by_bisection(grid: &Cartesian, placement: &Placement) -> Vec<usize> {
    let mut points = Vec::from_iter(0..grid.size());
    let axes = Vec::from_iter(grid.strides().filter(|(axis, _)| axis.len > 1));
    bisect(&axes, placement, 0..placement.hosts(), &mut points);
    let mut hosts = vec![0; grid.size()];
    points.into_iter().enumerate().for_each(|(position, point)| hosts[point] = placement.host(position));
    hosts
}

/// Arranges `points` so that those for each of `hosts` follow one another.
fn bisect(axes: &[(Axis, usize)], placement: &Placement, hosts: Range<usize>, points: &mut [usize]) {
    if hosts.len() < 2 {
        return;
    }
    let length = |&&(axis, stride): &&(Axis, usize)| {
        let coordinates = points.iter().map(|point| point / stride % axis.len);
        let (low, high) = coordinates.fold((axis.len, 0), |(low, high), at| (low.min(at), high.max(at)));
        match high - low + 1 {
            1 => 0,
            // A ring needs two cuts, so it counts half.
            len if axis.periodic && len == axis.len => len,
            len => 2 * len,
        }
    };
    let &(axis, stride) = axes.iter().rev().max_by_key(length).expect("two points differ along some axis");
    let positions = placement.span(hosts.clone());
    let distance = |&host: &usize| (2 * placement.on(host).start).abs_diff(positions.start + positions.end);
    let middle = (hosts.start + 1..hosts.end).min_by_key(distance).expect("there are two hosts");
    let first = placement.on(middle).start - positions.start;
    points.select_nth_unstable_by_key(first, |&point| (point / stride % axis.len, point));
    let (low, high) = points.split_at_mut(first);
    bisect(axes, placement, hosts.start..middle, low);
    bisect(axes, placement, middle..hosts.end, high);
}
