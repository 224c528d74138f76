//! Graph and distributed graph topologies. Their ranks are never reordered.

use crate::argument::plain_rank;
use crate::entry::calls;
use crate::prelude::*;

/// The addresses that `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY` stand for.
const UNWEIGHTED: usize = 10;
const WEIGHTS_EMPTY: usize = 11;

fn natural(what: &'static str, value: c_int) -> Result<u32> {
    u32::try_from(value).map_err(|_| failure!(ERR_ARG, "{what}, {value}, is negative"))
}

fn naturals(what: &'static str, values: Array<c_int>, len: usize) -> Result<Vec<u32>> {
    values.slice(len)?.iter().map(|&value| natural(what, value)).collect()
}

fn graph(nodes: c_int, ends: Array<c_int>, edges: Array<c_int>) -> Result<raw::Graph> {
    let ends = naturals("an index", ends, natural("the number of nodes", nodes)? as usize)?;
    let edges = naturals("the end of an edge", edges, ends.last().map_or(0, |&end| end as usize))?;
    Ok(raw::Graph::new(ends, edges)?)
}

/// The weights of `len` edges. Those of an unweighted graph are 1.
fn weights(given: Array<c_int>, len: usize) -> Result<Vec<u32>> {
    match given.address() {
        UNWEIGHTED => Ok(vec![1; len]),
        WEIGHTS_EMPTY if len > 0 => Err(failure!(ERR_ARG, "MPI_WEIGHTS_EMPTY was given for {len} edges")),
        _ => naturals("a weight", given, len),
    }
}

fn rank_or_null(rank: c_int) -> Result<Option<usize>> {
    (rank != abi::PROC_NULL).then(|| plain_rank(rank)).transpose()
}

fn neighbours(degree: c_int, ranks: Array<c_int>, given: Array<c_int>) -> Result<Vec<raw::Neighbour>> {
    let degree = natural("a degree", degree)? as usize;
    let neighbour = |(&rank, weight)| Ok(raw::Neighbour { rank: rank_or_null(rank)?, weight });
    ranks.slice(degree)?.iter().zip(weights(given, degree)?).map(neighbour).collect()
}

/// Stores as many of `values` as fit in an array of `capacity` elements.
fn store(array: ArrayOut<c_int>, capacity: c_int, values: impl ExactSizeIterator<Item = c_int>) -> Result {
    let len = values.len().min(natural("the length of an array", capacity)? as usize);
    array.slice(len)?.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    Ok(())
}

fn as_ints(values: &[u32]) -> impl ExactSizeIterator<Item = c_int> {
    values.iter().map(|&value| value as c_int)
}

/// Runs the constructor of a distributed graph, which also takes hints.
fn distribute(
    comm: Comm,
    hints: Info,
    new: Out<Comm>,
    constructor: impl FnOnce(&raw::Communicator) -> mpi_lite::Result<raw::Communicator>,
) -> Result {
    let hints = hints.hints()?;
    comm.construct(new, |comm| constructor(comm).map(Some))?;
    new.get()?.peek().map(|new| new.assertions.update(&hints))
}

