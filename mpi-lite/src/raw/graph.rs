//! Graph topologies: one that every rank holds whole, and one of which each holds its own edges.

use crate::{Error, ErrorClass, Result};

/// A graph whose nodes are ranks. Edges may repeat, and may lead back to their node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    ends: Vec<u32>,
    edges: Vec<u32>,
}

impl Graph {
    /// `edges` lists the neighbours of each node in turn, and `ends` says where each node's list ends.
    pub fn new(ends: Vec<u32>, edges: Vec<u32>) -> Result<Self> {
        let fault = if let Some(node) = ends.windows(2).position(|pair| pair[0] > pair[1]) {
            format!("the graph's index falls from {} to {} at node {}", ends[node], ends[node + 1], node + 1)
        } else if ends.last().map_or(0, |&end| end as usize) != edges.len() {
            format!("the graph's index does not end at its number of edges, {}", edges.len())
        } else if let Some(node) = edges.iter().find(|&&node| node as usize >= ends.len()) {
            format!("an edge leads to node {node}, but the graph has {} nodes", ends.len())
        } else {
            return Ok(Self { ends, edges });
        };
        Err(Error::new(ErrorClass::Arg, fault))
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        self.ends.len()
    }

    /// Where in [`edges`](Self::edges) each node's neighbours end.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// The neighbours of each node in turn.
    pub fn edges(&self) -> &[u32] {
        &self.edges
    }

    /// The neighbours of `rank`.
    pub fn neighbours(&self, rank: usize) -> Result<&[u32]> {
        let &end = self.ends.get(rank).ok_or_else(|| {
            Error::new(ErrorClass::Rank, format!("rank {rank} is not in a graph of {}", self.size()))
        })?;
        let start = rank.checked_sub(1).map_or(0, |before| self.ends[before]);
        Ok(&self.edges[start as usize..end as usize])
    }
}

/// The other end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// `None` stands for `MPI_PROC_NULL`: the edge has a block in collectives, but moves no data.
    pub rank: Option<usize>,
    /// Kept for the program to read back.
    pub weight: u32,
}

/// One rank's part of a distributed graph. Its `k`th edge to a rank is that rank's `k`th edge from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    /// Where its incoming edges begin.
    pub sources: Vec<Neighbour>,
    /// Where its outgoing edges end.
    pub destinations: Vec<Neighbour>,
    /// Whether the weights mean anything.
    pub is_weighted: bool,
}

/// An edge of a distributed graph, which any rank may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank at which it begins.
    pub source: usize,
    /// The rank at which it ends.
    pub destination: usize,
    /// Kept for the program to read back.
    pub weight: u32,
}
