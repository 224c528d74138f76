//! Cartesian topologies: ranks as the points of a grid.

use crate::{Error, ErrorClass, Result};

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of points along it.
    pub len: usize,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Axis {
    /// The point that `coordinate` stands for, unless it is past an open end.
    fn point(self, coordinate: i64) -> Option<usize> {
        let point = coordinate.rem_euclid(self.len as i64);
        (self.periodic || point == coordinate).then_some(point as usize)
    }
}

/// A grid whose points are numbered with the last dimension running fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    axes: Vec<Axis>,
    size: usize,
}

impl Cartesian {
    /// A grid with these axes. With none, it is a single point.
    pub fn new(axes: Vec<Axis>) -> Result<Self> {
        let size = axes.iter().try_fold(1i32, |size, axis| size.checked_mul(axis.len.try_into().ok()?));
        match size {
            Some(size @ 1..) => Ok(Self { axes, size: size as usize }),
            _ => {
                let lengths: Vec<_> = axes.iter().map(|axis| axis.len).collect();
                let fault = if lengths.contains(&0) { "no" } else { "too many" };
                Err(Error::new(ErrorClass::Dims, format!("a grid of {lengths:?} has {fault} points")))
            }
        }
    }

    /// The dimensions.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where `rank` lies.
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        if rank >= self.size {
            return Err(Error::new(
                ErrorClass::Rank,
                format!("rank {rank} is not in a grid of {}", self.size),
            ));
        }
        Ok(self.strides().map(|(axis, stride)| rank / stride % axis.len).collect())
    }

    /// The rank at `coordinates`, which wrap round on a periodic axis.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<usize> {
        self.one_for_each_axis(coordinates.len())?;
        let offsets = self.strides().zip(coordinates).map(|((axis, stride), &coordinate)| {
            axis.point(coordinate.into()).map(|point| point * stride).ok_or_else(|| {
                let message = format!("coordinate {coordinate} is outside an open dimension of {}", axis.len);
                Error::new(ErrorClass::Arg, message)
            })
        });
        offsets.sum()
    }

    /// The ranks `steps` before and after `rank` along `dimension`; `None` past an open end.
    pub fn shift(&self, rank: usize, dimension: usize, steps: i32) -> Result<[Option<usize>; 2]> {
        let (axis, stride) = self.strides().nth(dimension).ok_or_else(|| {
            let message = format!("dimension {dimension} is not in a grid of {} dimensions", self.axes.len());
            Error::new(ErrorClass::Dims, message)
        })?;
        let here = self.coordinates(rank)?[dimension];
        let neighbour =
            |steps| axis.point(here as i64 + steps).map(|there| rank - here * stride + there * stride);
        Ok([-i64::from(steps), steps.into()].map(neighbour))
    }

    /// The grid through `rank` that has only the `kept` dimensions, and the ranks of its points.
    pub fn slice(&self, rank: usize, kept: &[bool]) -> Result<(Self, Vec<usize>)> {
        self.one_for_each_axis(kept.len())?;
        let (mut axes, mut ranks) = (Vec::new(), vec![0]);
        for (((axis, stride), here), &keep) in self.strides().zip(self.coordinates(rank)?).zip(kept) {
            let points = if keep { 0..axis.len } else { here..here + 1 };
            ranks =
                ranks.iter().flat_map(|first| points.clone().map(move |at| first + at * stride)).collect();
            axes.extend(keep.then_some(axis));
        }
        Ok((Self::new(axes)?, ranks))
    }

    /// Each axis, with the difference in rank between neighbours along it.
    pub(super) fn strides(&self) -> impl Iterator<Item = (Axis, usize)> {
        self.axes.iter().scan(self.size, |stride, &axis| {
            *stride /= axis.len;
            Some((axis, *stride))
        })
    }

    fn one_for_each_axis(&self, values: usize) -> Result<()> {
        if values != self.axes.len() {
            let message = format!("{values} values were given for {} dimensions", self.axes.len());
            return Err(Error::new(ErrorClass::Dims, message));
        }
        Ok(())
    }
}

/// Fills in the zeros of `lengths` so that the grid has `points` points. The new lengths are as close
/// to each other as they can be, and the largest comes first.
pub fn balance_dimensions(points: u32, lengths: &mut [u32]) -> Result<()> {
    let given = lengths
        .iter()
        .filter(|&&len| len != 0)
        .fold(1, |product: u64, &len| product.saturating_mul(len.into()));
    let (free, rest) = (lengths.iter().filter(|&&len| len == 0).count(), u64::from(points) / given);
    if points == 0 || rest * given != points.into() || (free == 0 && rest != 1) {
        let message = format!("the dimensions {lengths:?} cannot make a grid of {points} points");
        return Err(Error::new(ErrorClass::Dims, message));
    }
    let low = (1..=rest.isqrt()).filter(|divisor| rest % divisor == 0);
    let mut divisors: Vec<_> = low.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();

    let mut search = Factoring { chosen: Vec::new(), best: Vec::new(), spread: u64::MAX };
    // More factors than the number has bits can only be ones.
    search.extend(rest, free.min(u32::BITS as usize) as u32, &divisors);
    let mut factors = search.best.into_iter();
    lengths.iter_mut().filter(|len| **len == 0).for_each(|len| *len = factors.next().unwrap_or(1) as u32);
    Ok(())
}

