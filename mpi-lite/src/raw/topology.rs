//! A communicator's topology, and the neighbours that it gives a rank.

use std::collections::VecDeque;

use super::cartesian::Cartesian;
use super::graph::{Adjacency, Graph, Neighbour};

/// How the ranks of a communicator are connected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// As the points of a grid.
    Cartesian(Cartesian),
    /// By a graph that all of them know.
    Graph(Graph),
    /// By a graph of which each knows its own edges.
    Distributed(Adjacency),
}

/// A block of a neighbour collective, and the rank at its other end.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub block: usize,
    pub rank: usize,
}

/// A topology, and what it makes one rank do in each neighbour collective.
pub(crate) struct Neighbourhood {
    pub(super) topology: Topology,
    /// How many blocks the rank receives, and how many it sends.
    pub(super) degrees: [usize; 2],
    /// The messages between two ranks are in the same order in the lists of both.
    pub(super) receives: Vec<Route>,
    pub(super) sends: Vec<Route>,
    /// For each edge from the rank to itself, the block that it sends and the one that it receives.
    pub(super) loops: Vec<[usize; 2]>,
    /// It is among its sources more often than among its destinations. That matters only to a collective.
    pub(super) lacks_loop: bool,
}

impl Neighbourhood {
    /// `rank` is in the topology.
    pub(super) fn new(topology: Topology, rank: usize) -> Self {
        let [sources, destinations]: [Vec<Option<usize>>; 2] = match &topology {
            Topology::Cartesian(grid) => {
                let beside = |axis| grid.shift(rank, axis, 1).expect("the rank is in the grid");
                [(); 2].map(|()| (0..grid.axes().len()).flat_map(beside).collect())
            }
            Topology::Graph(graph) => {
                let nodes = graph.neighbours(rank).expect("the rank is in the graph");
                [(); 2].map(|()| nodes.iter().map(|&node| Some(node as usize)).collect())
            }
            Topology::Distributed(Adjacency { sources, destinations, .. }) => {
                [sources, destinations].map(|ends| ends.iter().map(|&Neighbour { rank, .. }| rank).collect())
            }
        };
        // On a grid, what goes down an axis arrives from above. The order matters if both neighbours are one rank.
        let swap = usize::from(matches!(topology, Topology::Cartesian(_)));
        let (mut own_blocks, mut sends) = (VecDeque::new(), Vec::new());
        for (block, &to) in destinations.iter().enumerate() {
            match to {
                Some(to) if to == rank => own_blocks.push_back(block),
                _ => sends.extend(to.map(|rank| Route { block, rank })),
            }
        }
        let (mut loops, mut receives) = (Vec::new(), Vec::new());
        for block in (0..sources.len()).map(|place| place ^ swap) {
            match sources[block] {
                Some(from) if from == rank => loops.extend(own_blocks.pop_front().map(|sent| [sent, block])),
                from => receives.extend(from.map(|rank| Route { block, rank })),
            }
        }
        let lacks_loop = loops.len() < sources.iter().filter(|&&from| from == Some(rank)).count();
        Self { topology, degrees: [sources.len(), destinations.len()], receives, sends, loops, lacks_loop }
    }
}
