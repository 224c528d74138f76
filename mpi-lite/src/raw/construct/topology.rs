//! Communicators with a topology.

use std::sync::Arc;

use crate::raw::collective::route;
use crate::raw::tiling::compact_order;
use crate::raw::topology::Neighbourhood;
use crate::raw::{
    Adjacency, Cartesian, Collective, Communicator, Context, Edge, Graph, Group, Neighbour, Topology,
};
use crate::{Error, ErrorClass, Result};

impl Communicator {
    /// The grid, for a call that needs one.
    pub fn grid(&self) -> Result<&Cartesian> {
        let Some(Topology::Cartesian(grid)) = self.topology() else { return Err(lacks("Cartesian")) };
        Ok(grid)
    }

    /// The graph, for a call that needs one.
    pub fn graph(&self) -> Result<&Graph> {
        let Some(Topology::Graph(graph)) = self.topology() else { return Err(lacks("graph")) };
        Ok(graph)
    }

    /// This rank's part of the distributed graph, for a call that needs one.
    pub fn adjacency(&self) -> Result<&Adjacency> {
        let Some(Topology::Distributed(part)) = self.topology() else {
            return Err(lacks("distributed graph"));
        };
        Ok(part)
    }

    /// The rank that this one would have after [`with_compact_grid`](Self::with_compact_grid), unless it is left over.
    pub fn rank_in_grid(&self, grid: &Cartesian) -> Result<Option<usize>> {
        Ok(self.compact_group(grid)?.rank_of(self.runtime.job().me))
    }

    /// The first ranks, in their order, as the points of `grid`.
    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Self>> {
        let group = self.first_ranks(grid.size(), "points of the grid")?;
        self.with_topology(Collective::CartCreate, group, Topology::Cartesian(grid))
    }

    /// The first ranks as the points of `grid`, in an order that gives each host a compact block of it.
    pub fn with_compact_grid(&self, grid: Cartesian) -> Result<Option<Self>> {
        self.with_topology(Collective::CartCreate, self.compact_group(&grid)?, Topology::Cartesian(grid))
    }

    /// The ranks whose coordinates differ from this one's only in the `kept` dimensions.
    pub fn sub_grid(&self, kept: &[bool]) -> Result<Self> {
        let (grid, ranks) = self.grid()?.slice(self.rank, kept)?;
        let context = self.agree_on_context(Collective::CartSub)?;
        Ok(self.child_with_topology(context, self.group().include(ranks)?, Topology::Cartesian(grid)))
    }

    /// The rank that this one would have in `graph`, unless it is left over.
    pub fn rank_in_graph(&self, graph: &Graph) -> Result<Option<usize>> {
        Ok(self.first_ranks(graph.size(), "nodes of the graph")?.rank_of(self.runtime.job().me))
    }

    /// The first ranks, in their order, as the nodes of `graph`.
    pub fn with_graph(&self, graph: Graph) -> Result<Option<Self>> {
        let group = self.first_ranks(graph.size(), "nodes of the graph")?;
        self.with_topology(Collective::GraphCreate, group, Topology::Graph(graph))
    }

    /// The same ranks, as a distributed graph in which each names all of its own edges.
    pub fn with_adjacency(&self, part: Adjacency) -> Result<Self> {
        self.check_ends(part.sources.iter().chain(&part.destinations).filter_map(|end| end.rank))?;
        let context = self.agree_on_context(Collective::DistGraphCreateAdjacent)?;
        Ok(self.child_with_topology(context, self.group().clone(), Topology::Distributed(part)))
    }

    /// The same ranks, as the distributed graph of all the `edges` that any of them gives. A rank's
    /// neighbours are in the order of the ranks that gave the edges, and then in the order given.
    pub fn with_edges(&self, edges: &[Edge], is_weighted: bool) -> Result<Self> {
        self.check_ends(edges.iter().flat_map(|edge| [edge.source, edge.destination]))?;
        // Each end is told: its rank, who gave the edge and in which place, which end it is, the other end and the weight.
        let notices = edges.iter().enumerate().flat_map(|(place, &Edge { source, destination, weight })| {
            [(destination, 0, source), (source, 1, destination)].map(|(to, is_outgoing, other)| {
                [to, self.rank, place, is_outgoing, other, weight as usize].map(|word| word as u32)
            })
        });
        let port = self.collective(Collective::DistGraphCreate);
        let mut notices = port.run(route(&port, notices.collect(), |&[to, ..]| to as usize))?;
        notices.sort_unstable();
        let mut part = Adjacency { is_weighted, ..Adjacency::default() };
        for [.., is_outgoing, other, weight] in notices {
            let ends = if is_outgoing == 1 { &mut part.destinations } else { &mut part.sources };
            ends.push(Neighbour { rank: Some(other as usize), weight });
        }
        let context = port.run(super::first_rank_context(&port, self.runtime.fresh_context()))?;
        Ok(self.child_with_topology(context, self.group().clone(), Topology::Distributed(part)))
    }

    fn check_ends(&self, mut ranks: impl Iterator<Item = usize>) -> Result<()> {
        let size = self.intra()?.size();
        ranks.find(|&rank| rank >= size).map_or(Ok(()), |rank| {
            let message = format!("an edge has rank {rank} at one end, but the ranks are 0 to {}", size - 1);
            Err(Error::new(ErrorClass::Rank, message))
        })
    }

    fn first_ranks(&self, count: usize, places: &str) -> Result<Group> {
        if count > self.intra()?.size() {
            let message = format!("there are only {} ranks for the {count} {places}", self.size());
            return Err(Error::new(ErrorClass::Arg, message));
        }
        self.group().include(0..count)
    }

    fn compact_group(&self, grid: &Cartesian) -> Result<Group> {
        let group = self.first_ranks(grid.size(), "points of the grid")?;
        match group.placement(self.runtime.hosts(), true) {
            Some(placement) => group.include(compact_order(grid, placement)),
            None => Ok(group),
        }
    }

    fn with_topology(&self, kind: Collective, group: Group, topology: Topology) -> Result<Option<Self>> {
        let context = self.agree_on_context(kind)?;
        Ok(group.contains(self.runtime.job().me).then(|| self.child_with_topology(context, group, topology)))
    }

    fn child_with_topology(&self, context: Context, group: Group, topology: Topology) -> Self {
        let mut child = self.child(context, group, None);
        child.neighbourhood = Some(Arc::new(Neighbourhood::new(topology, child.rank)));
        child
    }
}

fn lacks(kind: &str) -> Error {
    Error::new(ErrorClass::Topology, format!("the communicator has no {kind} topology"))
}