calls!(
    fn Graph_create(
        comm: Comm,
        nodes: c_int,
        ends: Array<c_int>,
        edges: Array<c_int>,
        _reorder: c_int,
        new: Out<Comm>,
    ) {
        let graph = graph(nodes, ends, edges)?;
        comm.construct(new, |comm| comm.with_graph(graph))
    }

    fn Graph_map(comm: Comm, nodes: c_int, ends: Array<c_int>, edges: Array<c_int>, rank: Out<c_int>) {
        rank.set_or_undefined(comm.peek()?.raw.rank_in_graph(&graph(nodes, ends, edges)?)?)
    }

    fn Graphdims_get(comm: Comm, nodes: Out<c_int>, edges: Out<c_int>) {
        let graph = comm.peek()?.raw.graph()?;
        nodes.set(graph.size() as c_int)?;
        edges.set(graph.edges().len() as c_int)
    }

    fn Graph_get(
        comm: Comm,
        most_ends: c_int,
        most_edges: c_int,
        ends: ArrayOut<c_int>,
        edges: ArrayOut<c_int>,
    ) {
        let graph = comm.peek()?.raw.graph()?;
        store(ends, most_ends, as_ints(graph.ends()))?;
        store(edges, most_edges, as_ints(graph.edges()))
    }

    fn Graph_neighbors_count(comm: Comm, rank: c_int, count: Out<c_int>) {
        count.set(comm.peek()?.raw.graph()?.neighbours(plain_rank(rank)?)?.len() as c_int)
    }

    fn Graph_neighbors(comm: Comm, rank: c_int, capacity: c_int, neighbours: ArrayOut<c_int>) {
        store(neighbours, capacity, as_ints(comm.peek()?.raw.graph()?.neighbours(plain_rank(rank)?)?))
    }

    fn Dist_graph_create_adjacent(
        comm: Comm,
        in_degree: c_int,
        sources: Array<c_int>,
        in_weights: Array<c_int>,
        out_degree: c_int,
        destinations: Array<c_int>,
        out_weights: Array<c_int>,
        hints: Info,
        _reorder: c_int,
        new: Out<Comm>,
    ) {
        let part = raw::Adjacency {
            sources: neighbours(in_degree, sources, in_weights)?,
            destinations: neighbours(out_degree, destinations, out_weights)?,
            is_weighted: in_weights.address() != UNWEIGHTED && out_weights.address() != UNWEIGHTED,
        };
        distribute(comm, hints, new, |comm| comm.with_adjacency(part))
    }

    fn Dist_graph_create(
        comm: Comm,
        count: c_int,
        sources: Array<c_int>,
        degrees: Array<c_int>,
        destinations: Array<c_int>,
        given_weights: Array<c_int>,
        hints: Info,
        _reorder: c_int,
        new: Out<Comm>,
    ) {
        let degrees = naturals("a degree", degrees, natural("the number of sources", count)? as usize)?;
        let total = degrees.iter().map(|&degree| degree as usize).sum();
        let mut targets = destinations.slice(total)?.iter().zip(weights(given_weights, total)?);
        let mut edges = Vec::with_capacity(total);
        for (&source, &degree) in sources.slice(degrees.len())?.iter().zip(&degrees) {
            let source = rank_or_null(source)?;
            for (&destination, weight) in targets.by_ref().take(degree as usize) {
                let ends = source.zip(rank_or_null(destination)?);
                edges.extend(ends.map(|(source, destination)| raw::Edge { source, destination, weight }));
            }
        }
        distribute(comm, hints, new, |comm| comm.with_edges(&edges, given_weights.address() != UNWEIGHTED))
    }

    fn Dist_graph_neighbors_count(
        comm: Comm,
        in_degree: Out<c_int>,
        out_degree: Out<c_int>,
        is_weighted: Out<c_int>,
    ) {
        let part = comm.peek()?.raw.adjacency()?;
        in_degree.set(part.sources.len() as c_int)?;
        out_degree.set(part.destinations.len() as c_int)?;
        is_weighted.set(part.is_weighted.into())
    }

    fn Dist_graph_neighbors(
        comm: Comm,
        most_in: c_int,
        sources: ArrayOut<c_int>,
        in_weights: ArrayOut<c_int>,
        most_out: c_int,
        destinations: ArrayOut<c_int>,
        out_weights: ArrayOut<c_int>,
    ) {
        let part = comm.peek()?.raw.adjacency()?;
        for (ends, capacity, ranks, weights) in [
            (&part.sources, most_in, sources, in_weights),
            (&part.destinations, most_out, destinations, out_weights),
        ] {
            store(
                ranks,
                capacity,
                ends.iter().map(|end| end.rank.map_or(abi::PROC_NULL, |rank| rank as c_int)),
            )?;
            if part.is_weighted && ![0, UNWEIGHTED, WEIGHTS_EMPTY].contains(&weights.address()) {
                store(weights, capacity, ends.iter().map(|end| end.weight as c_int))?;
            }
        }
        Ok(())
    }
);
