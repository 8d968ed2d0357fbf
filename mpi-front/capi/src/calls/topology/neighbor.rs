//! Collectives along the edges of a topology.

use std::sync::Arc;

use muster_coll::topology::Topology;
use muster_coll::{Blocks, Collective};
use muster_engine::Buffer;

use super::topology_of;
use crate::calls::collective::arguments::{Even, Mixed, Spread, Varying};
use crate::calls::collective::perform;
use crate::prelude::*;

/// The topology, what leaves and what arrives.
type Traffic<Sent> = (Arc<Topology>, Sent, Blocks);

fn gather(sent: Even, received: impl Spread, comm: Obj<Communicator>, form: Form) -> Result<()> {
    let topology = Arc::clone(topology_of(&comm)?);
    let own = if topology.neighbors().out_degree() == 0 { Buffer::empty() } else { sent.buffer()? };
    let incoming = received.blocks(topology.neighbors().in_degree())?;
    perform(
        form,
        comm,
        (topology, own, incoming),
        async |all: Collective<'_>, (topology, own, incoming): &Traffic<Buffer>| {
            all.neighbor_all_gather(topology.neighbors(), own, incoming).await
        },
    )
}

/// `MPI_Neighbor_allgather`.
pub fn neighbor_allgather(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Int,
    recvtype: Handle<Type>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype));
    gather(sent, received, comm, form)
}

/// `MPI_Neighbor_allgatherv`.
pub fn neighbor_allgatherv(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcounts: Ints,
    displs: Ints,
    recvtype: Handle<Type>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) =
        (Even(sendbuf, sendcount, sendtype), Varying(recvbuf, recvcounts, displs, recvtype));
    gather(sent, received, comm, form)
}

fn exchange<S: Spread>(sent: S, received: S, comm: Obj<Communicator>, form: Form) -> Result<()> {
    let topology = Arc::clone(topology_of(&comm)?);
    let outgoing = sent.blocks(topology.neighbors().out_degree())?;
    let incoming = received.blocks(topology.neighbors().in_degree())?;
    perform(
        form,
        comm,
        (topology, outgoing, incoming),
        async |all: Collective<'_>, (topology, outgoing, incoming): &Traffic<Blocks>| {
            all.neighbor_all_to_all(topology.neighbors(), outgoing, incoming).await
        },
    )
}

/// `MPI_Neighbor_alltoall`.
pub fn neighbor_alltoall(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Int,
    recvtype: Handle<Type>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype));
    exchange(sent, received, comm, form)
}

/// `MPI_Neighbor_alltoallv`.
pub fn neighbor_alltoallv(
    sendbuf: Address,
    sendcounts: Ints,
    sdispls: Ints,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcounts: Ints,
    rdispls: Ints,
    recvtype: Handle<Type>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (
        Varying(sendbuf, sendcounts, sdispls, sendtype),
        Varying(recvbuf, recvcounts, rdispls, recvtype),
    );
    exchange(sent, received, comm, form)
}

/// `MPI_Neighbor_alltoallw`.
pub fn neighbor_alltoallw(
    sendbuf: Address,
    sendcounts: Ints,
    sdispls: Ints,
    sendtypes: Handles<Type>,
    recvbuf: Address,
    recvcounts: Ints,
    rdispls: Ints,
    recvtypes: Handles<Type>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (
        Mixed(sendbuf, sendcounts, sdispls, sendtypes),
        Mixed(recvbuf, recvcounts, rdispls, recvtypes),
    );
    exchange(sent, received, comm, form)
}
