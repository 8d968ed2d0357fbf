//! Graphs, general and distributed.

use muster_coll::Collective;
use muster_coll::topology::{Distributed, Edge, Graph, Topology};
use muster_engine::block_on;

use super::{create, ground, map, not_a};
use crate::{memory, prelude::*};

fn adjacency_of(comm: &Communicator) -> Result<&[Vec<u32>]> {
    match comm.topology.as_deref() {
        Some(Topology::Graph(graph)) => Ok(graph.adjacency()),
        _ => Err(not_a("graph")),
    }
}

fn describe(comm: &Communicator, nnodes: Int, index: Ints, edges: Ints) -> Result<Option<Graph>> {
    let comm = ground(comm)?;
    let ends = index.read::<usize>(nnodes.below(comm.size() + 1)? as usize)?;
    if !ends.is_sorted() {
        return Err(Error::new(
            ErrorClass::Arg,
            format!("index is {ends:?}, but must not decrease"),
        ));
    }
    let edges = edges.read::<u32>(ends.last().copied().unwrap_or(0))?;
    let adjacency = [0]
        .iter()
        .chain(&ends)
        .zip(&ends)
        .map(|(&start, &end)| memory::collect(edges[start..end].iter().copied().map(Ok)));
    Ok(Graph::new(adjacency.collect::<Result<_>>()?, comm.rank(), comm.size())?)
}

/// `MPI_Graph_create`.
pub fn graph_create(
    comm_old: Obj<Communicator>,
    nnodes: Int,
    index: Ints,
    edges: Ints,
    _reorder: bool,
    comm_graph: OutHandle<Communicator>,
) -> Result<()> {
    comm_graph.set_null();
    create(
        &comm_old,
        describe(&comm_old, nnodes, index, edges)?.map(Topology::Graph),
        0,
        comm_graph,
    )
}

/// `MPI_Graph_map`.
pub fn graph_map(
    comm: Obj<Communicator>,
    nnodes: Int,
    index: Ints,
    edges: Ints,
    newrank: Out,
) -> Result<()> {
    map(&comm.engine, describe(&comm, nnodes, index, edges)?.is_some(), newrank)
}

/// `MPI_Graphdims_get`.
pub fn graphdims_get(comm: Obj<Communicator>, nnodes: Out, nedges: Out) -> Result<()> {
    let adjacency = adjacency_of(&comm)?;
    nnodes.set(adjacency.len())?;
    nedges.set(adjacency.iter().map(Vec::len).sum::<usize>())
}

/// `MPI_Graph_get`.
pub fn graph_get(
    comm: Obj<Communicator>,
    maxindex: usize,
    maxedges: usize,
    index: OutInts,
    edges: OutInts,
) -> Result<()> {
    let adjacency = adjacency_of(&comm)?;
    let ends = adjacency.iter().scan(0, |end, neighbors| {
        *end += neighbors.len();
        Some(*end)
    });
    index.write(ends.take(maxindex))?;
    edges.write(adjacency.iter().flatten().copied().take(maxedges))
}

fn neighbors_of(comm: &Communicator, rank: Int) -> Result<&[u32]> {
    Ok(&adjacency_of(comm)?[rank.below(comm.engine.size())? as usize])
}

/// `MPI_Graph_neighbors_count`.
pub fn graph_neighbors_count(comm: Obj<Communicator>, rank: Int, nneighbors: Out) -> Result<()> {
    nneighbors.set(neighbors_of(&comm, rank)?.len())
}

/// `MPI_Graph_neighbors`.
pub fn graph_neighbors(
    comm: Obj<Communicator>,
    rank: Int,
    maxneighbors: usize,
    neighbors: OutInts,
) -> Result<()> {
    neighbors.write(neighbors_of(&comm, rank)?.iter().copied().take(maxneighbors))
}

fn distributed_of(comm: &Communicator) -> Result<&Distributed> {
    match comm.topology.as_deref() {
        Some(Topology::Distributed(graph)) => Ok(graph),
        _ => Err(not_a("distributed graph")),
    }
}

