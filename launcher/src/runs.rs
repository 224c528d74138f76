//! Lists of ranks or hosts that stay small when they are evenly spaced, as blocks and round-robin are.

use serde::{Deserialize, Serialize};

/// A list of numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runs(Vec<Run>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run {
    first: usize,
    gap: usize,
    len: usize,
}

impl Runs {
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|run| (0..run.len).map(|index| run.first + index * run.gap))
    }

    pub fn contains(&self, number: usize) -> bool {
        self.0.iter().any(|run| {
            let offset = number.checked_sub(run.first);
            offset.is_some_and(|offset| offset.checked_rem(run.gap) == Some(0) && offset / run.gap < run.len)
        })
    }
}

impl FromIterator<usize> for Runs {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        let mut runs = Vec::<Run>::new();
        for number in numbers {
            match runs.last_mut() {
                Some(run) if run.len == 1 && number > run.first => {
                    (run.gap, run.len) = (number - run.first, 2)
                }
                Some(run) if number == run.first + run.len * run.gap => run.len += 1,
                _ => runs.push(Run { first: number, gap: 1, len: 1 }),
            }
        }
        Self(runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subset_is_kept_exactly() {
        for bits in 0..1 << 10 {
            let is_chosen = |number: &usize| bits >> number & 1 == 1;
            let runs = Runs::from_iter((0..10).filter(is_chosen));
            assert!(runs.iter().eq((0..10).filter(is_chosen)));
            assert!((0..20).all(|number| runs.contains(number) == is_chosen(&number)));
        }
    }

    #[test]
    fn round_robin_is_one_run() {
        assert_eq!(Runs::from_iter((7..128_000).step_by(1000)).0.len(), 1);
    }
}