/// The search for falling factors with the least spread between the first and the last.
/// As in MPICH, a tie goes to the greater last factor, then to the greater one before it, and so on.
struct Factoring {
    chosen: Vec<u64>,
    best: Vec<u64>,
    spread: u64,
}

impl Factoring {
    /// Tries the ways to write `rest` as `count` more factors out of the rising `divisors`.
    fn extend(&mut self, rest: u64, count: u32, divisors: &[u64]) {
        let largest = self.chosen.first().copied().unwrap_or(1);
        if rest == 1 {
            let smallest = self.chosen.last().filter(|_| count == 0).unwrap_or(&1);
            let spread = largest - smallest;
            // The factors that are missing from a shorter list are ones.
            let wins_tie = || {
                let by_len = self.chosen.len().cmp(&self.best.len());
                by_len.then_with(|| self.chosen.iter().rev().cmp(self.best.iter().rev())).is_gt()
            };
            if spread < self.spread || (spread == self.spread && wins_tie()) {
                (self.best, self.spread) = (self.chosen.clone(), spread);
            }
            return;
        }
        // To equal the best, every factor must be at least this.
        let least = largest.saturating_sub(self.spread);
        if least.saturating_pow(count) > rest {
            return;
        }
        for (index, &factor) in divisors.iter().enumerate() {
            if rest.is_multiple_of(factor) && factor.saturating_pow(count) >= rest {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1, &divisors[..=index]);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced(points: u32, lengths: &[u32]) -> Vec<u32> {
        let mut lengths = lengths.to_vec();
        balance_dimensions(points, &mut lengths).unwrap();
        lengths
    }

    #[test]
    fn dimensions_have_the_least_spread_of_all_factorings() {
        for points in 1..=600 {
            let divisors = |of: u32| (1..=of).filter(move |&divisor| of.is_multiple_of(divisor));
            let factorings =
                divisors(points).flat_map(|a| divisors(points / a).map(move |b| [a, b, points / a / b]));
            let best =
                factorings.filter(|[a, b, c]| a >= b && b >= c).min_by_key(|[a, _, c]| (a - c, points - c));
            assert_eq!(balanced(points, &[0; 3]), best.unwrap());
        }
    }

    #[test]
    fn given_dimensions_stay_and_impossible_ones_are_refused() {
        assert_eq!(balanced(216, &[0, 3, 0]), [9, 3, 8]);
        assert_eq!(balanced(1, &[]), []);
        assert_eq!(balanced(360, &[0; 3]), [10, 6, 6]);
        for (points, mut lengths) in [(7, [0, 3]), (12, [2, 3]), (0, [0, 0]), (8, [u32::MAX, u32::MAX])] {
            assert_eq!(balance_dimensions(points, &mut lengths).unwrap_err().class(), ErrorClass::Dims);
        }
    }

    #[test]
    fn numbers_with_very_many_divisors_or_none_are_factored() {
        for points in [2_095_133_040, i32::MAX as u32, 1 << 30, 5040 * 400_009] {
            for count in [1, 2, 5, 9, 12, 40] {
                let lengths = balanced(points, &vec![0; count]);
                assert_eq!(lengths.iter().product::<u32>(), points);
                assert!(lengths.is_sorted_by(|a, b| a >= b));
            }
        }
    }

    #[test]
    fn a_grid_wraps_only_along_periodic_axes() {
        let axes = [(2, false), (3, true), (4, false)].map(|(len, periodic)| Axis { len, periodic });
        let grid = Cartesian::new(axes.to_vec()).unwrap();
        assert_eq!(grid.coordinates(23).unwrap(), [1, 2, 3]);
        assert_eq!(grid.rank_at(&[1, -4, 3]).unwrap(), 23);
        assert_eq!(grid.rank_at(&[2, 0, 0]).unwrap_err().class(), ErrorClass::Arg);
        assert_eq!(grid.shift(23, 1, 1).unwrap(), [Some(19), Some(15)]);
        assert_eq!(grid.shift(23, 2, -2).unwrap(), [None, Some(21)]);
        let (plane, ranks) = grid.slice(17, &[true, false, true]).unwrap();
        assert_eq!((plane.axes(), ranks), (&[axes[0], axes[2]][..], vec![4, 5, 6, 7, 16, 17, 18, 19]));
        assert_eq!(grid.slice(17, &[false; 3]).unwrap().1, [17]);
    }
}