fn read_edges(count: usize, ranks: &Ints, weights: &Ints, size: u32) -> Result<Vec<Edge>> {
    if count > 0 && weights.is_weights_empty() {
        return Err(Error::new(
            ErrorClass::Arg,
            format!("MPI_WEIGHTS_EMPTY cannot weigh {count} edges"),
        ));
    }
    let mut edges = ranks.map(count, |rank| Ok(Edge { rank: rank.below(size)?, weight: 1 }))?;
    if !weights.is_unweighted() {
        edges.iter_mut().zip(weights.read(count)?).for_each(|(edge, weight)| edge.weight = weight);
    }
    Ok(edges)
}

/// `MPI_Dist_graph_create_adjacent`.
pub fn dist_graph_create_adjacent(
    comm_old: Obj<Communicator>,
    indegree: usize,
    sources: Ints,
    sourceweights: Ints,
    outdegree: usize,
    destinations: Ints,
    destweights: Ints,
    _info: Option<Obj<Info>>,
    _reorder: bool,
    comm_dist_graph: OutHandle<Communicator>,
) -> Result<()> {
    comm_dist_graph.set_null();
    let size = ground(&comm_old)?.size();
    let incoming = read_edges(indegree, &sources, &sourceweights, size)?;
    let outgoing = read_edges(outdegree, &destinations, &destweights, size)?;
    let graph = Distributed::adjacent(
        incoming,
        outgoing,
        !sourceweights.is_unweighted() && !destweights.is_unweighted(),
    );
    create(&comm_old, Some(Topology::Distributed(graph)), 0, comm_dist_graph)
}

/// `MPI_Dist_graph_create`.
pub fn dist_graph_create(
    comm_old: Obj<Communicator>,
    n: usize,
    sources: Ints,
    degrees: Ints,
    destinations: Ints,
    weights: Ints,
    _info: Option<Obj<Info>>,
    _reorder: bool,
    comm_dist_graph: OutHandle<Communicator>,
) -> Result<()> {
    comm_dist_graph.set_null();
    let comm = ground(&comm_old)?;
    let (sources, degrees) = (sources.map(n, |it| it.below(comm.size()))?, degrees.read(n)?);
    let count = degrees.iter().copied().fold(0, usize::saturating_add);
    let ends = read_edges(count, &destinations, &weights, comm.size())?;
    let starts = sources.into_iter().zip(degrees).flat_map(|(it, n)| std::iter::repeat_n(it, n));
    let mut edges = memory::with_capacity(count)?;
    edges.extend(starts.zip(ends));
    let graph =
        block_on(Distributed::assemble(Collective::new(comm), &edges, !weights.is_unweighted()))?;
    create(&comm_old, Some(Topology::Distributed(graph)), 0, comm_dist_graph)
}

/// `MPI_Dist_graph_neighbors_count`.
pub fn dist_graph_neighbors_count(
    comm: Obj<Communicator>,
    indegree: Out,
    outdegree: Out,
    weighted: Out,
) -> Result<()> {
    let graph = distributed_of(&comm)?;
    indegree.set(graph.incoming().len())?;
    outdegree.set(graph.outgoing().len())?;
    weighted.set(graph.is_weighted())
}

/// `MPI_Dist_graph_neighbors`.
pub fn dist_graph_neighbors(
    comm: Obj<Communicator>,
    maxindegree: usize,
    sources: OutInts,
    sourceweights: OutInts,
    maxoutdegree: usize,
    destinations: OutInts,
    destweights: OutInts,
) -> Result<()> {
    let graph = distributed_of(&comm)?;
    let report = |edges: &[Edge], room: usize, ranks: OutInts, weights: OutInts| {
        ranks.write(edges.iter().take(room).map(|edge| edge.rank))?;
        if graph.is_weighted() && !weights.is_unweighted() {
            weights.write(edges.iter().take(room).map(|edge| edge.weight))?;
        }
        Ok(())
    };
    report(graph.incoming(), maxindegree, sources, sourceweights)?;
    report(graph.outgoing(), maxoutdegree, destinations, destweights)
}
