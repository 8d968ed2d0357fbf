//! Buffer arguments, which are checked only on the ranks where they are significant.

use muster_coll::{Blocks, Root};
use muster_engine::{Buffer, Comm};

use crate::{memory, prelude::*};

/// Arguments that describe a block for each of several ranks.
pub(crate) trait Spread {
    fn address(&self) -> &Address;
    fn blocks(&self, parts: u32) -> Result<Blocks>;

    #[inline]
    fn blocks_unless_in_place(&self, comm: &Comm, parts: u32) -> Result<Option<Blocks>> {
        (!in_place(self.address(), comm)).then(|| self.blocks(parts)).transpose()
    }
}

/// An intercommunicator has no "in place", so there the sentinel is refused as a buffer.
#[inline]
pub(crate) fn in_place(address: &Address, comm: &Comm) -> bool {
    address.is_in_place() && !comm.is_inter()
}

/// An address, a count and a datatype: one block, or as many as are needed, end to end.
pub(crate) struct Even(pub Address, pub Int, pub Handle<Type>);

/// An address, counts, displacements in elements, and a datatype.
pub(crate) struct Varying(pub Address, pub Ints, pub Ints, pub Handle<Type>);

/// An address, counts, displacements in bytes, and datatypes.
pub(crate) struct Mixed(pub Address, pub Ints, pub Ints, pub Handles<Type>);

impl Even {
    #[inline(always)]
    fn repeated(&self, times: u32) -> Result<Buffer> {
        let Self(address, count, datatype) = self;
        let total = count.to::<u64>()?.checked_mul(times.into());
        address.buffer(total.ok_or_else(|| count.invalid("must fit in memory"))?, &*datatype.get()?)
    }

    #[inline(always)]
    pub fn buffer(&self) -> Result<Buffer> {
        self.repeated(1)
    }

    #[inline]
    pub fn buffer_unless_in_place(&self, comm: &Comm) -> Result<Option<Buffer>> {
        (!in_place(&self.0, comm)).then(|| self.buffer()).transpose()
    }
}

impl Spread for Even {
    fn address(&self) -> &Address {
        &self.0
    }

    #[inline]
    fn blocks(&self, parts: u32) -> Result<Blocks> {
        Ok(Blocks::even(self.repeated(parts)?, parts))
    }
}

impl Spread for Varying {
    fn address(&self) -> &Address {
        &self.0
    }

    fn blocks(&self, parts: u32) -> Result<Blocks> {
        let Self(address, counts, displacements, datatype) = self;
        let mut counts = counts.iter(parts as usize)?;
        let most = counts.clone().try_fold(0, |most, it| it.to::<u64>().map(|it| it.max(most)))?;
        let datatype = datatype.get()?;
        address.buffer(most, &datatype)?;
        let (mut blocks, extent) = (memory::with_capacity(counts.len())?, datatype.engine.extent());
        // The compiler does not inline `zip` here, which costs a call for each block.
        let mut displacements = displacements.iter(counts.len())?;
        while let (Some(count), Some(displacement)) = (counts.next(), displacements.next()) {
            let start = address.offset(displacement.get().wrapping_mul(extent));
            blocks.push(start.buffer(count.get().cast_unsigned(), &datatype)?);
        }
        Ok(Blocks::listed(blocks))
    }
}

impl Spread for Mixed {
    fn address(&self) -> &Address {
        &self.0
    }

    fn blocks(&self, parts: u32) -> Result<Blocks> {
        let Self(address, counts, displacements, datatypes) = self;
        if address.is_in_place() {
            return Err(address.invalid("must be a buffer"));
        }
        let block = |(index, (count, displacement)): (_, (Int, Int))| match count.to()? {
            0 => Ok(Buffer::empty()),
            count => {
                address.offset(displacement.get()).buffer(count, &*datatypes.at(index)?.get()?)
            }
        };
        let places = counts.iter(parts as usize)?.zip(displacements.iter(parts as usize)?);
        Ok(Blocks::listed(memory::collect(places.enumerate().map(block))?))
    }
}

/// The root of a call, and what that makes of the caller.
pub(super) struct Role {
    pub root: Root,
    pub is_root: bool,
    /// Whether the caller has a block of its own to give or take.
    pub is_member: bool,
}

impl Role {
    #[inline]
    pub fn new(root: Int, comm: &Comm) -> Result<Self> {
        if comm.is_inter() && root.is(constants::ROOT) {
            return Ok(Self { root: Root::Here, is_root: true, is_member: false });
        }
        if comm.is_inter() && root.is(constants::PROC_NULL) {
            return Ok(Self { root: Root::Elsewhere, is_root: false, is_member: false });
        }
        let rank = root.below(comm.target_count())?;
        Ok(Self {
            root: Root::Rank(rank),
            is_root: !comm.is_inter() && rank == comm.rank(),
            is_member: true,
        })
    }
}

/// Refuses one address for both ends of a call. Open MPI lets this pass and programs built for it
/// rely on that, so they get the result of "in place".
#[inline]
pub(super) fn apart(sent: Option<&Buffer>, received: Option<&Buffer>) -> Result<()> {
    let start = |buffer: Option<&Buffer>| buffer.filter(|buffer| !buffer.is_empty())?.as_run();
    if start(sent).is_some() && start(sent) == start(received) && abi::current() != Abi::OpenMpi {
        return Err(Error::new(
            ErrorClass::Buffer,
            "sendbuf and recvbuf are the same memory: use MPI_IN_PLACE",
        ));
    }
    Ok(())
}
