//! Virtual topologies and their neighbourhood collectives.

pub mod cartesian;
pub mod graph;
pub mod neighbor;

use std::sync::Arc;

use muster_coll::Collective;
use muster_coll::topology::Topology;
use muster_engine::{Comm, block_on};

use crate::prelude::*;

pub(crate) fn topology_of(comm: &Communicator) -> Result<&Arc<Topology>> {
    comm.topology.as_ref().ok_or_else(|| Error::new(ErrorClass::Topology, "comm has no topology"))
}

fn not_a(kind: &str) -> Error {
    Error::new(ErrorClass::Topology, format!("comm has no {kind} topology"))
}

/// The communicator on which a topology is to be laid.
fn ground(comm: &Communicator) -> Result<&Comm> {
    if comm.engine.is_inter() {
        return Err(Error::new(ErrorClass::Comm, "an intercommunicator cannot have a topology"));
    }
    Ok(&comm.engine)
}

/// Gives the ranks that have a `topology` a communicator with those of the same `color`.
fn create(
    parent: &Communicator,
    topology: Option<Topology>,
    color: u32,
    out: OutHandle<Communicator>,
) -> Result<()> {
    let made =
        block_on(Collective::blocking(&parent.engine).split(topology.as_ref().map(|_| color), 0))?;
    let comm = made.map(|engine| {
        let mut comm = Communicator::derived(parent, engine);
        comm.topology = topology.map(Arc::new);
        Obj::new(comm)
    });
    out.set_optional(comm.transpose()?);
    Ok(())
}

/// The answer of the mapping functions: ranks stay as they are.
fn map(comm: &Comm, inside: bool, newrank: Out) -> Result<()> {
    if inside { newrank.set(comm.rank()) } else { newrank.set(constants::UNDEFINED) }
}

/// `MPI_Topo_test`.
pub fn topo_test(comm: Obj<Communicator>, status: Out) -> Result<()> {
    status.set(match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => constants::CART,
        Some(Topology::Graph(_)) => constants::GRAPH,
        Some(Topology::Distributed(_)) => constants::DIST_GRAPH,
        None => constants::UNDEFINED,
    })
}
