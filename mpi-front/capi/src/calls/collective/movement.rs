//! The collectives that move data without combining it.

use muster_coll::{Blocks, Collective, Root};
use muster_engine::{Buffer, Comm};

use super::arguments::{Even, Mixed, Role, Spread, Varying, apart};
use super::perform;
use crate::prelude::*;

/// `MPI_Barrier`.
#[inline(always)]
pub fn barrier(comm: Obj<Communicator>, form: Form) -> Result<()> {
    if let Form::Blocking = form {
        return Ok(Collective::blocking(&comm.engine).barrier_now()?);
    }
    perform(form, comm, (), async |all: Collective<'_>, (): &()| all.barrier().await)
}

/// `MPI_Bcast`.
pub fn bcast(
    buffer: Address,
    count: Int,
    datatype: Handle<Type>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let root = Role::new(root, &comm.engine)?.root;
    let data = if root == Root::Elsewhere {
        Buffer::empty()
    } else {
        Even(buffer, count, datatype).buffer()?
    };
    perform(form, comm, (data, root), async |all: Collective<'_>, (data, root): &(Buffer, Root)| {
        all.broadcast(data, *root).await
    })
}

/// The caller's own block, the root's blocks, and the root.
type Rooted = (Option<Buffer>, Option<Blocks>, Root);

fn rooted(own: Even, all: impl Spread, root: Int, comm: &Comm) -> Result<Rooted> {
    let role = Role::new(root, comm)?;
    let blocks = role.is_root.then(|| all.blocks(comm.target_count())).transpose()?;
    let own = match (role.is_member, &blocks) {
        (false, _) => None,
        (true, None) => Some(own.buffer()?),
        (true, Some(blocks)) => own_block(own, blocks, comm)?,
    };
    Ok((own, blocks, role.root))
}

/// The block that a rank copies to or from its place among `blocks`.
fn own_block(own: Even, blocks: &Blocks, comm: &Comm) -> Result<Option<Buffer>> {
    let own = own.buffer_unless_in_place(comm)?;
    if !comm.is_inter() {
        apart(own.as_ref(), Some(&blocks.block(comm.rank())))?;
    }
    Ok(own)
}

/// `MPI_Gather`.
pub fn gather(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Int,
    recvtype: Handle<Type>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype));
    let arguments = rooted(sent, received, root, &comm.engine)?;
    perform(form, comm, arguments, async |all: Collective<'_>, (own, blocks, root): &Rooted| {
        all.gather(own.as_ref(), blocks.as_ref(), *root).await
    })
}

/// `MPI_Gatherv`.
pub fn gatherv(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcounts: Ints,
    displs: Ints,
    recvtype: Handle<Type>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) =
        (Even(sendbuf, sendcount, sendtype), Varying(recvbuf, recvcounts, displs, recvtype));
    let arguments = rooted(sent, received, root, &comm.engine)?;
    perform(form, comm, arguments, async |all: Collective<'_>, (own, blocks, root): &Rooted| {
        all.gather_varying(own.as_ref(), blocks.as_ref(), *root).await
    })
}

/// `MPI_Scatter`.
pub fn scatter(
    sendbuf: Address,
    sendcount: Int,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Int,
    recvtype: Handle<Type>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) = (Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype));
    let arguments = rooted(received, sent, root, &comm.engine)?;
    perform(form, comm, arguments, async |all: Collective<'_>, (own, blocks, root): &Rooted| {
        all.scatter(blocks.as_ref(), own.as_ref(), *root).await
    })
}

/// `MPI_Scatterv`.
pub fn scatterv(
    sendbuf: Address,
    sendcounts: Ints,
    displs: Ints,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Int,
    recvtype: Handle<Type>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let (sent, received) =
        (Varying(sendbuf, sendcounts, displs, sendtype), Even(recvbuf, recvcount, recvtype));
    let arguments = rooted(received, sent, root, &comm.engine)?;
    perform(form, comm, arguments, async |all: Collective<'_>, (own, blocks, root): &Rooted| {
        all.scatter_varying(blocks.as_ref(), own.as_ref(), *root).await
    })
}

fn gather_for_all(
    sent: Even,
    received: impl Spread,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let blocks = received.blocks(comm.engine.target_count())?;
    let own = own_block(sent, &blocks, &comm.engine)?;
    perform(
        form,
        comm,
        (own, blocks),
        async |all: Collective<'_>, (own, blocks): &(Option<Buffer>, Blocks)| {
            all.all_gather(own.as_ref(), blocks).await
        },
    )
}

/// `MPI_Allgather`.
pub fn allgather(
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
    gather_for_all(sent, received, comm, form)
}

/// `MPI_Allgatherv`.
pub fn allgatherv(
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
    gather_for_all(sent, received, comm, form)
}

fn exchange<S: Spread>(sent: S, received: S, comm: Obj<Communicator>, form: Form) -> Result<()> {
    let parts = comm.engine.target_count();
    let (outgoing, incoming) =
        (sent.blocks_unless_in_place(&comm.engine, parts)?, received.blocks(parts)?);
    apart(outgoing.as_ref().map(|blocks| blocks.block(0)).as_ref(), Some(&incoming.block(0)))?;
    perform(
        form,
        comm,
        (outgoing, incoming),
        async |all: Collective<'_>, (outgoing, incoming): &(Option<Blocks>, Blocks)| {
            all.all_to_all(outgoing.as_ref(), incoming).await
        },
    )
}

/// `MPI_Alltoall`.
pub fn alltoall(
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

/// `MPI_Alltoallv`.
pub fn alltoallv(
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

/// `MPI_Alltoallw`.
pub fn alltoallw(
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
