//! Which of several equal links a pair takes. Both ends come to the same plan, whichever dials.

use std::fmt;

use super::address::{Route, Sharing};
use super::lane::MAX_LANES;
use crate::Peer;

/// The addresses for a pair's connection and for each of its lanes, best first. Each has all of
/// them, so a link that turns out to be dead costs only a lost race.
pub(super) struct Plan {
    pub(super) routes: Vec<Route>,
    pub(super) lanes: Vec<Vec<Route>>,
}

impl Plan {
    pub(super) fn new(here: (Peer, Sharing), there: (Peer, Sharing), mut routes: Vec<Route>) -> Self {
        // The host with more ranks spreads the pairs better. So does the higher rank, since rank 0 often talks to all.
        let (_, Sharing { index, ranks }) = std::cmp::max_by_key(here, there, |(rank, it)| (it.ranks, *rank));
        // By address, so that both ends list the equal links in one order.
        routes.sort_by_key(|route| (!route.is_equal_best, route.is_equal_best.then(|| route.address.ip())));
        let links = routes.iter().filter(|route| route.is_equal_best).count() as u32;
        let led_by = |link: u32| {
            let mut routes = routes.clone();
            routes[..links as usize].rotate_left(link.checked_rem(links).unwrap_or(0) as usize);
            routes
        };
        let lanes = if ranks < links && links > 1 { links.min(MAX_LANES) } else { 0 };
        // Where a pair cannot have a lane on every link, the host's next rank begins where this one ends.
        let first = index.wrapping_mul(if lanes == MAX_LANES { lanes } else { 1 });
        Self {
            routes: led_by(index),
            lanes: (0..lanes).map(|lane| led_by(first.wrapping_add(lane))).collect(),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.lanes.is_empty() {
            write!(f, "long messages striped over {} links; ", self.lanes.len())?;
        }
        write!(f, "best first: {}", Vec::from_iter(self.routes.iter().map(ToString::to_string)).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The link of a pair's connection and those of its lanes. Each end is its rank, its index and its host's ranks.
    fn links_of(ends: [[u32; 3]; 2], links: u16) -> (u16, Vec<u16>) {
        let route = |port| Route {
            address: ([10, 0, 0, 1], port).into(),
            label: String::new(),
            last_resort: false,
            skipped: None,
            is_equal_best: port < links,
        };
        let [one, other] = ends.map(|[rank, index, ranks]| (Peer(rank), Sharing { index, ranks }));
        let [ours, theirs] = [(one, other), (other, one)].map(|(here, there)| {
            let plan = Plan::new(here, there, (0..=links).map(route).collect());
            assert!(
                plan.lanes.iter().chain([&plan.routes]).all(|routes| routes.len() == usize::from(links) + 1)
            );
            (plan.routes[0].address.port(), Vec::from_iter(plan.lanes.iter().map(|it| it[0].address.port())))
        });
        assert_eq!(ours, theirs);
        ours
    }

    #[test]
    fn ranks_spread_over_the_links_and_fewer_ranks_than_links_get_lanes() {
        for index in 0..4 {
            let spread = (index as u16 % 2, vec![]);
            assert_eq!(links_of([[index, index, 4], [4 + index, index, 4]], 2), spread);
            assert_eq!(links_of([[0, 0, 4], [4 + index, index, 4]], 2), spread);
            assert_eq!(links_of([[index, index, 4], [4, 0, 1]], 2), spread);
        }
        let alone = [[0, 0, 1], [1, 0, 1]];
        assert_eq!(
            [0, 1, 2].map(|links| links_of(alone, links)),
            [(0, vec![]), (0, vec![]), (0, vec![0, 1])]
        );
        assert_eq!(links_of([[0, 0, 2], [2, 0, 2]], 8), (0, vec![0, 1, 2, 3]));
        assert_eq!(links_of([[1, 1, 2], [3, 1, 2]], 8), (1, vec![4, 5, 6, 7]));
    }
}
