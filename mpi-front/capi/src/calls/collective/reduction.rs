//! The collectives that combine data.

use muster_coll::{Collective, Combiner, Root};
use muster_engine::{Buffer, Comm};

use super::arguments::{Role, apart, in_place};
use super::{Arguments, perform};
use crate::prelude::*;

/// A reduction's buffers, and what else its operation needs.
struct Reduction<Input = Option<Buffer>, Output = Buffer, More = ()> {
    input: Input,
    output: Output,
    combiner: Combiner,
    more: More,
}

impl<Input, Output, More> Arguments for Reduction<Input, Output, More>
where
    Self: Send + Sync + 'static,
{
    fn call_user_code(&self) -> bool {
        self.combiner.is_user_defined()
    }
}

impl Reduction {
    #[inline(always)]
    fn new(
        (sendbuf, recvbuf): (Address, Address),
        count: u64,
        datatype: &Obj<Type>,
        op: &Operation,
        comm: &Comm,
    ) -> Result<Self> {
        let input =
            (!in_place(&sendbuf, comm)).then(|| sendbuf.buffer(count, datatype)).transpose()?;
        let output = recvbuf.buffer(count, datatype)?;
        apart(input.as_ref(), Some(&output))?;
        Ok(Self { input, output, combiner: op.combiner(datatype, recvbuf)?, more: () })
    }
}

/// `MPI_Allreduce`.
#[inline(always)]
pub fn allreduce(
    sendbuf: Address,
    recvbuf: Address,
    count: u64,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    if let Form::Blocking = form {
        // Not a `Reduction`: to move buffers that have just been written stalls the processor.
        let input = match in_place(&sendbuf, &comm.engine) {
            true => None,
            false => Some(&sendbuf.buffer(count, &datatype)?),
        };
        let output = recvbuf.buffer(count, &datatype)?;
        apart(input, Some(&output))?;
        let combiner = op.combiner(&datatype, recvbuf)?;
        return Ok(Collective::blocking(&comm.engine).all_reduce_now(input, &output, &combiner)?);
    }
    let arguments = Reduction::new((sendbuf, recvbuf), count, &datatype, &op, &comm.engine)?;
    perform(form, comm, arguments, async |all: Collective<'_>, it: &Reduction| {
        all.all_reduce(it.input.as_ref(), &it.output, &it.combiner).await
    })
}

fn within_one_group(comm: &Comm) -> Result<&Comm> {
    if comm.is_inter() {
        return Err(Error::new(
            ErrorClass::Comm,
            "comm is an intercommunicator, on which there are no scans",
        ));
    }
    Ok(comm)
}

/// `MPI_Scan`.
pub fn scan(
    sendbuf: Address,
    recvbuf: Address,
    count: u64,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let arguments =
        Reduction::new((sendbuf, recvbuf), count, &datatype, &op, within_one_group(&comm.engine)?)?;
    perform(form, comm, arguments, async |all: Collective<'_>, it: &Reduction| {
        all.scan(it.input.as_ref(), &it.output, &it.combiner).await
    })
}

/// `MPI_Exscan`.
pub fn exscan(
    sendbuf: Address,
    recvbuf: Address,
    count: u64,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    // Rank 0 gets no result, and needs no room for one.
    let unused = comm.engine.rank() == 0 && !sendbuf.is_in_place() && recvbuf.is_null();
    let arguments = if unused {
        within_one_group(&comm.engine)?;
        Reduction {
            input: None,
            output: sendbuf.buffer(count, &datatype)?,
            combiner: op.combiner(&datatype, sendbuf)?,
            more: (),
        }
    } else {
        Reduction::new((sendbuf, recvbuf), count, &datatype, &op, within_one_group(&comm.engine)?)?
    };
    perform(form, comm, arguments, async |all: Collective<'_>, it: &Reduction| {
        all.exclusive_scan(it.input.as_ref(), &it.output, &it.combiner).await
    })
}

/// `MPI_Reduce`.
pub fn reduce(
    sendbuf: Address,
    recvbuf: Address,
    count: Int,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    root: Int,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let role = Role::new(root, &comm.engine)?;
    if role.root == Root::Elsewhere {
        return perform(form, comm, (), async |_: Collective<'_>, (): &()| Ok(()));
    }
    let (count, datatype) = (count.to::<u64>()?, datatype.get()?);
    let sends = role.is_member && !(role.is_root && sendbuf.is_in_place());
    let input = sends.then(|| sendbuf.buffer(count, &datatype)).transpose()?;
    let output = role.is_root.then(|| recvbuf.buffer(count, &datatype)).transpose()?;
    apart(input.as_ref(), output.as_ref())?;
    let combiner = op.get()?.combiner(&datatype, if sends { sendbuf } else { recvbuf })?;
    let arguments = Reduction { input, output, combiner, more: role.root };
    perform(
        form,
        comm,
        arguments,
        async |all: Collective<'_>, it: &Reduction<Option<Buffer>, Option<Buffer>, Root>| {
            all.reduce(it.input.as_ref(), it.output.as_ref(), &it.combiner, it.more).await
        },
    )
}

fn share_out(
    (sendbuf, recvbuf): (Address, Address),
    mut counts: Vec<u64>,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let total = counts.iter().copied().fold(0, u64::saturating_add);
    let output = recvbuf.buffer(counts[comm.engine.rank() as usize], &datatype)?;
    let in_place = in_place(&sendbuf, &comm.engine);
    let source = if in_place { recvbuf } else { sendbuf };
    let input = source.buffer(total, &datatype)?;
    apart(Some(&input).filter(|_| !in_place), Some(&output))?;
    counts.iter_mut().for_each(|count| *count *= datatype.engine.size());
    let arguments =
        Reduction { input, output, combiner: op.combiner(&datatype, source)?, more: counts };
    perform(
        form,
        comm,
        arguments,
        async |all: Collective<'_>, it: &Reduction<Buffer, Buffer, Vec<u64>>| {
            all.reduce_scatter(&it.input, &it.output, &it.more, &it.combiner).await
        },
    )
}

/// `MPI_Reduce_scatter`.
pub fn reduce_scatter(
    sendbuf: Address,
    recvbuf: Address,
    recvcounts: Ints,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let counts = recvcounts.read(comm.engine.size() as usize)?;
    share_out((sendbuf, recvbuf), counts, datatype, op, comm, form)
}

/// `MPI_Reduce_scatter_block`.
pub fn reduce_scatter_block(
    sendbuf: Address,
    recvbuf: Address,
    recvcount: u64,
    datatype: Obj<Type>,
    op: Obj<Operation>,
    comm: Obj<Communicator>,
    form: Form,
) -> Result<()> {
    let counts = vec![recvcount; comm.engine.size() as usize];
    share_out((sendbuf, recvbuf), counts, datatype, op, comm, form)
}
